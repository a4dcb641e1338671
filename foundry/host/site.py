"""Everything that the host holds for one run."""

import itertools
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from foundry.events.log import Log
from foundry.events.record import AnyEvent
from foundry.events.spec import RunSpec
from foundry.events.store import Store
from foundry.host.bench import Bench
from foundry.host.connection import Connection
from foundry.host.processes import Processes, ReportEvent
from foundry.host.sandboxing import RunSandbox
from foundry.rules import steps
from foundry.system.masking import Masker
from foundry.workspace.gates import GateFunction
from foundry.workspace.repository import place_today
from foundry.workspace.user_checkout import Fingerprint, run_masker
from foundry.workspace.worktree import Worktree

if TYPE_CHECKING:
    from foundry.host.clean_checks import Checkouts
    from foundry.host.proving import Prover
    from foundry.workspace.proof.baselines import Attempt

_SUPERVISORS_STEPS = (steps.CancelWork, steps.KillTrees, steps.Announce, steps.Release)


class Site:
    """`log` is for reading only. `background` runs what outlasts a step, until the site closes."""

    background: trio.Nursery

    def __init__(
        self,
        spec: RunSpec,
        store: Store,
        log: Log,
        lock_fd: int,
        environ: Mapping[str, str],
        gates: Mapping[str, GateFunction],
        report: ReportEvent,
    ) -> None:
        self.spec = spec = replace(spec, place=place_today(spec.place, store))
        self.store = store
        self.log = log
        self.lock_fd = lock_fd
        self.environ = environ
        self.gates = gates
        self.report = report
        self.processes = Processes(spec.id, lock_fd, report)
        self.worktree = Worktree(spec.place, spec.plan.settings, store, spec.id, lock_fd)
        self.sandbox = RunSandbox(spec, store, environ, self.processes)
        self.bench = Bench(spec, self.worktree.scratch_git, store.run_folder(spec.id), environ)
        self.connections: dict[str, Connection] = {}
        # What each agent may write, if it is confined.
        self.writable: dict[str, list[str] | None] = {}
        self.answer_deadlines: dict[str, float] = {}
        self.checkout_before_turn: Fingerprint | None = None
        self.checkouts: Checkouts | None = None
        self.prover: Prover | None = None
        self.baselines: dict[str, Attempt] = {}
        self.listed_tree: str | None = None
        self._steps: dict[trio.CancelScope, trio.Event] = {}

    @cached_property
    def masker(self) -> Masker:
        return run_masker(self.spec, self.environ)

    def new_output(self, label: str) -> Path:
        return self._outputs / f"{next(self._output_numbers):03}-{label}.log"

    async def host_background_tasks(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self.background:
            task_status.started()
            await trio.sleep_forever()

    def enter_step(self, work: steps.Work) -> trio.CancelScope:
        scope = trio.CancelScope()
        if not isinstance(work, _SUPERVISORS_STEPS):
            self._steps[scope] = trio.Event()
        return scope

    def leave_step(self, scope: trio.CancelScope) -> None:
        if scope in self._steps:
            self._steps.pop(scope).set()

    async def cancel_steps(self) -> None:
        """Returns when each of the run's steps has reported. One that is inside git finishes first."""
        running = dict(self._steps)
        for scope in running:
            scope.cancel()
        for left in running.values():
            await left.wait()

    async def collect_spend(self, hear: Callable[[Connection], Awaitable[None]]) -> list[AnyEvent]:
        """Hears all agents at once, and takes what they have reported that no event counts yet."""
        async with trio.open_nursery() as nursery:
            for connection in self.connections.values():
                nursery.start_soon(hear, connection)
        return [event for each in self.connections.values() for event in each.take_unreported_spend()]

    async def aclose(self) -> None:
        self.background.cancel_scope.cancel()
        await self.processes.keepers.aclose()
        self.sandbox.grants.remove_temp()

    @property
    def _outputs(self) -> Path:
        return self.store.run_folder(self.spec.id) / "output"

    @cached_property
    def _output_numbers(self) -> "itertools.count[int]":
        return itertools.count(len(list(self._outputs.glob("*.log"))) + 1)
