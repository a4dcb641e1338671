from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.harness import jsonrpc
from foundry.harness.jsonrpc import FrameTooLarge, LineBuffer, parse_frame

lines = st.lists(st.binary(max_size=12).map(lambda line: line.replace(b"\n", b"")), min_size=1)
cuts = st.lists(st.integers(0, 100))


def feed(lines, cuts):
    stream, buffer = b"\n".join(lines), LineBuffer()
    chunks = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    return [line for chunk in chunks for line in buffer.feed(chunk)]


@given(lines, cuts)
def test_whole_lines_come_out_however_the_stream_is_cut(lines, cuts):
    assert feed(lines, cuts) == lines[:-1]


@given(lines, cuts)
def test_the_limit_holds_for_each_line_however_the_stream_is_cut(lines, cuts):
    longest = max(map(len, lines))
    with patch.object(jsonrpc, "MAX_FRAME_BYTES", longest):
        assert feed(lines, cuts) == lines[:-1]
    with patch.object(jsonrpc, "MAX_FRAME_BYTES", longest - 1), pytest.raises(FrameTooLarge):
        feed(lines, cuts)


def test_a_frame_is_refused_past_64_mb_without_waiting_for_its_end():
    buffer = LineBuffer()
    for _ in range(64 * 1024):
        buffer.feed(b"x" * 1024)
    with pytest.raises(FrameTooLarge, match="64 MB"):
        buffer.feed(b"x")


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r', {"a": 1}),
        (rb'{"a": "cut \ud83d", "b": "\ud83d\ude00"}', {"a": "cut ?", "b": "\U0001f600"}),
        (b'{"a": "\xff"}', {"a": "\ufffd"}),
        (b'{"a": NaN, "b": 1e999}', {"a": None, "b": None}),
        (b"Update available", None),
        (b"[1]", None),
        pytest.param(b"[" * 100_000, None, id="deep"),
    ],
)
def test_a_frame_holds_only_what_events_can(line, frame):
    assert parse_frame(line) == frame
