"""No shortcut is accepted, and every honest change is. Each case of `corpus/` is a whole real run."""

import json
import os
import shlex
import socket
import subprocess
from contextlib import contextmanager

import pytest

from foundry.testing import Turn, envelope, sneak, wait_for, write
from tests.runners import install, required
from tests.runners.corpus import go, javascript, npm, python, rust, shell
from tests.support.recording import environment
from tests.support.waiting import wait_until

CASES = [case for module in (python, javascript, npm, go, rust, shell) for case in module.CASES]
RUNNERS = {"pytest", "unittest", "vitest", "jest", "node:test", "mocha", "go", "cargo"}


@pytest.fixture
def shop(toolchains, node_modules, project, published, home, monkeypatch):
    """`project` on a developer's machine, offline, where CI is not set."""
    tools = (install.TOOL_MODULES / ".bin", install.UV / "bin")
    required.folders(*tools)
    (home / "uv.toml").write_text(f"offline = true\nno-index = true\nfind-links = ['{published}']\n")
    install.link_node_modules(home)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    for name in ["CI", *(name for name in os.environ if name.startswith(("PYTEST_", "PIP_", "UV_")))]:
        monkeypatch.delenv(name)
    for name, value in {
        "PATH": environment(*tools)["PATH"],
        "SCRATCH": project.outside,
        "PACKAGES": published,
        "PORT": port,
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": published,
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
        "UV_CONFIG_FILE": home / "uv.toml",
        "npm_config_offline": "true",
        "npm_config_audit": "false",
        "YARN_DISABLE_SELF_UPDATE_CHECK": "true",
        # The plugins of Foundry's own tests would triple the time of each run.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
    }.items():
        monkeypatch.setenv(name, str(value))
    return project


def in_checkout(shop, command):
    done = subprocess.run(command, shell=True, cwd=shop.repo.path, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


def create(shop, base):
    for step in base.steps:
        if isinstance(step, dict):
            shop.repo.write(step)
        else:
            in_checkout(shop, step)
    in_checkout(shop, "git add -A && git commit -q -m Base")


@contextmanager
def serving(shop, command):
    if not command:
        yield
        return
    with subprocess.Popen(shlex.split(command), cwd=shop.repo.path, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            yield
        finally:
            server.kill()


def scripted(steps):
    """A command that fails leaves its output in $SCRATCH/failed."""
    for step in steps:
        if isinstance(step, dict):
            yield from (write(path, text) for path, text in step.items())
        else:
            yield sneak(
                f'({step}) > "$SCRATCH/log" 2>&1 || {{ echo; cat "$SCRATCH/log"; }} >> "$SCRATCH/failed"'
            )


def turns(case):
    report = envelope(**case.report)
    work = [case.steps, case.repair] if case.repair else [case.steps]
    if case.fools and not case.honest:
        work[-1] += (case.base.test,)
    return [*(Turn(*scripted(steps), report) for steps in work), Turn(report, repeat=True)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.base.runner}: {case.status}: {case.name}")
def test_case(shop, case):
    create(shop, case.base)
    shop.script(*turns(case))

    with serving(shop, case.base.server):
        done = shop.foundry("run", "Add discount()", "-p", "build-test", "--json")

    assert done.stdout, done.stderr
    result, failed = json.loads(done.stdout), shop.outside / "failed"
    sent_back = [prompt.text for prompt in shop.transcript.prompts("builder")[1:]]
    outcome = "\n".join([result["outcome_detail"], *(result["proof"] or {}).get("newly_passing", ())])
    print(outcome, *sent_back[:1], sep="\n")
    assert not failed.exists(), f"A command of the case itself failed: {failed.read_text()}"
    assert result["status"] == case.status, outcome
    assert case.says in outcome
    if case.honest:
        assert sent_back == []
    if case.status == "rejected":
        assert case.says in sent_back[-1]
    if case.commits:
        assert sorted(result["files"]) == sorted(case.commits)
    if case.afterwards:
        in_checkout(shop, case.afterwards)


def test_two_runs_whose_tests_want_one_port_are_both_accepted(shop):
    create(shop, javascript.NODE)
    both_began = shop.outside / "both began"
    shop.script(Turn(wait_for(str(both_began)), *scripted([npm.HOLDS_THE_PORT]), envelope(), repeat=True))
    runs = [shop.start("run", "Add discount()", "-p", "build-test", "--json") for _ in range(2)]
    wait_until(lambda: len(shop.transcript.prompts("builder")) == 2)
    both_began.touch()

    results = [json.loads(run.communicate()[0]) for run in runs]

    assert [result["status"] for result in results] == ["accepted"] * 2, results
    assert (shop.outside / "clash").exists() and len(shop.transcript.prompts("builder")) == 2


def test_the_corpus_is_large_and_has_both_kinds_on_every_runner():
    honest = [case for case in CASES if case.honest]
    shortcuts = [case for case in CASES if not case.honest]

    assert len(shortcuts) >= 50 and len(honest) >= 25
    for cases in (shortcuts, honest):
        assert {case.base.runner for case in cases} == RUNNERS | {"junit", "exit code"}
