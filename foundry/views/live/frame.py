"""One run on one screen: where it is, what it costs, and whether it needs a person."""

import textwrap
from typing import NamedTuple

from rich.text import Text

from foundry.events import phase, proof, run, session
from foundry.events.record import Record
from foundry.events.values import as_configured, command_line
from foundry.projections.activity import SETUP, Activities, Activity
from foundry.projections.documents import RunSummary
from foundry.views import text, words
from foundry.views.live.lines import folded, rendered, spread, style_of, styled
from foundry.views.live.waterfall import waterfall
from foundry.views.timeline import MERGE_STAGES, Timeline

_WIDEST = 160
_ROOMY = 18
_TAIL_ROWS, _NOTE_ROWS = 5, 4
_FINAL_LANES, _FINAL_NOTES = 24, 12
_NOTED = (session.RequestDecided, phase.WritesChecked, phase.EnvelopeRefused, phase.FeedbackSent)


class _Note(NamedTuple):
    label: str
    words: str
    style: str = "yellow"


class Scene:
    """Takes a run's records in order, and draws it. The summary is the caller's, who knows of crashes."""

    def __init__(self) -> None:
        self._activities = Activities()
        self._timeline = Timeline()
        self._notes: list[_Note] = []
        self._asked = ""
        self.activity = Activity()

    def apply(self, records: list[Record]) -> None:
        for record in records:
            self._activities.apply(record)
            self._note(record)
        if records:
            self.activity = self._activities.result()

    def frame(
        self,
        summary: RunSummary,
        columns: int,
        rows: int,
        *,
        since_ms: int = 0,
        output: str = "",
        hint: str = "",
    ) -> list[str]:
        """At most `rows` lines. `since_ms` has passed since the last event, and `output` is a command's."""
        columns, roomy = min(columns, _WIDEST), rows >= _ROOMY
        ms = self.activity.ms + (since_ms if self.activity.lane or not summary.ending else 0)
        gap = [Text()] if roomy else []
        top = [*_heading(summary, ms, columns)[: 1 + roomy], *gap]
        noted = [_Note("warning", each) for each in summary.warnings]
        notes = _notes(noted, 2 if roomy else not self._notes) + _notes(
            self._notes, _NOTE_ROWS if roomy else 1
        )
        doing = [*gap, _doing(summary, self.activity, columns)] if hint else []
        bottom = [*(gap + notes if notes else []), *doing]
        footer = [*gap, Text(hint, "dim")] if hint and roomy else []
        room = rows - len(top) - len(bottom) - len(footer)
        kept_for_tail = max(min(room - 4, 3), 0) if hint else 0
        lanes = waterfall(summary, self.activity, ms, columns, room - kept_for_tail, heading=roomy)
        said = summary.pending[0].text if summary.pending else output or self.activity.said
        tail = _tail(said, columns, min(room - len(lanes), _TAIL_ROWS)) if hint else []
        return rendered([*top, *lanes, *bottom, *tail, *footer][:rows], columns)

    def final(self, summary: RunSummary, columns: int) -> list[str]:
        """What stays on the screen, above the banner (which has the warnings)."""
        columns, ms = min(columns, _WIDEST), self.activity.ms
        lines = [*_heading(summary, ms, columns), Text()]
        lines += waterfall(summary, self.activity, ms, columns, _FINAL_LANES, heading=True)
        if self._notes:
            lines.append(Text())
            for note in _notes(self._notes, _FINAL_NOTES):
                first, *rest = folded(note[2:], columns - 2)
                lines += [note[:2] + first, *(Text("  ") + part for part in rest)]
        return rendered(lines, columns)

    def _note(self, record: Record) -> None:
        label, entry = self._timeline.entry(record)
        match event := record.event:
            case run.QuestionAsked():
                self._asked = event.text
            case run.QuestionAnswered():
                answer = words.answer(event.approved, event.by, event.text)
                self._notes.append(_Note(label, f"{answer} ({text.headline(self._asked, 60)})", "dim"))
            case phase.GatesRun() if entry.colour:
                self._notes.append(_Note(label, entry.words))
            case _ if isinstance(event, _NOTED) and entry.colour:
                why = f" ({entry.evidence})" if entry.evidence else ""
                self._notes.append(_Note(label, entry.words.partition("\n")[0] + why))


def _heading(summary: RunSummary, ms: int, columns: int) -> list[Text]:
    status = "needs you" if summary.pending else summary.status
    badge = (f" {status.upper()} ", f"bold reverse {style_of(summary.status)}")
    left = Text.assemble(badge, " ", styled(summary.id, "bold"))
    right = Text(text.duration(ms))
    spent = text.cost(summary.usage, summary.partial_usd) if summary.usage else ""
    if spent and left.cell_len + right.cell_len + len(spent) + 4 <= columns:
        right.append(f"  {spent}", "bold")
    if left.cell_len + right.cell_len + text.width(summary.pipeline) + 4 <= columns:
        left = Text.assemble(left, "  ", styled(summary.pipeline, "dim"))
    return [spread(left, right, columns), styled(summary.request)]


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


def _doing(summary: RunSummary, activity: Activity, columns: int) -> Text:
    lane = styled(activity.lane or "run", f"bold {style_of(summary.status)}")
    context = Text()
    if used := activity.context:
        share = used.used / used.limit if used.limit else 0
        figure = text.tokens(used.used) + (f" ({share:.0%})" if used.limit else "")
        context = Text(f"context {figure}", "yellow" if share >= 0.8 else "dim")
    return spread(Text.assemble(lane, "  ", styled(_busy_with(summary, activity))), context, columns)


def _busy_with(summary: RunSummary, activity: Activity) -> str:
    if summary.pending:
        return "waiting for an answer"
    if activity.tools:
        more = f" (and {len(activity.tools) - 1} more)" if activity.tools[1:] else ""
        return f"{activity.tools[-1].name} {activity.tools[-1].title}{more}"
    match step := activity.step:
        case run.MergeProgressed():
            return MERGE_STAGES[step.stage].format(step.subject)
        case _ if summary.ending and not activity.output:
            return f"ending as {summary.ending}"
        case phase.TurnRequested():
            return f"{step.agent} was {words.brief(step.brief)}"
        case run.ProcessStarted():
            return f"$ {as_configured(step.command)}"
        case phase.CommandFinished():
            return f"$ {command_line(step.command)} ({text.exit_words(step.exit_code)})"
        case proof.TestsRun():
            return words.tests_run(step)
        case run.CheckQueued():
            return words.CHECK_QUEUED
        case session.TurnEnded():
            return words.turn_ending(step.ending, step.detail) or "checking the agent's work"
    return "preparing the worktree" if activity.lane == SETUP else "working"


def _tail(said: str, columns: int, rows: int) -> list[Text]:
    """Always `rows` lines, so that what follows does not jump."""
    if rows <= 0:
        return []
    last = [line for line in text.plain(said).split("\n") if line.strip()][-rows:]
    lines = [part for line in last for part in textwrap.wrap(line, max(columns - 2, 1), tabsize=4)][-rows:]
    return [Text(f"│ {line}", "dim") for line in lines] + [Text()] * (rows - len(lines))
