"""Agents' text: cut to a size that suits an event, and read as a patch."""

import re

from foundry.text import shortened

# What `bounded` leaves where it has cut. Masking looks for the halves of a secret on either side.
OMISSION = re.compile(r" \[\d+ characters omitted\] ")
_PATCH_HEADER = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)


def bounded(text: str, limit: int = 4000) -> str:
    return shortened(text, limit, " [{} characters omitted] ".format)


def patched_paths(patch: str) -> list[str]:
    """Every path that a patch in the apply_patch format adds, changes, deletes or moves to."""
    return [path.strip() for path in _PATCH_HEADER.findall(patch)]
