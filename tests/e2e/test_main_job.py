"""A request goes in, and a proven branch comes out."""

from pathlib import Path

from foundry.testing import Turn, envelope, write
from tests.support.driving import phase


def test_a_red_test_is_repaired_in_the_same_session_then_committed_and_merged(project):
    project.configure('[commands]\ntest = "grep -x good answer.txt"')
    project.script(
        Turn(write("specs/plan.md", "Write it.\n"), envelope(summary="planned", artifacts=["specs/plan.md"])),
        Turn(write("answer.txt", "bad\n"), envelope(summary="built", commit_message="Add a draft")),
        Turn(write("answer.txt", "good\n"), envelope(summary="fixed", commit_message="Add the answer")),
    )

    run = project.run(pipeline="plan-build-test")

    assert [(p["name"], p["status"], p["attempts"]) for p in run["phases"]] == [
        ("plan", "success", 1),
        ("build", "success", 2),
        ("test", "success", 2),
        ("commit", "success", 1),
    ]
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (600, 42)
    assert phase(run, "build")["model"] == "scripted"
    task, feedback = project.transcript.prompts("builder")
    assert (task.session, task.pid) == (feedback.session, feedback.pid)
    assert "grep -x good answer.txt" in feedback.text and "Do the job" not in feedback.text
    assert project.repo.git("log", "--format=%s", f"main..{run['branch']}") == "Add the answer"
    assert not (project.repo.path / "answer.txt").exists()

    project.foundry("merge", "last", exits=0)

    assert project.repo.read("answer.txt") == "good\n"
    assert project.json("show")["merged"]
    assert not Path(run["worktree"]).exists()
