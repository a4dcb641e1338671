"""`droid exec -o json`: one process for each turn, which cannot ask permission.

droid continues a session only for a user with a login, so each turn is a new one that is told what came
before. droid itself refuses a model that it does not list, before it calls any.
"""

from collections.abc import Iterator, Mapping, Sequence
from uuid import uuid4

from msgspec import Struct, ValidationError, convert

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import RequestDecided, SessionOpened, TurnEnded, UsageReported
from foundry.events.spec import Harness
from foundry.events.values import Exchange, Usage
from foundry.harness.agent_output import bounded
from foundry.harness.droid.frames import Amount
from foundry.harness.jsonrpc import Count, parse_frame
from foundry.harness.protocol import Image, Launch, SessionSetup, SingleTurn, unseen_images
from foundry.harness.refusals import refusal_in, status_in

REPLY_CHARS = 8000
EVIDENCE_CHARS = 2000
# A command may have been written for the session protocol, which these do not configure.
_OPTIONS_SET_HERE = ("--input-format", "--output-format", "-o", "--auto")
# Even without --auto, droid runs any command that the model calls low risk, so a reader gets no shell.
_READING_TOOLS = "Read,Grep,Glob,LS"
_ADVICE = {
    "Exec failed": "It gives no cause in this mode: check the model's key and quota.",
    "Exec ended early: insufficient permission": "Foundry takes that level from `autonomy`, in a new run.",
}


class _Tokens(Struct):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    factory_credits: Amount | None = None


class _Result(Struct):
    is_error: bool
    result: str = ""
    usage: _Tokens | None = None


def launch(harness: Harness, setup: SessionSetup, environ: Mapping[str, str]) -> Launch:
    command = tuple(_without_our_options(harness.command))
    options = {
        "--output-format": "json",
        "--auto": setup.autonomy,
        "--only-tools": None if setup.autonomy else _READING_TOOLS,
        "--model": setup.model,
        "--reasoning-effort": setup.effort,
        "--append-system-prompt": setup.system.strip(),
    }
    argv = command if "exec" in command[1:] else (*command, "exec")
    argv += tuple(f"{name}={value}" for name, value in options.items() if value)

    opening: list[AnyEvent] = [SessionOpened(f"oneshot-{uuid4().hex[:12]}", setup.model, single_turn=True)]
    if setup.autonomy and setup.session_id is None:
        warning = (
            f"{harness.name} cannot ask permission, so it runs at droid's own `--auto {setup.autonomy}`. "
            "Foundry's permission rules are not applied; the boundary check after each turn still is."
        )
        opening.insert(0, Warned(warning))
    return Launch(
        argv, {}, OneShotWire(harness.name, setup.model), SingleTurn(tuple(opening), _recap(setup.earlier))
    )


class OneShotWire:
    closed = False
    stall = None

    def __init__(self, name: str, model: str | None) -> None:
        self._name = name
        self._model = model
        self._outgoing = b""
        self._ended = False

    def outgoing(self) -> bytes:
        waiting, self._outgoing = self._outgoing, b""
        return waiting

    def receive(self, line: bytes) -> list[AnyEvent]:
        frame = parse_frame(line) or {}
        if self._ended or frame.get("type") != "result":
            return []
        self._ended = True
        try:
            result = convert(frame, _Result)
        except ValidationError as fault:
            return [TurnEnded("died", detail=f"{self._name} sent a result that Foundry cannot read: {fault}")]
        return [*self._spend(result.usage or _Tokens()), self._ending(result)]

    def overhear(self, line: bytes) -> list[AnyEvent]:
        return []

    def give_up(self) -> list[AnyEvent]:
        return []

    def prompt(self, text: str, images: Sequence[Image] = ()) -> list[AnyEvent]:
        self._outgoing = text.encode()
        return [unseen_images(self._name, "Use `--harness droid`.")] if images else []

    def reply(self, decision: RequestDecided) -> None:
        """There is never a request to settle."""

    def close(self) -> None:
        """droid has no ear for this, and is ended from outside."""

    def _spend(self, tokens: _Tokens) -> list[AnyEvent]:
        usage = Usage(
            tokens.input_tokens,
            tokens.output_tokens,
            tokens.cache_read_input_tokens,
            tokens.cache_creation_input_tokens,
            tokens.factory_credits or None,
        )
        # Zeros are what droid prints when the provider reported nothing.
        return [] if usage == Usage() else [UsageReported(usage, self._model)]

    def _ending(self, result: _Result) -> TurnEnded:
        if not result.is_error:
            return TurnEnded("completed", result.result, model=self._model)
        advice = (words for start, words in _ADVICE.items() if result.result.startswith(start))
        detail = "\n".join([f"{self._name} ended the turn: {bounded(result.result)}", *advice])
        # The result may be the model's last words, so only what begins as an error does is read.
        is_error = status_in(result.result[:4]) or result.result.startswith("Authentication failed")
        refusal = refusal_in(result.result) if is_error else None
        return TurnEnded("error", detail=detail, model=self._model, refusal=refusal)


def _without_our_options(command: Sequence[str]) -> Iterator[str]:
    words = iter(command)
    for word in words:
        if word in _OPTIONS_SET_HERE:
            next(words, None)
        elif word.partition("=")[0] not in (*_OPTIONS_SET_HERE, "--skip-permissions-unsafe"):
            yield word


def _recap(earlier: Sequence[Exchange]) -> str:
    """The task is left out, since the prompt of a new session has all of it."""
    if not earlier:
        return ""
    parts = ["You have no memory of your earlier turns in this run, so here are the latest, oldest first."]
    for exchange in earlier:
        if evidence := bounded(exchange.brief.evidence, EVIDENCE_CHARS):
            parts.append(f"<you-were-told>\n{evidence}\n</you-were-told>")
        reply = bounded(exchange.reply, REPLY_CHARS)
        parts.append(f'<you-replied phase="{exchange.phase}">\n{reply}\n</you-replied>')
    return "\n\n".join([*parts, "Now for this turn.\n\n"])
