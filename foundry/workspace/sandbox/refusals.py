"""Finding a refused write in what a program printed, since the kernel tells only the program."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from foundry.events.run import WriteRefused

REFUSED = "The sandbox refused"

_DENIED = re.compile(r"(?i)permission denied|EACCES|operation not permitted")
_PATH = re.compile(r"""['"`‘](/[^'"`’\n]+)['"`’]|(?<![\w/.:])(/(?:[^\s:,;'"`’()]| (?=[^:\n]*/[^:\n]*: ))+)""")  # noqa: RUF001
# Cargo and uv give the cause a few lines below the path.
_CAUSE = re.compile(r"\s*(Caused by|[╰├]─)|\s+Permission denied")
# Gemini CLI runs commands in a terminal, and reports its rows.
_FULL_ROW = re.compile(r"(?m)^(.{79}\S)\n")
_CONFIG = "in .foundry/config.toml"
_WITHOUT_A_PATH = {
    "attempt to write a readonly database": (
        f"{REFUSED} a write to a database, unless that is read-only anyway. "
        f"To allow it, list its folder in `writable` {_CONFIG}."
    ),
    '"no new privileges" flag': f"{REFUSED} sudo. To allow it, give the phase `sandbox = false`.",
}


def refusal_in(output: str, writable: Sequence[str], kept: Sequence[Path], home: str) -> WriteRefused | None:
    """`kept` are the folders that no advice may open as a whole."""
    for named in _denied_paths(output):
        path = Path(os.path.realpath(named))
        nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
        is_program = nearest.is_file() and os.access(nearest, os.X_OK) and "bin" in nearest.parts
        is_granted = any(path.is_relative_to(os.path.realpath(each)) for each in writable)
        # What the user could not write either was refused by something else.
        if not (is_granted or is_program) and os.access(nearest, os.W_OK):
            entry = _to_grant(path, nearest, kept)
            shown = f"~/{entry.relative_to(home)}" if home and Path(home) in entry.parents else str(entry)
            # Without the slash, a missing folder such as `tool.d` would be made as a file.
            shown += "/" * bool(entry.suffix and entry != path)
            line = f"writable = [{json.dumps(shown, ensure_ascii=False)}]"
            return WriteRefused(
                str(path), f"{REFUSED} a write to {path}. To allow it, set `{line}` {_CONFIG}."
            )
    return next(
        (WriteRefused("", advice) for sign, advice in _WITHOUT_A_PATH.items() if sign in output), None
    )


def _denied_paths(output: str) -> Iterator[str]:
    """The last in a line comes first, since a line often begins with the program's own."""
    output = _FULL_ROW.sub(lambda row: row[0] if _DENIED.search(row[0]) else row[1], output)
    lines = output.splitlines() if _DENIED.search(output) else []
    for number, line in enumerate(lines):
        if _DENIED.search(line):
            first = max(number - 3, 0) if _CAUSE.match(line) else number
            near = "\n".join(each[:2000] for each in lines[first : number + 1])
            yield from (quoted or bare for quoted, bare in reversed(_PATH.findall(near.replace("\0", " "))))


def _to_grant(path: Path, nearest: Path, kept: Sequence[Path]) -> Path:
    """The folder, since programs write drafts and journals beside a file, unless that would open too much."""
    if path.is_dir():
        return path
    first_missing = next((each for each in reversed((path, *path.parents)) if nearest in each.parents), path)
    if first_missing != path:
        return first_missing
    return path if any(each.is_relative_to(path.parent) for each in kept) else path.parent
