import tomllib

import pytest

from foundry.config.catalog import load_catalog
from foundry.config.scaffold import copy_builtin, write_config
from foundry.errors import UsageError


def test_the_written_config_spells_out_what_was_detected(tmp_path, monkeypatch):
    (tmp_path / "gemini").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "package.json").write_text('{"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}')
    (tmp_path / "package-lock.json").write_text("{}")
    detected = load_catalog(tmp_path).settings
    assert set(tomllib.loads(write_config(tmp_path).read_text())) == {"harness", "setup", "commands"}
    assert load_catalog(tmp_path).settings == detected
    (tmp_path / "package.json").unlink()
    written = load_catalog(tmp_path).settings
    assert (written.setup, written.commands) == (detected.setup, detected.commands)
    assert (written.proof.detected, detected.proof.detected) == ((), ("setup", "test"))


def test_a_package_keeps_following_the_harness_at_the_top(tmp_path, monkeypatch):
    (tmp_path / "gemini").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "money").mkdir()
    assert "harness" not in tomllib.loads(write_config(tmp_path, "money").read_text())


def test_what_was_not_detected_is_left_as_a_comment(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert tomllib.loads(write_config(tmp_path).read_text()) == {"commands": {}}


def test_nothing_is_overwritten(tmp_path):
    paths = [write_config(tmp_path), copy_builtin(tmp_path, "builder")]
    for path in paths:
        path.write_text("mine")
    assert write_config(tmp_path) is None
    with pytest.raises(UsageError, match="already exists"):
        copy_builtin(tmp_path, "builder")
    assert [path.read_text() for path in paths] == ["mine", "mine"]


@pytest.mark.parametrize(
    ("name", "message"), [("bilder", "Did you mean 'builder'"), ("scout", "agents/scout")]
)
def test_a_name_that_is_not_one_builtin_is_refused(tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        copy_builtin(tmp_path, name)
