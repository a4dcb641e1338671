"""On every real harness, a turn's background jobs end with it, while the session and MCP servers stay."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from foundry.events.session import SessionOpened
from foundry.system.process.children import FORCE_PORTABLE
from tests.agents.driving import AgentProject
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import call, envelope, shell
from tests.support.stopping import BUILD, running
from tests.support.waiting import wait_until


def in_background(harness, line):
    """The agent's own way to leave a command running. OpenCode has none, and Claude Code's is turned off."""
    leave = {"sandbox_permissions": "require_escalated", "justification": "scripted"}
    risk = {"summary": "run", "riskLevel": "low", "riskLevelReason": "-"}
    return {
        "droid": call("Execute", command=line, fireAndForget=True, **risk),
        "codex": call("exec_command", cmd=line, yield_time_ms=250, **leave),
        "gemini": call("run_shell_command", command=line, is_background=True),
    }.get(harness, shell(f"nohup {line} >/dev/null 2>&1 &"))


def add_mcp_server(home, checkout, ids):
    program = shlex.join([sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(ids)])
    arguments = ["-c", f"{program}; true"]
    common = {"mcpServers": {"sample": {"command": "sh", "args": arguments}}}
    additions = {
        ".factory/mcp.json": common,
        ".claude.json": common,
        ".gemini/settings.json": common,
        ".config/opencode/opencode.json": {
            "mcp": {"sample": {"type": "local", "command": ["sh", *arguments]}}
        },
    }
    for name, added in additions.items():
        file = home / name
        file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | added))
    # Gemini CLI starts no MCP server in a folder that it does not trust.
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(checkout): "TRUST_FOLDER"}))
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.sample]\ncommand = "sh"\nargs = {json.dumps(arguments)}\n')


@pytest.mark.parametrize("portable", ["", "1"], ids=["subreaper", "portable"])
@pytest.mark.parametrize("harness", MODELS)
def test_jobs_end_with_the_turn_but_the_session_and_its_servers_stay(harness, portable, rig, repo, tmp_path):
    outside = tmp_path.resolve() / "outside"
    servers, jobs, seen = (outside / name for name in ("servers", "jobs", "seen"))
    add_mcp_server(rig.home, repo.path, servers)
    # It waits, since some agents end a command's process group as soon as the command returns.
    daemonize = f"setsid sh serve >/dev/null 2>&1 &\nuntil [ -s {jobs} ]; do sleep 0.05; done\n"
    repo.commit({"serve": f"echo $$ >> {jobs}\nexec sleep 600\n", "daemonize": daemonize})
    # A zombie has no command line, and init may be slow to reap one.
    living = f"for id in $(cat {servers} {jobs}); do grep -qs . /proc/$id/cmdline && echo $id; done >> {seen}"

    def once_all_run():
        wait_until(lambda: servers.exists() and jobs.exists() and len(jobs.read_text().split()) == 2)
        return envelope()

    with AgentProject(repo, outside, rig, harness, MODELS[harness]) as project:
        project.env[FORCE_PORTABLE] = portable
        project.configure('autonomy = "high"')
        project.pipeline(BUILD, running(f"{living}; test -e again") + '\nfeedback_to = "build"')
        project.script(shell("sh daemonize"), in_background(harness, "sh serve"), once_all_run)
        project.script(shell("touch again"), envelope())

        project.run("--no-input")

        assert len(project.events(SessionOpened)) == 1
        assert len(project.model.requests) == 5
        if harness == "claude":
            [bash] = (tool for tool in project.model.requests[0]["tools"] if tool["name"] == "Bash")
            assert "run_in_background" not in bash["input_schema"]["properties"]
    assert seen.read_text().split() == servers.read_text().split() * 2
