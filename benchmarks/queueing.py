"""A queue of 1,000 tasks, two at a time, and a run that waits for its provider.

Each sample of `queue` fills a new repository from 1,000 task files. The figure is the wall time of the whole
process, which returns once the first two runs have begun. Their scripted agents stay silent, so the run
processes can be counted: those that have the repository in their command line.

For a handover, one of the two agents is let go. The figure is from its run's `run_finished` to the next run's
`run_dequeued`, by the log's clock, so it includes the start of a process. At least 1,000 runs are still
queued. With `--total-tokens`, the spend of the runs so far is added up each time, and 200 finished runs
of the batch, cloned in SQL, stand for a night's work.

`list` is timed as in `reading`, against a log of as many finished runs. The paused run's CPU time is taken as
in `idle`, with 1,000 runs held back behind it.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import apsw
import psutil

from benchmarks.idle import SETTLE_S, WINDOW_S
from benchmarks.measure import medians, require, wait_until
from benchmarks.report import Row, duration, times
from benchmarks.sandbox import FOUNDRY, Sandbox
from foundry import History
from foundry.events.queue import RunDequeued, RunPaused
from foundry.events.record import Record
from foundry.events.run import RunFinished, RunOwned
from foundry.events.session import PromptSent
from foundry.testing import Turn, envelope, provider_error, read, wait_for

TASKS, JOBS, FINISHED = 1000, 2, 200
# The agent of a run is let go by this file in its worktree.
GO = "go"
CLONE = """
INSERT INTO events (run, seq, at, actor, type, payload)
SELECT ?1, seq, at, actor, type, iif(type = 'run_queued', payload, replace(payload, run, ?1))
FROM events WHERE run = ?2 ORDER BY seq
"""
_repositories = count()


def long_queue(box: Sandbox, rounds: int) -> Iterator[Row]:
    box.script(Turn(*[read("README.md")] * 20, wait_for(GO), envelope()))
    yield from _filling(box, rounds)
    yield _handover(box, rounds, "A free slot to the next run's start, 1,000 queued")
    total = ("--total-tokens", str(10**12))
    yield _handover(box, rounds, f"The same with `--total-tokens`, after {FINISHED} runs", *total)
    yield from _listing(box, rounds)
    yield _paused(box, rounds)


def _filling(box: Sandbox, rounds: int) -> Iterator[Row]:
    counts = []

    def sample() -> float:
        with _filled(box, TASKS) as (seconds, _):
            _at_work(box)
            counts.append(len(_run_processes(box)))
        return seconds

    (seconds,) = medians(rounds, sample)
    yield Row("`queue` of 1,000 task files", duration(seconds), target="under 3 s", met=seconds < 3)
    most = max(counts)
    yield Row("Run processes that it leaves", str(most), target=f"`jobs`, {JOBS}", met=set(counts) == {JOBS})


def _handover(box: Sandbox, rounds: int, work: str, *options: str) -> Row:
    with _filled(box, TASKS + JOBS + rounds + 2, *options) as (_, runs):
        turns = zip(runs, runs[JOBS:], strict=False)

        def sample() -> float:
            ending, following = next(turns)
            _let_go(box, ending)
            began, finish = _await(box, following, RunDequeued), _await(box, ending, RunFinished)
            require(box.history.summary(ending).status == "accepted", f"{ending} was not accepted")
            return (began.at - finish.at) / 1000

        if options:
            sample()
            _clone(box, runs[0], FINISHED)
        (seconds,) = medians(rounds, sample)
    return Row(work, duration(seconds), target="within 1 s", met=seconds <= 1)


def _listing(box: Sandbox, rounds: int) -> Iterator[Row]:
    def listed(repo: Path, status: str) -> float:
        process = box.process(FOUNDRY, "list", cwd=repo)
        require(status in process.stdout, f"`list` printed:\n{process.stdout}")
        return process.seconds

    with _filled(box, 1) as (_, [run]):
        _let_go(box, run)
        _await(box, run, RunFinished)
    _clone(box, run, TASKS + JOBS - 1)
    finished = box.repo
    with _filled(box, TASKS + JOBS):
        _at_work(box)
        sides = partial(listed, box.repo, "queued"), partial(listed, finished, "accepted")
        queued, none, imports = medians(rounds, *sides, lambda: box.imports().seconds)
    yield times("`list`, 1,000 runs queued", queued, "imports", imports, at_most=0.7)
    yield times("`list`, 1,000 runs queued", queued, "none queued", none)


def _paused(box: Sandbox, rounds: int) -> Row:
    box.script(Turn(provider_error("429 Retry after 3600s", "model_rate_limited", times=None)))
    with _filled(box, TASKS + JOBS) as (_, runs):
        for run in runs[:JOBS]:
            _await(box, run, RunPaused)
        time.sleep(SETTLE_S)
        owned = _await(box, runs[0], RunOwned).event
        assert isinstance(owned, RunOwned)
        owner = psutil.Process(owned.pid)
        group = [owner, *owner.children(recursive=True)]

        def used() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in group)

        def window() -> float:
            began, before = time.monotonic(), used()
            time.sleep(WINDOW_S)
            return (used() - before) / (time.monotonic() - began)

        share = median(window() for _ in range(rounds))
        require(box.history.summary(runs[0]).status == "paused", "the run did not stay paused")
    return Row("A paused run", f"{share:.1%} of a core", target="under 1%", met=share < 0.01)


@contextmanager
def _filled(box: Sandbox, tasks: int, *options: str) -> Iterator[tuple[float, list[str]]]:
    """Moves the sandbox to a new repository. Gives the time that `queue` took there, and the ids."""
    box.repo = box.new_repo(f"queue-{next(_repositories)}")
    box.pipeline("task", 'name = "build"\nagent = "builder"')
    files = [f"tasks/{number}.md" for number in range(tasks)]
    for file in files:
        box.write(file, f"Do the job of {file}\n\n" + "It has some detail.\n" * 20)
    try:
        process = box.process(FOUNDRY, "queue", "-p", "task", "-j", str(JOBS), *options, *files)
        runs = process.stdout.split()
        require(len(runs) == History(box.repo).count() == tasks, f"{len(runs)} of {tasks} runs were queued")
        yield process.seconds, runs
    finally:
        if box.history.count(live=True):
            box.process(FOUNDRY, "kill", "--all")
        wait_until(lambda: not _run_processes(box), "the runs to end")


def _run_processes(box: Sandbox) -> list[psutil.Process]:
    store = str(box.history.repository.store.root)
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if {"foundry.api.detached", store} <= set(each.info["cmdline"] or ())]


def _at_work(box: Sandbox) -> None:
    for run, is_queued in box.history.live_ids().items():
        if not is_queued:
            _await(box, run, PromptSent)


def _let_go(box: Sandbox, run: str) -> None:
    _at_work(box)
    Path(box.history.summary(run).worktree, GO).touch()


def _await(box: Sandbox, run: str, kind: type) -> Record:
    history = box.history

    def found() -> list[Record]:
        return [record for record in history.events(run) if isinstance(record.event, kind)]

    wait_until(found, f"{kind.__name__} in {run}")
    return found()[0]


def _clone(box: Sandbox, run: str, copies: int) -> None:
    """The copies stay in the run's batch."""
    with closing(apsw.Connection(str(box.history.repository.store.database))) as database:
        database.set_busy_timeout(30_000)
        with database:
            database.executemany(CLONE, ((f"run_{number:010x}", run) for number in range(copies)))
