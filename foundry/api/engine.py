"""Starting and steering a repository's runs."""

import os
from collections.abc import AsyncGenerator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import trio

from foundry.actors.messages import Begin
from foundry.api.catalog import describe_gates
from foundry.api.follower import POLL_S, live_runs
from foundry.api.history import History
from foundry.api.job import Job
from foundry.api.owners import await_release, kill_runs
from foundry.api.planning import Flags, plan_fork, plan_resume, plan_run, sandbox_today
from foundry.config import DEFAULT_PIPELINE
from foundry.config.catalog import load_catalog
from foundry.config.validation import Where, parse_duration
from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.events.run import DiscardRequested, MergeRequested, RunStarted
from foundry.events.spec import RunSpec
from foundry.host.loop import Host
from foundry.projections.documents import Cleaning, RunSummary
from foundry.rules.machines import replay
from foundry.rules.run import Run
from foundry.rules.supervisor import Opening
from foundry.system.desktop import in_ci
from foundry.system.threads import in_thread
from foundry.workspace.gates import BUILTIN_GATES, GateFunction
from foundry.workspace.repository import place_today
from foundry.workspace.worktree import Worktree


class Foundry(History):
    """Foundry for the repository that holds `path`. It keeps nothing open, and any thread may use it.

    `env` takes the place of `os.environ` for the agents, commands and notifiers of its runs.
    Unless `embedded` is false, `foundry kill` never ends this process, even when it does not respond.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        *,
        env: Mapping[str, str] | None = None,
        embedded: bool = True,
    ) -> None:
        super().__init__(path)
        self._embedded = embedded
        self._env = os.environ if env is None else dict(env)
        self._gates: dict[str, GateFunction] = dict(BUILTIN_GATES)

    def register_gate(self, name: str, gate: GateFunction) -> None:
        """Lets the pipelines that this object runs name `gate`. It is called on a worker thread."""
        if name in self.gate_names:
            raise UsageError(f"There is a gate called {name!r} already. Choose another name.")
        self._gates[name] = gate

    @property
    def gate_names(self) -> list[str]:
        return list(describe_gates(self._gates))

    def prepare(
        self,
        request: str,
        *,
        pipeline: str = DEFAULT_PIPELINE,
        base: str | None = None,
        harness: str | None = None,
        model: str | None = None,
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
    ) -> Job:
        """Resolves a new run without starting it. Any mistake is a `UsageError`."""
        flags = Flags(interactive and not in_ci(self._env), budget_tokens, budget_usd, harness, model)
        spec = plan_run(self.repository, self.gate_names, request, pipeline, base, flags)
        return self._job(spec, RunStarted(spec), position=0)

    def prepare_resume(
        self,
        run: str,
        *,
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
    ) -> Job:
        """Readies a failed or killed run to go on. A budget that is not given stays as it was."""
        state = self._settled(run, needs_branch=True)
        flags = Flags(interactive and not in_ci(self._env), budget_tokens, budget_usd)
        return self._job(state.spec, plan_resume(self.repository, state, flags), state.position)

    def prepare_fork(
        self,
        run: str,
        phase: str,
        *,
        note: str = "",
        harness: str | None = None,
        model: str | None = None,
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
    ) -> Job:
        """Resolves a new run that begins where `phase` of `run` began, and reuses the results before it.

        The first agent from there on is given `note`. The budget is the parent's, with nothing spent.
        """
        flags = Flags(interactive and not in_ci(self._env), budget_tokens, budget_usd, harness, model)
        spec = plan_fork(self.repository, self.events(run), phase, note, flags)
        assert spec.fork
        return self._job(spec, RunStarted(spec), len(spec.fork.inherited))

    def prepare_merge(self, run: str) -> Job:
        """Readies a run to land. The summary then has `merged`, or the reason in `merge_detail`."""
        spec = self._settled(run, needs_branch=False).spec
        return self._job(spec, MergeRequested(sandbox_today(self.repository, spec)))

    def prepare_discard(self, run: str) -> Job:
        """Readies the removal of a run's worktree and branch. The summary's `saved_as` keeps the work."""
        return self._job(self._settled(run, needs_branch=True).spec, DiscardRequested())

    async def follow_async(self, run: str, after: int = 0) -> AsyncGenerator[Record, None]:
        """`follow` for trio. The log is read on a thread, so the loop never waits for it."""
        with ExitStack() as stack:
            follower = await in_thread(lambda: stack.enter_context(self.follower(run)))
            while True:
                for record in await in_thread(follower.poll):
                    if record.seq > after:
                        yield record
                if not follower.summary.live:
                    return
                await trio.sleep(POLL_S)

    def kill(self, run: str) -> RunSummary:
        """Returns once the run and its processes have ended. If it had ended before, it stays as it is."""
        return self._kill([self.find(run)])[0]

    def kill_all(self) -> list[RunSummary]:
        """The same for every live run of the repository."""
        with self._log() as log:
            return self._kill(live_runs(self.repository.store, log))

    def sweep(self) -> None:
        """Closes the runs whose owner is gone: ends their leftovers, records the finish and notifies."""
        with self._log() as log:
            if set(log.unfinished()) <= set(live_runs(self.repository.store, log)):
                return
        host = Host(self.repository.store, Begin(), self._gates, dict(self._env))
        # Off the main thread, trio installs no signal handler.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(trio.run, host.serve).result()

    def clean(self, *, older_than: str | None = None, dry_run: bool = False) -> Cleaning:
        """Removes what no run needs, and never unmerged work.

        Finished runs go whole if they are `older_than` a duration such as "30d", by default `retention`.
        """
        from foundry.api.cleaning import clean  # No run needs it, and it would slow every start.

        catalog = load_catalog(self.repository.checkout)
        age_s = (
            catalog.retention_s if older_than is None else parse_duration(older_than, Where("--older-than"))
        )
        if not dry_run:
            self.sweep()
        return clean(self.repository, Path(catalog.worktrees), age_s, dry_run)

    def _kill(self, run_ids: list[str]) -> list[RunSummary]:
        with self._log() as log:
            kill_runs(self.repository.store, log, run_ids)
            self.sweep()
            return [self._listed(log, run_id) for run_id in run_ids]

    def _job(self, spec: RunSpec, opening: Opening, position: int | None = None) -> Job:
        """`position` is the phase that the job begins at, if it runs any."""
        ahead = [] if position is None else spec.plan.agent_phases_from(position)
        needed = {gate.gate for phase in ahead for gate in phase.gates if gate.run is None}
        if missing := ", ".join(sorted(needed - self._gates.keys())):
            raise UsageError(
                f"This run needs gates that are not registered here: {missing}. "
                "Go on from the program that started it, or call `register_gate` first."
            )
        gates = {name: self._gates[name] for name in needed}
        return Job(self, spec, Begin(spec.id, opening, self._embedded), gates, dict(self._env))

    def _settled(self, run: str, *, needs_branch: bool) -> Run:
        run_id = self.find(run)
        with self._log() as log:
            await_release(self.repository.store, log, run_id)
            state = replay(log.read(run_id)).run
        if not state.removed:
            spec, store = state.spec, self.repository.store
            worktree = Worktree(place_today(spec.place, store), spec.plan.settings, store, run_id)
            worktree.require_ours(branch_too=needs_branch)
        return state
