"""Only proven content lands, and a merge that cannot land leaves the repository as it was."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from foundry.events.run import Merged, MergeProgressed, RunFinished
from foundry.system.locks import hold
from tests.support.driving import Project
from tests.support.repos import GitRepo
from tests.support.waiting import wait_until

WORK = 'name = "work"\nrun = "echo run > new.txt; echo run > README.md"\nrecheck = false'
CHECK = 'name = "check"\nrun = "test ! -e poison || { echo poisoned; exit 1; }"'


def accept(project, *arguments, phases=(WORK, CHECK)):
    """An accepted run, and its worktree."""
    project.pipeline(*phases)
    run = project.run(*arguments)
    return run, GitRepo(Path(run["worktree"]))


def state(repo):
    files = (path for path in repo.path.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {
        "refs": [ref for ref in repo.git("for-each-ref").split("\n") if "refs/foundry/" not in ref],
        "heads": {path.name: path.read_text() for path in (repo.path / ".git").glob("*HEAD")},
        "index": repo.git("ls-files", "--stage"),
        "files": {path: path.read_bytes() for path in files},
        "worktrees": repo.git("worktree", "list", "--porcelain"),
    }


def refused(project, reason):
    before = state(project.repo)
    said = project.foundry("merge", "last", exits=1).stderr
    assert reason in said
    assert state(project.repo) == before
    return said


def lands(project, cwd=None):
    project.foundry("merge", "last", cwd=cwd, exits=0)
    assert project.repo.git("show", "main:new.txt") == "run"
    assert "foundry/" not in project.repo.git("branch")


def stops_midway(repo, *arguments):
    assert subprocess.run(["git", *arguments], cwd=repo.path, capture_output=True).returncode == 1


def held_merge(project):
    """A merge that stays in its check until `outside/go` exists, and the run's worktree."""
    out = project.outside
    wait = f"test ! -e moved || {{ echo x >> {out}/checks; until test -e {out}/go; do sleep 0.05; done; }}"
    _, worktree = accept(project, phases=(WORK, f'name = "wait"\nrun = "{wait}"', CHECK))
    project.repo.commit({"moved": ""})
    before = state(project.repo)
    merge = project.start("merge", "last")
    wait_until((out / "checks").exists)
    return merge, worktree, before


def release(project, merge):
    (project.outside / "go").touch()
    said = merge.communicate()[1]
    return merge.returncode, said


def test_a_moved_base_is_combined_and_checked_away_from_the_checkout(project, repo):
    log = project.outside / "log"
    project.configure(f'setup = "echo setup >> {log}"')
    deploy = f'name = "deploy"\nrun = "echo deploy >> {log}"\nrecheck = false'
    check = f'name = "check"\nrun = "echo $(ls) in $(pwd -P) >> {log}"'
    run, _ = accept(project, phases=(WORK, deploy, check))
    moved = repo.commit({"moved": ""})
    log.unlink()

    lands(project)

    setup, checked = log.read_text().splitlines()
    files, folder = checked.split(" in ")
    assert (setup, set(files.split())) == ("setup", {"README.md", "moved", "new.txt"})
    assert not Path(folder).exists()
    assert repo.git("log", "-1", "--format=%P").split() == [moved, run["commit"]]
    assert repo.git("status", "--porcelain", "-uno") == ""
    assert "already merged" in project.foundry("merge", "last", exits=1).stderr


def test_a_red_command_or_a_conflict_changes_nothing_and_can_be_put_right(project, repo):
    _, worktree = accept(project)
    repo.commit({"poison": ""})
    refused(project, "poisoned")
    repo.git("rm", "poison")
    repo.commit({"README.md": "mine\n"})
    refused(project, "conflicts with main in README.md")
    stops_midway(worktree, "merge", "main")
    worktree.commit({"README.md": "both\n"})
    lands(project)
    assert repo.read("README.md") == "both\n"


def test_what_one_command_rewrites_does_not_help_the_next(project, repo):
    repo.commit({"source": "1", "generated": "1"})
    generate = 'name = "generate"\nrun = "cp source generated"'
    accept(project, phases=(WORK, generate, 'name = "check"\nrun = "cmp source generated"'))
    repo.commit({"source": "2"})
    refused(project, "`cmp source generated` exited with 1")


def test_changes_by_hand_in_the_runs_worktree_are_neither_lost_nor_landed_unchecked(project, repo):
    run, worktree = accept(project)
    worktree.write({"poison": ""})
    refused(project, "has uncommitted changes")
    worktree.commit({"poison": ""})
    refused(project, "poisoned")
    worktree.git("reset", "--hard", "main")
    refused(project, f"git reset --hard {run['commit'][:10]}")
    worktree.git("reset", "--hard", run["commit"])
    worktree.git("switch", "--detach")
    worktree.commit({"extra": "by hand"})
    refused(project, "is no longer on foundry/")
    worktree.git("switch", "-C", run["branch"])
    lands(project, cwd=worktree.path)
    assert repo.read("extra") == "by hand"


def test_unrelated_edits_survive_whatever_the_users_merge_settings(project, repo):
    repo.commit({"a": "", "b": ""})
    run, _ = accept(project)
    repo.git("config", "merge.ff", "false")
    repo.git("config", "merge.autostash", "true")
    repo.git("config", "pull.twohead", "ours")
    repo.git("config", "branch.main.mergeOptions", "--squash --no-commit -s ours")
    repo.write({"a": "staged", "b": "unstaged", "c": "untracked"})
    repo.git("add", "a")
    repo.write({"a": "staged, then edited"})
    before = repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")
    lands(project)
    assert (repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")) == before
    assert repo.git("rev-parse", "main") == run["commit"]


def test_files_in_the_way_refuse(project, repo):
    accept(project)
    repo.git("config", "merge.autostash", "true")
    repo.write({"README.md": "mine\n"})
    refused(project, "README.md")
    (repo.path / "README.md").unlink()
    refused(project, "README.md")
    repo.git("restore", "README.md")
    repo.write({"new.txt": "mine\n"})
    refused(project, "new.txt")
    repo.write({".git/info/exclude": "new.txt\n"})
    refused(project, "new.txt")
    (repo.path / "new.txt").unlink()
    repo.write({"new.txt/ignored": "mine\n"})
    refused(project, "new.txt")


def test_another_branch_in_the_checkout_stays_as_it_is(project, repo):
    accept(project)
    repo.commit({"moved": ""})
    repo.git("switch", "-c", "topic")
    repo.write({"README.md": "mine\n"})
    before = state(repo)
    lands(project)
    assert all(state(repo)[part] == before[part] for part in ("heads", "index", "files"))


def test_a_base_in_a_linked_worktree_is_updated_there(project, repo):
    accept(project)
    repo.git("switch", "-c", "topic")
    linked = GitRepo(project.outside / "linked")
    repo.git("worktree", "add", str(linked.path), "main")
    lands(project)
    assert (linked.read("new.txt"), linked.git("status", "--porcelain")) == ("run\n", "")
    assert not (repo.path / "new.txt").exists()


def test_a_sparse_checkout_stays_sparse(project, repo):
    repo.commit({"far/a": "old"})
    accept(project, phases=(WORK, 'name = "far"\nrun = "echo new | tee far/a far/b"'))
    repo.git("sparse-checkout", "set", ".foundry")
    lands(project)
    assert not (repo.path / "far").exists()
    assert repo.git("status", "--porcelain", "-uno") == ""


def test_an_unfinished_operation_of_the_user_refuses(project, repo):
    repo.git("switch", "-c", "topic")
    repo.commit({"a": "topic"})
    repo.git("switch", "main")
    repo.commit({"a": "main"})
    accept(project)
    for operation, reason in (("merge", "under way"), ("cherry-pick", "under way"), ("rebase", "not move")):
        stops_midway(repo, operation, "topic")
        refused(project, reason)
        repo.git(operation, "--abort")
    lands(project)


@pytest.mark.slow
def test_a_held_lock_refuses_and_is_left_alone(project, repo):
    accept(project)
    for name in ("index.lock", "refs/heads/main.lock"):
        (repo.path / ".git" / name).touch()
        refused(project, name)
        (repo.path / ".git" / name).unlink()
    lands(project)


@pytest.mark.parametrize("local", ["behind", "ahead", "behind a rewritten upstream"])
def test_a_run_from_a_remote_branch_lands_on_the_branch_that_tracks_it(repo, tmp_path, local):
    repo.commit({"older": ""})
    repo.git("clone", "--depth=1", repo.path.as_uri(), str(tmp_path / "clone"))
    clone = GitRepo(tmp_path.resolve() / "clone")
    extra = clone.commit({"mine": ""}) if local == "ahead" else repo.commit({"theirs": ""})
    clone.git("fetch")
    clone.git("switch", "-c", "topic")
    with Project(clone, tmp_path / "outside") as project:
        accept(project, "--base", "origin/main")
        if "rewritten" in local:
            repo.git("reset", "--hard", "HEAD~")
            clone.git("fetch")
            refused(project, f"bring back {extra[:10]}")
        else:
            lands(project)
            assert extra in clone.git("rev-list", "main")


@pytest.mark.parametrize("base", ["v1", "HEAD~0"])
def test_a_base_that_is_no_branch_has_nowhere_to_land(project, repo, base):
    repo.git("tag", "v1")
    accept(project, "--base", base)
    refused(project, "no local branch")


def test_a_deleted_base_is_not_made_again(project, repo):
    accept(project)
    repo.git("branch", "-m", "trunk")
    refused(project, "main no longer exists")


@pytest.mark.parametrize("how", ["reset", "amend", "reset after the run took it in"])
def test_commits_that_the_user_dropped_do_not_come_back(project, repo, how):
    if how in ("reset", "amend"):
        dropped = repo.commit({"secret": ""})
    _, worktree = accept(project)
    if how not in ("reset", "amend"):
        dropped = repo.commit({"secret": ""})
        worktree.git("merge", "main")
    if how == "amend":
        repo.git("rm", "secret")
        repo.git("commit", "--amend", "--allow-empty", "-m", "Without")
        repo.git("reflog", "expire", "--expire=all", "--all")
    else:
        repo.git("reset", "--hard", "HEAD~")
    refused(project, f"git rebase --onto main {dropped[:10]}")
    worktree.git("rebase", "--onto", "main", dropped)
    lands(project)
    assert dropped not in repo.git("rev-list", "main")
    assert not (repo.path / "secret").exists()


def test_a_merge_by_hand_that_was_undone_is_no_obstacle(project, repo):
    run, _ = accept(project)
    repo.git("merge", run["branch"])
    repo.git("reset", "--hard", "HEAD~")
    lands(project)


@pytest.mark.parametrize("where", ["base", "run"])
def test_a_commit_during_the_checks_is_checked_too(project, repo, where):
    merge, worktree, _ = held_merge(project)
    (repo if where == "base" else worktree).commit({"late": "kept"})
    assert release(project, merge)[0] == 0
    assert (repo.read("late"), repo.read("new.txt")) == ("kept", "run\n")
    assert (project.outside / "checks").read_text() == "x\nx\n"


def test_an_edit_in_the_runs_worktree_during_the_checks_is_kept(project):
    merge, worktree, _ = held_merge(project)
    worktree.write({"late": "kept"})
    code, said = release(project, merge)
    assert (code, worktree.read("late")) == (1, "kept")
    assert "uncommitted changes" in said


def test_a_merge_shows_what_it_is_waiting_for(project, repo):
    accept(project)
    repo.commit({"moved": ""})
    with hold(project.history.repository.store.lock_file("merge")):
        merge = project.start("merge", "last")
        project.wait_for(MergeProgressed)
    shown = "".join(merge.communicate())
    assert shown.index("queued") < shown.index("combining with main") < shown.index("checking the result")
    assert merge.returncode == 0


def test_ctrl_c_during_the_checks_changes_nothing(project, repo):
    merge, _, before = held_merge(project)
    merge.send_signal(signal.SIGINT)
    assert "stopped" in merge.communicate()[1]
    assert merge.returncode != 0
    assert state(repo) == before
    (project.outside / "go").touch()
    lands(project)


@pytest.mark.parametrize("then", ["merge", "discard", "run"])
def test_what_a_killed_merge_left_goes_with_the_next_command(project, repo, then):
    merge, _, before = held_merge(project)
    merge.kill()
    merge.communicate()
    wait_until(lambda: not project.history.count(live=True))
    assert all(state(repo)[part] == before[part] for part in ("heads", "index", "files"))
    (project.outside / "go").touch()
    project.foundry(*(("run", "Again", "-p", "test") if then == "run" else (then, "last")), exits=0)
    assert "-merge" not in repo.git("worktree", "list") + repo.git("for-each-ref")
    assert (repo.path / "new.txt").exists() == (then == "merge")


def test_submodules_are_there_for_the_checks_and_work_inside_them_is_not_lost(project, repo):
    library = GitRepo.create(project.outside / "library", {"code": "1"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "lib")
    repo.git("commit", "-m", "Add the library")
    run, worktree = accept(project, phases=(WORK, 'name = "check"\nrun = "test -e lib/code"'))
    repo.commit({"moved": ""})
    inner = GitRepo(worktree.path / "lib")
    inner.write({"code": "2"})
    refused(project, "uncommitted changes")
    inner.commit({"code": "2"})
    worktree.git("commit", "-am", "Move the library")
    refused(project, "only there")
    worktree.git("reset", "--hard", run["commit"])
    inner.git("reset", "--hard", "HEAD~")
    repo.write({"lib/code": "mine"})
    lands(project)
    assert repo.read("lib/code") == "mine"


def test_a_rejected_run_and_one_that_may_never_merge_are_refused(project):
    project.pipeline(WORK, 'name = "check"\nrun = "false"')
    project.run(status="rejected")
    refused(project, "only an accepted or unproven run")
    project.configure('merge = "never"')
    accept(project)
    refused(project, 'merge = "never"')


def test_an_automatic_merge_lands_before_the_finish(project, repo):
    project.configure('merge = "auto"')
    run, worktree = accept(project)
    assert (run["merged"], repo.read("new.txt"), worktree.path.exists()) == (True, "run\n", False)
    assert [type(event) for event in project.events(Merged | RunFinished)] == [Merged, RunFinished]


def test_a_dirty_checkout_leaves_an_automatic_merge_to_a_person(project, repo):
    project.configure('merge = "auto"')
    repo.commit({"a": ""})
    repo.write({"a": "mine"})
    run, _ = accept(project)
    assert not run["merged"]
    assert "uncommitted changes (a)" in run["merge_detail"]
    lands(project)
    assert repo.read("a") == "mine"


def test_a_git_error_in_an_automatic_merge_leaves_the_run_accepted(project, repo):
    project.configure('merge = "auto"')
    git = f"git -C {repo.path}"
    meanwhile = (
        f"{git} commit --allow-empty -m Moved && {git} config gpg.program false && "
        f"git add -A && git commit -m Work && {git} config commit.gpgSign true"
    )
    step = f'name = "meanwhile"\nrun = "{meanwhile}"\nrecheck = false\nsandbox = false'
    run, _ = accept(project, phases=(WORK, step))
    assert not run["merged"]
    assert "commit-tree failed" in run["merge_detail"]


def test_a_merge_that_is_killed_among_the_files_is_put_right_by_the_next(project, repo):
    accept(project)
    wrapper = project.outside / "bin/git"
    dies = 'case "$*" in *Fast-forward*) kill -9 $PPID; exit 1;; esac'
    GitRepo(project.outside).write({"bin/git": f'#!/bin/sh\n{dies}\nexec {shutil.which("git")} "$@"\n'})
    project.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    project.foundry("merge", "last", exits=-signal.SIGKILL)
    assert repo.read("README.md") == "run\n"
    wrapper.unlink()
    lands(project)
    assert repo.git("status", "--porcelain", "-uno") == ""
