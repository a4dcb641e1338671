"""One durable step, against DBOS.

Foundry's side is a real run in this process, whose host answers `Listen` at once with one small event
instead of reading from the agent. In each step the run's actor hands the effect to the trio host, and commits
its result. If the agent's actor must hear of that event, it is also told, folds it and proposes the next
step, which takes two more changes of thread. DBOS's side is a workflow that calls a no-op step, whose result
DBOS commits. On both sides the clock runs from the first step to the one after the last, so starting a run or
workflow is not counted.

Both use SQLite in WAL mode with `synchronous = NORMAL`, which is read back from their connections. A
commit then survives a crash of the process, but may not survive a power cut. These are not DBOS's
defaults, which sync every commit. DBOS does more than is used here, and is meant for Postgres.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

import sqlalchemy
from dbos import DBOS
from msgspec.structs import replace

from benchmarks.measure import medians, require
from benchmarks.report import Row, faster
from benchmarks.sandbox import REQUEST, SCOUT, Sandbox
from foundry import Foundry
from foundry.events.session import ContextReported, ToolFinished
from foundry.host.effects import HANDLERS
from foundry.rules.steps import Listen
from foundry.testing import Turn, envelope

STEPS = 1000
PRAGMAS = ("journal_mode", "synchronous")
WAL_AND_NORMAL = ("wal", 1)
EVENTS = (ContextReported(used=1, limit=2), ToolFinished("none", ok=True))


def durable_step(box: Sandbox, rounds: int) -> Iterator[Row]:
    box.pipeline("steps", SCOUT)
    box.script(Turn(envelope()))
    with _dbos(box) as peer:
        plain, told, theirs = medians(rounds, *(partial(_foundry, box, event) for event in EVENTS), peer)
    yield faster("Durable step (WAL, `synchronous = NORMAL`)", plain, "DBOS", theirs, at_least=3)
    yield faster("Durable step whose event a child actor must hear", told, "DBOS", theirs)


def _foundry(box: Sandbox, event: ContextReported | ToolFinished) -> float:
    listen, clock = HANDLERS[Listen], []

    async def no_op(context, effect):
        clock.append(time.perf_counter())
        return [event] if len(clock) <= STEPS else await listen(context, effect)

    foundry = Foundry(box.repo)
    with mock.patch.dict(HANDLERS, {Listen: no_op}):
        summary = foundry.prepare(REQUEST, pipeline="steps").run()
    stored = sum(replace(record.event, round=0, turn=0) == event for record in foundry.events(summary.id))
    require((summary.status, stored) == ("accepted", STEPS), f"{summary.status}, with {stored} steps stored")
    with foundry.repository.store.open_log() as log:
        modes = tuple(map(log._db.pragma, PRAGMAS))
    require(modes == WAL_AND_NORMAL, f"Foundry's journal mode and sync setting are {modes}")
    return (clock[STEPS] - clock[0]) / STEPS


@contextmanager
def _dbos(box: Sandbox) -> Iterator[Callable[[], float]]:
    def tune(connection, _record):
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")

    @DBOS.step()
    def no_op() -> int:
        return 1

    @DBOS.workflow()
    def workflow() -> tuple[float, str]:
        began = time.perf_counter()
        for _ in range(STEPS):
            no_op()
        return (time.perf_counter() - began) / STEPS, DBOS.workflow_id

    def sample() -> float:
        seconds, workflow_id = workflow()
        require(len(DBOS.list_workflow_steps(workflow_id)) == STEPS, "DBOS did not store every step")
        with dbos._sys_db.engine.connect() as used:
            modes = tuple(used.exec_driver_sql(f"PRAGMA {name}").scalar() for name in PRAGMAS)
        require(modes == WAL_AND_NORMAL, f"DBOS's journal mode and sync setting are {modes}")
        return seconds

    # On the class, so that DBOS builds its own engine as usual and every connection of it is covered.
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", tune)
    url = f"sqlite:///{box.home / 'dbos.sqlite'}"
    dbos = DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    try:
        DBOS.launch()
        yield sample
    finally:
        DBOS.destroy(destroy_registry=True)
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", tune)
