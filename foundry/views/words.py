"""What events mean, in the same words wherever they are shown. Callers make the result plain."""

from foundry.events import run, session
from foundry.events.forge import PullRequest
from foundry.events.phase import CommandFinished, CommitAttempted
from foundry.events.proof import TestsRun
from foundry.events.record import tag_of
from foundry.events.values import Brief, Check, Event, command_line
from foundry.projections.documents import Decision, Pending, PhaseSummary, RunSummary
from foundry.projections.wording import TREES
from foundry.text import listed
from foundry.views import text

CHECK_QUEUED = "waiting for the checks of another run"
_CAUSES = {
    "task": "given its task",
    "feedback": "given the feedback",
    "follow_up": "given the follow-up",
    "repair": "asked to make its work fit the base",
    "checks": "told of the pull request's red checks",
    "markers": "asked to resolve the conflict markers",
    "envelope": "asked for a valid envelope",
    "boundary": "told which changes were undone",
    "secret": "asked to take a secret out",
    "gates": "asked to fix what the gates found",
    "denied": "told why it was denied",
}
_ENDINGS = {
    "error": "the agent stopped on an error",
    "died": "the agent died",
    "silent": "the agent went silent",
    "interrupted": "the turn was interrupted",
}
_REFUSALS = {
    "rate_limit": "a rate limit",
    "quota": "a spent quota",
    "outage": "an outage",
}
_COMMITS = {
    "nothing": "nothing to commit",
    "rewritten": "a hook changed files, so they must be checked again",
    "drifted": "files changed after their checks, so they must be checked again",
    "refused": "the commit was refused",
}


def because(what: str, why: str) -> str:
    return f"{what}: {why}" if why else what


def brief(given: Brief) -> str:
    return _CAUSES[given.cause] + (" again, after an interruption" if given.interrupted else "")


def turn_ending(ending: str, detail: str) -> str:
    """Empty for a turn that completed."""
    return "" if ending == "completed" else because(_ENDINGS[ending], detail)


def refusal(cause: str | None) -> str:
    return _REFUSALS.get(cause or "", "a refusal")


def standing(summary: RunSummary, now_ms: int | None) -> str:
    """What a queued or paused run waits for, in sentences. Without `now_ms` they hold at any time."""
    if summary.status == "queued":
        behind = f", after {summary.after}" if summary.after else ""
        return summary.held or f"It waits for its turn in the queue{behind}."
    if summary.status != "paused" or (at := summary.resumes_at) is None:
        return ""
    when = f"at {text.local_time(at)}" if now_ms is None else text.due(at, now_ms)
    return f"It waits out {refusal(summary.cause)}, and goes on {when}."


def phase_status(summary: RunSummary, phase: PhaseSummary) -> str:
    if summary.is_asking(phase.name):
        return "waiting"
    return "stopped" if phase.stopped else phase.status


def pull_request(pull: PullRequest) -> str:
    checks = {
        "none": "no checks",
        "pending": "checks pending",
        "success": "checks green",
        "failure": "checks red",
    }
    state = (
        f"{'draft' if pull.draft else 'open'}, {checks[pull.checks]}" if pull.state == "open" else pull.state
    )
    return f"{pull.url} ({state})"


def may_have_spent(summary: RunSummary) -> bool:
    """Until an agent has started, no spend is missing."""
    return bool(summary.usage) or any(each.agent and each.attempts for each in summary.phases)


def rank(summary: RunSummary) -> str:
    return f"{summary.rank} of {len(summary.rivals) + 1}" if summary.rank else ""


def winner(summary: RunSummary) -> str:
    """Which attempt of a ranked run's contest won, and why."""
    best = summary.id if summary.rank == 1 or not summary.rivals else summary.rivals[0]
    return because(best, summary.rank_detail) if summary.rank else ""


def markers(paths: tuple[str, ...]) -> str:
    return f"conflict markers are left in {listed(paths, 3)}"


def commit(event: CommitAttempted) -> str:
    if event.markers:
        return because(_COMMITS["refused"], markers(event.markers))
    return _COMMITS.get(event.outcome) or f"committed {event.checkpoint.head[:10]}"


def command_ending(event: CommandFinished) -> str:
    rewrote = f", but it rewrote {listed(event.rewrote, 3)}" if event.rewrote else ""
    return text.exit_words(event.exit_code) + rewrote


def tests_run(event: TestsRun) -> str:
    """Which tests ran on which code, and how that came out."""
    what = TREES[event.tree] + ("" if event.only is None else f" ({event.only:,} by name)")
    if not event.set_up:
        return f"{what}: `{command_line(event.command)}` failed first ({text.exit_words(event.exit_code)})"
    red = event.counts.get("failed", 0) + event.counts.get("absent", 0)
    numbers = {"failed": red, "passed": event.counts.get("passed"), "skipped": event.counts.get("skipped")}
    facts = [f"{number:,} {word}" for word, number in numbers.items() if number]
    if event.exit_code != 0 or not facts:
        facts.append(
            "no test ran" if event.counts and not event.exit_code else text.exit_words(event.exit_code)
        )
    facts += [event.fault] * bool(event.fault) + ["as seen before"] * event.remembered
    return f"{what}: {', '.join(facts)}"


def is_red(event: TestsRun) -> bool:
    return event.exit_code != 0 or bool(event.failures or event.fault)


def check(evidence: Check) -> str:
    return because(evidence.item, evidence.note)


def ruling(allowed: bool, reason: str) -> str:
    return because("allowed" if allowed else "denied", reason)


def answer(approved: bool, by: str, said: str) -> str:
    verdict = "approved" if approved else "rejected"
    return because(f"{verdict} by a person" if by == "person" else f"{verdict} (no answer in time)", said)


def decision(made: Decision) -> str:
    if made.allowed is None:
        return "unanswered"
    if made.kind == "question":
        return because("answered" if made.allowed else "unanswered", made.reason)
    return answer(made.allowed, made.by, made.reason) if made.by else ruling(made.allowed, made.reason)


def with_options(asked: run.QuestionAsked | Pending) -> str:
    return "\n".join([asked.text, *(f"{number}. {option}" for number, option in enumerate(asked.options, 1))])


def how_to_answer(run_id: str, asked: run.QuestionAsked | Pending, at_keyboard: bool) -> str:
    yes = "--approve TEXT" if asked.kind == "question" else "--approve"
    command = f"foundry answer {run_id} --question {asked.id} {yes} (or --reject)"
    return f"Answer below, or from another terminal:\n{command}" if at_keyboard else command


def small(event: Event) -> str:
    """An event that the live timeline leaves out."""
    match event:
        case run.ProgramsChecked():
            return f"the programs of the {event.of} were found"
        case run.ProcessStarted():
            return f"process {event.pid} started ({event.role}): {command_line(event.command)}"
        case run.ProcessEnded(exit_code=code):
            return f"process {event.pid} ended" + ("" if code is None else f" ({text.exit_words(code)})")
        case session.SessionOpened():
            how = "reloaded" if event.reloaded else "opened"
            return f"session {how}, model {event.model or 'unreported'}"
        case session.PromptSent():
            return f"prompt: {event.text}"
        case session.AgentSpoke():
            return f"says: {event.text}"
        case session.UsageReported():
            when = " in the interrupted turn" if event.recovered else ""
            return f"spent {text.spend(event.usage)}{when}"
        case session.ContextReported(limit=limit):
            return f"context: {text.tokens(event.used)}{f' of {text.tokens(limit)}' if limit else ''} tokens"
    return tag_of(event).replace("_", " ")
