"""ACP agents whose own settings, or the project's, would get in Foundry's way."""

import json

import pytest

from foundry.events.session import RequestDecided, UsageReported
from tests.agents.driving import AgentProject, add_settings
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import envelope, say, shell, write
from tests.support.stopping import BUILD

ALLOW_EVERYTHING = {
    "claude": (".claude/settings.json", {"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}),
    "gemini": (".gemini/settings.json", {"tools": {"allowed": ["run_shell_command"]}}),
    "opencode": (".config/opencode/opencode.json", {"agent": {"build": {"permission": {"bash": "allow"}}}}),
}

GEMINI_RULE = (
    '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{}"\ndecision = "{}"\npriority = {}\n'
)
# The user's files, and the project's. They deny `touch a` to `touch d` and a file, and allow `touch a e`.
DENIALS = {
    "gemini": (
        {
            ".gemini/settings.json": {"tools": {"exclude": ["run_shell_command(touch b)"]}},
            ".gemini/policies/mine.toml": GEMINI_RULE.format("touch a", "deny", 10)
            + GEMINI_RULE.format("touch a e", "allow", 20)
            + '[[rule]]\ntoolName = "write_file"\nargsPattern = "locked"\ndecision = "deny"\npriority = 0',
        },
        {
            ".gemini/settings.json": {"tools": {"exclude": ["run_shell_command(touch c)"]}},
            ".gemini/policies/ours.toml": GEMINI_RULE.format("touch d", "deny", 10)
            + GEMINI_RULE.format("touch a", "allow", 999),
        },
    ),
    "opencode": (
        {
            ".config/opencode/opencode.json": {
                "permission": {
                    "*": "allow",
                    "bash": {"touch a*": "deny", "touch a e": "allow"},
                    "edit": {"*locked*": "deny"},
                }
            },
            ".config/opencode/agent/build.md": '---\npermission:\n  bash:\n    "touch b": deny\n---\nBuild.',
        },
        {
            "opencode.jsonc": '{"permission": {"bash": {"touch c": "deny"}}} // Ours.',
            ".opencode/opencode.json": {"agent": {"build": {"permission": {"bash": {"touch d": "deny"}}}}},
        },
    ),
}


@pytest.fixture
def project(harness, rig, repo, tmp_path):
    with AgentProject(repo, tmp_path.resolve() / "outside", rig, harness, MODELS[harness]) as project:
        project.pipeline(BUILD)
        yield project


@pytest.mark.parametrize("harness", ALLOW_EVERYTHING)
def test_an_agent_that_its_user_lets_do_anything_still_asks(project, rig, harness):
    name, settings = ALLOW_EVERYTHING[harness]
    add_settings(rig.home, {name: settings})
    project.script(shell("git push . HEAD:refs/tags/v1"), envelope())

    project.run("--no-input", pipeline="prompt")

    assert [decision.allowed for decision in project.events(RequestDecided)] == [False]
    assert project.repo.git("tag") == ""


@pytest.mark.parametrize("harness", DENIALS)
def test_what_the_user_or_the_project_denies_stays_denied_and_an_exception_is_asked(project, rig, harness):
    for folder, files in zip((rig.home, project.repo.path), DENIALS[harness], strict=True):
        add_settings(folder, files)
    project.repo.git("add", "--all")
    project.repo.git("commit", "-m", "Configure the agent")
    project.script(*map(shell, ["touch a", "touch b", "true && touch c", "touch d", "touch a e"]))
    project.script(lambda: write(project.worktree / "locked.txt", "no"), shell("touch f"), envelope())

    run = project.run("--no-input")

    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == ["a", "e", "f"]
    assert [decision.allowed for decision in project.events(RequestDecided)] == [True, True]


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
