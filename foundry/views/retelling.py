"""The timeline of `replay`: a run told afterwards, to someone who was not there and wants the cause."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby

from foundry.events import phase, queue, run, session
from foundry.events.record import Record
from foundry.events.spec import AgentPhase, RunSpec
from foundry.events.values import Event
from foundry.projections.documents import RunSummary
from foundry.projections.nodes import spend_of
from foundry.views import outcome, text, words
from foundry.views.timeline import Entry, Timeline, attached

_REQUEST_LINES = 12
_LAST_WORDS = 300


class Retelling(Timeline):
    """The live timeline, with `seq` numbers, times of day and reasons. `everything` leaves no event out."""

    def __init__(self, everything: bool = False) -> None:
        super().__init__()
        self._shows_minor = everything
        self._speech: dict[int, str] = {}

    def _margin(self, record: Record) -> str:
        return f"{record.seq:4} {super()._margin(record)}"

    def _clock(self, at: int, now_ms: int) -> str:
        return _time_of_day(at)

    def _entry(self, record: Record) -> tuple[str, Entry]:
        event = record.event
        # The live timeline forgets a request once it is decided.
        requests = self._told[event.round].requests
        wanted = requests.get(event.id, "") if isinstance(event, session.RequestDecided) else ""
        label, live = super()._entry(record)
        fuller = self._more_of_run(record, live) or self._more_of_turn(event, live)
        return label, fuller or _more_of_checks(event, live, wanted) or live

    def _more_of_run(self, record: Record, live: Entry) -> Entry | None:
        match event := record.event:
            case run.RunStarted(spec=spec):
                return replace(live, body="\n".join(_opening(spec, record.at)))
            case run.RunResumed():
                when = f"resumed at {_time_of_day(record.at)}"
                return replace(live, words=live.words.replace("resumed", when, 1))
            case queue.RunDequeued() | queue.RunWoken():
                return replace(live, body=f"at {_time_of_day(record.at)}")
            case run.RunEnding(status="failed" | "killed"):
                why = self._reason(event.detail)
                return Entry(words.because(f"ending as {event.status}", why), colour="yellow")
            case run.RunFinished():
                return replace(live, words=f"{event.status} at {_time_of_day(record.at)}")
            case run.QuestionAsked():
                return replace(live, body=words.with_options(event))
        return None

    def _more_of_turn(self, event: Event, live: Entry) -> Entry | None:
        if (turn := self.trace.turn_of(event)) is None:
            return None
        speech = self._speech.get(turn.seq, "")
        match event:
            case session.SessionOpened():
                return replace(live, minor=False, quiet=True)
            case session.AgentSpoke():
                self._speech[turn.seq] = (speech + event.text)[-_LAST_WORDS:]
            case session.ToolStarted():
                self._speech[turn.seq] = ""
            case session.ToolFinished(ok=False) if not live.minor:
                return replace(live, evidence=event.output)
            case session.TurnEnded(ending="completed"):
                spend = spend_of([turn])
                cost = text.spend(spend.usage, spend.partial_usd) if spend.usage else "spend unreported"
                return Entry(f"turn completed, {cost}", quiet=True)
            case session.TurnEnded():
                notes = [f"last said: {text.one_line(speech)}"] if speech.strip() else []
                if event.ending != "interrupted" and (stderr := self._stderr_of(turn.session)):
                    notes.append(f"its stderr: {stderr}")
                return replace(live, body="\n".join(notes))
            case phase.EnvelopeRefused():
                return replace(live, evidence=f"the reply was: {turn.reply.strip() or '(empty)'}")
        return None

    def _stderr_of(self, name: str) -> str | None:
        for process in reversed(self.trace.processes):
            owner = self.trace.round_of(process.start).phase
            if process.start.role == "agent" and isinstance(owner, AgentPhase) and owner.session == name:
                return process.start.output
        return None


def _more_of_checks(event: Event, live: Entry, wanted: str) -> Entry | None:
    match event:
        case session.RequestDecided(allowed=True) if wanted and not wanted.startswith(("read ", "write ")):
            return Entry(words.because(f"allowed {text.clip(wanted, 60)}", event.reason), quiet=True)
        case phase.WritesChecked():
            return replace(live, minor=False, body=f"kept in {event.saved_as}" if event.saved_as else "")
    return None


def _opening(spec: RunSpec, at: int) -> list[str]:
    asked = [text.clip(line, 300) for line in text.indented(spec.request, 0) if line] or [""]
    if len(asked) > _REQUEST_LINES:
        asked[_REQUEST_LINES:] = [f"({len(asked) - _REQUEST_LINES} more lines)"]
    stages = (stage for _, stage in groupby(spec.plan.phases, lambda each: each.group or (each.name,)))
    manner = f"autonomy {spec.plan.settings.autonomy}" + ("" if spec.interactive else ", no input")
    return [
        f"asked: {asked[0]}",
        *(f"       {line}" for line in asked[1:]),
        *([f"note: {text.headline(spec.fork.note)}"] if spec.fork and spec.fork.note else []),
        *attached(spec.attachments),
        f"phases: {', '.join(' + '.join(each.name for each in stage) for stage in stages)}",
        f"started at {_time_of_day(at)}, on {spec.place.base.commit[:10]}, {manner}",
        *(f"warning: {each}" for each in spec.warnings),
    ]


def _time_of_day(at: int) -> str:
    """In UTC, so that a run reads the same on every machine."""
    try:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=at):%Y-%m-%d %H:%M:%S} UTC"
    except OverflowError:
        return "an impossible time"


def closing(summary: RunSummary, source: str, unfinished: str) -> str:
    """How to see more of `source`, then the outcome. `unfinished` says why there is none, if so."""
    more = [
        (f"replay {source} --all", "every event"),
        (f"dump events {source} | jq 'select(.seq == SEQ)'", "one event in full"),
        (f"dump actors {source} --at SEQ", "what it was waiting for"),
    ]
    return outcome.retold(summary, more, unfinished)
