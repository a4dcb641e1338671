"""The parts of droid's frames that Foundry reads. Other fields are ignored."""

from typing import Annotated, Any

import msgspec

from foundry.events.values import Usage
from foundry.harness.jsonrpc import Count, Json

Amount = Annotated[float, msgspec.Meta(ge=0, le=2**53)]


class Part(msgspec.Struct, frozen=True, rename="camel"):
    """Some of a frame."""


class RequestError(Part, frozen=True):
    code: int
    message: str = ""


class Tokens(Part, frozen=True):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_creation_tokens: Count = 0
    factory_credits: Amount | None = None

    @property
    def usage(self) -> Usage:
        # A custom model costs 0 credits, which does not mean that it is free.
        return Usage(
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_creation_tokens,
            self.factory_credits or None,
        )


class Totals(Part, frozen=True):
    """A session's spend so far. The inclusive figure counts its subagents too."""

    token_usage: Tokens | None = None
    inclusive_token_usage: Tokens | None = None
    last_call_token_usage: Tokens | None = None

    @property
    def total(self) -> Usage | None:
        tokens = self.inclusive_token_usage or self.token_usage
        return tokens.usage if tokens else None


class Settings(Part, frozen=True):
    model_id: str | None = None
    reasoning_effort: str | None = None
    autonomy_level: str | None = None
    interaction_mode: str | None = None


class Model(Part, frozen=True):
    id: str
    disabled: bool | None = None
    no_image_support: bool | None = None


class Started(Part, frozen=True):
    session_id: str
    settings: Settings | None = None
    available_models: list[Model] | None = None


class Loaded(Totals, frozen=True):
    settings: Settings | None = None
    available_models: list[Model] | None = None


class ContextStats(Part, frozen=True):
    used: Count
    limit: Count


class Notice(Part, frozen=True):
    notification: Json
    session_id: str | None = None


class ToolUse(Part, frozen=True):
    id: str
    name: str
    input: Json = {}


class ToolResult(Part, frozen=True):
    tool_use_id: str
    content: Any = None
    is_error: bool | None = None


class Message(Part, frozen=True):
    role: str
    content: list[Json]
    model_id: str | None = None
    router_id: str | None = None


class TurnCompleted(Part, frozen=True):
    reason: str
    token_usage: Tokens | None = None
    child_token_usage: Tokens | None = None
    cumulative_token_usage: Tokens | None = None
    cumulative_child_token_usage: Tokens | None = None


class Confirmation(Part, frozen=True):
    tool_use: ToolUse
    confirmation_type: str | None = None
    details: Json | None = None


class PermissionRequest(Part, frozen=True):
    tool_uses: Annotated[list[Any], msgspec.Meta(min_length=1)]


class ExecDetails(Part, frozen=True):
    full_command: str
    impact_level: str | None = None


class FileDetails(Part, frozen=True):
    file_path: str
    move_to: str | None = None


class PatchDetails(Part, frozen=True):
    file_path: str = ""
    patch_content: str = ""
    files: list[FileDetails] | None = None


class Question(Part, frozen=True):
    index: int
    question: str
    options: tuple[str, ...] = ()


class Questionnaire(Part, frozen=True):
    questions: Annotated[list[Question], msgspec.Meta(min_length=1)]


def text_of(content: object) -> str:
    """The words in a message or a tool's result, which is a string or a list of blocks."""
    if isinstance(content, list):
        texts = (block.get("text") for block in content if isinstance(block, dict))
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
