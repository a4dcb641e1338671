"""Reading an agent's own settings, which are mostly JSON with comments, and saving Foundry's additions."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from msgspec import convert

from foundry.errors import FoundryError
from foundry.harness.jsonrpc import Json

STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{STRING}|,(?=\s*[}}\]])")


def text_of(path: Path) -> str:
    """Empty where there is no such file."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def parse(text: str) -> Json:
    return convert(json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}"), Json)


def saved(agent: str, text: str, suffix: str, mode: int = 0o600) -> Path:
    """Where a confined agent cannot write. The name follows the content, so runs share a file."""
    content, folder = os.fsencode(text), platformdirs.user_state_path("foundry") / agent
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{os.urandom(6).hex()}.draft"
    draft.write_bytes(content)
    draft.chmod(mode)
    return draft.replace(folder / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}")


@contextmanager
def reading(source: object, agent: str) -> Iterator[None]:
    """Settings that cannot be read may hold denials, so the agent does not start without them."""
    try:
        yield
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise FoundryError(f"{source} is no {agent} configuration ({error}). Correct or remove it.") from None
