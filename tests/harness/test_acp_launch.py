"""How an ACP agent is recognised and started."""

import json
import sys
import tomllib
from pathlib import Path

import pytest

from foundry.config.harnesses import BUILTIN_HARNESSES, define_harness, program_of
from foundry.config.schema import HarnessTable
from foundry.config.validation import Where
from foundry.errors import FoundryError
from foundry.events.spec import Harness
from foundry.harness.acp import launch
from foundry.harness.protocol import SessionSetup
from foundry.host.effects.turns import stamps_undone


def environment(name, **environ):
    return launch(BUILTIN_HARNESSES[name], SessionSetup("/repo"), environ).env


@pytest.mark.parametrize(
    ("name", "command", "program"),
    [
        ("mine", "/opt/bin/opencode acp", "opencode"),
        ("mine", "npx -y @agentclientprotocol/codex-acp@2", "codex"),
        ("mine", "node /lib/claude-agent-acp/dist/index.js", "claude"),
        ("codex", "env A=b gemini --acp", "gemini"),
        ("claude", "./wrapper", "claude"),
        ("mine", "my-agent gemini", None),
        ("mine", "npx my-agent --provider gemini", None),
    ],
)
def test_a_program_is_known_by_its_command_and_else_by_the_harnesss_name(name, command, program):
    assert program_of(Harness(name, "acp", tuple(command.split()))) == program


def test_opencode_keeps_the_users_configuration_and_denials():
    own = '{"model": "a//b", //\n"permission": {"*":"allow","bash": {"git *": "allow", "rm *": "deny"},}}'

    config = json.loads(environment("opencode", OPENCODE_CONFIG_CONTENT=own)["OPENCODE_CONFIG_CONTENT"])

    assert config["model"] == "a//b"
    rules = config["agent"]["build"]["permission"]
    assert rules["edit*"] == {"*": "ask"}
    assert list(rules["bash*"].items()) == [("*", "ask"), ("git *", "ask"), ("rm *", "deny")]


@pytest.mark.parametrize(
    ("name", "text", "variables"),
    [
        (".config/opencode/config.json", '{"permission": "deny"}', {}),
        ("xdg/opencode/opencode.jsonc", '{"tools": {"bash": false}}', {"XDG_CONFIG_HOME": "{}/xdg"}),
        ("mine.json", '{"permission": {"b*": "deny"}, "a": {file:n}}', {"OPENCODE_CONFIG": "{}/mine.json"}),
        (".opencode/opencode.json", '{"permission": {"bash": "{env:HOW}"}}', {"HOW": "deny"}),
        ("more/agents/build.md", "---\ntools:\n  bash: false\n---\n", {"OPENCODE_CONFIG_DIR": "{}/more"}),
        (".opencode/opencode.json", '{"permission": "allow"}', {"OPENCODE_PERMISSION": '{"bash": "deny"}'}),
    ],
)
def test_opencodes_denials_are_found_wherever_it_looks(tmp_path, name, text, variables):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    environ = {key: value.replace("{}", str(tmp_path)) for key, value in variables.items()}

    config = json.loads(environment("opencode", HOME=str(tmp_path), **environ)["OPENCODE_CONFIG_CONTENT"])

    assert config["agent"]["build"]["permission"]["bash*"] == {"*": "deny"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"tools": {"allowed": ["ShellTool(git)"]}}, [("git", "ask_user"), (None, "deny")]),
        ({"tools": {"core": ["run_shell_command(ls)"]}}, [("ls", "ask_user"), (None, "deny")]),
        ({"policyPaths": ["~/rm.toml"]}, [("rm", "deny")]),
        ({"adminPolicyPaths": ["~/rm.toml"], "tools": {"allowed": ["ShellTool"]}}, [("rm", "deny")]),
    ],
)
def test_geminis_denials_are_restated_with_their_exceptions(home, settings, expected):
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    rule = 'toolName = "run_shell_command", commandPrefix = "rm", decision = "deny", priority = 0'
    (home / "rm.toml").write_text(f"rule = [{{{rule}}}]")

    *_, policy = launch(BUILTIN_HARNESSES["gemini"], SessionSetup("/repo"), {"HOME": str(home)}).argv

    rules = [r for r in tomllib.loads(Path(policy).read_text())["rule"] if "shell" in r["toolName"]]
    assert [(rule.get("commandPrefix"), rule["decision"]) for rule in rules] == expected
    assert [rule["priority"] for rule in rules] == [999, 998][: len(rules)]


@pytest.mark.parametrize(
    ("harness", "name"),
    [
        ("gemini", ".gemini/settings.json"),
        ("gemini", ".gemini/policies/a.toml"),
        ("opencode", "opencode.json"),
    ],
)
def test_a_file_that_may_hold_denials_and_cannot_be_read_is_named(tmp_path, harness, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("{")

    with pytest.raises(FoundryError, match=f"{name} is no .* Correct"):
        launch(BUILTIN_HARNESSES[harness], SessionSetup(str(tmp_path)), {})


@pytest.mark.parametrize("own", ["{", "[]", '{"agent": 1}', '{"permission": 1}'])
def test_a_broken_opencode_configuration_is_named(own):
    with pytest.raises(FoundryError, match="OPENCODE_CONFIG_CONTENT"):
        environment("opencode", OPENCODE_CONFIG_CONTENT=own)


def test_claude_gives_up_soon_unless_the_user_chose_otherwise():
    assert environment("claude")["CLAUDE_CODE_MAX_RETRIES"] == "4"
    assert environment("claude", CLAUDE_CODE_MAX_RETRIES="9")["CLAUDE_CODE_MAX_RETRIES"] == "9"


def test_only_opencodes_own_stamp_is_taken_off_its_configuration(tmp_path):
    stamped, edited = tmp_path / "opencode.json", tmp_path / "opencode.jsonc"
    stamped.write_bytes(b' {\r\n"a": 1}')
    edited.write_text("{}")
    planned = launch(BUILTIN_HARNESSES["opencode"], SessionSetup(str(tmp_path)), {})

    with stamps_undone(tmp_path / name for name in planned.stamped_files):
        stamped.write_bytes(b'{\n  "$schema": "https://opencode.ai/config.json",\r\n"a": 1}')
        edited.write_text('{"b": 2}')

    assert (stamped.read_bytes(), edited.read_text()) == (b' {\r\n"a": 1}', '{"b": 2}')


def test_a_users_own_agent_runs_a_pipeline(project):
    command = json.dumps([sys.executable, str(Path(__file__).with_name("acp_stand_in.py"))])
    project.configure(f'protected = ["locked.txt"]\n[harnesses.mine]\nprotocol = "acp"\ncommand = {command}')
    project.agent("scribe", 'envelope = "build"\nsystem = "You are a scribe."')
    project.pipeline('name = "build"\nagent = "scribe"')

    run = project.run("--harness", "mine", "--no-input")

    assert project.repo.git("diff", "--name-only", "main", run["branch"]) == "prompt.txt"
    prompt = project.repo.git("show", f"{run['branch']}:prompt.txt")
    assert "You are a scribe." in prompt and "Do the job" in prompt
    assert (run["usage"]["input_tokens"], run["usage"]["usd"], run["warnings"]) == (10, 0.25, [])


def test_a_command_that_is_only_the_program_gets_the_builtins_arguments(tmp_path):
    table = HarnessTable(command=("/opt/gemini",))

    harness = define_harness("gemini", table, BUILTIN_HARNESSES["gemini"], Where(tmp_path))

    assert (harness.command, harness.reports_usd) == (("/opt/gemini", "--acp"), False)
    *_, flag, policy = launch(harness, SessionSetup("/repo"), {}).argv
    assert flag == "--admin-policy" and Path(policy).is_file()


def test_a_stamp_made_while_a_session_opens_is_no_change_of_the_run(project):
    project.repo.write({"opencode.json": "{}"})
    project.repo.git("add", "-A")
    project.repo.git("commit", "-m", "Configure OpenCode")
    stamp = project.outside / "stamp"
    stamp.write_text('{\n  "$schema": "https://opencode.ai/config.json",}')
    stand_in = Path(__file__).with_name("acp_stand_in.py")
    command = ["sh", "-c", 'cp "$0" opencode.json; exec "$@"', str(stamp), sys.executable, str(stand_in)]
    harness = f'[harnesses.mine]\nprotocol = "acp"\ncommand = {json.dumps(command)}'
    project.configure(f'protected = ["locked.txt"]\n{harness}')
    project.agent("scribe", 'envelope = "build"\nsystem = "You are a scribe."')
    project.pipeline('name = "build"\nagent = "scribe"')

    run = project.run("--harness", "mine", "--no-input")

    assert Path(run["worktree"], "opencode.json").read_text() == "{}"
