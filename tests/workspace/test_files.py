import os

from foundry.workspace.files import delete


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
