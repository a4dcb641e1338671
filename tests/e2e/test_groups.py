"""Consecutive phases with one `group` run side by side."""

import json
import shlex
from pathlib import Path

import pytest

from foundry.events.phase import CommandFinished, FeedbackSent, PhaseFinished, PhaseStarted, WritesChecked
from foundry.events.run import QuestionAsked
from foundry.events.session import PromptSent, SessionOpened
from foundry.testing import Turn, ask, envelope, hang, read, run, say, sneak, usage, wait_for, write
from tests.support.driving import EXITS, phase
from tests.support.sandboxes import bare_remote, needs_sandbox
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


def until(path):
    return f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.02; done"


def wait_for_finish(project, name):
    project.wait_for(PhaseFinished, where=lambda event: event.phase == name)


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
    assert (
        'called "safety", and others have the same task: style'
        in project.transcript.prompts("reviewer/safety")[0].text
    )
    assert "does not approve" in project.foundry("replay", "last").stdout
    assert "is a group" in project.foundry("show", "last", "checks", exits=2).stderr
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


def test_one_member_s_gates_leave_the_other_its_throwaway_git_folder(project):
    begun, go_on = project.outside / "begun", project.outside / "go-on"
    project.pipeline(review("quick", 'gates = ["verdict_consistent"]'), review("slow", "sandbox = false"))
    project.script(
        Turn(wait_for(begun), APPROVED, agent="reviewer/quick"),
        Turn(
            sneak(f"touch {begun}"), wait_for(go_on), sneak("git tag stray"), APPROVED, agent="reviewer/slow"
        ),
    )
    owner = project.start(*RUN)
    wait_for_finish(project, "quick")
    go_on.touch()

    assert owner.wait() == 0
    assert project.repo.git("tag") == ""


def test_an_agent_in_a_group_gets_no_leave_to_push_which_the_others_could_use(project):
    remote = bare_remote(project.repo, project.outside / "remote.git")
    project.repo.git("remote", "add", "origin", remote.path)
    project.configure('autonomy = "high"')
    project.pipeline(review("pusher"))
    project.script(Turn(run("git push origin HEAD:refs/heads/x")), Turn(APPROVED, when="may not push"))

    project.run()

    assert remote.git("branch") == ""


@needs_sandbox
def test_a_member_s_own_push_goes_through_whatever_starts_beside_it(project, tmp_path):
    begun, prompted = project.outside / "begun", project.outside / "prompted"
    remote = bare_remote(project.repo, tmp_path / "remote.git")
    project.repo.git("remote", "add", "origin", remote.path)
    commands(project, preview=f"touch {begun}; {until(prompted)}; git push origin HEAD:refs/heads/preview")
    project.pipeline(check("preview"), review("review"))
    project.script(Turn(wait_for(begun), say("No envelope")), Turn(sneak(f"touch {prompted}"), APPROVED))

    project.run()

    assert remote.git("branch", "--format=%(refname:short)") == "preview"


@needs_sandbox
def test_a_write_refused_to_one_member_does_not_excuse_the_failure_of_another(project, home):
    (home / "data").mkdir()
    commands(project, docs="echo x > ~/data/out", lint="echo ugly line; exit 1")
    project.pipeline(check("docs", "optional = true"), check("lint"))

    project.run(status="rejected")


@needs_sandbox
def test_a_member_that_was_refused_a_write_is_not_judged_even_after_a_kill(project, home):
    hold = Hold(project)
    (home / "data").mkdir()
    commands(project, docs="echo x > ~/data/out", slow=hold.command)
    project.pipeline(check("docs"), check("slow"))
    project.start(*RUN)
    wait_for_finish(project, "docs")
    project.foundry("kill", "last", exits=0)
    hold.release()

    shown = project.json("resume", "last", exits=EXITS["failed"])

    assert "refused a write" in shown["outcome_detail"]


def test_a_member_that_failed_runs_again_if_the_work_was_put_right_before_the_resume(project):
    hold = Hold(project)
    commands(project, lint="grep -q good a.txt", slow=hold.command)
    project.pipeline(BUILD, check("lint"), check("slow"))
    project.script(Turn(write("a.txt", "bad\n"), BUILT))
    project.start(*RUN)
    wait_for_finish(project, "lint")
    project.foundry("kill", "last", exits=0)
    Path(project.history.summary().worktree, "a.txt").write_text("good\n")
    hold.release()

    assert project.json("resume", "last")["status"] == "accepted"


def test_members_do_not_see_each_other_s_output_at_a_merge_onto_a_moved_base(project):
    commands(project, bundle="touch bundle.js", lint="test ! -e bundle.js")
    project.pipeline(BUILD, check("bundle"), check("lint"))
    project.script(Turn(write("a.txt", "a\n"), BUILT))
    project.run()
    project.repo.commit({"moved": ""})

    project.foundry("merge", "last", exits=0)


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
        ([check("test"), member("again", 'command = "test"')], "runs `test` already"),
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
    commands(project, lint="true", types="true", test="true")
    project.agent("reader", 'envelope = "scout"\nwrites = []\nprompt = "{{ lint.output }}"')
    project.pipeline(*phases)

    assert cause in " ".join(project.foundry(*RUN, exits=2).stderr.split())
    assert project.history.count() == 0
