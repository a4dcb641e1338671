"""Consecutive phases with one `group` run side by side."""

import json
import shlex

import pytest

from foundry.events.phase import CommandFinished, FeedbackSent, PhaseFinished, PhaseStarted, WritesChecked
from foundry.events.run import QuestionAsked
from foundry.events.session import PromptSent, SessionOpened
from foundry.testing import Turn, ask, envelope, hang, read, run, sneak, usage, wait_for, write
from tests.support.driving import phase
from tests.support.stopping import BUILD, RUN, Hold, assert_ended, crash
from tests.support.waiting import wait_until

BUILT = envelope(keeps_behaviour=True)
APPROVED = envelope(approved=True)


def member(name, *keys, group="checks"):
    return "\n".join([f'name = "{name}"', f'group = "{group}"', *keys])


def check(name, *keys):
    return member(name, f'command = "{name}"', *keys)


def review(name, *keys):
    return member(name, 'agent = "reviewer"', *keys)


def commands(project, *more, **named):
    lines = (f"{name} = {json.dumps(command)}" for name, command in named.items())
    project.configure("\n".join([*more, "[commands]", *lines]))


def meeting(project, name, everyone):
    """A command that ends only once all of `everyone` are running theirs."""
    folder = shlex.quote(str(project.outside))
    others = " && ".join(f"[ -e {folder}/{each} ]" for each in everyone)
    return f"touch {folder}/{name}; until {others}; do sleep 0.02; done"


def verdicts(project, name, run="last"):
    return [
        each.status for each in project.events(PhaseFinished, run) if each.phase == name and not each.stopped
    ]


def test_checks_and_two_reviewers_run_at_once_and_their_failures_go_back_together(project):
    everyone, back = ("lint", "types", "test", "style", "safety"), 'feedback_to = "build"'
    meet = {name: meeting(project, name, everyone) for name in everyone}
    commands(
        project,
        lint=f"{meet['lint']}; grep -q good a.txt || {{ echo ugly line; exit 1; }}",
        types=meet["types"],
        # The base has no such file, and its tests run before any other member is there.
        test=f"[ ! -e a.txt ] || {{ {meet['test']}; }}",
    )
    members = [check("lint", back), check("types", back), check("test", back)]
    project.pipeline(BUILD, *members, review("style", back), review("safety", back))
    objection = envelope(approved=False, blocking=["unsafe word"])
    project.script(
        Turn(write("a.txt", "bad\n"), BUILT, agent="builder"),
        Turn(write("a.txt", "good\n"), BUILT, agent="builder"),
        Turn(usage(10, 1), sneak(meet["style"]), APPROVED, agent="reviewer/style", repeat=True),
        Turn(usage(500, 1), sneak(meet["safety"]), objection, agent="reviewer/safety"),
        Turn(usage(7, 1), APPROVED, agent="reviewer/safety"),
    )

    shown = project.run()

    [feedback] = project.events(FeedbackSent)
    assert (feedback.phase, feedback.also) == ("lint", ("safety",))
    repair = project.transcript.prompts("builder")[1].text
    assert "ugly line" in repair and "unsafe word" in repair
    assert [verdicts(project, name) for name in ("lint", "types")] == [["fail", "success"], ["success"] * 2]
    assert [phase(shown, name)["usage"]["input_tokens"] for name in ("style", "safety")] == [40, 1007]
    assert len({prompt.session for prompt in project.transcript.prompts("reviewer")}) == 2
    assert len(project.events(SessionOpened)) == 3
    # Nothing was run again: not for having had company, nor before the commit.
    assert [each.name for each in project.events(CommandFinished)].count("lint") == 2
    assert project.repo.git("show", f"{shown['branch']}:a.txt") == "good"
    assert len(project.repo.git("worktree", "list").splitlines()) == 2


def test_a_failed_member_runs_once_and_the_rejection_names_every_failure(project):
    count = project.outside / "count"
    lint = f"{meeting(project, 'lint', ['lint', 'types'])}; echo . >> {count}; exit 1"
    commands(
        project, lint=lint, types=f"{meeting(project, 'types', ['lint', 'types'])}; exit 2", docs="exit 3"
    )
    project.pipeline(check("lint"), check("docs", "optional = true"), check("types"))

    shown = project.run(status="rejected")

    assert [line.partition(":")[0] for line in shown["outcome_detail"].splitlines()] == ["lint", "types"]
    assert count.read_text() == ".\n"


def test_a_member_that_rewrites_files_fails_and_its_edit_is_not_kept(project):
    commands(project, format="echo tidy > README.md", lint="grep -q Sample README.md")
    project.pipeline(check("format"), check("lint"))

    shown = project.run(status="rejected")

    assert "rewrote README.md" in phase(shown, "format")["detail"]
    assert (phase(shown, "lint")["status"], shown["diffstat"]["files"]) == ("success", 0)


@pytest.mark.parametrize("stop", ["kill", "crash"])
def test_a_resume_repeats_only_the_unfinished_members(project, stop):
    hold = Hold(project)
    commands(project, quick="true", slow=hold.command)
    project.pipeline(check("quick"), check("slow"), review("brief"), review("long"))
    project.script(Turn(APPROVED, agent="reviewer/brief"), Turn(hang(), APPROVED, agent="reviewer/long"))
    owner = project.start(*RUN)
    hold.wait()
    for name in ("quick", "brief"):
        project.wait_for(PhaseFinished, where=lambda event, name=name: event.phase == name)
    wait_until(lambda: len(project.transcript.prompts("reviewer")) == 2)

    if stop == "kill":
        project.foundry("kill", "last", exits=0)
        assert_ended(project, "killed")
    else:
        crash(project, owner)
    hold.release()
    project.json("resume", "last")

    again = [(each.phase, each.resumed) for each in project.events(PhaseStarted)[4:]]
    assert again == [("slow", True), ("long", True)]
    assert len(project.events(PromptSent)) == 3


def test_what_one_member_spends_stops_the_other(project):
    project.pipeline(review("thrifty"), review("lavish"))
    begun = project.outside / "begun"
    project.script(
        Turn(sneak(f"touch {begun}"), hang(), APPROVED, agent="reviewer/thrifty"),
        Turn(wait_for(begun), usage(5000), read("README.md"), APPROVED, agent="reviewer/lavish"),
    )

    shown = project.run("--budget-tokens", 1000, status="failed")

    assert "the budget is spent" in shown["outcome_detail"]
    assert phase(shown, "thrifty")["stopped"] and phase(shown, "thrifty")["usage"]["input_tokens"] == 100
    assert_ended(project, "failed")
    project.json("resume", "last", "--budget-tokens", 100_000)


def test_each_member_gets_its_own_answer(project):
    project.pipeline(review("one"), review("two"))
    project.script(Turn(ask("Strict?", ["yes", "no"]), APPROVED, repeat=True))
    owner = project.start(*RUN)
    project.wait_for(QuestionAsked)
    wait_until(lambda: len(project.history.summary().pending) == 2)
    pending = {each.phase: each.id for each in project.history.summary().pending}
    assert "several questions" in project.foundry("answer", "last", "--approve", "yes", exits=2).stderr
    assert project.history.dump("actors")["waiting_for"].count("wait for a person") == 2

    project.foundry("answer", "last", "--approve", "no", "--question", pending["two"], exits=0)
    project.wait_for(PhaseFinished)
    assert [each.phase for each in project.history.summary().pending] == ["one"]
    project.foundry("answer", "last", "--approve", "yes", "--question", pending["one"], exits=0)

    assert owner.wait() == 0
    assert [each.text for each in project.transcript.answers()] == ["no", "yes"]


def test_a_write_counts_against_every_turn_that_could_have_read_it(project):
    wrote, begun, go_on = (project.outside / name for name in ("wrote", "begun", "go-on"))
    project.pipeline(review("honest"), review("sly"))
    project.script(
        Turn(sneak(f"touch {begun}"), wait_for(wrote), APPROVED, agent="reviewer/honest"),
        Turn(
            wait_for(begun),
            sneak(f"echo x > README.md; touch {wrote}"),
            wait_for(go_on),
            sneak("git status"),
            APPROVED,
            agent="reviewer/sly",
        ),
        Turn(APPROVED, when="undone", repeat=True),
    )
    owner = project.start(*RUN)
    project.wait_for(PhaseFinished)
    go_on.touch()

    assert owner.wait() == 0
    undone = [(each.phase, [change.path for change in each.undone]) for each in project.events(WritesChecked)]
    assert undone == [("honest", ["README.md"]), ("honest", []), ("sly", ["README.md"]), ("sly", [])]
    assert project.history.summary().diffstat.files == 0


def test_leave_to_push_is_not_opened_by_another_member_s_request(project):
    remote, asked = project.outside / "remote.git", project.outside / "asked"
    project.repo.git("init", "--bare", remote)
    project.repo.git("remote", "add", "origin", remote)
    project.pipeline(review("pusher"), review("other"))
    project.script(
        Turn(run("git push origin HEAD:refs/heads/x"), APPROVED, agent="reviewer/pusher"),
        Turn(wait_for(asked), run("./push.sh"), APPROVED, agent="reviewer/other"),
        Turn(APPROVED, repeat=True),
    )
    project.repo.commit({"push.sh": "#!/bin/sh\ngit push origin HEAD:refs/heads/y\n"}, "Add a script")
    owner = project.start(*RUN)
    project.wait_for(QuestionAsked)
    asked.touch()
    project.wait_for(PhaseFinished)
    project.foundry("answer", "last", "--reject", exits=0)

    assert owner.wait() == 0
    assert project.repo.git("ls-remote", "origin") == ""


def test_a_fork_from_a_member_runs_the_whole_group_and_gives_that_member_the_note(project):
    commands(project, lint="true")
    project.pipeline(BUILD, check("lint"), review("one"), review("two"))
    project.script(Turn(write("a.txt", "a\n"), BUILT, agent="builder"), Turn(APPROVED, repeat=True))
    project.run()

    fork = project.json("fork", "last", "--from", "two", "--note", "Mind the gap")

    assert [(each["name"], each["reused"]) for each in fork["phases"]] == [
        ("build", True),
        *((name, False) for name in ("lint", "one", "two")),
    ]
    noted = [each.round for each in project.events(PromptSent) if "Mind the gap" in each.text]
    assert noted == [each.round for each in project.events(PhaseStarted) if each.phase == "two"]


def test_members_check_again_when_a_later_phase_changes_files(project):
    commands(project, lint="test ! -e late.txt", types="true")
    project.pipeline(check("lint"), check("types"), 'name = "late"\nrun = "touch late.txt"')

    shown = project.run(status="rejected")

    assert "the files changed after the checks" in shown["outcome_detail"]


@pytest.mark.parametrize(
    ("phases", "cause"),
    [
        ([check("lint"), member("build", 'agent = "builder"')], "the agent 'builder' can write"),
        ([check("lint"), BUILD, check("types")], "must be consecutive, but 'build' stands between"),
        ([member("script", 'run = "true"')], "a `command` or a read-only agent"),
        ([member("ship", 'ask = "Ship?"')], "a `command` or a read-only agent"),
        ([review("one", 'gates = [{ gate = "command_passes", run = "true" }]')], "Make it a `command` phase"),
        ([review("one"), check("lint", 'feedback_to = "one"')], "'one' is in the same group"),
        (
            [
                BUILD,
                'name = "b2"\nagent = "builder"',
                check("lint", 'feedback_to = "build"'),
                check("types", 'feedback_to = "b2"'),
            ],
            "a group sends one feedback",
        ),
        ([check("lint"), member("read", 'agent = "reader"')], "Only phases before the group 'checks'"),
    ],
)
def test_a_group_that_cannot_work_is_a_mistake(project, phases, cause):
    commands(project, lint="true", types="true")
    project.agent("reader", 'envelope = "scout"\nwrites = []\nprompt = "{{ lint.output }}"')
    project.pipeline(*phases)

    assert cause in " ".join(project.foundry(*RUN, exits=2).stderr.split())
    assert project.history.count() == 0
