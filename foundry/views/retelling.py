"""A run told afterwards, to someone who was not there and wants the cause."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from foundry.events import phase, run, session
from foundry.events.record import Record
from foundry.events.spec import RunSpec
from foundry.events.values import Event
from foundry.projections.cost import tally_of
from foundry.projections.documents import RunSummary
from foundry.projections.summary import Summary
from foundry.views import outcome, questions, text, words
from foundry.views.timeline import Entry, Timeline

_REQUEST_LINES = 12
_LAST_WORDS = 300


class Retelling(Timeline):
    """The live timeline, with `seq` numbers, times of day and reasons. `everything` leaves no event out."""

    def __init__(self, everything: bool = False) -> None:
        super().__init__()
        self._everything = everything
        self._summary = Summary()
        self._agent = self._speech = self._reply = ""
        self._stderr: dict[str, str] = {}

    @property
    def worked_ms(self) -> int:
        return self._clock.ms

    def lines(self, record: Record) -> list[str]:
        self._summary.apply(record)
        return super().lines(record)

    def _shows(self, entry: Entry) -> bool:
        return self._everything or not entry.minor

    def _margin(self, record: Record) -> str:
        return f"{record.seq:4} {super()._margin(record)}"

    def _entry(self, record: Record) -> tuple[str, Entry]:
        event = record.event
        # The live timeline forgets a request once it is decided.
        wanted = self._requests.get(event.id, "") if isinstance(event, session.RequestDecided) else ""
        label, live = super()._entry(record)
        fuller = self._more_of_run(record, live) or self._more_of_turn(event, live)
        return label, fuller or _more_of_checks(event, live, wanted) or live

    def _more_of_run(self, record: Record, live: Entry) -> Entry | None:
        match event := record.event:
            case run.RunStarted(spec=spec):
                return replace(live, body="\n".join(_opening(spec, record.at)))
            case run.RunResumed():
                return Entry(f"resumed at {_time_of_day(record.at)}")
            case run.RunEnding(status="failed" | "killed"):
                why = self._reason(event.detail)
                return Entry(words.because(f"ending as {event.status}", why), colour="yellow")
            case run.RunFinished():
                return replace(live, words=f"{event.status} at {_time_of_day(record.at)}")
            case run.QuestionAsked():
                return replace(live, body=questions.with_options(event.text, event.options))
        return None

    def _more_of_turn(self, event: Event, live: Entry) -> Entry | None:
        match event:
            case phase.TurnRequested():
                self._agent, self._speech = event.agent, ""
            case run.ProcessStarted(role="agent"):
                self._stderr[self._agent] = event.output or ""
            case session.SessionOpened():
                return replace(live, minor=False, quiet=True)
            case session.AgentSpoke():
                self._speech = (self._speech + event.text)[-_LAST_WORDS:]
            case session.ToolStarted():
                self._speech = ""
            case session.ToolFinished(ok=False) if not live.minor:
                return replace(live, evidence=event.output)
            case session.TurnEnded(ending="completed"):
                self._reply = event.reply
                return Entry(f"turn completed, {self._spend()}", quiet=True)
            case session.TurnEnded():
                notes = [f"last said: {text.one_line(self._speech)}"] if self._speech.strip() else []
                if event.ending != "interrupted" and self._stderr.get(self._agent):
                    notes.append(f"its stderr: {self._stderr[self._agent]}")
                return replace(live, body="\n".join(notes))
            case phase.EnvelopeRefused():
                return replace(live, evidence=f"the reply was: {self._reply.strip() or '(empty)'}")
        return None

    def _spend(self) -> str:
        tally = tally_of(self._summary.ledger.turns[-1:])
        return text.spend(tally.usage, tally.partial_usd) if tally.usage else "spend unreported"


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
    manner = f"autonomy {spec.plan.settings.autonomy}" + ("" if spec.interactive else ", no input")
    return [
        f"asked: {asked[0]}",
        *(f"       {line}" for line in asked[1:]),
        *([f"note: {text.headline(spec.fork.note)}"] if spec.fork and spec.fork.note else []),
        f"phases: {', '.join(each.name for each in spec.plan.phases)}",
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
