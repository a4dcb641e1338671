"""One turn: the agent's updates, folded into events."""

from contextlib import suppress
from typing import Literal

from msgspec import ValidationError, convert
from msgspec.structs import replace

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import AgentSpoke, ContextReported, TurnEnded, UsageReported
from foundry.events.values import Action, Usage
from foundry.harness.acp import frames
from foundry.harness.acp.calls import WRITING, Call
from foundry.harness.acp.dialects import Dialect
from foundry.harness.acp.failures import explain
from foundry.harness.acp.spend import CostMeter, busiest_model, tokens_of
from foundry.harness.framing import Json
from foundry.harness.spans import ToolSpans
from foundry.harness.text import bounded


class AcpTurn:
    def __init__(self, name: str, dialect: Dialect, model: str | None, cost: CostMeter) -> None:
        self.model = model
        self._name = name
        self._dialect = dialect
        self._cost = cost
        self._spans = ToolSpans()
        self._calls: dict[str, Call] = {}
        # What was said since the last tool call began. The words before are the reply only if none follow.
        self._said: list[str] = []
        self._said_before = ""
        self._message_id: object = None
        self._context: ContextReported | None = None
        self._model_is_named = False
        self._denied = False
        self._broken = False
        self._complaint = ""

    def fold(self, update: Json) -> list[AnyEvent]:
        # Progress is not worth a turn, and spans close at the end.
        with suppress(ValidationError):
            match update:
                case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}} if text:
                    return self._spoke(text, update.get("messageId"))
                case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                    return self._progressed(convert(update, frames.ToolCall))
                case {"sessionUpdate": "usage_update"}:
                    return self._measured(update)
                case {"_meta": {"codex": {"threadStatus": {"type": "systemError" | "active" as status}}}}:
                    self._broken = status == "systemError"
        return []

    def ask(self, patch: frames.ToolCall) -> tuple[list[AnyEvent], tuple[Action, ...]]:
        call = self._merge(patch)
        call.asked = True
        return self._start(patch.tool_call_id), call.actions()

    def note_denial(self) -> None:
        self._denied = True
        self._said_before = ""
        self._said.clear()

    def note_complaint(self, words: str) -> None:
        self._complaint = words

    def complete(self, response: Json, closing: bool) -> list[AnyEvent]:
        result, said = response.get("result"), "".join(self._said)
        if not self._model_is_named:
            self.model = busiest_model(result) or self.model
        stop = frames.dig(result, "stopReason")
        words = "\n".join(filter(None, [self._complaint, said.strip()]))
        if closing:
            ended = TurnEnded("interrupted")
        elif error := response.get("error"):
            failure = convert(error, frames.Failure)
            detail = f"{self._name} ended the turn: {failure.words}"
            detail += "" if words in detail else f"\n{words}"
            ended = TurnEnded("error", detail=explain(detail, self._dialect, failure.code))
        elif self._broken or not (stop == "end_turn" or (stop == "cancelled" and self._denied)):
            detail = f"{self._name} ended the turn ({'systemError' if self._broken else stop})"
            ended = TurnEnded(
                "error", detail=explain(detail + (f": {words}" if words else "."), self._dialect)
            )
        else:
            ended = TurnEnded(
                "completed", (said if said.strip() else self._said_before) if stop == "end_turn" else ""
            )
        return self._close(ended, tokens_of(result, self._dialect, bool(self._calls)))

    def end(self, ending: Literal["error", "died", "interrupted"], detail: str) -> list[AnyEvent]:
        """Ends the turn without the agent's result."""
        return self._close(TurnEnded(ending, detail=bounded(detail)), None)

    def _close(self, ended: TurnEnded, usage: Usage | None) -> list[AnyEvent]:
        events = [event for id in self._calls for event in self._start(id)] + self._spans.abandon()
        # Dollars go with their tokens, or a configured price would count them again.
        if usd := self._cost.take():
            usage = replace(usage or Usage(complete=False), usd=usd)
        if usage:
            events.append(UsageReported(usage, self.model))
        unasked = (c for c in self._calls.values() if c.status == "completed" and not c.asked)
        if any(call.kind in WRITING for call in unasked):
            events.append(Warned(f"{self._name} changed files without asking. Set it to ask, if it can."))
        return [*events, replace(ended, model=self.model)]

    def _spoke(self, text: str, message_id: object) -> list[AnyEvent]:
        if self._said and message_id != self._message_id:
            text = f"\n\n{text}"
        self._message_id = message_id
        self._said.append(text)
        return [AgentSpoke(text)]

    def _measured(self, update: Json) -> list[AnyEvent]:
        self._cost.note(update)
        # Claude attributes its own notices to "<synthetic>".
        model = frames.dig(update, "_meta", "_claude/model")
        if isinstance(model, str) and not model.startswith("<"):
            self.model, self._model_is_named = model, True
        reported = convert(update, frames.Context)
        context = ContextReported(reported.used, reported.size or None)
        if not context.used or context == self._context:
            return []
        self._context = context
        return [context]

    def _merge(self, patch: frames.ToolCall) -> Call:
        if patch.tool_call_id not in self._calls:
            self._said_before = "".join(self._said).strip() or self._said_before
            self._said.clear()
        call = self._calls.setdefault(patch.tool_call_id, Call())
        call.merge(patch)
        return call

    def _progressed(self, patch: frames.ToolCall) -> list[AnyEvent]:
        id, call = patch.tool_call_id, self._merge(patch)
        # A call is announced before its arguments are known.
        events = self._start(id) if call.subject or call.status != "pending" else []
        if call.status in ("completed", "failed"):
            events += self._spans.finish(id, call.status == "completed", call.output)
        return events

    def _start(self, id: str) -> list[AnyEvent]:
        call = self._calls[id]
        return self._spans.start(id, call.name or call.kind, call.subject or call.title, call.input)
