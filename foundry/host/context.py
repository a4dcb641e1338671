"""The context that a run's effects are performed in: its worktree, processes, sandbox and agents."""

import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec import Struct
from msgspec.structs import replace

from foundry.events.log import Log
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.spec import AgentPhase, RunSpec
from foundry.events.store import Store
from foundry.events.values import Change, Checkpoint
from foundry.host.environment import CommandEnvironment
from foundry.host.processes import Processes, ReportEvent
from foundry.host.sandbox import RunSandbox
from foundry.rules import steps
from foundry.system.masking import Masker
from foundry.system.ports import PortRange
from foundry.system.threads import in_thread
from foundry.system.tokens import without_tokens
from foundry.workspace.environment.virtualenv import BasePython
from foundry.workspace.gates import GateFunction
from foundry.workspace.proof.clean_checkout import erase_abandoned
from foundry.workspace.repository import place_today
from foundry.workspace.sandbox.scratch_git import ScratchGit
from foundry.workspace.user_checkout import Fingerprint, run_masker
from foundry.workspace.worktree import Worktree

if TYPE_CHECKING:
    from foundry.host.connection import Connection
    from foundry.host.effects.clean_checks import Checkouts
    from foundry.workspace.proof.baselines import Attempt

_SUPERVISORS_EFFECTS = (steps.CancelEffects, steps.KillTrees, steps.Announce, steps.StartNext, steps.Release)


class AgentProcess(Struct, frozen=True):
    """`writable` is what it may write, if it is confined. Only one that `may_push` can get leave to."""

    connection: "Connection"
    writable: list[str] | None
    may_push: bool


class OpenTurn(Struct):
    """A turn whose writes have yet to be checked. `undone` may grow as the turns beside it end."""

    start: Checkpoint
    users_files: Fingerprint | None
    undone: tuple[Change, ...] = ()
    saved_as: str | None = None


@dataclass(eq=False, repr=False)
class RunContext:
    """Only trio tasks use it. `log` is for reading."""

    spec: RunSpec
    store: Store
    log: Log
    lock_fd: int
    environ: Mapping[str, str]
    gates: Mapping[str, GateFunction]
    report: ReportEvent
    _nursery: trio.Nursery

    def __post_init__(self) -> None:
        self.spec = spec = replace(self.spec, place=place_today(self.spec.place, self.store))
        self.processes = Processes(spec.id, self.lock_fd, self.report)
        self.worktree = Worktree(spec.place, spec.plan.settings, self.store, spec.id, self.lock_fd)
        self.sandbox = RunSandbox(spec, self.store, self.environ, self.processes)
        folder = self.store.run_folder(spec.id)
        # What its agents, commands and notifiers may see.
        self.shared_environ = without_tokens(self.environ, self.sandbox.settings.pass_env)
        self._ports: PortRange | None = None
        self._pythons: dict[Path, BasePython] = {}
        self.environment = self.environment_in(self.worktree.scratch_git, folder)
        self._outputs = folder / "output"
        # Both by session.
        self.agents: dict[str, AgentProcess] = {}
        self.open_turns: dict[str, OpenTurn] = {}
        # The agents of a group take turns at the worktree's index and git folder.
        self.worktree_lock = trio.Lock()
        self.answer_deadlines: dict[str, float] = {}
        self.checkouts: dict[str, Checkouts] = {}
        self.baselines: dict[str, Attempt] = {}
        self.closed = False
        # While this lasts, git gets only so long.
        self.winding_down = trio.CancelScope()
        self.listed_tree: str | None = None
        self._background: list[trio.CancelScope] = []
        self._effects: dict[trio.CancelScope, trio.Event] = {}

    @cached_property
    def masker(self) -> Masker:
        return run_masker(self.spec, self.environ, self.worktree.users_settings)

    def environment_in(self, git: ScratchGit, private: Path) -> CommandEnvironment:
        return CommandEnvironment(
            self.spec, git, private, self.shared_environ, self._first_port, self._pythons
        )

    def agent_phase(self, name: str) -> AgentPhase:
        phase = self.spec.plan.phase(name)
        assert isinstance(phase, AgentPhase)
        return phase

    def agent_of(self, phase: str) -> AgentProcess:
        return self.agents[self.agent_phase(phase).session]

    def new_output(self, label: str) -> Path:
        self.store.require_in_place(self.spec.id)
        return self._outputs / f"{next(self._output_numbers):03}-{label}.log"

    def in_background(self, task: Callable[[], Awaitable[None]]) -> trio.CancelScope:
        """For what outlasts an effect. It is cancelled when the context closes."""
        self._background.append(scope := trio.CancelScope())

        async def run() -> None:
            with scope:
                await task()

        self._nursery.start_soon(run)
        return scope

    def enter_effect(self, effect: steps.Effect) -> trio.CancelScope:
        scope = trio.CancelScope()
        if not isinstance(effect, _SUPERVISORS_EFFECTS):
            self._effects[scope] = trio.Event()
        return scope

    def leave_effect(self, scope: trio.CancelScope) -> None:
        if scope in self._effects:
            self._effects.pop(scope).set()

    async def cancel_effects(self) -> None:
        """Returns when each of the run's effects has reported. One that is inside git finishes first."""
        running = dict(self._effects)
        for scope in running:
            scope.cancel()
        for left in running.values():
            await left.wait()

    async def collect_spend(
        self, sessions: Iterable[str], hear: Callable[["Connection"], Awaitable[None]]
    ) -> list[AnyEvent]:
        """Hears these agents at once, and takes what they have reported that no event counts yet."""
        connections = [self.agents[name].connection for name in sessions]
        async with trio.open_nursery() as nursery:
            for connection in connections:
                nursery.start_soon(hear, connection)
        return [event for each in connections for event in each.take_unreported_spend()]

    async def close_checkouts(self, only: str | None = None) -> list[Warned]:
        """Those of one lane, or of all, and any that a crashed run has left."""
        warnings = []
        for lane in [lane for lane in self.checkouts if only in (None, lane)]:
            warnings += await self.checkouts.pop(lane).close()
        await in_thread(erase_abandoned, self.store)
        return warnings

    async def aclose(self) -> None:
        self.closed = True
        for scope in self._background:
            scope.cancel()
        await self.processes.keepers.aclose()
        self.sandbox.grants.remove_temp()
        if self._ports:
            self._ports.release()

    def _first_port(self) -> int:
        self._ports = self._ports or PortRange(self.spec.id)
        return self._ports.first

    @cached_property
    def _output_numbers(self) -> "itertools.count[int]":
        return itertools.count(len(list(self._outputs.glob("*.log"))) + 1)
