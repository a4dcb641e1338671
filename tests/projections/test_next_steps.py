"""What a summary tells a script: the command to type, the builder's model, and the way into each session."""

import shlex

import pytest

from foundry.events import run, session
from foundry.events.proof import Proof
from foundry.events.spec import Base, Harness, Place
from foundry.projections.summary import abandoned
from foundry.projections.wording import next_steps
from tests.support.records import EDITED, RUN
from tests.support.standings import (
    RIVALS,
    begun,
    builder,
    failed,
    follow_up,
    paused,
    queued,
    ranked,
    summarised,
    worked,
)

TEXT, DIFF = 'resume "TEXT"', "show --diff"
LOST = RIVALS[::-1]
REMOVED = run.WorktreeRemoved()
STEPS = {
    "queued": (queued(), ["queue", "watch", "kill"]),
    "paused": (paused(), ["resume", "watch", "kill"]),
    "killed in the queue": (queued().end("killed"), ["resume", TEXT]),
    "accepted": (worked(begun()), ["merge", TEXT, "discard"]),
    "unproven": (worked(begun(), Proof(doubts=("Flaky",))), [DIFF, "merge", TEXT, "resume", "discard"]),
    "nothing to do": (begun().end("unproven", "It is there already.", [REMOVED]), [TEXT]),
    "only a plan": (begun().add(run.WorktreeReady(EDITED)).end("unproven"), [TEXT, "resume", "discard"]),
    "rejected": (begun().end("rejected"), [TEXT, "resume", "discard"]),
    "a wrong key": (failed("auth"), ["resume", "discard"]),
    "dollars": (failed("budget", "spent ($2 of $1)"), ["resume --budget-usd N", "discard"]),
    "tokens": (failed("budget", "spent (9 of 5 tokens)"), ["resume --budget-tokens N", "discard"]),
    "no price": (failed("budget", "the dollar budget cannot be measured"), ["resume", "discard"]),
    "a conflict": (
        worked(begun()).add(run.MergeRefused("", "conflict")),
        ["merge --repair", TEXT, "discard"],
    ),
    "a dirty checkout": (worked(begun()).add(run.MergeRefused("edits")), ["merge", TEXT, "discard"]),
    "the winner": (ranked(), ["merge", "compare", TEXT, "discard"]),
    "a loser": (ranked(LOST), ["compare", TEXT, "discard"]),
    "a chosen loser": (worked(follow_up(ranked(LOST), "More")), ["merge", "compare", TEXT, "discard"]),
    "not ranked yet": (ranked(()), ["compare", "merge", TEXT, "discard"]),
    "merged": (ranked().add(run.Merged("main", "d" * 40)), []),
    "discarded": (failed("auth").add(run.DiscardRequested(), REMOVED), []),
}


@pytest.mark.parametrize(("built", "steps"), STEPS.values(), ids=STEPS)
def test_each_standing_has_its_commands_and_the_first_is_next(built, steps):
    summary = summarised(built)
    commands = [command for command, _ in next_steps(summary)]
    assert [command.replace(f" {RUN}", "") for command in commands] == steps
    assert summary.next == (f"foundry {commands[0]}" if steps else None)


@pytest.mark.parametrize(("cause", "fix"), [("auth", "fix the key"), ("billing", "fix the account")])
def test_a_refusal_that_needs_a_person_names_its_fix(cause, fix):
    assert fix in next_steps(summarised(failed(cause)))[0][1]


def test_a_run_whose_owner_has_died_is_to_be_resumed_and_not_watched():
    assert abandoned(summarised(begun().start("build"))).next == f"foundry resume {RUN}"


def test_the_model_is_the_configured_one_until_the_builder_names_its_own():
    built = begun("codex", "fast")
    assert (summarised(built).harness, summarised(built).model) == ("codex", "fast")
    assert summarised(worked(built, model="gpt-5.5")).model == "gpt-5.5"


def commands_of(built):
    return [each.command and each.command.partition(" && ")[2] for each in summarised(built).sessions]


@pytest.mark.parametrize(
    ("harness", "command"),
    [
        ("claude", "claude --resume s1"),
        ("codex", "codex resume s1 -m gpt"),
        ("gemini", "gemini --skip-trust --resume s1"),
        ("opencode", "opencode -s s1"),
        ("droid", "droid --resume s1"),
        (Harness("mine", "acp", ("npx", "-y", "opencode-ai@1", "acp")), "opencode -s s1"),
        (Harness("claude", "acp", ("codex-acp",)), "codex resume s1 -m gpt"),
        (Harness("mine", "droid", ("wrapper",)), "droid --resume s1"),
        (Harness("mine", "acp", ("goose", "--model", "gemini")), None),
        ("droid-oneshot", None),
        ("scripted", None),
    ],
)
def test_a_session_opens_in_the_program_that_its_harness_runs(harness, command):
    assert commands_of(worked(begun(harness), model="gpt[high]")) == [command]


def test_a_session_keeps_its_harness_when_a_resume_changes_that_of_its_agent():
    built = worked(follow_up(worked(begun("claude")), "More", agents=builder("opencode")))
    assert commands_of(built) == ["claude --resume s1", "opencode -s s1"]


def test_the_session_of_a_crashed_run_is_offered_before_its_sweep():
    [each] = abandoned(summarised(begun().start("build").turn())).sessions
    assert each.command.endswith("claude --resume s1")


def test_no_session_is_offered_while_it_is_in_use_or_without_a_worktree():
    assert commands_of(paused()) == commands_of(worked(begun()).add(REMOVED)) == [None]


def opened(session_id, **fields):
    place = Place("/repo", "/it's  here/$HOME", "branch", Base("main", "a" * 40, "main"))
    built = begun("droid", place=place).start("build").request()
    built.add(session.SessionOpened(session_id, None, **fields), session.PromptSent("Go")).end("killed")
    return summarised(built).sessions[0].command


def test_the_command_is_quoted_for_a_shell():
    words = ["cd", "/it's  here/$HOME", "&&", "droid", "--resume", "a; touch `b`"]
    assert shlex.split(opened("a; touch `b`")) == words


def test_a_session_that_cannot_be_named_or_had_one_turn_has_no_command():
    assert {opened("--yolo"), opened("a\rb"), opened(""), opened("s1", single_turn=True)} == {None}
