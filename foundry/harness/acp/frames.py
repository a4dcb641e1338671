"""The parts of an agent's frames that Foundry reads."""

import json
from typing import Any

from msgspec import Struct, convert, field

from foundry.harness.jsonrpc import Count, Json


class Frame(Struct, rename="camel"):
    pass


class Failure(Frame):
    code: int = 0
    message: str = ""
    data: Any = None

    @property
    def words(self) -> str:
        return f"{self.message} {json.dumps(self.data, ensure_ascii=False)}" if self.data else self.message


class Initialized(Frame):
    protocol_version: int
    agent_capabilities: Json | None = None
    agent_info: Json | None = None
    auth_methods: Any = None


class Option(Frame):
    id: str
    category: str | None = None
    current_value: Any = None
    options: list[Json] | None = None

    @property
    def values(self) -> list[str]:
        """Choices may come in groups."""
        groups = [convert(entry.get("options", [entry]), list[Json]) for entry in self.options or []]
        return [str(choice.get("value")) for group in groups for choice in group]


class Mode(Frame):
    id: str


class Modes(Frame):
    available_modes: list[Mode]


class Model(Frame):
    model_id: str


class Models(Frame):
    current_model_id: str
    available_models: list[Model]


class Session(Frame):
    session_id: str | None = None
    config_options: list[Option] | None = None
    modes: Modes | None = None
    models: Models | None = None


class Location(Frame):
    path: str


class ToolCall(Frame):
    """A patch: what is None stays as it was."""

    tool_call_id: str
    name: str | None = None
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    content: list[Json] | None = None
    locations: list[Location] | None = None
    raw_input: Any = None
    raw_output: Any = None
    meta: Any = field(default=None, name="_meta")


class PermissionOption(Frame):
    option_id: str
    kind: str


class PermissionRequest(Frame):
    tool_call: ToolCall
    options: list[PermissionOption]


class Tokens(Frame):
    total_tokens: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    thought_tokens: Count | None = None
    cached_read_tokens: Count | None = None
    cached_write_tokens: Count | None = None


class Context(Frame):
    used: Count
    size: Count | None = None


def dig(value: object, *keys: str) -> object:
    """What lies under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
