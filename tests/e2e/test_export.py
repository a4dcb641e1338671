"""Moving a run to another clone with `export` and `import`."""

import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import apsw
import msgspec
import pytest

from foundry import Foundry, UsageError
from foundry.events.export import parse_export, write_export
from foundry.events.phase import CommandFinished, GatesRun
from foundry.events.run import ProcessStarted, RunImported
from foundry.events.session import SessionOpened
from foundry.events.whole_log import WholeLog
from foundry.testing import Turn, envelope, write
from tests.support.driving import Project
from tests.support.repos import GitRepo
from tests.support.tasks import UNITTEST, add, adds, feature, make_library, source, told

SECRET = "Zq7pV2mK9xR4tL8wB3nY6cD1"


@pytest.fixture
def there(project):
    make_library(project).repo.commit({".foundry/config.toml": project.repo.read(".foundry/config.toml")})
    return project


@pytest.fixture
def here(there, tmp_path):
    path = tmp_path.resolve() / "clone"
    there.repo.git("clone", "--quiet", "--no-local", ".", str(path))
    with Project(GitRepo(path), there.outside) as project:
        yield project


def exported(project, run="last"):
    project.foundry("export", run, file := project.outside / "run.jsonl", exits=0)
    return file


def traces(project):
    """All that an import leaves."""
    folders = (project.repo.path / ".git/foundry/runs").glob("*")
    refs, worktrees = project.repo.git("for-each-ref"), project.repo.git("worktree", "list")
    return [each.id for each in project.history.runs()], refs, worktrees, sorted(folders)


def forged(file, old="", new="", **contents):
    """With a checksum that fits."""
    export = parse_export(file.read_bytes().splitlines(), "")
    events = b"".join(write_export(export.records)).replace(old.encode(), new.encode())
    records = parse_export(events.splitlines(), "").records
    return b"".join(write_export(records, msgspec.structs.replace(export.contents, **contents)))


def test_an_imported_run_shows_replays_and_merges_as_it_did_there(there, here):
    (there.outside / "sketch.txt").write_text("A sketch\n")
    there.script(adds("cart"))
    original = add(there, "cart", "--attach", there.outside / "sketch.txt")
    file = exported(there)
    assert file.stat().st_mode & 0o077 == 0
    here.foundry("replay", file, "--verify", exits=0)

    run = here.json("import", file)
    differing = {key for key in run if run[key] != original[key]}
    assert differing == {"imported", "worktree", "sessions"}
    assert [each["command"] for each in run["sessions"]] == [None]
    assert here.history.diff("last") == there.history.diff("last")
    assert here.history.diff("last", "build") == there.history.diff("last", "build")
    assert here.history.events("last")[:-1] == there.history.events("last")
    assert here.repo.git("rev-parse", run["branch"]) == original["commit"]
    assert (here.repo.path / f".git/foundry/runs/{run['id']}/attachments/sketch.txt").exists()

    before = traces(here), here.history.events("last")
    assert "here already" in here.foundry("import", file, exits=0).stdout
    assert (traces(here), here.history.events("last")) == before

    assert "checked again" in here.json("merge", "--all")[0]["merge_detail"]
    assert here.repo.git("rev-parse", "main") == original["commit"]
    assert "here already" in here.foundry("import", "-", input=file.read_text(), exits=0).stdout


def test_a_merge_runs_the_checks_of_this_repository_and_none_of_the_export(there, here):
    mark = there.outside / "ran"
    there.configure(f'setup = "touch {mark}"\n[commands]\ntest = {json.dumps(f"touch {mark}; {UNITTEST}")}\n')
    there.script(adds("cart"))
    add(there, "cart")
    mark.unlink()
    here.foundry("import", exported(there), exits=0)

    here.configure('[commands]\npicky = "test ! -e cart.py"\n')
    here.pipeline('name = "picky"\ncommand = "picky"\ngroup = "g"', name="build-test")
    assert "on this machine, `test ! -e cart.py` exited" in here.foundry("merge", "last", exits=1).stderr
    assert "other phases" in here.foundry("resume", "last", exits=2).stderr
    (here.repo.path / ".foundry/pipelines/build-test.toml").unlink()
    here.repo.git("checkout", ".")
    here.foundry("merge", "last", exits=0)
    assert here.repo.read("cart.py") == source("cart") and not mark.exists()


@pytest.mark.parametrize("command", [("resume", "last"), ("fork", "last", "--from", "last")])
def test_a_stopped_run_goes_on_with_the_commands_of_this_repository(there, here, command):
    def configure(project, mark, last):
        say = f"echo {mark} $PWD >> {there.outside / 'ran'}"
        gate = f'gates = [{{gate = "command_passes", run = "{say}"}}]'
        phases = (f'name = "build"\nagent = "builder"\n{gate}', 'name = "test"\ncommand = "test"')
        project.pipeline(*phases, f'name = "first"\nrun = "{say}"', f'name = "last"\nrun = "{say}; {last}"')
        project.configure(
            f'setup = "{say}"\n[commands]\ntest = {json.dumps(f"{say}; {UNITTEST}")}\n'
            f'[notify]\ncommand = "{say}"\n'
        )

    configure(there, "theirs", "sleep 600")
    configure(here, "ours", "true")
    there.script(adds("cart"))
    there.foundry("run", "Add cart", "-p", "test", "--detach", exits=0)
    there.wait_for(ProcessStarted, where=lambda event: event.phase == "last")
    assert "has not ended" in there.foundry("export", "last", "-", exits=2).stderr
    there.foundry("kill", "last", exits=0)
    here.foundry("import", exported(there), exits=0)
    (there.outside / "ran").unlink()

    run = here.json(*command)
    assert (run["status"], run["target"], run["proof"]["newly_passing_count"]) == ("accepted", "main", 1)
    ran = (there.outside / "ran").read_text()
    assert "theirs" not in ran and there.history.summary().worktree not in ran
    assert f"ours {run['worktree']}-work\n" in ran
    here.foundry("merge", run["id"], exits=0)


@pytest.mark.slow
def test_a_follow_up_has_a_new_session_and_the_run_can_go_back(there, here):
    there.script(adds("cart"), Turn(*feature("tax"), envelope(commit_message="Add tax"), when="Also tax"))
    add(there, "cart")
    here.foundry("import", exported(there), exits=0)
    there.script(Turn(*feature("tax"), envelope(commit_message="Add tax"), when="Also tax"))
    here.foundry("resume", "last", "Also tax", exits=0)
    first, second = here.events(SessionOpened)
    assert first.session_id != second.session_id and not second.reloaded
    assert "Add cart" in told(here)[-1]

    back = there.json("import", exported(here))
    assert (back["commit"], back["follow_ups"]) == (here.history.summary().commit, ["Also tax"])
    there.foundry("merge", "last", exits=0)
    assert there.repo.read("tax.py") == source("tax")


def test_the_notifiers_command_stays_behind_and_the_run_can_still_go_back(there, here):
    there.configure(f"{there.repo.read('.foundry/config.toml')}\n[notify]\ncommand = 'false {SECRET}'\n")
    there.script(adds("cart"), Turn(*feature("tax"), envelope(), when="Also tax"))
    add(there, "cart")
    assert SECRET in there.foundry("dump", "events").stdout

    assert SECRET not in exported(there).read_text()

    assert "nothing changed" in there.foundry("import", exported(there), exits=0).stdout
    here.foundry("import", exported(there), exits=0)
    there.script(Turn(*feature("tax"), envelope(), when="Also tax"))
    here.foundry("resume", "last", "Also tax", exits=0)
    assert there.json("import", exported(here))["follow_ups"] == ["Also tax"]


@pytest.mark.slow
def test_a_later_export_brings_an_untouched_import_up_to_date_and_no_other(there, here):
    there.script(adds("cart"))
    theirs = GitRepo(Path(add(there, "cart")["worktree"]))
    ours = GitRepo(Path(here.json("import", exported(there))["worktree"]))
    commit = theirs.commit({"NEWS": "By hand\n"})
    theirs.write({"notes.txt": "Not committed\n"})

    here.foundry("import", exported(there), exits=0)
    assert (ours.git("rev-parse", "HEAD"), ours.read("notes.txt")) == (commit, "Not committed\n")
    assert len(here.events(RunImported)) == 1

    ours.write({"notes.txt": "Mine\n"})
    there.foundry("resume", "last", exits=0)
    assert "changed in both places" in here.foundry("import", exported(there), exits=2).stderr
    assert ours.read("notes.txt") == "Mine\n"


def test_a_secret_in_uncommitted_work_stays_behind(there, here):
    there.env["API_TOKEN"] = SECRET
    there.script(Turn(write("key.py", f"KEY = '{SECRET}'\n"), *feature("cart"), envelope(), repeat=True))
    add(there, "cart", status="rejected")
    del there.env["API_TOKEN"]

    run = here.json("import", exported(there))
    objects = subprocess.check_output(
        ["git", "cat-file", "--batch-all-objects", "--batch"], cwd=here.repo.path
    )
    assert b"def cart" in objects and SECRET.encode() not in objects
    assert any("key.py" in warning for warning in run["warnings"])
    assert Path(run["worktree"], "cart.py").exists() and not Path(run["worktree"], "key.py").exists()
    assert "def cart" in here.history.diff("last")
    there.script(Turn(envelope(), when="Go on"))
    here.foundry("resume", "last", "Go on", exits=0)


def test_the_output_of_a_rejection_comes_along(there, here):
    there.script(Turn(write("old.py", source("old", 2)), envelope(), repeat=True))
    add(there, "cart", status="rejected")
    run = here.json("import", exported(there))
    assert run["failed_output"].startswith(str(here.repo.path))
    assert "AssertionError" in Path(run["failed_output"]).read_text()
    here.foundry("discard", "last", exits=0)
    assert not os.path.lexists(run["worktree"])


@pytest.mark.slow
def test_runs_without_a_worktree_are_imported_without_one(there, here):
    there.script(adds("cart"))
    merged = add(there, "cart")["id"]
    there.foundry("merge", merged, exits=0)
    run = here.json("import", exported(there, merged))
    assert run["merged"] and not os.path.lexists(run["worktree"])
    assert "def cart" in here.history.diff(merged)

    there.repo.commit({"NEWS": "Later\n"})
    there.configure('[harnesses.absent]\nprotocol = "acp"\ncommand = ["no-such-agent"]\n')
    there.foundry("run", "Look", "-p", "scout", "--harness", "absent", exits=3)
    assert "which is not here. Fetch it" in here.foundry("import", exported(there), exits=2).stderr
    here.repo.git("fetch", "--quiet")
    run = here.json("import", exported(there))
    assert (run["status"], run["base"], run["target"]) == ("failed", "origin/main", "main")


def test_a_bad_export_is_refused_by_its_cause_and_leaves_nothing(there, here):
    there.script(adds("cart"))
    run = add(there, "cart")
    file = exported(there)
    whole, foundry, before = file.read_bytes(), Foundry(here.repo.path), traces(here)
    lines = whole.splitlines(keepends=True)
    contents = parse_export(lines, "").contents
    base = msgspec.structs.replace(contents.checkpoint, tree=run["base_commit"])
    cases = [
        (b"", "holds no events"),
        (whole[: len(whole) // 2], "cut short"),
        (whole[:-10], "cut short"),
        (b"".join(lines[:-1]), "cut short"),
        (there.foundry("dump", "events").stdout.encode(), "foundry export RUN FILE"),
        (whole.replace(b"Add cart", b"Add cars"), "altered"),
        (b"".join(lines[:3] + lines[4:]), "altered"),
        (whole + lines[1], "altered"),
        (whole.replace(b'"format":1', b'"format":2'), "Upgrade Foundry"),
        (forged(file, '"outcome":"holds"', '"outcome":"fails"'), "disagrees with the rules"),
        (forged(file, run["id"], "run_../../../x"), "no export would"),
        (forged(file, run["base_commit"], "--output=x"), "no export would"),
        (forged(file, '"folder":""', '"folder":"../x"'), "no export would"),
        (forged(file, files={"plan/../../x": b""}), "no export would"),
        (forged(file, files={"worktree/state.json": b""}), "no export would"),
        (forged(file, pack=contents.pack[:-30]), "Git refuses"),
        (forged(file, checkpoint=base), "not those of its events"),
    ]
    for export, cause in cases:
        with pytest.raises(UsageError, match=cause):
            foundry.import_run(export)
        assert traces(here) == before, cause

    file.write_bytes(whole[:-10])
    assert "Nothing was imported" in here.foundry("import", file, exits=2).stderr
    assert foundry.import_run(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n")).is_new


def test_an_import_that_fails_midway_is_undone(there, here):
    there.script(adds("cart"))
    add(there, "cart")
    file, before = exported(there), traces(here)
    (here.repo.path / ".git/info/attributes").write_text("cart.py filter=broken\n")
    here.repo.git("config", "filter.broken.smudge", "false")
    here.repo.git("config", "filter.broken.required", "true")
    assert "smudge filter broken failed" in here.foundry("import", file, exits=1).stderr
    assert traces(here) == before

    (here.repo.path / ".git/info/attributes").unlink()
    assert here.json("import", file)["status"] == "accepted"


def test_without_the_extra_fleet_says_how_to_install_it(project):
    (project.outside / "sitecustomize.py").write_text("import sys\nsys.modules['temporalio'] = None\n")
    project.env["PYTHONPATH"] = str(project.outside)
    for command in ("worker", "run", "collect", "status", "cancel"):
        assert "pip install temporalio" in project.foundry("fleet", command, exits=2).stderr


def test_clean_goes_by_the_place_that_an_imported_run_has_here(there, here):
    there.script(adds("cart"))
    theirs = add(there, "cart")
    ours = here.json("import", exported(there))
    with WholeLog(here.history.repository.store.database) as log:
        assert log.places()[ours["id"]].worktree == ours["worktree"]

    here.repo.git("merge", "--ff-only", ours["branch"])
    here.foundry("clean", exits=0)
    assert here.history.summary().merged and Path(theirs["worktree"]).exists()


def test_a_diff_hides_the_secrets_of_this_repository(there, here):
    there.script(adds("cart", write("key.py", f"KEY = '{SECRET}'\n")))
    add(there, "cart")
    here.configure('copy = ["local.cfg"]\n' + here.repo.read(".foundry/config.toml"))
    here.repo.write({"local.cfg": f"API_TOKEN={SECRET}\n", ".git/info/exclude": "local.cfg\n"})
    here.foundry("import", exported(there), exits=0)
    assert "def cart" in (diff := here.history.diff("last")) and SECRET not in diff


@pytest.mark.parametrize("last", [GatesRun, CommandFinished])
def test_a_check_that_passed_there_just_before_a_crash_is_run_again_here(there, here, last):
    def configure(project, command):
        gate, check = (command, "true") if last is GatesRun else ("true", command)
        gates = f'gates = [{{gate = "command_passes", run = "{gate}"}}]\nretries = 0'
        project.pipeline(f'name = "build"\nagent = "builder"\n{gates}', 'name = "lint"\ncommand = "lint"')
        project.configure(f'[commands]\nlint = "{check}"\n')

    configure(there, "true")
    configure(here, "false")
    there.script(adds("cart"))
    there.run(request="Add cart")
    seq = next(each.seq for each in there.history.events("last") if isinstance(each.event, last))
    with closing(apsw.Connection(str(there.history.repository.store.database))) as log:
        log.execute("DELETE FROM events WHERE seq > ?", (seq,))
    here.foundry("import", exported(there), exits=0)
    assert here.json("resume", "last", exits=1)["status"] == "rejected"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_import_that_is_stopped_midway_can_be_repeated(there, here, number):
    def stopped_midway(file):
        (here.outside / "sitecustomize.py").write_text(
            "import os\nfrom foundry.events.log import Log\n"
            f"Log.append = lambda *_, **__: os.kill(os.getpid(), {int(number)})\n"
        )
        here.env["PYTHONPATH"] = str(here.outside)
        before = traces(here)
        assert here.foundry("import", file).returncode in (130, -signal.SIGKILL)
        del here.env["PYTHONPATH"]
        return before

    there.script(adds("cart"))
    theirs = GitRepo(Path(add(there, "cart")["worktree"]))
    before = stopped_midway(file := exported(there))
    assert number == signal.SIGKILL or traces(here) == before
    run = here.json("import", file)

    commit = theirs.commit({"NEWS": "By hand\n"})
    stopped_midway(file := exported(there))
    assert number == signal.SIGKILL or GitRepo(Path(run["worktree"])).git("rev-parse", "@") == run["commit"]
    here.foundry("import", file, exits=0)
    assert here.repo.git("rev-parse", run["branch"]) == commit


def test_another_machines_request_has_the_committed_configuration_in_a_sparse_clone(there, here):
    here.pipeline('name = "look"\nrun = "true"', name="ours")
    here.repo.git("add", "--all")
    here.repo.git("commit", "--quiet", "--message=Add a pipeline")
    here.repo.git("sparse-checkout", "set", "elsewhere")
    spec = Foundry(here.repo.path).prepare_untrusted("Look", base="HEAD", pipeline="ours").spec
    assert spec.plan.settings.commands["test"] == UNITTEST
