"""A run puts its questions to a person, at its own terminal or at any other."""

import shlex
import signal
import time

import pytest

from foundry.events.run import QuestionAnswered, QuestionAsked, RunResumed
from foundry.events.session import RequestDecided
from foundry.testing import Turn, ask, envelope, run, write
from tests.support.driving import FOUNDRY, phase
from tests.support.stopping import BUILD, RUN
from tests.support.terminal import CTRL_D, CTRL_Z, Terminal
from tests.support.waiting import wait_until

SHIP = 'name = "ship"\nask = "Ship it?"'
PROMPT = "then any comment: "


def terminal(project, *argv):
    return Terminal(argv, project.repo.path, project.env)


def waiting(project):
    wait_until(project.history.count)
    return wait_until(lambda: project.history.summary().pending)[0]


def crash_with_an_answer_posted(project, text):
    process = project.start(*RUN)
    question = waiting(project)
    process.send_signal(signal.SIGSTOP)
    with project.history.repository.store.open_log() as log:
        log.post(project.history.find("last"), QuestionAnswered(question.id, True, text))
    process.kill()
    process.wait()


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_every_kind_of_question_is_answered_at_the_terminal(project, term):
    project.env["TERM"] = term
    project.pipeline(BUILD, SHIP)
    project.script(Turn(ask("Colour?", ["red", "blue"]), run("git push"), write("a", "a"), envelope()))

    with terminal(project, *FOUNDRY, *RUN) as tty:
        tty.type("typed too early\n")
        tty.expect("2. blue")
        tty.expect("Answer below")
        tty.expect("any text): ")
        tty.type("2\n")
        tty.expect("git push")
        tty.expect(PROMPT)
        tty.type("y\n")
        tty.expect("Ship it?")
        for undecided in (CTRL_D, "y" + CTRL_D, "\n", "maybe\n"):
            tty.expect(PROMPT)
            tty.type(undecided)
        tty.expect(PROMPT)
        tty.type("No, too soon\n")
        assert tty.wait() == 1
        assert tty.screen.count(PROMPT) == 6

    answers = [(each.approved, each.text) for each in project.events(QuestionAnswered)]
    assert answers == [(True, "blue"), (True, ""), (False, "too soon")]


def test_a_job_sent_to_the_background_is_not_suspended(project):
    project.pipeline(SHIP)
    shell = (
        f"{shlex.join([*FOUNDRY, *RUN])}; bg; echo moved; read line; echo got $line; wait %1; echo exit $?"
    )

    with terminal(project, "sh", "-m", "-c", shell) as tty:
        tty.expect(PROMPT)
        tty.type(CTRL_Z)
        tty.expect("moved")
        tty.type("n\n")
        tty.expect("got n")
        project.foundry("answer", "last", "--approve", exits=0)
        tty.expect("exit 0")


def test_the_terminal_shows_the_question_when_progress_goes_to_a_file(project):
    project.pipeline(SHIP)

    with terminal(project, "sh", "-c", f"exec {shlex.join([*FOUNDRY, *RUN])} >/dev/null") as tty:
        tty.expect("Ship it?")
        tty.expect(PROMPT)
        tty.type("y\n")
        assert tty.wait() == 0


def test_answers_from_elsewhere_send_feedback_and_reach_later_phases(project):
    project.pipeline(BUILD, f'{SHIP}\nfeedback_to = "build"', 'name = "more"\nagent = "builder"')
    project.script(*(Turn(write("a", text), envelope()) for text in "123"))
    process = project.start(*RUN)

    first = waiting(project)
    shown = project.json("show", "last")
    assert (shown["status"], shown["pending"][0]["text"]) == ("waiting", "Ship it?")
    project.foundry("answer", "last", "--reject", "Rename the flag", exits=0)
    waiting(project)
    stale = project.foundry("answer", "last", "--approve", "--question", first.id, exits=2)
    project.foundry("answer", "last", "--approve", "Mention the docs", exits=0)

    assert process.wait() == 0 and "another question" in stale.stderr
    _, repair, later = (prompt.text for prompt in project.transcript.prompts())
    assert "Rename the flag" in repair and "Mention the docs" in later


@pytest.mark.slow
def test_an_agent_gets_a_choice_or_a_no_however_long_the_person_takes(project):
    project.configure('idle_timeout = "3s"')
    project.script(Turn(ask("Colour?", ["red", "blue"]), ask("Drop the table?"), envelope()))
    process = project.start("run", "Do the job", "-p", "prompt")

    waiting(project)
    time.sleep(3)
    assert "1. red; 2. blue" in project.foundry("answer", "last", "--approve", exits=2).stderr
    project.history.answer("last", approve=True, text="1")
    waiting(project)
    project.history.answer("last", approve=False, text="It is in use")

    assert process.wait() == 0
    assert [each.text for each in project.transcript.answers()] == ["red", "No. It is in use"]


def test_of_two_answers_at_once_the_loser_is_told(project):
    project.pipeline(SHIP)
    process = project.start(*RUN)
    waiting(project)

    process.send_signal(signal.SIGSTOP)
    rivals = {flag: project.start("answer", "last", flag) for flag in ("--approve", "--reject")}
    wait_until(lambda: any(each.poll() is not None for each in rivals.values()))
    process.send_signal(signal.SIGCONT)

    winner, loser = rivals.values() if process.wait() == 0 else reversed(rivals.values())
    assert (winner.wait(), loser.wait()) == (0, 2)
    assert "Your answer was not used" in loser.stderr.read()


def test_an_answer_posted_just_before_a_crash_is_kept(project):
    project.pipeline(BUILD)
    project.script(Turn(write("a", "a"), ask("Colour?"), envelope()))
    project.configure('answer_timeout = "20s"')
    crash_with_an_answer_posted(project, "green")

    project.foundry("resume", "last", exits=0)

    assert [each.text for each in project.transcript.answers()] == ["green"]


def test_a_resume_asks_again_and_a_kept_answer_fits_no_other_question(project):
    project.pipeline(BUILD)
    project.script(Turn(ask("Colour?", ["red"]), envelope()))
    crash_with_an_answer_posted(project, "red")
    project.script(Turn(ask("Colour?", ["blue"]), write("a", "a"), envelope()))

    process = project.start("resume", "last")
    project.wait_for(QuestionAsked, where=lambda asked: asked.options == ("blue",))
    project.history.answer("last", approve=True, text="blue")

    assert process.wait() == 0
    assert [each.text for each in project.transcript.answers()] == ["blue"]


def test_an_ask_phase_waits_for_ever_by_default_and_asks_again_after_a_crash(project):
    project.pipeline(SHIP)
    process = project.start(*RUN)
    question = waiting(project)
    process.kill()
    process.wait()
    assert project.events()[0].spec.plan.phases[0].timeout_s is None

    process = project.start("resume", "last")
    project.wait_for(RunResumed)
    assert waiting(project) == question
    project.history.answer("last", approve=True)
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("config", "flags", "env", "why"),
    [
        ('answer_timeout = "1s"', (), {}, "nobody answered in time"),
        ("", ("--no-input",), {}, "takes no input"),
        ("", (), {"CI": "true"}, "takes no input"),
    ],
)
def test_without_a_person_every_question_is_a_no(project, config, flags, env, why):
    project.configure(config)
    project.env |= env
    project.pipeline(BUILD, SHIP)
    project.script(Turn(ask("Colour?"), run("git push")), Turn(write("a", "a"), envelope()))

    document = project.run(*flags, status="rejected")

    assert why in phase(document, "ship")["detail"]
    assert [(each.allowed, why in each.reason) for each in project.events(RequestDecided)][:2] == [
        (False, True)
    ] * 2


def test_progress_announces_a_command_and_tells_each_setback_once(project):
    project.configure('protected = ["ci/"]')
    project.pipeline(BUILD, 'name = "check"\nrun = "exit 4"')
    project.script(Turn(write("ci/job", "x")), Turn(write("a", "a"), envelope()))

    progress = project.foundry(*RUN, exits=1).stdout.partition("\nRejected")[0]

    assert "denied: write ci/job\n" in progress and "failed: Create" not in progress
    assert "running exit 4\n" in progress and "(exit 4," in progress and "exited" not in progress
    assert "write: ci/job\n" in project.foundry("show", "last", "build").stdout
