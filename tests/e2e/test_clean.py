"""`foundry clean` removes what nothing needs, and never work."""

import shutil
import subprocess
from pathlib import Path

from foundry import Record
from foundry.events.run import QuestionAnswered, QuestionAsked, RunEnding, RunFinished, WorktreeRemoved
from foundry.testing import Turn, envelope, write
from tests.support.repos import GitRepo


def run_of(project, command, status="accepted"):
    project.pipeline(f'name = "work"\nrun = "{command}"')
    return project.run(status=status)


def names(report, key):
    return {each["run"] for each in report[key]}


def files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found}


def test_unmerged_work_is_kept_at_any_age(project):
    accepted = run_of(project, "echo a > a.txt")
    dirty = run_of(project, "echo b > README.md; false", "rejected")
    edited = run_of(project, "false", "rejected")
    Path(edited["worktree"], "mine.txt").write_text("by hand")
    shutil.rmtree(dirty["worktree"])
    project.repo.commit({".gitignore": "notes/\n"})
    project.script(Turn(write("notes/n.md", "n\n"), envelope(artifacts=["notes/n.md"])))
    artifact = project.run(pipeline="prompt")

    report = project.json("clean", "--older-than", "0s")

    assert names(report, "kept") == {run["id"] for run in (accepted, dirty, edited, artifact)}
    assert all(each["discard"] == f"foundry discard {each['run']}" for each in report["kept"])
    assert report["removed"] == [] and Path(artifact["worktree"], "notes/n.md").exists()
    project.foundry("merge", accepted["id"], exits=0)


def test_spent_worktrees_go_and_the_log_says_so(project, home):
    repo = project.repo
    empty, landed = run_of(project, "false", "rejected"), run_of(project, "echo a > a.txt")
    repo.git("merge", landed["branch"])
    repo.git("worktree", "add", "--detach", f"{landed['worktree']}-work")
    repo.write({f".git/foundry/checkouts/notes/{landed['id']}-work": f"{landed['worktree']}-work"})
    repo.git("branch", "foundry/mine")
    checkpoints, before = repo.git("for-each-ref", "refs/foundry"), files(repo.path, home)

    planned = project.json("clean", "--dry-run")
    assert files(repo.path, home) == before
    report = project.json("clean")

    assert names(report, "removed") == {empty["id"], landed["id"], f"{landed['id']}-work"}
    assert planned["removed"] == report["removed"]
    assert repo.git("branch", "--format=%(refname:short)").split() == ["foundry/mine", "main"]
    assert not Path(landed["worktree"]).parent.exists()
    assert repo.git("for-each-ref", "refs/foundry") == checkpoints
    assert project.json("show", landed["id"])["merged"] and project.events(WorktreeRemoved, empty["id"])
    assert "Nothing to remove" in project.foundry("clean", exits=0).stdout

    project.configure('retention = "1h"')
    assert project.json("clean")["removed"] == []
    project.foundry("clean", "--older-than", "30", exits=2)
    assert project.json("clean", "--older-than", "0s")["compacted"]
    assert project.history.count() == 0 and repo.git("for-each-ref", "refs/foundry") == ""
    assert list(project.history.repository.store.root.glob("runs/*")) == []


def test_without_the_log_only_what_holds_no_work_goes(project):
    empty, committed = run_of(project, "false", "rejected"), run_of(project, "echo a > a.txt")
    dirty = run_of(project, "echo b > README.md; false", "rejected")
    store = project.history.repository.store
    store.database.rename(project.outside / "log")
    shutil.rmtree(store.root.parent / "worktrees" / dirty["id"])

    report = project.json("clean")

    assert names(report, "removed") == {empty["id"]} and not Path(empty["worktree"]).exists()
    assert names(report, "kept") == {committed["id"], dirty["id"]}
    for kept in report["kept"]:
        subprocess.run(kept["discard"], shell=True, cwd=project.repo.path, check=True)
    assert project.json("clean")["kept"] == []
    assert project.repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_live_damaged_and_recovered_runs_are_left_alone(project):
    project.damaged = True
    damaged, recovered = run_of(project, "false", "rejected"), run_of(project, "echo a > a.txt")
    project.foundry("discard", recovered["id"], exits=0)
    project.repo.git("branch", recovered["branch"], recovered["commit"])
    project.pipeline('name = "go"\nask = "Go on?"')
    live = project.foundry("run", "Wait", "-p", "test", "--detach", exits=0).stdout.strip()
    project.wait_for(QuestionAsked, live)
    with project.history.repository.store.open_log() as log:
        log._query("INSERT INTO events VALUES (NULL, ?, 999, 0, 'run', 'new', '{}')", damaged["id"])
        log.post("run_0123456789", RunEnding("killed", "stale"))

    report = project.json("clean", "--older-than", "0s")

    assert names(report, "kept") == {live, damaged["id"], recovered["id"]}
    assert (report["removed"], report["letters"]) == ([], 1)
    project.foundry("kill", live, exits=0)
    assert f"Kept {live}: killed, and can be resumed" in project.foundry("clean", exits=0).stdout


def test_a_copy_of_the_repository_leaves_the_originals_worktrees(project):
    run = run_of(project, "false", "rejected")
    copy = GitRepo(shutil.copytree(project.repo.path, project.outside / "copy", symlinks=True))

    said = project.foundry("clean", cwd=copy.path, exits=0).stdout

    assert "another repository" in said and Path(run["worktree"], "README.md").exists()


def test_the_messages_of_a_run_that_can_resume_without_its_worktree_are_kept(project):
    project.damaged = True
    run = run_of(project, "echo a > a.txt")
    project.foundry("merge", "last", exits=0)
    with project.history.repository.store.open_log() as log:
        # As if it had been killed between its merge and its finish.
        log.append([Record(run["id"], len(project.events()) + 1, 0, "supervisor", RunFinished("killed", ""))])
        log.post(run["id"], QuestionAnswered("q1", True, ""))

    assert project.json("clean")["letters"] == 0
