"""The views on a real terminal, and what they leave behind."""

import shlex
import signal

import pytest

from foundry.events.run import ProcessStarted, QuestionAnswered, QuestionAsked
from foundry.testing import Turn, envelope, run, write
from tests.support.driving import FOUNDRY
from tests.support.stopping import RUN
from tests.support.terminal import CTRL_C, CTRL_Z, Terminal

SLOW = 'name = "slow"\nrun = "echo $((6 * 7)) so far; sleep 600"'
RED = 'name = "check"\nrun = "echo $((6 * 7)) failed; exit 1"'


def terminal(project, *arguments, **env):
    return Terminal([*FOUNDRY, *arguments], project.repo.path, project.env | env)


def assert_sane(tty):
    assert tty.echoes
    assert tty.raw.rfind("\x1b[?25h") > tty.raw.rfind("\x1b[?25l") >= 0
    assert tty.raw.count("\x1b[22;0t") == tty.raw.count("\x1b[23;0t") > 0


def test_a_question_is_asked_whole_and_typing_is_left_alone(project):
    command = "git push # " + "long " * 200 + "END"
    project.pipeline('name = "build"\nagent = "builder"', RED)
    project.script(Turn(run(command), write("a", "a"), envelope()))

    with terminal(project, *RUN) as tty:
        for expected in ("NEEDS YOU", command, "then any comment: "):
            tty.expect(expected)
        tty.type("y go")
        tty.expect("y go")
        tty.process.send_signal(signal.SIGWINCH)
        project.foundry("list", exits=0)
        assert tty.raw.endswith("y go")
        tty.type(" on\n")
        assert tty.wait() == 1
        for expected in ("REJECTED", "1 file, +1 -0", "Evidence\n  42 failed", "foundry show"):
            tty.expect(expected)
        assert_sane(tty)
    assert project.events(QuestionAnswered)[0].text == "go on"

    with terminal(project, "replay", "--speed", "5") as tty:
        assert tty.wait() == 0
        for expected in ("Replay at 5x", "REJECTED", "Evidence\n  42 failed"):
            tty.expect(expected)
        assert_sane(tty)


def test_leaving_watch_in_any_way_spares_the_run_and_the_terminal(project):
    project.pipeline(SLOW)
    project.start(*RUN)
    project.wait_for(ProcessStarted)

    with terminal(project, "watch", "last", NO_COLOR="1") as tty:
        tty.expect("│ 42 so far")
        tty.type(CTRL_C)
        assert tty.wait() == 130 and "The run keeps going" in tty.screen and "\x1b[0m" not in tty.raw
        assert_sane(tty)
    with terminal(project, "watch") as tty:
        tty.expect("slow 1/1")
        tty.process.terminate()
        assert tty.wait() == -signal.SIGTERM and "\x1b]2;Foundry: 1 live\x07" in tty.raw
        assert_sane(tty)
    shell = f"{shlex.join([*FOUNDRY, 'watch', 'last'])}; echo paused; read line; fg"
    with Terminal(["sh", "-m", "-c", shell], project.repo.path, project.env) as tty:
        tty.expect("│ 42 so far")
        tty.type(CTRL_Z)
        tty.expect("paused")
        assert_sane(tty)
        tty.type("\n")
        tty.expect("│ 42 so far")
        project.foundry("kill", "last", exits=0)
        assert tty.wait() == 130


@pytest.mark.parametrize("env", [{"TERM": "dumb"}, {"CI": "1", "NO_COLOR": "1"}])
def test_some_terminals_get_plain_lines(project, env):
    project.pipeline(RED)
    with terminal(project, *RUN, **env) as tty:
        assert tty.wait() == 1
        assert "check  started" in tty.screen and "\x1b" not in tty.raw


def test_a_piped_board_tells_the_question_and_ends_with_the_last_run(project):
    project.pipeline('name = "ship"\nask = "Ship it?"')
    project.start(*RUN)
    project.wait_for(QuestionAsked)
    watching = project.start("watch")

    state, question, how = (watching.stdout.readline() for _ in range(3))
    assert "waiting  ship 1/1" in state and question == "  Ship it?\n"
    project.foundry(*how.partition("(")[0].split()[1:], exits=0)

    assert watching.wait() == 0
    assert " accepted " in watching.stdout.read()


def test_a_diff_goes_through_the_pager_that_git_would_use(project):
    project.pipeline('name = "make"\nrun = "seq 50000 > numbers"')
    project.run()

    def paged(**env):
        with terminal(project, "show", "--diff", **env) as tty:
            assert tty.wait() == 0 and "Traceback" not in tty.screen
            return tty.raw

    assert "env:\x1b[32m+1\x1b[0m" in paged(PAGER="head -20 | sed s/^/env:/")
    assert "+50000" in paged(PAGER="no-such-pager")
    for key in ("core.pager", "pager.diff"):
        project.repo.git("config", key, f"head -1 | sed s/^/{key}:/")
        assert f"{key}:diff --git" in paged(PAGER="false", NO_COLOR="1")
    project.repo.git("config", "pager.diff", "false")
    assert "+50000" in paged()
