"""Agents' text, cut to a size that suits an event."""


def bounded(text: str, limit: int = 4000) -> str:
    """Keeps the head and the tail, `limit` characters in all, and says how much lay between."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [{len(text) - 2 * half} characters omitted] {text[-half:]}"
