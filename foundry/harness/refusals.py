"""Tells from a provider's error why it turned a turn down, and when to try again.

Only an error's words may come here. The model's own could say anything.
"""

import re
from contextlib import suppress
from datetime import datetime

from foundry.events.values import PASSING, ProviderCause, Refusal

# A run waits for its provider with no agent process. So an agent's own retries are cut short, at this many
# failed attempts in a row or at a longer sleep than this.
ATTEMPTS = 3
PATIENCE_S = 15
# Errors can quote a whole request, and say what matters first.
_READ_CHARS = 4000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_STATUS = re.compile(
    r"(?:^|\(|\b(?:status|status_?code|code|HTTP|error)\W{1,4})([45]\d\d)(?![\w.:/-]\w|\w)", re.IGNORECASE
)
_CONVERSATION = _any_of(
    r"(prompt|input|conversation) (is )?too (long|large)",
    r"context.(length|window|size|limit).{0,20}exceed|maximum (context|prompt) length",
    r"exceeds? (the )?(model's |available )?(maximum )?context|ran out of room in the model",
    r"input token count.{0,40}exceeds|request.(entity.)?too.large|too large to compact|ContextOverflow",
    r"tool_use\W+ids were found without|unexpected\W+tool_use_id|tool use concurrency",
    r"must be followed by tool messages|no tool (output|call) found for|number of function response parts",
    r"invalid\W+signature\W+in\W+thinking|thinking\W+blocks.{0,80}cannot be modified",
    r"invalid.encrypted.content",
    r"(could not|unable to) process (input )?image|(invalid|unsupported).image|not represent a valid image",
    r"image (exceeds|dimensions? exceed|does not match|was too large|is not valid)",
)
_EMPTY_ACCOUNT = _any_of(
    r"(credit|account) balance is too low|insufficient.(quota|credits?|balance|funds)",
    r"(out of|no|requires more) credits?\b|credits (are|is) depleted|reload your tokens",
    r"billing.(hard.limit|not.active|error)|enable billing|billing (is|to be) (not |dis)?(en)?abled",
    r"payment method|no active subscription|\blimit: 0\b",
    r"quota exceeded\. check your plan and billing|to use codex with your chatgpt plan, upgrade",
)
# OpenAI says this of an empty account, and Google of an allowance that resets.
_EITHER = _any_of(r"exceeded your current quota")
_GOOGLE = _any_of(r"\.google|googleapis")
_QUOTA = _any_of(
    r"(?<!not your )usage.limit|(hit|reached) your (?!rate).{0,30}limit|out of (extra )?usage",
    r"(hourly|daily|weekly|monthly) (quota|limit)",
    r"quota (is |has been )?(exceeded|exhausted|used up|will reset)|exhausted your",
)
_BY_WORDS: dict[ProviderCause, re.Pattern[str]] = {
    "auth": _any_of(
        r"unauthori[sz]ed|unauthenticated|authentication.(required|failed|error)|not (logged|signed) in",
        r"(invalid|incorrect|missing).(x-)?api.?key|api.?key (is )?(not valid|invalid|missing|expired)",
        r"authentication (fails|header)|no auth credentials|(invalid|expired) (access |bearer )?token\b",
        r"missing environment variable: \S*(key|token)",
    ),
    "rate_limit": _any_of(r"rate.?limit|too many requests|resource.(has been )?exhausted"),
    "outage": _any_of(
        r"overloaded|service.unavailable|bad gateway|gateway time.?out|internal server error|high demand",
        r"connection (error|refused|reset|failed)|(cannot|unable to) connect|fetch failed",
        r"\bE(CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND|AI_AGAIN)\b|socket (hang up|connection was closed)",
        r"stream disconnected|error sending request|request timed out|is at capacity",
    ),
}
_BY_STATUS: dict[int, ProviderCause] = {
    401: "auth",
    402: "billing",
    403: "auth",
    408: "outage",
    413: "conversation",
    429: "rate_limit",
}

_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_SPAN = (
    r"(\d{1,9}(?:\.\d+)?) ?(ms|mil|[smhd])(?:liseconds?|ec(?:ond)?s?|in(?:ute)?s?|ours?|rs?|ays?)?(?![a-z])"
)
_AGAIN = r"(?:retry|again|resets?|regain access)"
_WAIT = re.compile(rf"{_AGAIN}[ -](?:after|in):? ((?:{_SPAN},? ?)+)", re.IGNORECASE)
_MOMENT = re.compile(
    rf"{_AGAIN}\D{{1,12}}(\d{{4}}-\d\d-\d\d)(?:T| at | )"
    r"(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d)",
    re.IGNORECASE,
)


def refusal_in(words: str, status: int | None = None, known: ProviderCause | None = None) -> Refusal | None:
    """`status` is the HTTP one, and `known` the cause that the agent itself gives.

    Words can only narrow those two, as one status serves a busy minute, a spent week and an empty account.
    """
    words = words[:_READ_CHARS]
    resets_at, wait = _moment_in(words), _wait_in(words)
    status = status or status_in(words)
    broad = known or _cause_of(status)
    if broad is None and status in (None, 400):
        # Google answers a wrong key with 400, and any other 400 is no passing trouble.
        possible = ("auth",) if status else _BY_WORDS
        broad = next((c for c, pattern in _BY_WORDS.items() if c in possible and pattern.search(words)), None)
    cause = _narrowed(broad, words, timed=resets_at is not None or wait is not None)
    if cause is None:
        return None
    return Refusal(cause, resets_at, wait) if cause in PASSING else Refusal(cause)


def status_in(words: str) -> int | None:
    return int(found[1]) if (found := _STATUS.search(words)) else None


def unix_ms(moment: object) -> int | None:
    """From an ISO 8601 time with its zone."""
    with suppress(ValueError, OverflowError):
        if isinstance(moment, str) and (parsed := datetime.fromisoformat(moment)).tzinfo:
            return round(parsed.timestamp() * 1000)
    return None


def _cause_of(status: int | None) -> ProviderCause | None:
    return "outage" if status and 500 <= status < 600 else _BY_STATUS.get(status or 0)


def _narrowed(broad: ProviderCause | None, words: str, timed: bool) -> ProviderCause | None:
    if _CONVERSATION.search(words):
        return "conversation"
    if _EMPTY_ACCOUNT.search(words):
        return "quota" if timed and broad == "quota" else "billing"
    if _EITHER.search(words):
        return "quota" if timed or _GOOGLE.search(words) else "billing"
    if _QUOTA.search(words) and broad != "outage":
        return "quota"
    if "payment required" in words.lower() or broad == "billing":
        return "quota" if timed else "billing"
    return broad


def _wait_in(words: str) -> float | None:
    if not (found := _WAIT.search(words)):
        return None
    spans = re.findall(_SPAN, found[1].lower())
    return round(sum(float(count) * _SECONDS[unit] for count, unit in spans), 3)


def _moment_in(words: str) -> int | None:
    if not (found := _MOMENT.search(words)):
        return None
    day, time, zone = found.groups()
    return unix_ms(f"{day}T{time}{zone.upper().replace('UTC', 'Z')}")
