"""People delete worktrees, move and copy repositories, and check out a run's branch."""

import os
import shutil
from pathlib import Path

import pytest

from foundry.events.session import ToolFinished
from foundry.testing import Turn, envelope, hang, provider_error, sneak, write
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD, Hold, crash, running

WORK = (write("a.txt", "a\n"), envelope())


def files(project, ref):
    return set(project.repo.git("ls-tree", "-r", "--name-only", ref).split("\n"))


def accepted(project):
    project.pipeline(BUILD)
    project.script(Turn(*WORK))
    return project.run()


def test_a_worktree_deleted_after_a_crash_is_rebuilt_with_its_protected_copies(project):
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": "A=1\n"})
    project.configure('merge = "auto"\ncopy = [".env"]\nprotected = [".env"]')
    project.pipeline(BUILD, 'name = "check"\nrun = "test -e .env"')
    project.script(Turn(sneak("git add -f .env && git commit -qm Leak"), write("a.txt", "a\n"), hang()))
    process = project.start("run", "Do the job", "-p", "test")
    project.wait_for(ToolFinished)
    process.kill()
    process.wait()
    shutil.rmtree(project.json("show", "last")["worktree"])
    project.script(Turn(*WORK))

    assert project.json("resume", "last")["merged"]

    assert files(project, "main") == {".gitignore", "README.md", "a.txt"}
    assert "Leak" not in project.repo.git("log", "--format=%s", "main")


@pytest.mark.parametrize("then", ["true", "mkdir $PWD && touch $PWD/late"])
@pytest.mark.parametrize("during", ["turn", "command"])
def test_a_worktree_deleted_under_a_live_run_fails_it_and_resume_goes_on(project, during, then):
    once = f"! mkdir {project.outside}/once || {{ rm -rf $PWD; {then}; }}"
    project.configure('merge = "auto"')
    project.pipeline(BUILD, f'name = "check"\nrun = "{once}"')
    project.script(Turn(sneak(once), envelope()) if during == "turn" else Turn(*WORK))
    assert "was deleted" in project.run(status="failed")["outcome_detail"]
    project.script(Turn(*WORK, repeat=True))

    assert project.json("resume", "last")["merged"]

    assert files(project, "main") == {"README.md", "a.txt"}


def test_resume_builds_on_a_persons_commits_once_they_have_left_the_branch(project):
    project.pipeline(BUILD)
    project.script(Turn(write("a.txt", "a\n"), write("both.txt", "agent\n"), provider_error()))
    run = project.run(status="failed")
    project.repo.git("worktree", "remove", "--force", run["worktree"])
    project.repo.git("switch", "-q", run["branch"])
    project.repo.write({"mine.txt": "mine\n", "both.txt": "mine\n"})
    project.repo.git("add", "mine.txt", "both.txt")
    project.repo.git("commit", "-qm", "Mine")
    assert "is checked out in" in project.foundry("resume", "last", exits=2).stderr
    project.repo.git("switch", "-q", "main")
    project.script(Turn(envelope()))

    project.json("resume", "last")

    assert files(project, run["branch"]) == {"README.md", "a.txt", "both.txt", "mine.txt"}
    assert project.repo.git("show", f"{run['branch']}:both.txt") == "mine"
    assert project.repo.git("log", "-1", "--format=%s", f"{run['branch']}~") == "Mine"


def test_a_branch_that_the_user_has_checked_out_is_never_deleted(project):
    run = accepted(project)
    project.repo.git("worktree", "remove", run["worktree"])
    project.repo.git("switch", "-q", run["branch"])

    assert "is checked out in" in project.foundry("discard", "last", exits=2).stderr
    project.foundry("merge", "last", exits=0)

    assert "a.txt" in files(project, "HEAD") & files(project, "main")
    assert "is kept" in project.json("show", "last")["warnings"][-1]


def test_commands_in_a_copy_of_the_repository_leave_the_original_alone(project, tmp_path):
    run, copy = accepted(project), tmp_path / "copy"
    before = project.repo.git("for-each-ref")
    shutil.copytree(project.repo.path, copy, symlinks=True)

    for verb in ("merge", "discard"):
        assert "another repository" in project.foundry(verb, "last", cwd=copy, exits=2).stderr
    shutil.rmtree(run["worktree"])
    project.foundry("merge", "last", cwd=copy, exits=0)

    assert (copy / "a.txt").exists()
    assert project.repo.git("for-each-ref") == before


@pytest.mark.parametrize("verb", ["merge", "discard"])
def test_a_moved_repository_still_ends_its_runs(project, tmp_path, verb):
    run = accepted(project)
    project.repo.path = project.repo.path.rename(tmp_path / "moved")

    project.foundry(verb, "last", exits=0)

    assert (project.repo.path / "a.txt").exists() == (verb == "merge")
    assert not Path(run["worktree"]).exists()


def test_a_run_outlives_the_linked_worktree_that_it_started_from(project, tmp_path):
    linked = GitRepo(tmp_path / "linked")
    project.repo.git("worktree", "add", "-q", "-b", "topic", str(linked.path))
    linked.write({".foundry/pipelines/test.toml": f"[[phase]]\n{BUILD}"})
    project.script(Turn(*WORK))
    project.foundry("run", "Do the job", "-p", "test", "--base", "main", cwd=linked.path, exits=0)
    project.repo.git("worktree", "remove", "--force", str(linked.path))

    project.foundry("merge", "last", exits=0)

    assert project.repo.read("a.txt") == "a\n"


@pytest.mark.parametrize("name", ["foundry", "branch", "folder"])
def test_a_name_that_no_run_can_work_with_is_refused_before_anything_starts(project, tmp_path, name):
    latin1 = os.fsdecode(b"caf\xe9")
    try:
        if name == "folder":
            project.repo.path = project.repo.path.rename(tmp_path / latin1)
        else:
            (project.repo.path / ".git/refs/heads/main").rename(
                project.repo.path / ".git/refs/heads" / (branch := latin1 if name == "branch" else name)
            )
            project.repo.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")

    assert "Rename it" in project.foundry("run", "Do the job", "-p", "scout", exits=2).stderr
    assert not (project.repo.path / ".git/foundry").exists()


def test_a_sweep_in_a_copy_leaves_the_original_s_live_run_alone(project):
    hold, copy = Hold(project), project.outside / "copy"
    project.pipeline(running(hold.command))
    owner = project.start("run", "Wait", "-p", "test")
    hold.wait()
    shutil.copytree(project.repo.path, copy, symlinks=True)

    project.foundry("doctor", cwd=copy)
    hold.release()

    assert owner.wait() == 0


@pytest.mark.parametrize(
    ("during", "verb"),
    [
        ("turn", "resume"),
        ("turn", "discard"),
        ("command", "resume"),
        ("check", "resume"),
        ("crash", "resume"),
    ],
)
def test_a_repository_that_is_moved_under_a_live_run_loses_nothing(project, tmp_path, during, verb):
    hold, old = Hold(project), project.repo.path
    project.configure(
        f'[commands]\nlint = "{hold.command}"\n[notify]\ncommand = "touch {project.outside}/told"'
    )
    check = 'name = "lint"\ncommand = "lint"' if during == "check" else running(f"{hold.command}; git status")
    project.pipeline(BUILD, check)
    waiting = [sneak(hold.command)] if during in ("turn", "crash") else []
    project.script(Turn(WORK[0], *waiting, envelope(), repeat=True))
    owner = project.start("run", "Do the job", "-p", "test")
    hold.wait()
    if during == "crash":
        crash(project, owner)

    project.repo.path = old.rename(tmp_path / "moved")
    hold.release()
    told = "".join(owner.communicate())

    assert not old.exists()
    if during != "crash":
        assert owner.returncode == 3 and "was moved or deleted" in " ".join(told.split()), told
        assert (project.outside / "told").exists()
    project.foundry(verb, "last", exits=0)
    run = project.json("show", "last")
    if verb == "resume":
        project.foundry("merge", "last", cwd=run["worktree"], exits=0)
    assert "a.txt" in files(project, run["saved_as"] if verb == "discard" else "main")
    assert not Path(run["worktree"]).exists() and not old.exists()
    assert project.json("clean")["kept"] == []


def test_clean_follows_a_repository_that_was_moved(project, tmp_path):
    run = accepted(project)
    project.repo.path = project.repo.path.rename(tmp_path / "moved")
    assert "not merged" in project.json("clean")["kept"][0]["reason"]
    project.repo.git("merge", "-q", run["branch"])

    assert [each["run"] for each in project.json("clean")["removed"]] == [run["id"]]

    assert not Path(run["worktree"]).parent.exists()
    assert project.repo.git("branch", "--format=%(refname:short)") == "main"


def test_a_submodule_of_a_run_follows_a_repository_that_was_moved(project, tmp_path):
    library = GitRepo.create(tmp_path / "library", {"lib.txt": "lib\n"})
    project.repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.path), "lib")
    project.repo.git("commit", "-qm", "Add the library")
    project.pipeline(BUILD, running("git -C lib status"))
    project.script(Turn(WORK[0], provider_error()))
    project.run(status="failed")
    project.repo.path = project.repo.path.rename(tmp_path / "moved")
    project.script(Turn(envelope()))

    project.json("resume", "last")
    project.foundry("merge", "last", exits=0)

    assert project.repo.read("a.txt") == "a\n"
