"""The few runs that are being looked at, each folded once and then only as far as it has moved on."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from foundry.api.history import History
from foundry.api.patches import Patches
from foundry.events import forge, run
from foundry.events.record import Record
from foundry.projections.nodes import TreePair
from foundry.projections.trace import Trace
from foundry.views.report.hunks import Diff

_KEPT = 4
# What makes a page's buttons out of date. A run's own progress does not.
_DECISIVE = (
    *(run.RunStarted, run.RunResumed, run.RunFinished, run.MergeRequested, run.Merged, run.MergeRefused),
    *(run.DiscardRequested, run.WorktreeRemoved, forge.Published),
)


def revision_of(trace: Trace) -> int:
    return trace.seq_of(*_DECISIVE)


class OpenRun:
    def __init__(self, history: History, run_id: str) -> None:
        self._history, self.closing = history, ExitStack()
        self._follower = self.closing.enter_context(history.follower(run_id))
        self._records: list[Record] = []
        self._diff: tuple[TreePair, Diff | None] | None = None
        self.trace = Trace("full")

    def catch_up(self) -> None:
        for record in self._follower.poll():
            self._records.append(record)
            self.trace.apply(record)
        [self.summary] = self._history.with_holds([self._follower.summary])

    @property
    def version(self) -> str:
        """That of the diff."""
        return "-".join(self.trace.changes)

    @property
    def diff(self) -> Diff | None:
        span = self.trace.changes
        if self._diff is None or self._diff[0] != span:
            self._diff = span, Patches(self._history.repository, self._records).diff(span)
        return self._diff[1]


class OpenRuns:
    def __init__(self, history: History) -> None:
        self._history = history
        self._lock = threading.Lock()
        # The last used comes last. One that is in use is not here.
        self._idle: dict[str, OpenRun] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._idle.values():
            each.closing.close()

    @contextmanager
    def using(self, name: str) -> Iterator[OpenRun]:
        """Up to date, and the caller's alone. After an error it is read anew."""
        run_id = self._history.find(name)
        with self._lock:
            opened = self._idle.pop(run_id, None)
        opened = opened or OpenRun(self._history, run_id)
        with ExitStack() as cleanup:
            cleanup.callback(opened.closing.close)
            opened.catch_up()
            yield opened
            cleanup.pop_all()
        with self._lock:
            spare = [self._idle.pop(run_id)] if run_id in self._idle else []
            self._idle[run_id] = opened
            spare += [self._idle.pop(each) for each in list(self._idle)[:-_KEPT]]
        for each in spare:
            each.closing.close()
