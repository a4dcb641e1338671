"""One run on one screen: where it is, what it costs, and whether it needs a person."""

import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from rich.text import Text

from foundry.events import phase, proof, run, session
from foundry.events.record import Record
from foundry.events.values import as_configured, command_line
from foundry.projections.documents import RunSummary
from foundry.projections.nodes import Round
from foundry.projections.trace import Trace
from foundry.views import text, words
from foundry.views.live.lines import folded, rendered, spread, style_of, styled
from foundry.views.live.waterfall import waterfall
from foundry.views.timeline import MERGE_STAGES, Timeline

_WIDEST = 160
_ROOMY = 18
_TAIL_ROWS, _NOTE_ROWS = 5, 4
_FINAL_LANES, _FINAL_NOTES = 24, 12
_NOTED = (
    run.BaseTakenIn,
    session.RequestDecided,
    phase.WritesChecked,
    phase.EnvelopeRefused,
    phase.FeedbackSent,
)


class _Note(NamedTuple):
    label: str
    words: str
    style: str = "yellow"


class Scene:
    """Takes a run's records in order, and draws it. The summary is the caller's, who knows of crashes."""

    def __init__(self) -> None:
        self._timeline = Timeline(detail="current")
        self.trace = self._timeline.trace
        self.seq = 0
        self._notes: list[_Note] = []
        self._asked: dict[str, str] = {}

    def apply(self, records: list[Record]) -> None:
        for record in records:
            self.seq = record.seq
            self._note(record)

    def output_files(self) -> dict[str, str]:
        """The file that each running command is filling, by the name of its lane."""
        return {name: file for name, round in self._at_work().items() if (file := _output_file(round))}

    def frame(
        self,
        summary: RunSummary,
        columns: int,
        rows: int,
        *,
        since_ms: int = 0,
        outputs: Mapping[str, str] | None = None,
        hint: str = "",
        now_ms: int | None = None,
    ) -> list[str]:
        """At most `rows` lines. `since_ms` has passed since the last event, and `outputs` are by lane."""
        columns, roomy = min(columns, _WIDEST), rows >= _ROOMY
        waits = _waits(summary, now_ms, columns)
        at_work = {} if waits else self._at_work()
        ms = self.trace.axis_ms + (since_ms if "merge" in at_work or not (summary.ending or waits) else 0)
        gap = [Text()] if roomy else []
        top = [*_heading(summary, ms, columns)[: 1 + roomy], *gap]
        noted = [_Note("warning", each) for each in summary.warnings]
        notes = _notes(noted, 2 if roomy else not self._notes) + _notes(
            self._notes, _NOTE_ROWS if roomy else 1
        )
        bottom = [*(gap + notes if notes else []), *(gap if hint else []), *waits[: max(rows // 3, 1)]]
        footer = [*gap, Text(hint, "dim")] if hint and roomy else []
        askers_first = sorted(at_work.items(), key=lambda lane: not summary.is_asking(lane[0]))
        shown = askers_first[: max(rows // 3, 1)] if hint else []
        room = rows - len(top) - len(bottom) - len(shown) - len(footer)
        kept_for_tails = max(min(room - 4, 3), 0) if len(shown) == 1 else 0
        lanes = waterfall(summary, self.trace, ms, columns, room - kept_for_tails, heading=roomy)
        for name, round in shown:
            asked = [question.text for question in summary.pending if question.phase == round.name]
            said = asked[0] if asked else (outputs or {}).get(name) or round.said
            tail_rows = min((room - len(lanes)) // len(shown), _TAIL_ROWS)
            bottom += [_doing(summary, self.trace, name, round, columns), *_tail(said, columns, tail_rows)]
        return rendered([*top, *lanes, *bottom, *footer][:rows], columns)

    def final(self, summary: RunSummary, columns: int) -> list[str]:
        """What stays on the screen, above the banner (which has the warnings)."""
        columns, ms = min(columns, _WIDEST), self.trace.axis_ms
        lines = [*_heading(summary, ms, columns), Text()]
        lines += waterfall(summary, self.trace, ms, columns, _FINAL_LANES, heading=True)
        if self._notes:
            lines.append(Text())
            for note in _notes(self._notes, _FINAL_NOTES):
                first, *rest = folded(note[2:], columns - 2)
                lines += [note[:2] + first, *(Text("  ") + part for part in rest)]
        return rendered(lines, columns)

    def _at_work(self) -> dict[str, Round]:
        """The rounds that are under way, or else what the run does itself."""
        trace = self.trace
        own = {"setup": trace.preparations, "merge": trace.merges}
        lane = next((name for name, spans in own.items() if spans and spans[-1].end is None), "run")
        return {round.name: round for round in trace.rounds.values() if round.is_open} or {lane: trace.own}

    def _note(self, record: Record) -> None:
        label, entry = self._timeline.entry(record)
        match event := record.event:
            case run.QuestionAsked():
                self._asked[event.id] = event.text
            case run.QuestionAnswered():
                answer = words.answer(event.approved, event.by, event.text)
                asked = text.headline(self._asked.pop(event.id, ""), 60)
                self._notes.append(_Note(label, f"{answer} ({asked})", "dim"))
            case phase.GatesRun() if entry.colour:
                self._notes.append(_Note(label, entry.words))
            case _ if isinstance(event, _NOTED) and entry.colour:
                why = f" ({entry.evidence})" if entry.evidence else ""
                self._notes.append(_Note(label, entry.words.partition("\n")[0] + why))


def _heading(summary: RunSummary, ms: int, columns: int) -> list[Text]:
    status = "needs you" if summary.pending else summary.status
    badge = (f" {status.upper()} ", f"bold reverse {style_of(summary.status)}")
    left = Text.assemble(badge, " ", styled(summary.id, "bold"))
    right = Text("" if summary.status == "queued" else text.duration(ms))
    spent = text.cost(summary.usage, summary.partial_usd) if summary.usage else ""
    if spent and left.cell_len + right.cell_len + len(spent) + 4 <= columns:
        right.append(f"  {spent}", "bold")
    if left.cell_len + right.cell_len + text.width(summary.pipeline) + 4 <= columns:
        left = Text.assemble(left, "  ", styled(summary.pipeline, "dim"))
    return [spread(left, right, columns), styled(summary.request)]


def _waits(summary: RunSummary, now_ms: int | None, columns: int) -> list[Text]:
    """What a queued or paused run shows in place of its work."""
    if not (standing := words.standing(summary, now_ms)):
        return []
    lines = folded(styled(standing, "yellow" if summary.held or summary.resumes_at else ""), columns)
    if summary.status == "paused":
        lines.append(Text(f"│ {text.headline(summary.outcome_detail, 400)}", "dim"))
        lines.append(Text.assemble("To wake it now: ", styled(summary.next or "", "bold")))
    return lines


def _notes(notes: list[_Note], most: int) -> list[Text]:
    shown = notes[-most:] if most else []
    lines = [
        Text.assemble(
            ("! " if note.style == "yellow" else "· ", note.style),
            styled(f"{note.label}: {note.words}", note.style),
        )
        for note in shown
    ]
    if len(notes) > most > 1:
        lines[0] = Text(f"  and {len(notes) - most + 1} earlier", "dim")
    return lines


def _output_file(round: Round) -> str | None:
    return round.doing.output if isinstance(round.doing, run.ProcessStarted) else None


def _doing(summary: RunSummary, trace: Trace, name: str, round: Round, columns: int) -> Text:
    waiting = summary.is_asking(round.name)
    lane = styled(name, f"bold {style_of('waiting' if waiting else 'running')}")
    context = Text()
    if round.turns and (row := trace.session_of(round.turns[max(round.turns)])) and row.context:
        used, limit = row.context.used, row.context.limit
        figure = text.tokens(used) + (f" ({used / limit:.0%})" if limit else "")
        context = Text(f"context {figure}", "yellow" if limit and used / limit >= 0.8 else "dim")
    busy = "waiting for an answer" if waiting else _busy_with(summary, round)
    idle = "preparing the worktree" if name == "setup" and not round.phase else "working"
    return spread(Text.assemble(lane, "  ", styled(busy or idle)), context, columns)


def _busy_with(summary: RunSummary, round: Round) -> str:
    if calls := list(round.open_calls.values()):
        return f"{calls[-1].name} {calls[-1].title}" + (f" (and {len(calls) - 1} more)" if calls[1:] else "")
    match step := round.doing:
        case run.MergeProgressed():
            return MERGE_STAGES[step.stage].format(step.subject)
        case _ if summary.ending and not _output_file(round):
            return f"ending as {summary.ending}"
        case phase.TurnRequested():
            return f"{step.agent} was {words.brief(step.brief)}"
        case run.ProcessStarted():
            return f"$ {as_configured(step.command)}"
        case phase.CommandFinished():
            return f"$ {command_line(step.command)} ({words.command_ending(step)})"
        case proof.TestsRun():
            return words.tests_run(step)
        case run.CheckQueued():
            return words.CHECK_QUEUED
        case session.TurnEnded():
            return words.turn_ending(step.ending, step.detail) or "checking the agent's work"
    return ""


def _tail(said: str, columns: int, rows: int) -> list[Text]:
    """Always `rows` lines, so that what follows does not jump."""
    if rows <= 0:
        return []
    last = [line for line in text.plain(said).split("\n") if line.strip()][-rows:]
    lines = [part for line in last for part in textwrap.wrap(line, max(columns - 2, 1), tabsize=4)][-rows:]
    return [Text(f"│ {line}", "dim") for line in lines] + [Text()] * (rows - len(lines))
