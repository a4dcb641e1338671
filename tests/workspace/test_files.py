import os

import pytest

from foundry.workspace.files import delete, overwrite


def test_a_folder_that_someone_else_is_deleting_too_is_deleted(tmp_path, monkeypatch):
    (folder := tmp_path / "folder").mkdir()
    for name in "abc":
        (folder / name).touch()
    unlink = os.unlink

    def after_the_other(*arguments, **options):
        monkeypatch.setattr(os, "unlink", unlink)
        unlink(*arguments, **options)
        unlink(*arguments, **options)

    monkeypatch.setattr(os, "unlink", after_the_other)

    delete(folder)

    assert not folder.exists()


@pytest.mark.parametrize("before", [None, b"", b"a much longer line\n"])
def test_overwriting_leaves_only_the_new_content(tmp_path, before):
    if before is not None:
        (tmp_path / "file").write_bytes(before)
    overwrite(tmp_path / "file", b"new\n")
    assert (tmp_path / "file").read_bytes() == b"new\n"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_overwriting_reaches_no_other_file(tmp_path, link):
    (tmp_path / "other").write_text("mine")
    link(tmp_path / "other", tmp_path / "file")
    with pytest.raises(OSError, match="file"):
        overwrite(tmp_path / "file", b"new\n")
    assert (tmp_path / "other").read_text() == "mine"
