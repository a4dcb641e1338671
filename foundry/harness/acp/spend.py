"""What a turn cost, and which model ran it."""

from contextlib import suppress

from msgspec import ValidationError, convert
from msgspec.structs import replace

from foundry.events.values import Usage
from foundry.harness.acp import frames
from foundry.harness.acp.dialects import Dialect
from foundry.harness.framing import Json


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
