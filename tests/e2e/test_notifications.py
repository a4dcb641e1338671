"""People hear of each finish and each question once, and a notifier can do a run no harm."""

import json
import subprocess
import sys

import pytest

from foundry.events.run import Notified, ProcessStarted, QuestionAsked
from foundry.system.desktop import desktop_command
from foundry.testing import Turn, envelope, write
from tests.support.stopping import RUN
from tests.support.waiting import wait_until

ASK = 'name = "ship"\nask = "Ship it?"'
WORK = 'name = "work"\nrun = "touch a"'
HOSTILE = '--help "$(touch pwned)" <b>&\\n\x1b[5m\n' + "long " * 40


@pytest.fixture(autouse=True)
def local_login(monkeypatch):
    for name in ("SSH_CONNECTION", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


def hook(project, flags="", then="true"):
    """Configures a hook, and returns a function that gives the messages it has had."""
    file = project.outside / "heard"
    file.touch()
    project.configure(f"[notify]\n{flags}\ncommand = {json.dumps(['sh', '-c', f'cat >> {file}; {then}'])}")
    return lambda: [json.loads(line) for line in file.read_text().split("\n")[:-1]]


def occasions(heard):
    return [message["event"] for message in heard()]


def test_a_finish_is_told_once_and_not_again_on_merge_or_discard(project):
    heard = hook(project)
    project.pipeline(WORK)
    accepted = project.run()
    project.foundry("merge", "last", exits=0)
    project.pipeline('name = "work"\nrun = "false"')
    project.run(status="rejected")
    project.foundry("discard", "last", exits=0)

    assert occasions(heard) == ["accepted", "rejected"]
    told = heard()[0]["run"]
    assert told.keys() == accepted.keys()
    assert all(told[key] == accepted[key] for key in ("status", "pipeline", "request", "branch"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ["needs_input", "failed", "needs_input", "killed"]),
        ("needs_input = false\nkilled = false", ["failed"]),
    ],
)
def test_a_question_a_sweep_and_a_kill_are_told_behind_their_flags(project, flags, expected):
    heard = hook(project, flags)
    project.pipeline(ASK)
    process = project.start(*RUN)
    project.wait_for(Notified)
    process.kill()
    process.wait()

    process = project.start("resume", "last")
    wait_until(lambda: len(project.events(Notified)) == 3)
    project.foundry("kill", "last", exits=0)

    assert process.wait() == 130
    assert occasions(heard) == expected


def test_a_question_asked_while_the_notifier_is_busy_is_told_too(project):
    go = project.outside / "go"
    heard = hook(project, then=f"until [ -e {go} ]; do sleep 0.05; done")
    project.pipeline(ASK, 'name = "again"\nask = "Sure?"')
    project.start(*RUN)
    wait_until(heard)
    project.history.answer("last", approve=True)
    project.wait_for(QuestionAsked, where=lambda asked: asked.phase == "again")
    go.touch()

    wait_until(lambda: len(heard()) == 2)
    assert [message["run"]["pending"][0]["text"] for message in heard()] == ["Ship it?", "Sure?"]


@pytest.mark.slow
def test_a_hanging_notifier_is_reported_and_holds_up_no_kill(project):
    hook(project, then="sleep 600")
    project.pipeline(ASK)
    process = project.start(*RUN)
    project.wait_for(ProcessStarted, where=lambda started: started.role == "notify")

    project.foundry("kill", "last", exits=0)

    # The question's notifier was cut short, and the kill returned before its own had timed out.
    assert not any("timed out" in each for each in project.history.summary().warnings)
    assert "timed out" in process.communicate()[0] and process.returncode == 130


@pytest.mark.parametrize(
    ("command", "why"),
    [('["./absent"]', "No such file"), ('"echo no token >&2; exit 7"', "with 7: no token")],
)
def test_a_broken_notifier_is_reported_and_changes_no_outcome(project, command, why):
    project.configure(f"[notify]\ncommand = {command}")
    project.pipeline(WORK)

    ran = project.foundry(*RUN, "--json", exits=0)

    (warning,) = (each for each in json.loads(ran.stdout)["warnings"] if "notify" in each)
    assert why in warning and why in ran.stderr


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no notify-send")
def test_the_desktop_gets_the_request_as_text_and_only_where_there_is_one(project, monkeypatch):
    program, file = project.outside / "notify-send", project.outside / "arguments"
    program.write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" >> {file}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(project.outside), prepend=":")
    project.configure("[notify]\ndesktop = true")
    project.pipeline(WORK)
    project.run()
    assert not file.exists()

    project.env["DISPLAY"] = ":0"
    project.foundry("run", "-p", "test", "--", HOSTILE, exits=0)

    _, dashes, title, body, _ = file.read_text().split("\0")
    request, branch = body.split("\n")
    assert (dashes, title, branch) == ("--", "Foundry: test accepted", project.history.summary().branch)
    assert request.startswith('--help "$(touch pwned)" &lt;b&gt;&amp;\\\\n [5m long') and len(request) < 100
    assert not (project.repo.path / "pwned").exists()


def test_applescript_gets_the_words_as_arguments(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    *script, dashes, title, body = desktop_command("Title", HOSTILE, {})
    assert (script[0], dashes, title, body) == ("osascript", "--", "Title", HOSTILE)
    assert "pwned" not in "".join(script)


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize("remote", [{"CI": "true"}, {"SSH_CONNECTION": "a 1 b 22"}])
def test_ci_and_ssh_have_no_desktop(monkeypatch, platform, remote):
    monkeypatch.setattr(sys, "platform", platform)
    assert desktop_command("Title", "Body", {"DISPLAY": ":0"})
    assert desktop_command("Title", "Body", {"DISPLAY": ":0"} | remote) is None


def test_counting_live_runs_imports_no_engine(project):
    project.pipeline(ASK)
    project.start(*RUN)
    project.wait_for(QuestionAsked)
    code = (
        "import sys; from foundry.cli import main\n"
        "main(['list', '--live', '--count'], standalone_mode=False); print(*sys.modules)"
    )

    count, *loaded = subprocess.check_output(
        [sys.executable, "-c", code], cwd=project.repo.path, text=True
    ).split()

    assert count == "1"
    assert not {"trio", "pykka", "psutil", "jinja2", "foundry.api.engine"} & set(loaded)


def test_a_long_summary_with_controls_is_tamed_for_the_notifier_the_commit_and_the_overview(project):
    heard, summary = hook(project), "Fix\u202e it\x9b " + "and more " * 5000 + "END"
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(Turn(write("a.txt", "a"), envelope(summary=summary)))

    run = project.run()

    assert (project.outside / "heard").read_bytes().isascii()
    assert heard()[0]["run"]["phases"][0]["summary"] == summary
    log = ["git", "-C", project.repo.path, "log", "-1", "--format=%B", run["branch"]]
    subject, body, _ = subprocess.check_output(log, text=True).strip().split("\n\n")
    assert subject == "Fix it" + " and more" * 7
    assert body.startswith("and more") and body.endswith("END") and len(body) < 4100
    assert len(project.foundry("show", exits=0).stdout) < 4000
