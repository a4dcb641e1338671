"""What Foundry says to someone whose machine is not ready for it."""

import shutil
import subprocess
import tomllib

import platformdirs
import pytest

from foundry.config.catalog import load_catalog
from foundry.config.sign_in import SIGN_INS
from tests.e2e.test_doctor import doctor


@pytest.fixture
def install(project, tmp_path, monkeypatch):
    """Puts programs on a PATH that has only git and sh. No harness is configured, and no key is set."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("git", "sh"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    for name in (name for each in SIGN_INS.values() for name in each.variables):
        monkeypatch.delenv(name, raising=False)
    (platformdirs.user_config_path("foundry") / "config.toml").write_text("[notify]\ndesktop = false")
    return lambda *names: [(folder / name).touch(0o755) for name in names]


def advice(project):
    run = project.run(pipeline="scout", status="failed")
    assert not run["worktree_created"]
    said = [run["outcome_detail"], project.foundry("doctor", exits=1).stdout, project.foundry("init").stdout]
    assert "harness" not in tomllib.loads(project.repo.read(".foundry/config.toml"))
    return said


@pytest.mark.parametrize(("agent", "adapter"), [("claude", "claude-agent-acp"), ("codex", "codex-acp")])
def test_an_agent_without_its_adapter_gets_the_adapters_command(project, install, agent, adapter):
    install(agent)
    (default,) = (each for each in project.json("catalog", "harnesses") if each["default"])

    for text in (*advice(project), default["description"]):
        assert f"`{agent}` is installed" in text and f"npm install -g @agentclientprotocol/{adapter}" in text
        assert "Node.js" in text and "droid" not in text


def test_with_no_agent_the_choices_are_named_and_a_resume_names_the_one_that_came(project, install):
    for text in advice(project):
        assert all(f"{name}: Install it with" in text for name in SIGN_INS)

    install("gemini")

    assert "`--harness gemini`" in project.json("resume", "last", exits=3)["outcome_detail"]


@pytest.mark.parametrize(
    ("programs", "keys", "chosen"),
    [
        ("droid ps gemini", "FACTORY_API_KEY GEMINI_API_KEY", "droid"),
        ("droid ps gemini", "", "gemini"),
        ("droid gemini", "FACTORY_API_KEY", "gemini"),
        ("claude-agent-acp codex-acp", "", "claude"),
        ("claude-agent-acp codex-acp", "CODEX_API_KEY", "codex"),
        ("claude opencode", "ANTHROPIC_API_KEY", "opencode"),
        ("claude codex", "OPENAI_API_KEY", "codex"),
        ("droid ps claude", "ANTHROPIC_API_KEY", "claude"),
    ],
)
def test_of_several_the_one_nearest_to_working_is_the_default(install, monkeypatch, programs, keys, chosen):
    install(*programs.split())
    for name in keys.split():
        monkeypatch.setenv(name, "key")

    assert load_catalog(None).harness.name == chosen


def test_a_login_in_the_keychain_counts(install, home, monkeypatch):
    install("claude-agent-acp", "codex-acp")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    (home / ".claude.json").write_text('{"oauthAccount": {}}')

    assert load_catalog(None).harness.name == "claude"


def test_droid_without_ps_is_not_started(project, install):
    install("droid")
    project.env["FACTORY_API_KEY"] = "key"

    run = project.run(pipeline="scout", status="failed")

    assert "`ps` is not on PATH" in run["outcome_detail"] and not run["worktree_created"]
    assert "`ps` is not on PATH" in doctor(project, "droid")["droid"]["detail"]


def test_a_repository_of_another_user_gets_gits_own_fix(project):
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    fix = doctor(project, "repo")["repo"]["fix"]

    for command in (["run", "x"], ["init"], ["list"], ["merge", "last"], ["clean"], ["catalog"]):
        said = project.foundry(*command).stderr
        assert fix in said and "another user owns it" in said and "git init" not in said

    subprocess.run(fix.split("`")[1], shell=True, check=True)
    doctor(project)


def test_nor_is_git_init_the_advice_for_any_other_repository_that_git_refuses(project):
    config = project.repo.read(".git/config")
    project.repo.write({".git/config": "[broken"})

    said = project.foundry("list", exits=2).stderr + str(doctor(project, "repo")["repo"])

    assert ".git/config" in said and "git init" not in said
    project.repo.write({".git/config": config})
