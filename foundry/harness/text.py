"""Agents' text: cut to a size that suits an event, and read as a patch."""

import re

# What `bounded` leaves where it has cut. Masking looks for the halves of a secret on either side.
OMISSION = re.compile(r" \[\d+ characters omitted\] ")
_PATCH_HEADER = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)


def bounded(text: str, limit: int = 4000) -> str:
    """Keeps the head and the tail, `limit` characters in all, and says how much lay between."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [{len(text) - 2 * half} characters omitted] {text[-half:]}"


def patched_paths(patch: str) -> list[str]:
    """Every path that a patch in the apply_patch format adds, changes, deletes or moves to."""
    return [path.strip() for path in _PATCH_HEADER.findall(patch)]
