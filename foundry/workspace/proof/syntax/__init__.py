"""Finds the tests in a file by its syntax. A language's grammar is imported when its first file is read."""

import re
from importlib import import_module

from foundry.workspace.proof.syntax.outline import Outline

_LANGUAGES = {"python": r"\.py$", "javascript": r"\.[cm]?[jt]sx?$", "go": r"\.go$", "rust": r"\.rs$"}


def language_of(path: str) -> str:
    return next((name for name, ending in _LANGUAGES.items() if re.search(ending, path)), "")


def outline_of(path: str, source: bytes | None, *, inline: bool = False) -> Outline:
    """With `inline` the file is product code, and only the tests inside it are outlined."""
    if source is None or not (language := language_of(path)):
        return Outline()
    outline: Outline = import_module(f"{__name__}.{language}").Reader(path, source, inline).read()
    return outline
