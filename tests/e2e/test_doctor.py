"""`foundry doctor`, on healthy and broken projects."""

import os

import pytest

from foundry.events.run import RunFinished
from foundry.testing import Turn, envelope

IDS = {"droid", "auth", "git", "os", "path", "repo", "base-ref", "submodules", "clean", "commands"}
IDS |= {"worktrees", "identity", "config", "log"}


def doctor(project, *failing):
    found = {each["id"]: each for each in project.json("doctor", exits=1 if failing else 0)}
    assert set(found) >= IDS
    assert {name for name, each in found.items() if not each["ok"]} == set(failing)
    assert all(found[name]["fix"] for name in failing)
    return found


@pytest.fixture
def ps(project):
    """droid needs one, and the machine may have none."""
    (project.outside / "ps").touch(0o755)
    project.env["PATH"] = f"{os.environ['PATH']}{os.pathsep}{project.outside}"


def test_warnings_do_not_fail_and_nothing_is_run_or_created(project):
    project.configure('setup = "touch ran"\n[commands]\ntest = "installed-by-setup"')
    project.repo.write({"draft.txt": "x"})

    found = doctor(project)

    assert found["clean"]["warning"] and "draft.txt" in found["clean"]["detail"]
    assert not found["commands"]["warning"] and "scripted" in found
    assert not (project.repo.path / "ran").exists() and not project.history.repository.store.root.exists()


def test_each_fault_fails_its_own_check(project, home, monkeypatch):
    project.configure('base = "nope"\nworktrees = "~/file/in"\n[commands]\ntest = "no-such-program"')
    project.pipeline('name = "a"\nagent = "nobody"')
    (home / "file").touch()
    (home / ".gitconfig").unlink()
    monkeypatch.delenv("EMAIL", raising=False)

    doctor(project, "base-ref", "worktrees", "commands", "config", "identity")


@pytest.mark.parametrize("fault", ["repo", "config", "log", "git"])
def test_every_check_is_reported_whatever_is_broken(project, fault):
    if fault == "repo":
        (project.repo.path / ".git").rename(project.outside / "git")
    elif fault == "config":
        project.configure("merge = ")
    elif fault == "log":
        project.repo.write({".git/foundry/log.sqlite": "not a database" * 100})
    else:
        (project.outside / "sh").symlink_to("/bin/sh")
        project.env["PATH"] = str(project.outside)

    doctor(project, fault)

    if fault == "repo":
        (project.outside / "git").rename(project.repo.path / ".git")
    if fault == "log":
        project.history.repository.store.database.unlink()


def test_droid_needs_a_program_and_credentials_which_are_never_shown(project, home, ps):
    project.configure(f'harness = "droid"\n[harnesses.droid]\ncommand = ["{project.outside}/droid"]')
    doctor(project, "droid", "auth")

    (project.outside / "droid").touch(0o755)
    (home / ".factory").mkdir()
    custom = '{"customModels": [{"model": "mine", "apiKey": "hush-hush"}]}'
    for name, text in (("auth.v2.file", "hush-hush"), ("settings.json", custom)):
        (home / ".factory" / name).write_text(text)
        assert "hush" not in str(doctor(project))
        (home / ".factory" / name).unlink()
    project.env["FACTORY_API_KEY"] = "hush-hush"
    assert "hush" not in str(doctor(project))


def test_it_closes_a_run_whose_owner_is_gone(project):
    project.script(Turn(envelope()))
    run = project.run(pipeline="scout")
    with project.history.repository.store.open_log() as log:
        finish = next(r.seq for r in log.read(run["id"]) if isinstance(r.event, RunFinished))
        log._query("DELETE FROM events WHERE seq >= ?", finish)

    doctor(project)

    assert project.events(RunFinished)


def test_init_writes_and_succeeds_even_if_a_check_fails(project):
    project.pipeline('name = "a"\nagent = "nobody"')

    said = project.foundry("init", exits=0).stdout

    assert "Wrote .foundry/config.toml" in said and "1 check failed" in said


def test_advice_to_commit_everything_first_names_the_caches_to_ignore(project):
    project.repo.write({"draft.txt": "x", ".venv/lib/__pycache__/a.pyc": "", "web/node_modules/a.js": ""})

    found = doctor(project)["clean"]

    assert found["detail"].endswith(": draft.txt")
    assert found["fix"].startswith("First add to .gitignore: .venv, node_modules\n")


def test_a_custom_model_stands_in_for_a_login_only_once_it_is_chosen(project, home, ps):
    (home / ".factory").mkdir()
    (home / ".factory" / "settings.json").write_text('{"customModels": [{"model": "mine"}]}')
    (project.outside / "droid").touch(0o755)
    droid = f'harness = "droid"\n[harnesses.droid]\ncommand = ["{project.outside}/droid"]'

    project.configure(droid)
    found = doctor(project)["auth"]
    assert found["warning"] and 'model = "custom:mine-0"' in found["fix"]

    project.configure(f'model = "custom:mine-0"\n{droid}')
    assert not doctor(project)["auth"]["warning"]
