"""A run as one HTML page, which has no script and loads nothing."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from markupsafe import Markup

from foundry.events.values import FAILURE, command_line
from foundry.projections.documents import RunSummary
from foundry.projections.trace import Trace
from foundry.projections.wording import next_steps
from foundry.system.clock import now_ms
from foundry.text import counted, shortened
from foundry.views import text, words
from foundry.views.report import charts, code, hunks, progress

# Shared out among all tool calls.
_TOOL_CHARACTERS = 2_000_000
_LEAST_PER_TOOL = 200
_TEXT_CHARACTERS = 40_000
# Of output, about as many as show without scrolling.
_LINES_IN_VIEW = 20


PhaseDiffs = Mapping[str, Sequence[hunks.Diff | None]]


def render_report(run: RunSummary, trace: Trace, diff: hunks.Diff | None, phase_diffs: PhaseDiffs) -> str:
    """A phase has a diff for each round that changed something. None is one that git could not give.

    The trace must be `full`. Diffs are shown as they come, so the caller masks them.
    """
    style = (files(__name__) / "report.css").read_text(encoding="utf-8")
    return (
        environment()
        .get_template("page.html")
        .render(
            **context_of(run, trace, phase_diffs),
            diff=diff,
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
    )


def context_of(run: RunSummary, trace: Trace, phase_diffs: PhaseDiffs) -> dict[str, object]:
    """All that run.html needs, but for the `diff`."""
    calls = sum(len(turn.calls) for turn in trace.turns)
    return {
        "run": run,
        "title": text.headline(run.request.strip().partition("\n")[0], 140),
        "trace": trace,
        "standing": words.standing(run, now_ms()),
        "next_steps": [] if run.pending else next_steps(run),
        "progress": progress.progress(run, trace),
        "started": datetime.fromtimestamp(run.started_at / 1000, UTC),
        "anchors": {each.name: f"phase-{number}" for number, each in enumerate(run.phases, 1)},
        "waterfall": charts.waterfall(run, trace),
        # An agent that has yet to answer has left nothing unreported.
        "spenders": {
            turn.phase for turn in trace.turns if turn.prompt is not None and (turn.ending or not run.live)
        },
        "costs": charts.cost_shares(run.phases),
        "phase_diffs": phase_diffs,
        "tool_limit": max(_TOOL_CHARACTERS // max(calls, 1), _LEAST_PER_TOOL),
    }


def environment(*more: jinja2.BaseLoader) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*more, jinja2.PackageLoader(__name__, ".")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(text=text, words=words, command_line=command_line, counted=counted)
    environment.filters.update(shortened=_shortened, kind=_kind, spelled_out=_spelled_out)
    environment.filters.update(drawn=hunks.drawn, visible=_visible, relative=progress.relative)
    environment.filters.update(at_the_failure=_at_the_failure)
    return environment


def _plain(value: object) -> object:
    """Escaping leaves colour codes, and the marks that reorder text."""
    return text.plain(value) if type(value) is str else value


def _shortened(whole: str, limit: int = _TEXT_CHARACTERS) -> str:
    return shortened(whole.strip("\n").rstrip(), limit, "\n[{:,} characters left out]\n".format)


def _at_the_failure(output: str) -> tuple[str, str]:
    """What comes before the first failure and its traceback, and the rest. With none, the rest is the end."""
    lines = text.plain(output).strip("\n").rstrip().split("\n")
    failures = (number for number, line in enumerate(lines) if re.search(FAILURE, line[:300]))
    start = failure = next(failures, len(lines))
    while (
        start > 0 and lines[start - 1].startswith((" ", "\t", ">")) and failure - start < _LINES_IN_VIEW - 4
    ):
        start -= 1
    start = min(start - 2, len(lines) - _LINES_IN_VIEW // 2)
    if failure < _LINES_IN_VIEW // 2 or len(lines) <= _LINES_IN_VIEW or start <= 0:
        return "", "\n".join(lines)
    return "\n".join(lines[:start]), "\n".join(lines[start:])


def _visible(name: str) -> Markup:
    return Markup(code.visible(name).replace("\n", '<span class="unseen">U+000A</span>'))


def _kind(step: object) -> str:
    return type(step).__name__


def _spelled_out(value: object) -> str:
    """An envelope's field, with a line for each item."""
    match value:
        case str():
            return value
        case list():
            return "\n".join(map(_spelled_out, value))
        case dict():
            return ", ".join(f"{name}: {_spelled_out(item)}" for name, item in value.items())
    return json.dumps(value)
