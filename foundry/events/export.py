"""A run as JSON Lines, which needs no repository to be read.

Each line is one flat object: `format`, `run`, `seq`, `at` and `actor`, then the event's `type` and fields.
An export that can be imported ends with two more lines: its `Contents`, and a checksum of all before.
"""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from foundry.errors import UsageError
from foundry.events.integrity import Damage
from foundry.events.log import FORMAT_VERSION, UNDECODABLE, decode_event
from foundry.events.record import Record
from foundry.events.upcast import Upcaster
from foundry.events.values import Checkpoint, Value
from foundry.text import json_text

STDIN = "-"
REDO = "Copy or export it again."


class Contents(Value, frozen=True, tag_field="type", tag="contents"):
    """What a run has beside its events: a git `pack`, the `lfs` objects of that, and its folder's `files`.

    `checkpoint` is its last, and `worktree` has any edits since. Both lack the `withheld` files.
    """

    checkpoint: Checkpoint
    worktree: Checkpoint | None
    pack: bytes
    lfs: tuple[bytes, ...] = ()
    files: dict[str, bytes] = {}
    withheld: tuple[str, ...] = ()


class Export(NamedTuple):
    records: list[Record]
    contents: Contents | None


class _Checksum(Value, frozen=True, tag_field="type", tag="checksum"):
    sha256: str


class _Line(Value, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    type: str = ""


class _Heading(Value, frozen=True):
    run: str
    seq: int
    at: int
    actor: str


def write_export(records: Iterable[Record], contents: Contents | None = None) -> Iterator[bytes]:
    """Each line, with its newline."""
    lines: Iterable[bytes]
    lines = (_line(_Heading(each.run, each.seq, each.at, each.actor), each.event) for each in records)
    if contents:
        covered = [*lines, _line(contents)]
        lines = [*covered, _line(_checksum(covered))]
    return (line + b"\n" for line in lines)


def read_export(path: str | os.PathLike[str]) -> Export:
    """From a file, or from stdin with `-`."""
    name = "stdin" if path == STDIN else os.fspath(path)
    try:
        if path == STDIN:
            return parse_export(sys.stdin.buffer, name)
        with Path(path).open("rb") as file:
            return parse_export(file, name)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}. Name a run, or an export of one.") from error


def parse_export(lines: Iterable[bytes], name: str) -> Export:
    """Whether the records make sense is not checked. It has contents only if its checksum is right."""
    records: list[Record] = []
    covered: list[bytes] = []
    contents, is_whole = None, False
    for number, raw in enumerate(lines, 1):
        if not (line := raw.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        where = f"{name}, line {number}"
        try:
            part = _part(line)
        except ValueError as fault:
            raise Damage(f"{where}: {fault}", Upcaster().upcast(records)) from fault
        if is_whole or (isinstance(part, _Checksum) and line != _line(_checksum(covered))):
            raise Damage(f"{name} has been altered since it was exported: its checksum is wrong. {REDO}")
        covered.append(line)
        if isinstance(part, _Checksum):
            is_whole = True
        elif isinstance(part, Contents):
            contents = part
        elif records and part.run != records[0].run:
            raise Damage(
                f"{where}: this event is of {part.run}, and those before it are of {records[0].run}. "
                "Keep one run in a file."
            )
        else:
            records.append(part)
    if not records:
        raise Damage(f"{name} holds no events. {REDO}")
    return Export(Upcaster().upcast(records), contents if is_whole else None)


def _line(*parts: Value) -> bytes:
    fields = {key: value for part in parts for key, value in msgspec.to_builtins(part).items()}
    return json_text(msgspec.json.encode({"format": FORMAT_VERSION} | fields)).encode()


def _checksum(lines: list[bytes]) -> _Checksum:
    import hashlib  # Loading OpenSSL would slow down the commands that only read.

    return _Checksum(hashlib.sha256(b"\n".join(lines)).hexdigest())


def _part(line: bytes) -> Record | Contents | _Checksum:
    try:
        start = msgspec.json.decode(line, type=_Line)
    except UNDECODABLE as error:
        if b'{"'.startswith(line[:2]) and "truncated" in str(error):
            raise ValueError(f"the line is cut short. {REDO}") from error
        raise ValueError(f"this is not a line of a Foundry export in UTF-8 ({error}). {REDO}") from error
    if start.format > FORMAT_VERSION:
        raise ValueError(
            f"this is format {start.format}, and this Foundry reads up to {FORMAT_VERSION}. Upgrade Foundry."
        )
    try:
        if start.type == "contents":
            return msgspec.json.decode(line, type=Contents)
        if start.type == "checksum":
            return msgspec.json.decode(line, type=_Checksum)
        heading = msgspec.json.decode(line, type=_Heading)
        return Record(heading.run, heading.seq, heading.at, heading.actor, decode_event(line))
    except UNDECODABLE as error:
        raise ValueError(
            f"the event cannot be read ({error}). It is damaged, or a newer Foundry wrote it. {REDO}"
        ) from error
