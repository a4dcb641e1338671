"""The engine's terms in a person's words, where both documents and screens need them."""

import shlex

from foundry.events.run import OWNER_GONE, ActorCrashed, Merged
from foundry.events.session import FellBack, SessionDropped
from foundry.events.spec import Harness
from foundry.events.values import PASSING, Action
from foundry.projections.documents import Pending, PhaseSummary, RunSummary, SessionSummary

# What to type after `foundry`, and what that does.
Advice = tuple[str, str]

STEPS = {
    "FindPrograms": "look for the programs",
    "PrepareWorktree": "prepare the worktree",
    "TakeInBase": "merge the base into the worktree",
    "RunCommand": "run the command",
    "RunCheck": "run the check in a clean checkout",
    "RunTests": "run the tests in a clean checkout",
    "SetPlanAside": "set the plan aside",
    "SettleCommand": "set aside a command's leftover files",
    "BeginTurn": "begin the agent's turn",
    "OpenSession": "start the agent",
    "SendPrompt": "send the prompt",
    "Listen": "follow the agent",
    "CheckWrites": "check what the agent changed",
    "RunGates": "run the gates",
    "Commit": "commit",
    "AwaitAnswer": "wait for an answer",
    "AwaitReset": "wait for the provider",
    "Merge": "merge",
    "TryRivals": "run the rivals' new tests",
    "RemoveWorktree": "remove the worktree",
    "CancelEffects": "cancel the run's work",
    "KillTrees": "end the run's processes",
    "Announce": "send the notification",
    "StartNext": "start the next run of the queue",
    "Release": "let go of the run",
}

TREES = {
    "baseline": "the base's tests",
    "work": "the work's tests",
    "base_form": "the base's tests on the new code",
    "base": "the base's tests again",
    "new_tests": "the new tests on the base's code",
}

UNDERCOUNTED = "Some tokens went unreported, so the run may have spent more than its budget counted."

_FIXES = {"auth": "fix the key or sign in, then resume", "billing": "fix the account, then resume"}
# By builtin harness: its own program, and the words that open a session by hand.
_BY_HAND = {
    "claude": ("claude-agent-acp", "claude --resume"),
    "codex": ("codex-acp", "codex resume"),
    "gemini": ("gemini", "gemini --skip-trust --resume"),
    "opencode": ("opencode", "opencode -s"),
    "droid": ("droid", "droid --resume"),
}


def fallback(event: FellBack) -> str:
    return f"The protocol of {event.agent} failed twice, so it goes on read-only through {event.protocol}."


def dropped(event: SessionDropped) -> str:
    return f"The provider refused the conversation of {event.agent}, so a new one went on with its files."


def crash(event: ActorCrashed) -> str:
    return (
        f"The actor {event.name} met a bug in Foundry ({event.error}), and was rebuilt from its events. "
        f"The traceback is in {event.traceback}"
    )


def verdict(phase: PhaseSummary) -> str:
    return f"{phase.name}: {phase.detail}" if phase.detail else phase.name


def landing(event: Merged, checked: bool) -> str:
    """Where the work went, and what was done to it on the way."""
    how = ", on the forge" if event.on_forge else ", checked again" if checked else ""
    if event.combined:
        how = ", combined and checked again" if checked else ", combined, with no check to run"
    return f"into {event.target} at {event.commit[:10]}{how}"


def step_failure(step: str) -> str:
    """Any other `step` is an actor that crashed."""
    return f"could not {STEPS[step]}" if step in STEPS else "an internal error in Foundry"


def subject(action: Action, worktree: str) -> str:
    """A path inside the worktree is relative to it."""
    return action.subject.removeprefix(f"{worktree}/") if action.kind in ("read", "write") else action.subject


def next_steps(run: RunSummary) -> list[Advice]:
    """The commands that fit the run as it stands, the likeliest first."""
    if run.pending:
        return [advice for question in run.pending for advice in _answers(run, question)]
    if run.live:
        first = {
            "queued": [("queue", "see the queue, and set it going")],
            "paused": [(f"resume {run.id}", "wake it now")],
        }
        return [*first.get(run.status, ()), (f"watch {run.id}", "follow it"), (f"kill {run.id}", "stop it")]
    # `clean` also removes the worktree of a run whose commits a person has merged by hand.
    if run.merged or run.discarded or (run.worktree_removed and run.commit):
        return []
    to_land, going_on = _to_land(run), _to_go_on(run)
    compare = [(f"compare {run.id}", "see it beside its rivals")] * bool(run.rivals)
    # A person who has followed an attempt up, or tried to merge it, has chosen it.
    if run.rank == 1 or run.follow_ups or run.merge_fault:
        steps = to_land + compare + going_on if to_land else going_on + compare
    else:
        steps = compare + ([] if run.rank else to_land) + going_on
    return steps + [(f"discard {run.id}", "remove its worktree")] * run.has_worktree


def to_merge(run: RunSummary) -> Advice | None:
    has_work = run.has_committed_work and not (run.merged or run.worktree_removed)
    if not (has_work and run.target and run.merge_policy != "never"):
        return None
    if run.merge_fault:
        fault = "the conflict" if run.merge_fault == "conflict" else "the red result"
        return f"merge {run.id} --repair", f"have the builder repair {fault}"
    return f"merge {run.id}", f"land it on {run.target}"


def _to_publish(run: RunSummary) -> Advice | None:
    pull = run.pull_request
    if not run.has_committed_work or (pull and pull.state != "open"):
        return None
    if pull and pull.head == run.commit:
        return f"pr {run.id} --follow", "repair what its checks and reviews find, until it is merged"
    if pull or run.publishes or run.publish_detail:
        return f"pr {run.id}", "update its pull request" if pull else "open its pull request"
    return None


def _to_land(run: RunSummary) -> list[Advice]:
    merge, read = _to_publish(run) or to_merge(run), (f"show {run.id} --diff", "read the changes")
    if merge is None:
        return [read] if run.has_committed_work else []
    # A doubt is for a person to settle before the work lands.
    return [read, merge] if run.status == "unproven" and not run.merge_fault else [merge]


def _to_go_on(run: RunSummary) -> list[Advice]:
    resume, steps = f"resume {run.id}", []
    if run.status in ("failed", "killed"):
        steps.append(_after_a_stop(run))
    if any(phase.agent for phase in run.phases) and run.cause not in (*_FIXES, "budget"):
        steps.append((f'{resume} "TEXT"', "ask for more" if run.complete else "say what to do differently"))
    if run.status in ("rejected", "unproven") and run.has_worktree:
        steps.append((resume, "check and commit your own edits"))
    return steps


def _after_a_stop(run: RunSummary) -> Advice:
    resume, detail = f"resume {run.id}", run.outcome_detail
    if run.cause == "budget" and "cannot be measured" not in detail:
        flag = "--budget-tokens" if "tokens" in detail else "--budget-usd"
        return f"{resume} {flag} N", "go on with a higher budget"
    if run.status == "killed" or run.cause == "signal" or detail == OWNER_GONE:
        return resume, "continue it"
    if run.cause in PASSING:
        return resume, "go on, once the provider serves again"
    return resume, _FIXES.get(run.cause or "", "fix the cause, then resume")


def _answers(run: RunSummary, question: Pending) -> list[Advice]:
    yes, why = ("--approve TEXT", "answer it") if question.kind == "question" else ("--approve", "say yes")
    # By the time that it is typed, the run may be asking something else.
    answer = f"answer {run.id} --question {question.id}"
    whose = f" ({question.phase})" if run.pending[1:] else ""
    return [(f"{answer} {yes}", why + whose), (f"{answer} --reject", f"say no{whose}")]


def by_hand(session: SessionSummary, worktree: str) -> str | None:
    """The shell command that opens a session in the agent's own program. One never prompted is not kept."""
    # The id is the agent's text, and no quoting keeps it from being read as an option.
    is_plain = session.id and session.id.isprintable() and not session.id.startswith("-")
    if not (session.program in _BY_HAND and session.phases and is_plain):
        return None
    words = [*_BY_HAND[session.program][1].split(), session.id]
    if session.program == "codex" and session.model:
        # Its adapter may put the effort in brackets after the name.
        words += ["-m", session.model.partition("[")[0]]
    return f"cd {shlex.quote(worktree)} && {shlex.join(words)}"


def program_of(harness: Harness) -> str | None:
    """The builtin harness whose program can open this one's sessions."""
    if harness.protocol != "acp":
        return "droid" if harness.protocol == "droid" and harness.name != "scripted" else None
    if harness.name in _BY_HAND and harness.command[:1] == _BY_HAND[harness.name][:1]:
        return harness.name
    from foundry.config import harnesses  # Slow to load, and a builtin harness can do without.

    return harnesses.program_of(harness) if harness.command else None
