"""An agent's failure, in words that say what to do about it."""

import re

from foundry.harness.acp.dialects import Dialect
from foundry.harness.text import bounded

SIGN_IN_CODES = (-32000, 401)
# OpenCode drops the status, and calls every refusal by a provider an APIError.
_MAY_BE_SIGN_IN = re.compile(
    r"\b40[13]\b|authenticat|unauthori[sz]ed|api[ _-]?key|credential|/login|AuthError|APIError", re.IGNORECASE
)


def explain(detail: str, dialect: Dialect, code: int = 0) -> str:
    detail = bounded(detail.strip())
    if code in SIGN_IN_CODES:
        return f"{detail}\nTo sign in: {dialect.sign_in}"
    if _MAY_BE_SIGN_IN.search(detail):
        return f"{detail}\nIf you need to sign in: {dialect.sign_in}"
    return detail
