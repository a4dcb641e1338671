import json
from typing import get_args

import pytest

from foundry.errors import LogError, UsageError
from foundry.events.export import read_export, write_export
from foundry.events.record import AnyEvent
from tests.support.records import RUN, repaired_run

RECORDS = repaired_run(say=lambda words: f"{words} \u2028 日本\r\n").records
LINES = list(write_export(RECORDS))


def read(tmp_path, content):
    (tmp_path / "run.jsonl").write_bytes(content)
    return read_export(tmp_path / "run.jsonl").records


def test_a_line_is_flat():
    heading = {"format": 1, "run": RUN, "seq": 6, "at": RECORDS[5].at, "actor": "run"}
    address = {"round": 1, "turn": 1}
    fields = {"type": "prompt_sent", "text": RECORDS[5].event.text, "attached": 0}
    assert json.loads(LINES[5]) == heading | address | fields


def test_no_event_has_a_field_that_the_heading_needs():
    fields = {name for event in get_args(AnyEvent) for name in event.__struct_fields__}
    assert not fields & {"format", "run", "seq", "at", "actor"}


@pytest.mark.parametrize(
    "content",
    [b"".join(LINES), b"".join(LINES).rstrip(), b"\xef\xbb\xbf" + b" \n".join(LINES).replace(b"\n", b"\r\n")],
    ids=["clean", "no last newline", "bom, crlf and blank lines"],
)
def test_a_file_reads_back_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == RECORDS


@pytest.mark.parametrize(
    ("third", "complaint"),
    [
        (LINES[2][:60], "cut short"),
        (b'{"level": "info"}', "not a line of a Foundry export"),
        (b"\xff\xfe[", "not a line of a Foundry export"),
        (b'{"a":' + b"[" * 500_000, "not a line of a Foundry export"),
        (LINES[2].replace(b'"format":1', b'"format":2'), "format 2.*Upgrade"),
        (LINES[2].replace(b"phase_started", b"phase_dreamt"), "phase_dreamt"),
        (LINES[2].replace(RUN.encode(), b"run_other"), "of run_other.*one run in a file"),
    ],
    ids=["cut", "foreign", "binary", "deep", "newer", "unknown event", "mixed"],
)
def test_a_bad_line_is_named(tmp_path, third, complaint):
    with pytest.raises(LogError, match=f"run.jsonl, line 3: .*{complaint}"):
        read(tmp_path, LINES[0] + LINES[1] + third)


def test_an_empty_or_missing_file_says_so(tmp_path):
    with pytest.raises(LogError, match="holds no events"):
        read(tmp_path, b"\n")
    with pytest.raises(UsageError, match="No such file"):
        read_export(tmp_path / "gone.jsonl")
