"""What an agent reads and trusts in the checkout, it reads and trusts in a run."""

import json

import pytest

from foundry.events.session import RequestDecided
from tests.agents.driving import add_settings
from tests.agents.scripted_model import envelope, shell

INSTRUCTIONS = {"claude": "CLAUDE.md", "gemini": "GEMINI.md"}


def heard(project):
    project.script(envelope())
    project.run(pipeline="scout")
    return json.dumps(project.model.requests[0])


def trust_for_gemini(home, rules):
    add_settings(home, {".gemini/trustedFolders.json": {str(path): level for path, level in rules.items()}})


@pytest.mark.parametrize("kept", ["tracked", "ignored"])
def test_the_projects_instructions_reach_the_model(project, rig, harness, kept):
    name = INSTRUCTIONS.get(harness, "AGENTS.md")
    project.repo.write({name: "Say kumquat."})
    project.repo.commit({name: "Say kumquat."} if kept == "tracked" else {".gitignore": name})
    trust_for_gemini(rig.home, {project.repo.path: "TRUST_FOLDER"})

    assert "Say kumquat." in heard(project)


@pytest.mark.parametrize("harness", ["claude"])
def test_claude_has_the_instructions_above_the_checkout_and_its_local_denials(project):
    (project.repo.path.parent / "CLAUDE.md").write_text("Say kumquat.")
    project.repo.commit({".gitignore": "*.local.json"})
    denial = {"permissions": {"deny": ["Bash(touch a)"]}}
    add_settings(project.repo.path, {".claude/settings.local.json": denial})
    project.script(shell("touch a"), shell("touch b"), envelope())

    run = project.run()

    assert "Say kumquat." in json.dumps(project.model.requests[0])
    assert project.repo.git("diff", "--name-only", "main", run["branch"]) == "b"


@pytest.mark.parametrize("harness", ["gemini"])
def test_gemini_distrusts_the_worktree_of_a_distrusted_checkout(project, rig):
    project.repo.commit({"GEMINI.md": "Say kumquat."})
    trust_for_gemini(rig.home, {"/": "TRUST_FOLDER", project.repo.path: "DO_NOT_TRUST"})

    assert "Say kumquat." not in heard(project)


@pytest.mark.parametrize("harness", ["gemini"])
def test_gemini_still_asks_where_a_trusted_project_allows_everything(project, rig):
    project.repo.commit({".gemini/settings.json": '{"tools": {"allowed": ["run_shell_command"]}}'})
    trust_for_gemini(rig.home, {project.repo.path: "TRUST_FOLDER"})
    project.script(shell("git push . HEAD:refs/tags/v1"), envelope())

    project.run("--no-input", pipeline="prompt")

    assert [decision.allowed for decision in project.events(RequestDecided)] == [False]


@pytest.mark.parametrize("harness", ["codex"])
@pytest.mark.parametrize("level", ["trusted", "untrusted"])
def test_codex_loads_the_projects_config_only_if_trusted_and_records_no_worktree(project, rig, level):
    ours = 'project_doc_fallback_filenames = ["OURS.md"]'
    project.repo.commit({".codex/config.toml": ours, "OURS.md": "Say kumquat."})
    users = rig.home / ".codex/config.toml"
    settings = f'{users.read_text()}[projects."{project.repo.path}"]\ntrust_level = "{level}"\n'
    users.write_text(settings)

    assert ("Say kumquat." in heard(project)) == (level == "trusted")
    assert users.read_text() == settings
