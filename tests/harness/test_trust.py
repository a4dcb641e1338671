"""A worktree has the trust, and the ignored instructions, that the agents have in the checkout."""

import json

import pytest

from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.harness.acp import launch
from foundry.harness.protocol import SessionSetup
from foundry.testing import Turn, envelope, sneak, write
from foundry.workspace.agent_files import ignored_agent_files
from foundry.workspace.user_checkout import copy_sources
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD


def variables(name, home, checkout="/work/repo", **environ):
    setup = SessionSetup("/runs/one", checkout=str(checkout))
    return launch(BUILTIN_HARNESSES[name], setup, {"HOME": str(home), **environ}).env


@pytest.mark.parametrize(
    ("rules", "trusted"),
    [
        ({}, None),
        ({"/work": "TRUST_FOLDER"}, "true"),
        ({"/work/other": "TRUST_PARENT"}, "true"),
        ({"/work/re": "TRUST_FOLDER"}, None),
        ({"/": "TRUST_FOLDER", "/work/repo": "DO_NOT_TRUST"}, "false"),
        ({"/runs": "TRUST_FOLDER"}, "false"),
    ],
)
def test_gemini(home, rules, trusted):
    GitRepo(home).write({".gemini/trustedFolders.json": json.dumps(rules)})
    name = "GEMINI_CLI_TRUST_WORKSPACE"

    assert variables("gemini", home).get(name) == trusted
    assert name not in variables("gemini", home, **{name: "false"})
    GitRepo(home).write({".gemini/settings.json": '{"security": {"folderTrust": {"enabled": false}}}'})
    assert name not in variables("gemini", home)


@pytest.mark.parametrize("level", ["trusted", "untrusted"])
def test_codex_also_from_a_linked_worktree_and_with_the_users_own_variable(home, repo, tmp_path, level):
    GitRepo(home).write({".codex/config.toml": f'[projects."{repo.path}"]\ntrust_level = "{level}"'})
    repo.git("worktree", "add", str(tmp_path / "linked"))

    for checkout in (repo.path, tmp_path / "linked"):
        config = json.loads(variables("codex", home, checkout, CODEX_CONFIG='{"model": "m"}')["CODEX_CONFIG"])
        assert config == {"model": "m", "projects": {"/runs/one": {"trust_level": level}}}


@pytest.mark.parametrize("ignored", [".claude/", "*.local.json\n.claude/skills/mine/\n.claude/worktrees"])
def test_ignored_instructions_and_settings_are_in_the_worktree_and_never_committed(project, ignored):
    files = ["CLAUDE.md", ".claude/settings.local.json", ".claude/skills/mine/SKILL.md"]
    project.repo.commit({".gitignore": f"CLAUDE.md\n{ignored}\n", "AGENTS.md": "Old\n"})
    project.repo.write(dict.fromkeys([*files, ".claude/worktrees/a/file"], "{}"))
    project.pipeline(BUILD)
    listing = "find CLAUDE.md .claude -type f > seen.txt"
    project.script(Turn(sneak(listing), write("AGENTS.md", "New\n"), envelope()))

    branch = project.run()["branch"]

    assert sorted(project.repo.git("show", f"{branch}:seen.txt").split()) == sorted(files)
    assert project.repo.git("diff", "--name-only", "main", branch).split() == ["AGENTS.md", "seen.txt"]


def test_so_are_those_of_the_folder_where_the_run_starts(repo):
    repo.commit({".gitignore": "CLAUDE.md", "a [1]/AGENTS.md": "", "b/AGENTS.md": ""})
    repo.write({"a [1]/CLAUDE.md": "", "b/CLAUDE.md": "", "GEMINI.md": ""})

    sources = copy_sources(repo.path, ignored_agent_files(repo.path, "a [1]"))

    assert sources == [repo.path / "a [1]/CLAUDE.md"]
