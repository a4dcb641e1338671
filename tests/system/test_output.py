import tracemalloc

import pytest

from foundry.errors import FoundryError
from foundry.system.masking import Masker
from foundry.system.process.output_file import OutputFile


def test_output_is_private_masked_and_visible_as_it_comes(tmp_path):
    path = tmp_path / "new" / "out"
    output = OutputFile(path, Masker(["hunter2"]))
    output.write(b"\xff hun")
    assert path.read_bytes() == b"\xff "
    output.write(b"ter2 hunt")
    output.close()
    output.close()
    assert path.read_bytes() == b"\xff [masked] hunt"
    assert output.excerpt() == "\ufffd [masked] hunt"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("given", "kept", "excerpt"),
    [
        ("", "", ""),
        ("abcd", "abcd", "abcd"),
        ("abcdefgh", "abcdefgh", "a\n[... 4 bytes left out ...]\nfgh"),
        ("abcdefghij", "abcde\n[... 2 bytes left out ...]\nhij", "a\n[... 6 bytes left out ...]\nhij"),
    ],
)
@pytest.mark.parametrize("step", [1, 100])
def test_long_output_keeps_its_head_and_tail(tmp_path, given, kept, excerpt, step):
    output = OutputFile(tmp_path / "out", Masker(), limit=5, tail=3, excerpt=4)
    for start in range(0, len(given), step):
        output.write(given[start : start + step].encode())
    output.close()
    assert ((tmp_path / "out").read_text(), output.excerpt()) == (kept, excerpt)


def test_memory_stays_flat(tmp_path):
    output = OutputFile(tmp_path / "out", Masker(["hunter2"]), limit=1000, tail=1000)
    tracemalloc.start()
    for _ in range(300):
        output.write(b"x" * 65_536)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    output.close()
    assert peak < 1_000_000


def test_a_file_that_cannot_be_written_is_explained(tmp_path):
    with pytest.raises(FoundryError, match="Is a directory"):
        OutputFile(tmp_path, Masker())


def test_the_excerpt_keeps_a_failure_from_the_middle(tmp_path):
    output = OutputFile(tmp_path / "out", Masker())
    output.write(b"ok\n" * 5000 + b"not ok 7 splits the bill\n" + b"100% covered\n" * 5000)
    output.close()

    assert "not ok 7 splits the bill" in output.excerpt() and len(output.excerpt()) < 8200
