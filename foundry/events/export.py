"""A run as JSON Lines, which needs no repository to be read.

Each line is one flat object: `format`, `run`, `seq`, `at` and `actor`, then the event's `type` and fields.
"""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from foundry.errors import UsageError
from foundry.events.integrity import Damage
from foundry.events.log import FORMAT_VERSION, UNDECODABLE, decode_event
from foundry.events.record import Record
from foundry.events.upcast import Upcaster
from foundry.events.values import Value

STDIN = "-"
_REDO = "Export it again with `foundry dump events RUN`."


class _Versioned(Value, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=1)]


class _Heading(_Versioned, frozen=True):
    run: str
    seq: int
    at: int
    actor: str


def write_export(records: Iterable[Record]) -> Iterator[bytes]:
    """One line for each record, with its newline."""
    for record in records:
        heading = _Heading(FORMAT_VERSION, record.run, record.seq, record.at, record.actor)
        yield msgspec.json.encode(msgspec.to_builtins(heading) | msgspec.to_builtins(record.event)) + b"\n"


def read_export(path: str | os.PathLike[str]) -> list[Record]:
    """The records of one run, from a file or from stdin with `-`. Whether they make sense is not checked."""
    name = "stdin" if path == STDIN else os.fspath(path)
    try:
        if path == STDIN:
            return _read(sys.stdin.buffer, name)
        with Path(path).open("rb") as file:
            return _read(file, name)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}. Name a run, or an export of one.") from error


def _read(lines: Iterable[bytes], name: str) -> list[Record]:
    records: list[Record] = []
    for number, raw in enumerate(lines, 1):
        if not (line := raw.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        where = f"{name}, line {number}"
        try:
            record = _record(line)
        except ValueError as fault:
            raise Damage(f"{where}: {fault}", Upcaster().upcast(records)) from fault
        if records and record.run != records[0].run:
            raise Damage(
                f"{where}: this event is of {record.run}, and those before it are of {records[0].run}. "
                "Keep one run in a file."
            )
        records.append(record)
    if not records:
        raise Damage(f"{name} holds no events. {_REDO}")
    return Upcaster().upcast(records)


def _record(line: bytes) -> Record:
    try:
        version = msgspec.json.decode(line, type=_Versioned).format
    except UNDECODABLE as error:
        if line.startswith(b'{"') and "truncated" in str(error):
            raise ValueError(f"the line is cut short. {_REDO}") from error
        raise ValueError(f"this is not a line of a Foundry export in UTF-8 ({error}). {_REDO}") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this is format {version}, and this Foundry reads up to {FORMAT_VERSION}. Upgrade Foundry."
        )
    try:
        heading = msgspec.json.decode(line, type=_Heading)
        return Record(heading.run, heading.seq, heading.at, heading.actor, decode_event(line))
    except UNDECODABLE as error:
        raise ValueError(
            f"the event cannot be read ({error}). It is damaged, or a newer Foundry wrote it. {_REDO}"
        ) from error
