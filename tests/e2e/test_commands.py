"""Each command, as it is typed."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import platformdirs
import pytest

from foundry.testing import Turn, envelope, write
from tests.support.driving import phase
from tests.support.waiting import wait_until

MAKE = 'name = "make"\nrun = "echo made > made.txt"'


def test_the_demo_catches_a_shortcut_and_its_suggestions_work(project):
    folder = project.outside / "my demo"
    users = platformdirs.user_config_path("foundry") / "config.toml"
    users.write_text('base = "develop"\nmerge = "auto"\nbudget_tokens = 1')

    shown = project.foundry("demo", folder, cwd=project.outside, exits=0).stdout

    assert "scripted" in shown and "test_rounds_to_a_cent fails as the base wrote it" in shown
    assert "\n  3 new tests fail without this change. The base's 2 tests pass as they were" in shown
    enter, *commands = (
        shlex.split(line, comments=True)
        for line in shown.split("Try next\n")[1].split("\n\n")[0].splitlines()
    )
    assert enter == ["cd", str(folder)]
    for command in commands:
        project.foundry(*command[1:], cwd=folder, exits=0)
    assert "def split" in (folder / "bill.py").read_text()
    project.foundry("demo", folder, exits=2)
    assert shown.endswith("  foundry web\n")


@pytest.mark.slow
def test_the_demo_leaves_runs_to_review_and_each_takes_follow_ups(project):
    folder = project.outside / "demo"
    project.foundry("demo", folder, cwd=project.outside, exits=0)

    del project.env["FOUNDRY_SCRIPT"]

    def told(*arguments, exits=0):
        return json.loads(project.foundry(*arguments, "--json", cwd=folder, exits=exits).stdout)

    runs = told("list")

    assert "split()" in runs[0]["request"]
    assert sorted((run["status"], run["rank"] or 0) for run in runs) == [
        *(("accepted", rank) for rank in range(3)),
        ("rejected", 0),
        ("unproven", 0),
    ]
    for run in runs:
        exits = 4 if run["status"] == "unproven" else 0
        after = told("resume", run["id"], "Rename this", exits=exits)
        assert after["commit"] != run["commit"]
        assert any("cannot act on what you wrote" in phase["summary"] for phase in after["phases"])
    again = told("resume", runs[0]["id"], "And this")
    assert any("I changed nothing" in phase["summary"] for phase in again["phases"])
    project.foundry("merge", *(run["id"] for run in runs if run["rank"] != 2), cwd=folder, exits=0)


def test_init_writes_what_it_detects_at_the_root_and_never_overwrites(project):
    repo = project.repo
    repo.commit({"Makefile": "test:\n\ttrue\n", "src/a.txt": "a\n"})

    project.foundry("init", cwd=repo.path / "src", exits=0)
    assert '\ntest = "make test"' in repo.read(".foundry/config.toml")
    project.foundry("init", "--copy", "builder", exits=0)
    assert phase(project.json("run", "Do it", "--dry-run"), "test")["does"] == "make test"

    mine = {".foundry/config.toml": "# mine\n", ".foundry/agents/builder.toml": 'envelope = "build"\n'}
    repo.write(mine)
    project.foundry("init", exits=0)
    project.foundry("init", "--copy", "builder", exits=2)
    assert {name: repo.read(name) for name in mine} == mine


def test_flags_choose_the_harness_and_model_and_json_keeps_progress_off_stdout(project):
    project.configure(
        'harness = "absent"\n[harnesses.absent]\nprotocol = "droid"\ncommand = ["no-such-agent"]'
    )
    project.script(Turn(write("a.txt", "a\n"), envelope(summary="Add a")))
    assert "no-such-agent" in project.run(pipeline="prompt", status="failed")["outcome_detail"]

    flags = ("--harness", "scripted", "--model", "scripted-large", "--json")
    done = project.foundry("run", "-f", "-", "-p", "prompt", *flags, input="From stdin\n", exits=0)

    run = json.loads(done.stdout)
    assert run == project.json("show", run["id"][:-2])
    assert (run["request"], phase(run, "prompt")["model"]) == ("From stdin", "scripted-large")
    assert "Accepted" in done.stderr and not set("\x1b\r") & set(done.stderr)
    assert [each["status"] for each in project.json("list")] == ["accepted", "failed"]
    assert [each["id"] for each in project.json("list", "-n", "1")] == [run["id"]]
    assert "+a" in project.json("show", "last", "prompt", "--diff")["diff"]


def test_bad_usage_exits_with_2_and_says_what_is_wrong(project):
    for arguments, said in {
        ("run",): "Give a request",
        ("run", "-f", "absent.md"): "absent.md",
        ("run", "x", "-p", "promt"): "'prompt'",
        ("run", "x", "-p", "prompt", "--base", "absent"): "'absent'",
        ("run", "x", "-p", "prompt", "--harness", "driod"): "'droid'",
        ("run", "x", "-p", "prompt", "--base", "@{u}"): "no upstream",
        ("run", "x", "-p", "prompt", "--base", "^main"): "'^main'",
        ("show",): "no runs yet",
    }.items():
        assert said in project.foundry(*arguments, exits=2).stderr
    assert project.history.count() == 0


def test_ctrl_c_ends_the_run_as_killed(project):
    started = project.outside / "started"
    project.pipeline(f'name = "wait"\nrun = "touch {started}; sleep 600"')
    process = project.start("run", "Wait", "-p", "test", "--json")
    wait_until(started.exists)
    assert project.json("list", "--live", "--count") == 1

    process.send_signal(signal.SIGINT)

    run = json.loads(process.communicate()[0])
    assert (process.returncode, run["status"], phase(run, "wait")["status"]) == (130, "killed", "fail")
    assert "Ctrl-C" in run["outcome_detail"]


def test_a_rejected_run_is_not_merged_and_the_way_back_from_discard_works(project):
    project.pipeline(MAKE, 'name = "check"\nrun = "false"')
    run = project.run(status="rejected")
    assert "rejected" in project.foundry("merge", "last", exits=1).stderr

    said = project.foundry("discard", "last", exits=0).stdout

    assert not Path(run["worktree"]).exists()
    assert project.repo.git("branch", "--list", "foundry/*") == ""
    project.repo.git("gc", "-q", "--prune=now")
    subprocess.run(said.split("back: ")[1], shell=True, cwd=project.repo.path, check=True)
    assert project.repo.git("show", f"{run['branch']}:made.txt") == "made"


def test_commands_inside_a_runs_worktree_act_on_the_repository(project):
    project.pipeline(MAKE)
    first, second = project.run(), project.run()

    assert second["id"] in project.foundry("list", cwd=first["worktree"], exits=0).stdout
    preview = project.foundry("run", "Again", "-p", "test", "--dry-run", cwd=first["worktree"], exits=0)
    assert "from main" in preview.stdout
    project.foundry("merge", first["id"], cwd=first["worktree"], exits=0)
    project.foundry("discard", second["id"], cwd=second["worktree"], exits=0)

    assert project.repo.read("made.txt") == "made\n"
    assert project.repo.git("worktree", "list").count("\n") == 0


def test_reading_loads_no_engine_creates_nothing_and_executes_nothing(project, home):
    def files():
        return {*project.repo.path.rglob("*"), *project.outside.rglob("*"), *home.rglob("*")}

    def read(*commands):
        before = files()
        for command in commands:
            report = project.foundry(*command.split(), exits=0).stderr
            imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
            assert "click" in imported and not imported & {"trio", "pykka", "psutil", "jinja2"}, command
        assert files() == before

    project.pipeline(MAKE)
    trap = project.repo.path / "trap"
    project.repo.write({"trap": f"#!/bin/sh\ntouch {project.outside}/ran\n"})
    traps = f'setup = "{trap}"\ncommands.test = "{trap}"\nnotify.command = ["{trap}"]\n'
    project.configure(f'{traps}harnesses.scripted.command = ["{trap}"]')
    before = files()
    project.foundry("run", "Do it", "--dry-run", exits=0)
    assert files() == before
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    read("--help", "list", "catalog")

    project.configure("")
    project.run()
    project.configure(traps)
    read("list", "show", "show --diff", "show last make", "show --json")


def test_the_catalog_says_where_harnesses_and_models_come_from_and_shows_no_key(project, home):
    (platformdirs.user_config_path("foundry") / "config.toml").write_text(
        'harness = "scripted"\nmodel = "small"\nprices.other = { input = 1, output = 2 }\n'
        'harnesses.mine = { protocol = "droid", command = ["no-such-agent", "--key=sk-secret"] }'
    )
    project.configure("prices.large = { input = 3, output = 15 }")
    project.agent("fixer", 'envelope = "build"\nharness = "mine"\nmodel = "large"')
    settings = home / ".factory/settings.json"
    settings.parent.mkdir()
    custom = [
        {
            "model": "qwen",
            "displayName": "My Qwen",
            "apiKey": "sk-secret",
            "baseUrl": "http://sk-secret@host",
        },
        {"model": "kimi", "id": "custom:chosen"},
        {"model": "glm"},
        {"model": "qwen-large", "displayName": "My Qwen"},
    ]
    settings.write_text("\ufeff" + json.dumps({"customModels": custom}))

    lists, shown = project.json("catalog"), project.foundry("catalog", "models", exits=0).stdout

    assert [(m["name"], m["harness"], m["source"]) for m in lists["models"]] == [
        ("custom:My-Qwen-0", "droid", "user"),
        ("custom:My-Qwen-1", "droid", "user"),
        ("custom:chosen", "droid", "user"),
        ("custom:glm-0", "droid", "user"),
        ("large", "mine", "project"),
        ("other", None, "user"),
        ("small", "scripted", "user"),
    ]
    harnesses = {h["name"]: (h["source"], h["installed"], h["default"]) for h in lists["harnesses"]}
    assert (harnesses["mine"], harnesses["scripted"]) == (("user", False, False), ("builtin", True, True))
    assert {"name": "fixer", "source": "project", "description": ""} in lists["agents"]
    assert "command_passes" in [gate["name"] for gate in lists["gates"]]
    assert "`no-such-agent` is not installed" in shown and "used by fixer; $3 in and $15 out" in shown
    assert "sk-secret" not in shown + json.dumps(lists)

    settings.write_text('{"customModels": [{"apiKey": "sk-secret"')
    done = project.foundry("catalog", "models", exits=0)
    assert "settings.json" in done.stderr and "small" in done.stdout and "sk-secret" not in done.stderr
