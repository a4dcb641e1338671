"""How ACP agents tell of a provider's refusal: in an error, in a notice of a retry, or on a meter."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from foundry.events.values import ProviderCause, Refusal
from foundry.harness.acp import frames
from foundry.harness.jsonrpc import Json
from foundry.harness.refusals import PATIENCE_S, refusal_in, unix_ms

_BY_CODE: dict[int, ProviderCause] = {-32000: "auth", -32003: "quota"}
# Claude's `errorKind`. With None the words decide, and a kind that is not here is no provider's refusal.
_BY_KIND: dict[str, ProviderCause | None] = {
    "rate_limit": "rate_limit",
    "overloaded": "outage",
    "server_error": "outage",
    "authentication_failed": "auth",
    "oauth_org_not_allowed": "auth",
    "verification_required": "auth",
    "cloud_credential_error": "auth",
    "billing_error": "billing",
    "account_on_hold": "billing",
    "invalid_request": None,
    "unknown": None,
}
# Gemini CLI gives this code to its own faults too. A provider's 500 shows in the words.
_ANY_FAULT = 500
# It puts a heading before each of the model's own thoughts, so none of those can match.
_GEMINI_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in (\d{1,9})s\.\.\.", re.DOTALL)
_WEBSOCKET = re.compile(r"websocket|\bwss?://", re.IGNORECASE)
_OPENCODE_RETRY = re.compile(
    r'timestamp=\S+ level=ERROR \S+ message="stream error" .*?\bsession\.id=(\S+) small=false '
    r'.*?\berror\.error="((?:[^"\\]|\\.)*)"'
)


class Setback(NamedTuple):
    """A model call failed, and the agent may try again. `delay_s` is how long it sleeps first, if it says."""

    words: str
    refusal: Refusal | None
    delay_s: float | None = None


def refusal_of(failure: frames.Failure, meter_resets_at: int | None = None) -> Refusal | None:
    """A meter can give a spent quota its time, and never gives an error its cause."""
    known = _BY_CODE.get(failure.code)
    if known is None and isinstance(kind := frames.dig(failure.data, "errorKind"), str):
        if kind not in _BY_KIND:
            return None
        known = _BY_KIND[kind]
    status = failure.code if 400 <= failure.code < 600 and failure.code != _ANY_FAULT else None
    refusal = refusal_in(failure.words, status, known)
    resets_at = unix_ms(frames.dig(failure.data, "resetsAt")) or meter_resets_at
    if resets_at and refusal and "quota" in (known, refusal.cause):
        return Refusal("quota", resets_at)
    return refusal


def reset_of(pools: object) -> int | None:
    """From `quota/status_update`. A pool opens with its last spent meter, and any one pool may do."""
    resets = []
    for pool in pools if isinstance(pools, list) else []:
        meters = frames.dig(pool, "meters")
        spent = (
            unix_ms(meter.get("resetsAt"))
            for meter in (meters if isinstance(meters, list) else [])
            if frames.dig(meter, "status") == "exceeded"
        )
        resets.append(max(filter(None, spent), default=None))
    return min(filter(None, resets), default=None)


def claude_setback(message: Json) -> Setback | None:
    """Only one that is not worth its retry, since Claude Code soon gives up by itself, in better words."""
    match message:
        case {"subtype": "api_retry", "attempt": int(attempt), "retry_delay_ms": int(ms) | float(ms)}:
            status = message.get("error_status")
            words = f"{status or 'no answer'} ({message.get('error')})"
            if status == 401:
                # The first one makes it renew its login.
                return Setback(words, Refusal("auth")) if attempt > 1 else None
            if PATIENCE_S * 1000 < ms < 1e12:
                cause: ProviderCause = "rate_limit" if status == 429 else "outage"
                return Setback(words, Refusal(cause, retry_after_s=ms / 1000), ms / 1000)
    return None


def codex_setback(update: Json) -> Setback | None:
    match frames.dig(update, "_meta", "codex", "error"):
        case {"willRetry": True, "message": str(message), **error}:
            words = str(error.get("additionalDetails") or message)
            info = error.get("codexErrorInfo")
            statuses = (
                (frames.dig(info, kind, "httpStatusCode") for kind in info) if isinstance(info, dict) else ()
            )
            status = next((status for status in statuses if isinstance(status, int)), None)
            refusal = refusal_in(words, status) or (None if status else Refusal("outage"))
            # A proxy may refuse WebSockets. After a few attempts Codex goes on without.
            if _WEBSOCKET.search(words) and not (refusal and refusal.cause in ("rate_limit", "quota")):
                return None
            return Setback(words, refusal)
    return None


def gemini_setback(update: Json) -> Setback | None:
    match update:
        case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
            if found := _GEMINI_RETRY.fullmatch(text):
                return Setback(found[1], refusal_in(found[1]) or Refusal("outage"), int(found[2]))
    return None


def opencode_setback(line: str, session_id: str) -> Setback | None:
    """From its log, which has no status. What it tries again, or sleeps on, is a 429 or an outage."""
    if (found := _OPENCODE_RETRY.match(line)) and found[1] == session_id:
        with suppress(ValueError):
            words = json.loads(f'"{found[2]}"').removeprefix("AI_APICallError: ")
            refusal = refusal_in(words) or Refusal("outage")
            # It does not retry a wrong key, and its own ending is on the way.
            return None if refusal.cause == "auth" else Setback(words, refusal)
    return None
