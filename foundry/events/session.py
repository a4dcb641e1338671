"""Events about agent sessions, the same for every harness."""

from typing import Literal

from foundry.events.spec import WireProtocol
from foundry.events.values import Action, AgentOutput, Refusal, SessionEvent, Usage


class SessionOpened(SessionEvent, frozen=True, tag="session_opened"):
    """The agent is ready. `model` is the one it really uses; `reloaded` means that it kept its memory.

    A `single_turn` session is over when its turn is.
    """

    session_id: str
    model: str | None
    reloaded: bool = False
    single_turn: bool = False


class FellBack(SessionEvent, frozen=True, tag="fell_back"):
    """The agent's own protocol kept failing, so it is driven through `protocol` for the rest of the run."""

    agent: str
    protocol: WireProtocol
    model: str | None
    reason: str


class SessionDropped(SessionEvent, frozen=True, tag="session_dropped"):
    """The provider refuses this conversation for good, so the agent goes on in a new one."""

    agent: str
    reason: str


class PromptSent(SessionEvent, frozen=True, tag="prompt_sent"):
    """The turn began, with these words. The session has now been given the first `attached` attachments."""

    text: str
    attached: int = 0


class AgentSpoke(AgentOutput, frozen=True, tag="agent_spoke"):
    """Text that the agent streamed, joined into few events and cut to its tail when long."""

    text: str


class ToolStarted(AgentOutput, frozen=True, tag="tool_started"):
    """A tool call opened. `title` is its path or command, and `input` its arguments as bounded JSON."""

    id: str
    name: str
    title: str = ""
    input: str = ""


# The output of a call that was still open at the end of its turn.
CALL_ABANDONED = "The turn ended before this call did."


class ToolFinished(AgentOutput, frozen=True, tag="tool_finished"):
    """A tool call closed. One that is still open when its turn ends is closed as failed."""

    id: str
    ok: bool
    output: str = ""


class UsageReported(AgentOutput, frozen=True, tag="usage_reported"):
    """Spend that no earlier event has counted. If `recovered`, it is that of the interrupted turn.

    `late_from` names an agent that reported it between turns. It is addressed to that session's last turn.
    """

    usage: Usage
    model: str | None = None
    recovered: bool = False
    late_from: str | None = None


class ContextReported(AgentOutput, frozen=True, tag="context_reported"):
    """How many tokens of the model's context window are in use."""

    used: int
    limit: int | None = None


class PermissionRequested(AgentOutput, frozen=True, tag="permission_requested"):
    """The agent waits for leave. `real_paths` resolves the symlinks in the paths that it names."""

    id: str
    actions: tuple[Action, ...]
    real_paths: dict[str, str] = {}


class AgentAsked(AgentOutput, frozen=True, tag="agent_asked"):
    """The agent waits for an answer to a question of its own."""

    id: str
    text: str
    options: tuple[str, ...] = ()


class RequestDecided(SessionEvent, frozen=True, tag="request_decided"):
    """A permission request or question was settled. `reason` is the rule, or the person's words."""

    id: str
    allowed: bool
    reason: str = ""


class TurnEnded(AgentOutput, frozen=True, tag="turn_ended"):
    """`error` is a refusal by the agent or its provider, `died` an exit or a broken protocol,
    `silent` the idle timeout, and `interrupted` the end of the run. `detail` has the agent's own words.

    A `protocol_fault` is a death by frames that made no sense, or before any session had opened. `refusal`
    is set if an error is the provider's, and of a kind that Foundry knows.
    """

    ending: Literal["completed", "error", "died", "silent", "interrupted"]
    reply: str = ""
    detail: str = ""
    model: str | None = None
    protocol_fault: bool = False
    refusal: Refusal | None = None
