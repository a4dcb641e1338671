"""Foundry answers the agent's requests, and explains each no."""

from foundry.events.session import RequestDecided
from foundry.testing import Turn, envelope, run, write


def decisions(project):
    return [event.allowed for event in project.events(RequestDecided)]


def test_a_denial_is_explained_and_spends_no_retry(project):
    project.configure('envelope_retries = 0\nprotected = ["ci/"]')
    project.pipeline('name = "build"\nagent = "builder"\nretries = 0')
    project.script(
        Turn(write("ci/job", "x")),
        Turn(write(project.repo.path / "README.md", "x")),
        Turn(run("git push")),
        Turn(run("touch a.txt"), envelope()),
    )

    project.run("--no-input")

    _, protected, outside, push = (prompt.text for prompt in project.transcript.prompts())
    assert "ci/job is protected" in protected and "outside the worktree" in outside and "approval" in push
    assert decisions(project) == [False, False, False, True]
    assert project.repo.read("README.md") == "# Sample\n"


def test_low_autonomy_allows_only_the_listed_commands(project):
    project.configure('autonomy = "low"\nallow = ["id"]\n[commands]\ntest = "echo tested"')
    project.script(Turn(run("echo tested"), run("id -u"), run("date")), Turn(envelope()))

    project.run("--no-input", pipeline="prompt")

    assert decisions(project) == [True, True, False]


def test_high_autonomy_allows_risky_commands_but_no_write_outside_the_boundary(project):
    project.configure('autonomy = "high"')
    project.script(Turn(run("true", risk="high"), write("a.txt", "a")), Turn(envelope()))

    project.run("--no-input", pipeline="scout")

    assert decisions(project) == [True, False]
