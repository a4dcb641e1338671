"""The timeline, a run told line by line: what was asked, done, checked and decided, and why."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import click

from foundry.events import forge, phase, proof, queue, run, session
from foundry.events.record import Record
from foundry.events.spec import Attachment, Base
from foundry.events.values import Event, as_configured, command_line
from foundry.projections.trace import Detail, Trace
from foundry.projections.wording import crash, dropped, fallback, landing, step_failure, subject
from foundry.text import counted, listed
from foundry.views import text, words

_EVIDENCE_LINES = 8
MERGE_STAGES = {
    "queued": "queued behind another merge",
    "combining": "combining with {}",
    "checking": "checking the result: {}",
}
_FOLLOW_UP_CHARS = 600
_WIDEST_LABEL = 16
_TITLE_WHEN_PIPED = 160


@dataclass(frozen=True, slots=True)
class Entry:
    """`minor` entries are left out, and `quiet` ones are dim and kept to one row.

    `body` is shown whole, and `evidence` in part.
    """

    words: str
    evidence: str = ""
    body: str = ""
    colour: str | None = None
    minor: bool = False
    quiet: bool = False


@dataclass(slots=True)
class _Told:
    """What the lines of one round have said. `tools` and `requests` are the open ones' titles, by id."""

    evidence: bool = False
    failed_command: bool = False
    tools: dict[str, str] = field(default_factory=dict)
    requests: dict[str, str] = field(default_factory=dict)
    denied_tools: set[str] = field(default_factory=set)


class Timeline:
    """Turns one run's records, in order, into lines."""

    _shows_minor = False

    def __init__(self, at_keyboard: Callable[[], bool] = lambda: False, detail: Detail = "outline") -> None:
        self.trace = Trace(detail)
        self._at_keyboard = at_keyboard
        self._label_width = len("run")
        self._told: defaultdict[int, _Told] = defaultdict(_Told)
        self._failures_told: set[str] = set()
        self._notify_errors: tuple[str, ...] = ()

    def lines(self, record: Record) -> list[str]:
        label, entry = self.entry(record)
        return self._laid_out(entry, label, record) if self._shows_minor or not entry.minor else []

    def entry(self, record: Record) -> tuple[str, Entry]:
        """In place of `lines`, for a view with a layout of its own: who it is about, and what happened."""
        self.trace.apply(record)
        return self._entry(record)

    def _reason(self, detail: str) -> str:
        """Why the run ends, unless a phase's verdict has just said so."""
        return "" if detail in self._failures_told else detail.partition("\n")[0]

    def _margin(self, record: Record) -> str:
        minutes, seconds = divmod(self._elapsed_ms(record) // 1000, 60)
        return f"{minutes:3}:{seconds:02}  "

    def _elapsed_ms(self, record: Record) -> int:
        return self.trace.ms

    def _entry(self, record: Record) -> tuple[str, Entry]:
        event = record.event
        round = self.trace.round_of(event)
        of_run = self._of_run(event) or self._of_waits(event, record.at) or self._of_rivals(event)
        if entry := of_run or self._of_workspace(event) or _of_forge(event):
            # Among phases that run side by side, a warning must say whose it is.
            return round.name if round.phase and round.phase.group else "run", entry
        entry = (
            self._of_phase(event) or self._of_proof(event) or self._of_checks(event) or self._of_turn(event)
        )
        entry = entry or self._of_requests(event) or Entry(words.small(event), minor=True)
        if isinstance(event, run.ProcessEnded) and not round.is_open:
            return "run", entry
        return event.phase if isinstance(event, phase.FeedbackSent) and not event.also else round.name, entry

    def _laid_out(self, entry: Entry, label: str, record: Record) -> list[str]:
        margin = self._margin(record)
        label = text.clip(text.one_line(label), self._label_width)
        label += " " * (self._label_width - text.width(label) + 2)
        indent = len(margin) + self._label_width + 2
        first, _, rest = text.plain(entry.words).strip().partition("\n")
        if entry.quiet or entry.minor:
            columns = text.terminal_width()
            room = max(columns - indent, 20) if columns else _TITLE_WHEN_PIPED
            first, rest = text.dim(text.headline(entry.words, room)), ""
        elif entry.colour:
            first = click.style(first, fg=entry.colour)
        whole = self.trace.round_of(record.event).failed_output
        return [
            text.dim(margin) + label + first,
            *text.excerpt(rest, _EVIDENCE_LINES, indent + 2, whole),
            *text.indented(entry.body, indent + 2),
            *text.excerpt(entry.evidence, _EVIDENCE_LINES, indent + 2, whole),
        ]

    def _failure(self, event: Event, what: str, evidence: str) -> Entry:
        self._told[event.round].evidence = bool(evidence)
        return Entry(what, evidence, colour="red")

    def _of_run(self, event: Event) -> Entry | None:
        match event:
            case run.RunStarted(spec=spec):
                widest = max((text.width(each.name) for each in spec.plan.phases), default=0)
                self._label_width = min(max(widest, self._label_width), _WIDEST_LABEL)
                notes = [text.gist(spec.request), *attached(spec.attachments)]
                notes += (f"warning: {each}" for each in spec.warnings)
                origin = f"{spec.fork.parent} at {spec.fork.phase}" if spec.fork else spec.place.base.ref
                return Entry(f"{spec.id}: {spec.plan.pipeline}, from {origin}", body="\n".join(notes))
            case run.RunResumed():
                return _resumed(event)
            case run.RunEnding():
                return Entry(words.because(f"ending as {event.status}", event.detail), minor=True)
            case run.RunFinished():
                why = self._reason(event.detail)
                return Entry(words.because(event.status, why), colour=text.STATUS_COLOURS[event.status])
            case run.StepFailed():
                return Entry(step_failure(event.step), event.error, colour="red")
            case run.ActorCrashed():
                return Entry(f"warning: {crash(event)}", colour="yellow")
            case run.Warned():
                return Entry(f"warning: {event.text}", colour="yellow")
            case session.FellBack():
                return Entry(f"warning: {fallback(event)}", colour="yellow")
            case session.SessionDropped():
                return Entry(f"warning: {dropped(event)}", event.reason, colour="yellow")
            case run.Notified(errors=errors) if errors and errors != self._notify_errors:
                self._notify_errors = errors
                return Entry("warning: could not notify", "\n".join(errors), colour="yellow")
            case run.ProgramsChecked(missing=missing) if missing:
                return Entry("a program is missing", "\n".join(missing), colour="red")
        return None

    def _of_waits(self, event: Event, at: int) -> Entry | None:
        match event:
            case queue.RunQueued():
                behind = f", after {event.after}" if event.after else ""
                return Entry(f"queued, with {counted(event.jobs, 'run')} at a time{behind}")
            case queue.RunDequeued(base=None):
                return Entry("its turn has come")
            case queue.RunDequeued(base=Base() as base):
                origin = f"the work of {base.after}" if base.after else base.ref
                return Entry(f"its turn has come, from {origin} at {base.commit[:10]}")
            case queue.RunPausing():
                why = f"pausing for {words.refusal(event.refusal.cause)} at the provider of {event.harness}"
                turn = self.trace.turns[-1] if self.trace.turns else None
                is_told = turn and turn.detail and turn.detail in event.detail
                return Entry(why, "" if is_told else event.detail, colour="yellow")
            case queue.RunPaused():
                when = f"{self._clock(event.until, at)} ({text.ahead(event.until - at)})"
                return Entry(f"paused until {when}", colour="yellow")
            case queue.RunWoken():
                how = "woken by a person" if event.by == "person" else "the pause is over"
                return Entry(f"{how}, after {text.duration(event.waited_ms)}")
        return None

    def _clock(self, at: int, now_ms: int) -> str:
        return text.local_time(at, now_ms)

    def _of_rivals(self, event: Event) -> Entry | None:
        match event:
            case run.TrialRequested():
                return Entry(f"trying the new tests of {listed([each.run for each in event.rivals])}")
            case run.RivalsTried(passed=()):
                return Entry("passes no rival's new tests in full")
            case run.RivalsTried():
                return Entry(f"passes all the new tests of {listed(event.passed)}")
            case run.RivalsRanked(ranking=ranking) if (own := self.trace.spec.id) in ranking:
                place = f"ranked {ranking.index(own) + 1} of {len(ranking)}"
                if own == ranking[0]:
                    return Entry(words.because(place, event.why), colour="green")
                return Entry(words.because(f"{place}, and {ranking[0]} won", event.why))
        return None

    def _of_workspace(self, event: Event) -> Entry | None:
        match event:
            case run.BaseTakenIn(conflicts=()):
                return Entry("merged the base into the worktree, with no conflict")
            case run.BaseTakenIn():
                conflicts = listed(event.conflicts, 3)
                return Entry(
                    f"merged the base into the worktree, with conflicts in {conflicts}", colour="yellow"
                )
            case run.WorktreeReady():
                return Entry("worktree ready", quiet=True)
            case run.ProcessStarted(role="setup"):
                return Entry(f"setting up the worktree: {as_configured(event.command)}", quiet=True)
            case run.RunImported():
                return Entry("imported into this repository")
            case run.MergeRequested():
                return Entry("a person asked to merge")
            case run.MergeProgressed():
                return Entry(MERGE_STAGES[event.stage].format(event.subject), quiet=True)
            case run.Merged():
                return Entry(f"merged {landing(event, self.trace.merge_checked)}", colour="green")
            case run.MergeRefused():
                return Entry(f"not merged: {event.reason}", colour="yellow")
            case run.DiscardRequested():
                return Entry("a person asked to discard")
            case run.WorktreeRemoved(saved_as=saved) if saved and saved != self.trace.changes.old:
                return Entry(f"worktree removed, its work is in {saved}")
            case run.WorktreeRemoved():
                return Entry("worktree removed", quiet=True)
        return None

    def _of_phase(self, event: Event) -> Entry | None:
        told = self._told[event.round]
        match event:
            case phase.PhaseStarted():
                self._told[event.round] = _Told()
                group = self.trace.phases[event.phase].spec.group
                return Entry(
                    ("resumed" if event.resumed else "started") + (f" in group {group}" if group else "")
                )
            case phase.PhaseFinished():
                spans = self.trace.round_of(event).spans
                took = text.duration(self.trace.ms - spans[-1].start if spans else 0)
                if event.stopped:
                    return Entry(f"stopped after {took}", colour="yellow")
                if event.status == "success":
                    return Entry(f"passed in {took}", colour="green")
                evidence = "" if told.evidence or told.failed_command else event.evidence
                self._failures_told.add(f"{event.phase}: {event.detail}")
                why = "" if told.failed_command else event.detail
                return Entry(words.because(f"failed in {took}", why), evidence, colour="red")
            case phase.FeedbackSent() if event.phase == event.to:
                # The commit at the run's end is no phase, so its feedback bears the name of its hearer.
                return Entry(f"the commit's refusal sent back to {event.to}", colour="yellow")
            case phase.FeedbackSent():
                whose = f" of {', '.join((event.phase, *event.also))}" if event.also else ""
                return Entry(f"evidence{whose} sent back to {event.to}", colour="yellow")
            case run.ProcessStarted(role="command" | "run" | "gate"):
                return Entry(f"running {as_configured(event.command)}", quiet=True)
            case phase.CommandFinished():
                told.failed_command = event.purpose == "phase" and not event.passed
                purpose = {"setup": "setup: ", "recheck": "recheck: ", "phase": ""}[event.purpose]
                ran = f"{purpose}{text.headline(command_line(event.command))}"
                ran += f" ({words.command_ending(event)}, {text.duration(event.duration_ms)})"
                return Entry(ran) if event.passed else self._failure(event, ran, event.excerpt)
            case phase.CommitAttempted(outcome="refused"):
                return self._failure(event, words.commit(event), event.excerpt)
            case phase.CommitAttempted():
                subject = event.message.partition("\n")[0] if event.outcome == "committed" else ""
                routine = event.outcome == "nothing" and event.phase is None
                return Entry(words.because(words.commit(event), text.headline(subject)), minor=routine)
        return None

    def _of_proof(self, event: Event) -> Entry | None:
        match event:
            case run.WriteRefused():
                return Entry(event.advice, colour="yellow")
            case run.CheckQueued():
                return Entry(words.CHECK_QUEUED, quiet=True)
            case run.ProcessStarted(role="check"):
                return Entry(f"in a clean checkout: {as_configured(event.command)}", quiet=True)
            case proof.TestsRun(remembered=True):
                return Entry(words.tests_run(event), minor=True)
            case proof.TestsRun():
                return Entry(
                    f"{words.tests_run(event)} ({text.duration(event.setup_ms + event.duration_ms)})"
                )
            case proof.TestsJudged(outcome="holds"):
                doubts = "\n".join(event.proof.doubts)
                return (
                    Entry(f"doubt: {doubts}", colour="yellow") if doubts else Entry(event.detail, minor=True)
                )
            case proof.TestsJudged():
                self._told[event.round].failed_command = event.phase == event.name
                return self._failure(
                    event, event.detail, "" if event.outcome == "untested" else event.excerpt
                )
            case phase.PlanSetAside(paths=paths) if paths:
                return Entry(f"the plan stays out of the commit: {', '.join(paths)}", quiet=True)
        return None

    def _of_checks(self, event: Event) -> Entry | None:
        match event:
            case phase.WritesChecked():
                notes = [f"changed {text.paths(event.changed)}"] if event.changed else []
                if event.outside:
                    notes.append(f"warning: {counted(len(event.outside), 'file')} changed in your checkout")
                if event.undone:
                    notes.insert(0, f"undone, outside its boundary: {text.paths(event.undone)}")
                notes += dict.fromkeys(map(str, event.leaks or ()))
                notes += [words.markers(event.markers)] * bool(event.markers)
                colour = "yellow" if event.undone or event.leaks or event.markers else None
                return Entry("\n".join(notes) or "changed nothing", colour=colour, minor=not notes)
            case phase.EnvelopeParsed(envelope=envelope):
                said = text.headline(str(envelope.get("summary", "")))
                refuses = envelope.get("approved") is False
                return Entry(
                    words.because(
                        "does not approve" if refuses else f"reports {envelope.get('status')}", said
                    )
                )
            case phase.EnvelopeRefused():
                return Entry(f"envelope refused: {event.fault}", colour="yellow")
            case phase.GatesRun(results=results):
                if failed := [each for each in results if not each.passed]:
                    checks = (words.check(check) for each in failed for check in each.checks if not check.ok)
                    return self._failure(
                        event, f"gates failed: {', '.join(g.gate for g in failed)}", "\n".join(checks)
                    )
                return Entry(f"gates passed: {', '.join(each.gate for each in results)}", minor=not results)
        return None

    def _of_turn(self, event: Event) -> Entry | None:
        told = self._told[event.round]
        match event:
            case phase.TurnRequested():
                told.evidence = False
                return Entry(f"{event.agent} is {words.brief(event.brief)}")
            case session.ToolStarted():
                told.tools[event.id] = text.headline(f"{event.name} {event.title}")
                return Entry(told.tools[event.id], quiet=True)
            case session.ToolFinished():
                tool = told.tools.pop(event.id, "tool call")
                routine = event.ok or event.id in told.denied_tools
                told.denied_tools.discard(event.id)
                return Entry(f"{'done' if event.ok else 'failed'}: {tool}", quiet=True, minor=routine)
            case session.TurnEnded(ending="completed"):
                return Entry("turn completed", minor=True)
            case session.TurnEnded():
                colour = "yellow" if event.ending == "interrupted" else "red"
                return Entry(words.turn_ending(event.ending, event.detail), colour=colour)
        return None

    def _of_requests(self, event: Event) -> Entry | None:
        told = self._told[event.round]
        match event:
            case session.PermissionRequested():
                wanted = ", ".join(
                    f"{each.kind} {subject(each, self.trace.spec.place.worktree)}" for each in event.actions
                )
                told.requests[event.id] = text.headline(wanted)
                return Entry(f"wants: {wanted}", minor=True)
            case session.AgentAsked():
                return Entry(f"asks: {event.text}", minor=True)
            case session.RequestDecided():
                wanted = told.requests.pop(event.id, "")
                if event.allowed or not wanted:
                    return Entry(words.ruling(event.allowed, event.reason), minor=True)
                told.denied_tools = set(told.tools)
                return Entry(f"denied: {wanted}", event.reason, colour="yellow")
            case run.QuestionAsked():
                how = words.how_to_answer(self.trace.spec.id, event, self._at_keyboard())
                body = f"{words.with_options(event)}\n{how}"
                return Entry("needs an answer", body=body, colour="yellow")
            case run.QuestionAnswered():
                return Entry(words.answer(event.approved, event.by, event.text))
        return None


def attached(attachments: tuple[Attachment, ...]) -> list[str]:
    return [f"attached: {listed([each.name for each in attachments])}"] if attachments else []


def _of_forge(event: Event) -> Entry | None:
    match event:
        case forge.BranchPushed(route=route):
            return Entry(f"pushed {event.commit[:10]} to {route.branch} on {route.push_remote}")
        case forge.Published():
            return Entry(f"published as {event.pull_request.url}", colour="green")
        case forge.PublishRefused():
            return Entry(f"not published: {event.reason}", colour="yellow")
        case forge.PullRequestSeen():
            return Entry(words.pull_request(event.pull_request))
    return None


def _resumed(event: run.RunResumed) -> Entry:
    what, notes = "resumed", []
    if event.brief and event.brief.cause == "repair":
        what = "resumed to repair the merge"
    elif event.answers and not (event.brief and event.brief.said):
        what = (
            "resumed for the pull request's red checks" if event.brief else "resumed to prove someone's push"
        )
    elif event.brief and event.brief.said:
        what, notes = "resumed with a follow-up", [text.gist(event.brief.said, _FOLLOW_UP_CHARS)]
    for name, agent in event.agents.items():
        notes.append(
            f"{name} runs on {agent.harness.name}" + (f", with {agent.model}" if agent.model else "")
        )
    where = f", from phase {event.to}" if event.to else ""
    return Entry(what + where, body="\n".join([*notes, *attached(event.attachments)]))


class MergeTimeline(Timeline):
    """Its clock starts with the merge. A refusal is left out, since the command ends with it as an error."""

    _began = 0

    def _entry(self, record: Record) -> tuple[str, Entry]:
        _, entry = super()._entry(record)
        if isinstance(record.event, run.MergeRequested):
            self._began, self._label_width = record.at, len("merge")
        if isinstance(record.event, run.MergeRequested | run.MergeRefused):
            entry = replace(entry, minor=True)
        return "merge", entry

    def _elapsed_ms(self, record: Record) -> int:
        return max(0, record.at - self._began)
