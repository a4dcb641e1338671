import io

import pytest

from foundry.config.request import MAX_REQUEST_BYTES, read_request
from foundry.errors import UsageError

SAVED_ON_WINDOWS = "\ufeffFix café\r\n{{ x }} [/bold]\r\n".encode()


def test_a_file_or_stdin_with_a_bom_and_crlf_reads_like_a_clean_one(tmp_path, monkeypatch):
    (tmp_path / "r").write_bytes(SAVED_ON_WINDOWS)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED_ON_WINDOWS)))
    assert read_request(None, str(tmp_path / "r")) == read_request(None, "-") == "Fix café\n{{ x }} [/bold]"


def test_the_limit_counts_bytes():
    largest = "é" * (MAX_REQUEST_BYTES // 2)
    assert read_request(largest, None) == largest
    with pytest.raises(UsageError, match="4 MB"):
        read_request(largest + "x", None)


@pytest.mark.parametrize(
    ("text", "file", "message"),
    [
        (None, None, "Give a request"),
        ("a", "b", "not both"),
        (" \n", None, "empty"),
        ("caf\udce9", None, "UTF-8"),
        (None, "absent.md", "Cannot read the request from absent.md"),
        (None, ".", "Is a directory"),
        (None, "/dev/zero", "4 MB"),
    ],
)
def test_bad_usage_is_named(text, file, message):
    with pytest.raises(UsageError, match=message):
        read_request(text, file)


@pytest.mark.parametrize("content", ["café".encode("latin-1"), "fix".encode("utf-16-le")])
def test_other_encodings_are_refused(tmp_path, content):
    (tmp_path / "r").write_bytes(content)
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        read_request(None, str(tmp_path / "r"))
