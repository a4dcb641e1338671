"""ACP agents whose own settings, or the project's, would get in Foundry's way."""

import json

import pytest

from foundry.events.session import RequestDecided, UsageReported
from tests.agents.driving import AgentProject
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import envelope, say, shell
from tests.support.stopping import BUILD

ALLOW_EVERYTHING = {
    "claude": (".claude/settings.json", {"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}),
    "gemini": (".gemini/settings.json", {"tools": {"allowed": ["run_shell_command"]}}),
    "opencode": (".config/opencode/opencode.json", {"agent": {"build": {"permission": {"bash": "allow"}}}}),
}


@pytest.fixture
def project(harness, rig, repo, tmp_path):
    with AgentProject(repo, tmp_path.resolve() / "outside", rig, harness, MODELS[harness]) as project:
        project.pipeline(BUILD)
        yield project


@pytest.mark.parametrize("harness", ALLOW_EVERYTHING)
def test_an_agent_that_its_user_lets_do_anything_still_asks(project, rig, harness):
    name, settings = ALLOW_EVERYTHING[harness]
    path = rig.home / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
    project.script(shell("git tag v1"), envelope())

    project.run("--no-input", pipeline="prompt")

    assert [decision.allowed for decision in project.events(RequestDecided)] == [False]
    assert project.repo.git("tag") == ""


@pytest.mark.parametrize("harness", ["opencode"])
def test_a_tracked_opencode_json_counts_and_stays_as_it_is(project):
    project.repo.write({"opencode.json": '{"instructions": ["style.md"]}\n', "style.md": "Say kumquat."})
    project.repo.git("add", "opencode.json", "style.md")
    project.repo.git("commit", "-m", "Configure OpenCode")
    project.script(shell("ls"), envelope())

    run = project.run(pipeline="scout")

    assert "Say kumquat." in project.conversation(0)
    assert (run["phases"][0]["attempts"], run["warnings"]) == (1, [])


@pytest.mark.parametrize("harness", ["claude", "codex", "gemini", "opencode"])
def test_an_unknown_model_never_goes_unnoticed(project):
    project.script(envelope())

    run = json.loads(project.foundry("run", "Look", "-p", "scout", "--model", "nonesuch", "--json").stdout)

    # The scripted provider takes any name, so the model may really run.
    assert "nonesuch" in " ".join([run["outcome_detail"], *run["warnings"], run["phases"][0]["model"] or ""])


@pytest.mark.parametrize("harness", ["claude"])
def test_dollars_are_counted_once_across_an_orderly_exit_and_a_reload(project):
    project.script(say("No envelope."), shell("ls"), envelope())
    project.run("--budget-tokens", "1", pipeline="scout", status="failed")

    project.json("resume", "last", "--budget-tokens", "100000")

    first, *_, last = (report.usage for report in project.events(UsageReported))
    assert last.usd == pytest.approx(2 * first.usd, rel=0.1)
