"""Each kind of refusal, as the status, headers and body with which each model API sends it."""

import time

TOO_LONG = "This model's maximum context length is 128000 tokens. However, you requested 250000 tokens."
NO_CREDIT = "You exceeded your current quota, please check your plan and billing details."
# Agents that heed these give up sooner.
AT_ONCE = {"retry-after-ms": "1", "retry-after": "0"}


def response(path, kind, resets_at=None):
    """`resets_at` is in Unix seconds. A `quota` needs it, and a `rate_limit` may have it."""
    wait = max(round(resets_at - time.time()), 1) if resets_at else None
    headers = {"retry-after": str(wait)} if wait else AT_ONCE
    if path.endswith(":streamGenerateContent"):
        status, error = _gemini(kind, wait)
    elif path.endswith("/messages"):
        status, error = _anthropic(kind)
        if kind == "quota":
            limit = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
            headers |= {f"anthropic-ratelimit-unified-{name}": str(value) for name, value in limit.items()}
    else:
        status, error = _openai(kind, resets_at, wait)
        if kind == "quota" and path.endswith("/responses"):
            limit = {"used-percent": 100, "window-minutes": 300, "reset-at": resets_at}
            headers = {f"x-codex-primary-{name}": str(value) for name, value in limit.items()}
    return status, headers if status >= 429 else {}, {"type": "error", "error": error}


def _anthropic(kind):
    status, type, message = {
        "rate_limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
        "outage": (503, "api_error", "Service unavailable"),
        "quota": (429, "rate_limit_error", "This request would exceed your account's rate limit."),
        "billing": (400, "invalid_request_error", "Your credit balance is too low to access the API."),
        "auth": (401, "authentication_error", "invalid x-api-key"),
        "conversation": (400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"),
    }[kind]
    return status, {"type": type, "message": message}


def _openai(kind, resets_at, wait):
    status, code, message = {
        "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for requests."),
        "outage": (503, "server_error", "Service unavailable"),
        "quota": (429, "usage_limit_reached", f"The usage limit has been reached. Try again in {wait}s."),
        "billing": (429, "insufficient_quota", NO_CREDIT),
        "auth": (401, "invalid_api_key", "Incorrect API key provided."),
        "conversation": (400, "context_length_exceeded", TOO_LONG),
    }[kind]
    reset = {"resets_at": resets_at} if kind == "quota" else {}
    return status, {"type": code, "code": code, "message": message, **reset}


def _gemini(kind, wait):
    status, name, message = {
        "rate_limit": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
        "outage": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
        # Google words a spent allowance as OpenAI does an empty account.
        "quota": (429, "RESOURCE_EXHAUSTED", NO_CREDIT),
        "billing": (429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
        "auth": (401, "UNAUTHENTICATED", "API key not valid. Please pass a valid API key."),
        "conversation": (
            400,
            "INVALID_ARGUMENT",
            "The input token count (2500000) exceeds the maximum number of tokens allowed (1048576).",
        ),
    }[kind]
    retry = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{wait}s"}]
    return status, {"code": status, "status": name, "message": message, "details": retry if wait else []}
