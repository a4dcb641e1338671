"""One turn of droid: its notifications and its spend, folded into events."""

from contextlib import suppress

from msgspec import ValidationError, convert

from foundry.config.sign_in import SIGN_INS
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import AgentSpoke, ContextReported, TurnEnded, UsageReported
from foundry.events.values import ProviderCause, Refusal, Usage
from foundry.harness.agent_output import ToolSpans, bounded
from foundry.harness.droid import frames
from foundry.harness.jsonrpc import Failing, Json, Refused
from foundry.harness.refusals import ATTEMPTS, refusal_in, status_in

NOTHING = Usage()

TITLE_ARGUMENTS = ("command", "file_path", "pattern", "directory_path", "path", "url", "query", "description")

CAUSES: dict[str, ProviderCause | None] = {
    "model_rate_limited": "rate_limit",
    "model_usage_exhausted": "quota",
    "model_provider_unavailable": "outage",
    "model_provider_unreachable": "outage",
    "model_authentication_failed": "auth",
    "model_request_rejected": None,
}


class UsageMeter:
    """Spend from running totals. `counted` only rises, so a repeated, stale or zero total adds nothing."""

    def __init__(self, counted: Usage = NOTHING) -> None:
        self.counted = counted

    def advance(self, total: Usage) -> Usage | None:
        """Counts and returns the part of `total` that is new, if any is."""
        counted = self.counted
        new = Usage(
            max(total.input_tokens - counted.input_tokens, 0),
            max(total.output_tokens - counted.output_tokens, 0),
            max(total.cache_read_tokens - counted.cache_read_tokens, 0),
            max(total.cache_write_tokens - counted.cache_write_tokens, 0),
            _rise(counted.credits, total.credits),
        )
        self.counted += new
        return None if new == NOTHING else new


def is_custom(model: str | None) -> bool:
    """Whether the model is one of the user's own, as opposed to one that Factory hosts."""
    return model is not None and model.startswith("custom:")


def _rise(before: float | None, now: float | None) -> float | None:
    rise = round((now or 0) - (before or 0), 10)
    return rise if rise > 0 else None


class DroidTurn:
    def __init__(self, name: str, model: str | None, meter: UsageMeter) -> None:
        self.model = model
        self._name = name
        self._meter = meter
        self._counted_before = meter.counted
        self._spans = ToolSpans()
        self._drafts: dict[str, frames.ToolUse] = {}
        self._reply = ""
        self._denied = False
        self._complaint = ""
        # The provider's words, without droid's advice.
        self._error = ""
        self._calls = 0
        self._reports = 0
        self._one_report_per_call = True
        self._context_limit: int | None = None

    def fold(self, notification: Json) -> list[AnyEvent]:
        """Raises ValidationError for an unreadable message, since the reply may be in it.

        Raises Refused once droid has tried a failing provider often enough.
        """
        if notification.get("type") == "create_message":
            return self._message(convert(notification.get("message"), frames.Message))
        # Progress is not worth a turn: the next total includes a lost one, and spans close at the end.
        with suppress(ValidationError):
            return self._progress(notification)
        return []

    def start_tools(self, tools: list[frames.ToolUse]) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        for tool in tools:
            title = next((tool.input[name] for name in TITLE_ARGUMENTS if name in tool.input), "")
            events += self._spans.start(tool.id, tool.name, str(title), tool.input)
        return events

    def note_denial(self) -> None:
        """droid now ends the turn, and what it said before the denied call is no reply."""
        self._denied = True
        self._reply = ""

    def note_context(self, stats: frames.ContextStats) -> list[AnyEvent]:
        self._context_limit = stats.limit or None
        # This is droid's estimate at the prompt, so a model call's own count is the better one.
        return [] if self._reports else [ContextReported(stats.used, self._context_limit)]

    def complete(self, completed: frames.TurnCompleted, closing: bool) -> list[AnyEvent]:
        if completed.cumulative_token_usage:
            total = _sum(completed.cumulative_token_usage, completed.cumulative_child_token_usage)
        else:
            total = self._counted_before + _sum(completed.token_usage, completed.child_token_usage)
        events = self._count(total, None)
        if self._one_report_per_call and 0 < self._reports < self._calls:
            events.append(UsageReported(Usage(complete=False), self.model))

        reason = completed.reason
        if closing:
            return events + self.end("interrupted")
        if reason == "completed" or (self._denied and reason in ("permission_rejected", "cancelled")):
            return [*events, *self._spans.abandon(), TurnEnded("completed", self._reply, model=self.model)]
        return events + self.end("error", self._explain(reason), self._refusal(reason))

    def end(self, ending: Failing, detail: str = "", refusal: Refusal | None = None) -> list[AnyEvent]:
        """Ends the turn without a reply."""
        ended = TurnEnded(ending, detail=bounded(detail), model=self.model, refusal=refusal)
        return [*self._spans.abandon(), ended]

    def _progress(self, notification: Json) -> list[AnyEvent]:
        match notification:
            case {"type": "assistant_text_delta", "textDelta": str(text)} if text:
                return [AgentSpoke(text)]
            case {"type": "tool_call", "toolUse": streamed}:
                draft = convert(streamed, frames.ToolUse)
                self._drafts[draft.id] = draft
            case {"type": "tool_result"}:
                return self._tool_result(convert(notification, frames.ToolResult))
            case {"type": "session_token_usage_changed"}:
                totals = convert(notification, frames.Totals)
                return self._count(totals.total or Usage(), totals.last_call_token_usage)
            case {"type": "error", "message": str(words)}:
                self._complaint = self._error = words
            case {
                "type": "llm_retry",
                "attempt": int(attempt),
                "reason": "overloaded" | "network" | "timeout" as why,
            }:
                # It would go on for minutes. A rate limit it soon gives up on, and only then quotes.
                if attempt >= ATTEMPTS:
                    detail = f"{self._name} got no answer from the provider in {attempt} attempts ({why})."
                    raise Refused(detail, Refusal("outage"))
        return []

    def _message(self, message: frames.Message) -> list[AnyEvent]:
        text = frames.text_of(message.content)
        # droid follows an error with advice for the user, which may or may not quote it.
        if message.role == "system" and text:
            self._complaint = text if self._complaint in text else f"{self._complaint}\n{text}"
        if message.role != "assistant":
            return []
        tools = [convert(part, frames.ToolUse) for part in message.content if part.get("type") == "tool_use"]
        self._calls += 1
        self._reply, self._complaint, self._error, self._denied = text, "", "", False
        events: list[AnyEvent] = []
        if message.model_id and message.model_id != self.model:
            if self.model and not message.router_id:
                events.append(
                    Warned(f"{self._name} answered with {message.model_id} in place of {self.model}.")
                )
            self.model = message.model_id
        return events + self.start_tools(tools)

    def _tool_result(self, result: frames.ToolResult) -> list[AnyEvent]:
        id = result.tool_use_id
        started = self.start_tools([self._drafts.pop(id)]) if id in self._drafts else []
        return started + self._spans.finish(id, not result.is_error, frames.text_of(result.content))

    def _count(self, total: Usage, last_call: frames.Tokens | None) -> list[AnyEvent]:
        new = self._meter.advance(total)
        if new is None:
            return []
        self._reports += 1
        # Once a report covers more than the last call, counting reports cannot show that one is missing.
        if last_call is None or last_call.output_tokens != new.output_tokens:
            self._one_report_per_call = False
        events: list[AnyEvent] = [UsageReported(new, self.model)]
        if last_call and last_call.usage.tokens:
            events.append(ContextReported(last_call.usage.tokens, self._context_limit))
        return events

    def _refusal(self, reason: str) -> Refusal | None:
        # Any other error is droid's own and may quote anything, unless it begins with an HTTP status.
        if reason in CAUSES or (reason == "error" and status_in(self._error[:4])):
            return refusal_in(self._error or self._complaint, known=CAUSES.get(reason))
        return None

    def _explain(self, reason: str) -> str:
        detail = f"{self._name} ended the turn ({reason})"
        detail += f": {self._complaint}" if self._complaint else "."
        # A custom model has its own key, which no Factory login would replace.
        if reason == "model_authentication_failed" and not is_custom(self.model):
            return f"{detail}\n{SIGN_INS['droid'].fix}"
        return detail


def _sum(own: frames.Tokens | None, subagents: frames.Tokens | None) -> Usage:
    return sum((tokens.usage for tokens in (own, subagents) if tokens), Usage())
