"""The commands `replay` and `dump`, which work from a run's events alone, stored or exported."""

import math
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foundry.cli import completion, options
from foundry.cli.output import can_draw, say, say_json
from foundry.errors import UsageError

if TYPE_CHECKING:
    from foundry.api.recording import Recording
    from foundry.events.record import Record
    from foundry.projections.documents import RunSummary

# A longer wait between two events is dead time, which a paced replay skips.
LONGEST_PAUSE_MS = 5000
_FRAME_S = 0.08
_source = click.argument(
    "source", metavar="[RUN|FILE]", default="last", shell_complete=completion.runs_or_files
)


@click.command(epilog=options.example("foundry replay last", "foundry replay run.jsonl --verify"))
@_source
@click.option("--all", "everything", is_flag=True, help="Show every event, the smallest too.")
@click.option("--until", type=options.number, metavar="SEQ", help="Stop after this event.")
@click.option("--speed", type=float, metavar="X", help="Play at X times the recorded pace, less dead time.")
@click.option("--verify", is_flag=True, help="Check that the events follow from the rules.")
@options.as_json
def replay(
    source: str, everything: bool, until: int | None, speed: float | None, verify: bool, as_json: bool
) -> None:
    """Retell a run from its events alone.

    FILE comes from `foundry export` or `foundry dump events`. With -, it is read from stdin.
    """
    if speed is not None and not 0.001 <= speed < math.inf:
        raise UsageError("--speed takes a number from 0.001 up, such as 1 for the recorded pace, or 10.")
    recording = _open(source)
    if verify:
        say(_verified(recording, until), err=as_json)
    if as_json:
        say_json(recording.summary(until))
    elif not verify:
        _retell(recording, source, everything, until, speed)


@click.command(epilog=options.example("foundry dump cost", "foundry dump events last > run.jsonl"))
@click.argument("projection")
@_source
@click.option("--at", type=options.number, metavar="SEQ", help="Print it as it stood after this event.")
def dump(projection: str, source: str, at: int | None) -> None:
    """Print a run's events, or a projection of them, as JSON.

    PROJECTION is run, phases, cost, tools, gates, sessions, processes or actors. Or it is events, which
    prints JSON Lines that `replay` and `dump` read as FILE.
    """
    from foundry.events.export import write_export
    from foundry.projections.dumps import NAMES

    if projection not in (*NAMES, "events"):
        raise UsageError(f"There is no projection {projection!r}. Name one of: {', '.join(NAMES)}, events.")
    recording = _open(source)
    if projection != "events":
        return say_json(recording.dump(projection, at))
    # As bytes, since an export is UTF-8 in any locale.
    for line in write_export(recording.stored[:at]):
        click.echo(line, nl=False)
    # Damage is reported last, so that what can be read is there to look into.
    recording.events(at)
    return None


def _is_file(source: str) -> bool:
    return source != "last" and (
        source == "-" or "/" in source or "." in source or Path(source[:255]).is_file()
    )


def _open(source: str) -> "Recording":
    if _is_file(source):
        from foundry.api.recording import Recording

        return Recording.load(source)
    from foundry.api.history import History

    return History().recording(source)


def _verified(recording: "Recording", until: int | None) -> str:
    from foundry.views.text import one_line

    summary, stored = recording.verify(until), recording.stored[:until]
    end = "They stop before the run's finish." if summary.live else f"The run ended as {summary.status}."
    return (
        f"Verified {len(stored)} events of {one_line(summary.id)}: none is missing up to the last, "
        f"and each is one that the rules allow at its place. {end}"
    )


def _retell(
    recording: "Recording", source: str, everything: bool, until: int | None, speed: float | None
) -> None:
    from foundry.events.integrity import Damage
    from foundry.views.outcome import banner
    from foundry.views.retelling import closing

    try:
        records = recording.events(until)
    except Damage as damage:
        _play(damage.before, everything, speed)
        raise
    summary, last = recording.summary(until), records[-1].seq
    if speed and not everything and can_draw():
        _animate(records, speed, summary)
        if not summary.live:
            say(f"\n{banner(summary, evidence=True, next_commands=not _is_file(source))}")
            return
    else:
        _play(records, everything, speed)
    if last < len(recording.stored) or until == last:
        unfinished = f"This is how it stood after event {last}."
    elif _is_file(source):
        unfinished = f"The file ends at event {last}: the run had not finished, or the file was cut there."
    else:
        unfinished = f"The run had not finished at event {last}, its latest."
    name = ("FILE" if source == "-" else shlex.quote(source)) if _is_file(source) else summary.id
    say(f"\n{closing(summary, name, unfinished)}")


def _animate(records: Sequence["Record"], speed: float, ending: "RunSummary") -> None:
    from foundry.cli.live_view import LiveView
    from foundry.cli.screen import Screen
    from foundry.projections.summary import summary_of
    from foundry.projections.trace import Trace

    ahead = Trace()
    with Screen() as screen:
        view = LiveView(screen, f"Replay at {speed:g}x. Ctrl-C stops it")
        # The seconds of play that the next frame is due in. Events that fall between two frames draw none.
        due = 0.0
        for record in records:
            ahead.apply(record)
            gap_ms = ahead.axis_ms - view.scene.trace.axis_ms
            pause = min(gap_ms, LONGEST_PAUSE_MS) / 1000 / speed
            while due < pause:
                if screen.ours:
                    view.draw_at(summary_of(view.scene.trace), int(gap_ms * due / pause))
                time.sleep(_FRAME_S)
                due += _FRAME_S
            due -= pause
            view.scene.apply([record])
        view.finish(ending)


def _play(records: Sequence["Record"], everything: bool, speed: float | None) -> None:
    from foundry.views.retelling import Retelling

    retelling, shown_ms = Retelling(everything), 0
    for record in records:
        if lines := retelling.lines(record):
            if speed:
                time.sleep(min(retelling.trace.ms - shown_ms, LONGEST_PAUSE_MS) / 1000 / speed)
            shown_ms = retelling.trace.ms
            say("\n".join(lines))
