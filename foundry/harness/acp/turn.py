"""One ACP turn: the agent's updates and its spend, folded into events."""

from contextlib import suppress

from msgspec import ValidationError, convert
from msgspec.structs import replace

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import AgentSpoke, ContextReported, TurnEnded, UsageReported
from foundry.events.values import Action, Refusal, Usage
from foundry.harness.acp import frames
from foundry.harness.acp.calls import WRITING, Call
from foundry.harness.acp.dialects import Dialect, explain
from foundry.harness.acp.failures import Setback, refusal_of, reset_of
from foundry.harness.agent_output import ToolSpans, bounded
from foundry.harness.jsonrpc import Failing, Json, Refused
from foundry.harness.refusals import ATTEMPTS, PATIENCE_S, refusal_in

_SIGNS_OF_LIFE = ("agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "plan")


class CostMeter:
    """From a session's running total of dollars to what is new."""

    def __init__(self, counted: float) -> None:
        self._total = counted
        self._new = 0.0

    def restart(self, total: object) -> None:
        """The session goes on from `total`. Any of it beyond what is counted is still to be counted."""
        if isinstance(total, int | float) and total >= 0:
            self._total = min(total, self._total)

    def note(self, update: Json) -> None:
        match update.get("cost"):
            case {"amount": int(total) | float(total), "currency": "USD"} if 0 < total < 1e9:
                # A total that fell has started again from nothing.
                rise = round(total - self._total, 9)
                self._new += total if rise < 0 else rise
                self._total = total

    def take(self) -> float | None:
        new, self._new = round(self._new, 10), 0.0
        return new or None


def tokens_of(result: object, dialect: Dialect, used_tools: bool) -> Usage | None:
    """None if the turn's result reports nothing, as all zeros do."""
    usage = _usage(frames.dig(result, "usage"))
    if dialect.tokens == "main_loop":
        whole = sum((spent for _, spent in _by_model(result)), Usage())
        usage = max(usage, whole, key=lambda each: each.tokens)
    if dialect.tokens == "last_call" and used_tools:
        usage = replace(usage, complete=False)
    return usage if usage.tokens else None


def busiest_model(result: object) -> str | None:
    return max(_by_model(result), key=lambda entry: entry[1].tokens, default=(None,))[0]


def _by_model(result: object) -> list[tuple[str, Usage]]:
    entries = frames.dig(result, "_meta", "quota", "model_usage")
    found = []
    for entry in entries if isinstance(entries, list) else []:
        match entry:
            case {"model": str(model), "token_count": dict(count)}:
                # Gemini CLI spells its counts the second way.
                spelled = {
                    "cachedReadTokens": count.get("cachedInputTokens"),
                    "inputTokens": count.get("input_tokens"),
                    "outputTokens": count.get("output_tokens"),
                }
                found.append((model, _usage(spelled | count)))
    return found


def _usage(reported: object) -> Usage:
    tokens = frames.Tokens()
    with suppress(ValidationError):
        tokens = convert(reported, frames.Tokens)
    if tokens.input_tokens is None or tokens.output_tokens is None:
        output = tokens.output_tokens or 0
        return Usage(
            tokens.input_tokens or max((tokens.total_tokens or 0) - output, 0), output, complete=False
        )
    fresh, output, thought = tokens.input_tokens, tokens.output_tokens, tokens.thought_tokens or 0
    read, written = tokens.cached_read_tokens or 0, tokens.cached_write_tokens or 0
    # The protocol has the cache inside the input and thoughts inside the output. Most agents count one
    # or both beside them, which shows in the total.
    cached, beside = read + written, (tokens.total_tokens or 0) - fresh - output
    if beside not in (cached, cached + thought) and cached <= fresh:
        fresh -= cached
    if beside == cached + thought or beside == thought != cached:
        output += thought
    return Usage(fresh, output, read, written)


class AcpTurn:
    def __init__(self, name: str, dialect: Dialect, model: str | None, cost: CostMeter) -> None:
        self.model = model
        self.complaint = ""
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
        # What Codex says once it is broken, which is its error and not the model's words.
        self._last_words = ""
        self.stall: Refused | None = None
        # Both date from the latest model call, so a tool call clears them.
        self._setbacks = 0
        self._resets_at: int | None = None

    def fold(self, update: Json) -> list[AnyEvent]:
        """Raises Refused, as `note_setback` does."""
        if setback := self._dialect.setback_in_update(update):
            self.note_setback(setback)
            return []
        if update.get("sessionUpdate") in _SIGNS_OF_LIFE:
            self.stall = None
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
                    self._broken, self._last_words = status == "systemError", ""
        return []

    def note_setback(self, setback: Setback) -> None:
        """Raises Refused if the agent's next attempt is not worth waiting for."""
        words, refusal, delay = setback
        self._setbacks += 1
        cause = refusal and refusal.cause
        long = max(delay or 0, (refusal and refusal.retry_after_s) or 0) > PATIENCE_S
        detail = explain(f"{self._name} was turned down by its provider: {words}", self._dialect, refusal)
        if long or cause in ("quota", "billing", "auth") or self._setbacks >= ATTEMPTS:
            raise Refused(detail, refusal)
        # Silence is also what a running tool sounds like, or a conversation that is being shortened.
        busy = cause == "conversation" or any(call.status == "in_progress" for call in self._calls.values())
        self.stall = Refused(detail, refusal) if delay is None and not busy else None

    def note_meters(self, pools: object) -> None:
        # Codex blanks its meters again before it ends the turn.
        self._resets_at = reset_of(pools) or self._resets_at

    def ask(self, patch: frames.ToolCall) -> tuple[list[AnyEvent], tuple[Action, ...]]:
        call = self._merge(patch)
        call.asked, self.stall = True, None
        return self._start(patch.tool_call_id), call.actions()

    def note_denial(self) -> None:
        self._denied = True
        self._said_before = ""
        self._said.clear()

    def complete(self, response: Json, closing: bool) -> list[AnyEvent]:
        result, said = response.get("result"), "".join(self._said)
        if not self._model_is_named:
            self.model = busiest_model(result) or self.model
        stop = frames.dig(result, "stopReason")
        words = "\n".join(filter(None, [self.complaint, said.strip()]))
        if closing:
            ended = TurnEnded("interrupted")
        elif error := response.get("error"):
            failure = convert(error, frames.Failure)
            detail = f"{self._name} ended the turn: {failure.words}"
            detail += "" if words in detail else f"\n{words}"
            ended = self._refused(detail, refusal_of(failure, self._resets_at))
        elif self._broken or not (stop == "end_turn" or (stop == "cancelled" and self._denied)):
            detail = f"{self._name} ended the turn ({'systemError' if self._broken else stop})"
            outgrown = stop and stop == self._dialect.outgrown
            refusal = Refusal("conversation") if outgrown else refusal_in(self._last_words)
            ended = self._refused(detail + (f": {words}" if words else "."), refusal)
        else:
            ended = TurnEnded(
                "completed", (said if said.strip() else self._said_before) if stop == "end_turn" else ""
            )
        return self._close(ended, tokens_of(result, self._dialect, bool(self._calls)))

    def end(self, ending: Failing, detail: str, refusal: Refusal | None) -> list[AnyEvent]:
        """Ends the turn without the agent's result."""
        return self._close(TurnEnded(ending, detail=bounded(detail), refusal=refusal), None)

    def _refused(self, detail: str, refusal: Refusal | None) -> TurnEnded:
        return TurnEnded("error", detail=explain(detail, self._dialect, refusal), refusal=refusal)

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
        if self._broken and message_id is None:
            self._last_words += text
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
            self._setbacks, self._resets_at = 0, None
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
