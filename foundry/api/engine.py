"""Starting and steering a repository's runs."""

import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import trio

from foundry.actors.messages import Begin
from foundry.api import queueing
from foundry.api.catalog import describe_gates
from foundry.api.contest import launch_for
from foundry.api.follower import POLL_S, live_runs
from foundry.api.history import History
from foundry.api.job import Job
from foundry.api.launch import Order, Waking
from foundry.api.merging import Drive, Landing, is_ready
from foundry.api.owners import KILL, await_release, kill_runs
from foundry.api.planning import (
    Choices,
    Flags,
    Paths,
    attempts_of,
    check_flags,
    for_review,
    plan_fork,
    plan_run,
    plan_untrusted,
    twin_of,
    with_task,
)
from foundry.api.resuming import plan_merge, plan_repair, plan_resume, worktree_of
from foundry.config import DEFAULT_PIPELINE
from foundry.config.catalog import load_catalog
from foundry.config.request import Task
from foundry.config.validation import Where, parse_duration
from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.events.run import DiscardRequested, RunResumed, RunStarted
from foundry.events.spec import RunSpec
from foundry.host.loop import Host
from foundry.projections.documents import Cleaning, Requeued, RunSummary
from foundry.queue import LOCK
from foundry.queue.changes import start_next, withdraw
from foundry.rules.machines import replay
from foundry.rules.run import Run, evolve
from foundry.rules.supervisor import Opening, refusal
from foundry.system import locks
from foundry.system.threads import in_thread
from foundry.workspace.gates import BUILTIN_GATES, GateFunction
from foundry.workspace.repository import Repository

if TYPE_CHECKING:
    from foundry.api.importing import Imported
    from foundry.api.publishing import Forges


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
        request: str | Task,
        *,
        pipeline: str = DEFAULT_PIPELINE,
        base: str | None = None,
        harness: str | None = None,
        model: str | None = None,
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
        attach: Paths = (),
        best_of: int | None = None,
        tries: Sequence[str] = (),
        pr: bool = False,
    ) -> Job:
        """Resolves a new run without starting it. Any mistake is a `UsageError`.

        `best_of` and `tries` (each "HARNESS[:MODEL]") make rival attempts, each with its own budget.
        With `pr`, finished work goes to a pull request.
        """
        task = _as_task(request)
        flags = Flags(self._env, interactive, budget_tokens, budget_usd, harness, model, attach, task.files)
        attempts = attempts_of(best_of, tries, flags)
        spec = with_task(
            plan_run(self.repository, self.gate_names, task.request, pipeline, base, flags, attempts), task
        )
        if pr:
            with self._forges() as forges:
                forges.require_published(spec.place.base)
            spec = for_review(spec)
        return self._job(spec, RunStarted(spec), position=0)

    def prepare_untrusted(
        self, request: str, *, base: str, pipeline: str = DEFAULT_PIPELINE, folder: str = ""
    ) -> Job:
        """Resolves another machine's request, as if it were made in `folder` of a checkout of `base`.

        The run stays in the sandbox whatever that commit's configuration says, asks nobody, and never merges.
        """
        if Path(folder).is_absolute() or ".." in Path(folder).parts or not folder.isprintable():
            raise UsageError(f"{folder!r} is no folder inside the repository.")
        repository = Repository(self.repository.checkout, self.repository.store, folder)
        spec = plan_untrusted(repository, self.gate_names, request, pipeline, base, Flags(self._env))
        return self._job(spec, RunStarted(spec), position=0)

    def prepare_resume(
        self,
        run: str,
        text: str = "",
        *,
        to: str | None = None,
        harness: str | None = None,
        model: str | None = None,
        attach: Paths = (),
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
    ) -> Job:
        """Readies a run that has ended or is paused to go on. A budget that is not given stays as it was.

        `text` is a follow-up for the builder, or for the phase `to`. Without it, a run that was stopped goes
        on from where it was, and any other has a person's edits checked and committed.
        """
        state = self._settled(run, needs_branch=True)
        is_paused = state.pauses.paused is not None and self.summary(state.spec.id).status == "paused"
        if is_paused and not any((text, to, harness, model, attach, budget_tokens, budget_usd)):
            return Job(self, state.spec, Waking(self, state.spec.id))
        flags = Flags(self._env, interactive, budget_tokens, budget_usd, harness, model, attach)
        return self._resuming(
            state, plan_resume(self.repository, state, flags, text, to), takes_over=is_paused
        )

    def prepare_repair(self, run: str, *, interactive: bool = True) -> Job:
        """Readies the builder to repair a merge that met a conflict or a red check, on today's base."""
        state = self._settled(run, needs_branch=True)
        return self._resuming(state, plan_repair(self.repository, state, Flags(self._env, interactive)))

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
        flags = Flags(self._env, interactive, budget_tokens, budget_usd, harness, model)
        spec = plan_fork(self.repository, self.events(run), phase, note, flags)
        assert spec.fork
        return self._job(spec, RunStarted(spec), len(spec.fork.inherited))

    def prepare_merge(self, run: str, *, commit: str | None = None) -> Job:
        """Readies a run to land. The summary then has `merged`, or the reason in `merge_detail`.

        With `commit`, the full id of the one that was reviewed, it lands only if its branch is still there.
        """
        state = self._settled(run, needs_branch=False)
        return self._job(state.spec, plan_merge(self.repository, state, commit))

    def prepare_discard(self, run: str) -> Job:
        """Readies the removal of a run's worktree and branch. The summary's `saved_as` keeps the work."""
        return self._job(self._settled(run, needs_branch=True).spec, DiscardRequested())

    def merge(
        self, *runs: str, repair: bool = False, interactive: bool = True, drive: Drive | None = None
    ) -> list[RunSummary]:
        """Lands each in turn, a chain in its order, and goes on past one that cannot land.

        Each summary has `merged`, or the reason in `merge_detail`. `drive` is for showing progress.
        """
        return Landing(self, repair, drive, interactive).land([self.find(run) for run in runs])

    def mergeable(self) -> list[str]:
        """The accepted runs that have yet to land, oldest first."""
        with self._log() as log:
            accepted = {run for run, (_, finish) in log.finishes().items() if finish.status == "accepted"}
            waiting = accepted.difference(log.merged())
            return [
                run
                for run in reversed(log.runs())
                if run in waiting and is_ready(self, self.listed(log, run))
            ]

    def queue(
        self,
        requests: Sequence[str | Task],
        *,
        jobs: int | None = None,
        chain: bool = False,
        total_tokens: int | None = None,
        total_usd: float | None = None,
        **choices: Unpack[Choices],
    ) -> list[str]:
        """Queues a run for each request, or none if there is a mistake, and returns their ids.

        `choices` are those of `prepare`. The runs have processes of their own, which outlive this one.
        """
        if isinstance(requests, str | Task) or not requests:
            raise UsageError("Give a list with at least one request to queue.")
        tasks, store = list(map(_as_task, requests)), self.repository.store
        files = tuple(file for task in tasks for file in task.files)
        first = self.prepare(Task(tasks[0].request, files=files), **choices).spec
        template = self.repository.catalog().branch
        specs = [first, *(twin_of(first, task.request, store, template) for task in tasks[1:])]
        specs = list(map(with_task, specs, tasks))
        self.repository.require_room_for(*(spec.place.branch for spec in specs[1:]))
        queueing.enqueue(
            self.repository,
            specs,
            jobs,
            queueing.total_of(total_tokens, total_usd),
            chain,
            [task.issue.url for task in tasks if task.once and task.issue],
        )
        start_next(store, self._env)
        return [spec.id for spec in specs]

    def restart_queue(
        self, *, jobs: int | None = None, total_tokens: int | None = None, total_usd: float | None = None
    ) -> Requeued:
        """Sets the queue going again, with any new limits. Its runs that a crash cut short go on first."""
        total = queueing.total_of(total_tokens, total_usd)
        return self._requeuing(lambda: queueing.restart(self.repository, self._env, jobs, total))

    def resume_failed(
        self,
        *,
        harness: str | None = None,
        model: str | None = None,
        attach: Paths = (),
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
    ) -> Requeued:
        """Queues every failed run, to go on from where it was."""
        flags = Flags(self._env, interactive, budget_tokens, budget_usd, harness, model, attach)
        check_flags(self.repository, flags)
        return self._requeuing(lambda: queueing.requeue_failed(self.repository, flags))

    def issues(
        self, *numbers: int, label: str | None = None, tell: Callable[[str], None] = lambda _: None
    ) -> list[Task]:
        """Issues of the forge, as requests for `prepare` and `queue`.

        Without numbers, they are the open ones with `label` that have had no run, and `tell` hears why one is
        passed over. With numbers, a stranger's issue needs that label from a maintainer.
        """
        from foundry.forge.issues import tasks_of

        with self._forges() as forges, self._log() as log:
            target = self.repository.base(forges.catalog.base).target
            return tasks_of(forges.to(target), numbers, label, log.issues(), tell)

    def publish(self, run: str) -> RunSummary:
        """Pushes the checked commit, and opens or updates the run's pull request."""
        from foundry.api.publishing import Publisher

        run_id = self.find(run)
        with self._forges() as forges:
            Publisher(forges, run_id).publish()
        return self.summary(run_id)

    def sync(
        self,
        *runs: str,
        follow: bool = False,
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        interactive: bool = True,
        drive: Callable[[Job], object] = Job.run,
        tell: Callable[[str, str], None] = lambda run, news: None,
    ) -> list[RunSummary]:
        """Has the builder repair what each pull request's checks and reviews find, and records a merge.

        With `follow`, it goes on until each is merged or closed. `publish_detail` says what stopped one.
        `drive` runs each repair, and `tell` hears the news.
        """
        from foundry.api.syncing import Driving, sync_all

        flags = Flags(self._env, interactive, budget_tokens, budget_usd)
        check_flags(self.repository, flags)
        run_ids = list(dict.fromkeys(map(self.find, runs)))
        with self._forges() as forges:
            return sync_all(forges, run_ids, Driving(flags, self._resuming, drive, tell, self.sweep), follow)

    def published(self) -> list[str]:
        """The runs whose pull request was open when it was last seen, oldest first."""
        with self._log() as log:
            summaries = [self.listed(log, run) for run in log.published()]
        return [
            each.id
            for each in summaries
            if each.has_worktree and each.pull_request and each.pull_request.state == "open"
        ]

    def export_run(self, run: str) -> bytes:
        """A run that has ended, with its commits, for `import_run` in another clone."""
        from foundry.api.exporting import export_run  # No run needs it, and it would slow every start.

        run_id = self.find(run)
        self.sweep()
        return export_run(self.repository, run_id, self._env)

    def import_run(self, export: bytes, *, name: str = "the export", onto: str | None = None) -> "Imported":
        """Verifies an export, and gives the run a branch and a worktree here. Messages call it `name`.

        It is to land `onto` that branch, by default the namesake of the one that it started from.
        """
        from foundry.api.importing import import_run  # The same.

        return import_run(self, export, name, onto)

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
        return self._kill(None)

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

    def _forges(self) -> "Forges":
        from foundry.api.publishing import Forges  # An HTTP client would slow the start of every run.

        return Forges(self, self._env)

    def _kill(self, named: list[str] | None) -> list[RunSummary]:
        store = self.repository.store
        with self._log() as log:
            withdrawn = []
            # First, or a run that ends would start the next. Nobody else needs the lock, which may be stuck.
            if any(named is None or each.run in named for each in log.queued()):
                with locks.hold(store.lock_file(LOCK)):
                    withdrawn = withdraw(log, named, KILL)
            run_ids = named or [*live_runs(store, log), *withdrawn]
            kill_runs(store, log, run_ids)
            self.sweep()
            return [self.listed(log, run_id) for run_id in run_ids]

    def _requeuing(self, requeue: Callable[[], Requeued]) -> Requeued:
        store = self.repository.store
        if not store.database.exists():
            return Requeued()
        with self._log() as log:
            for run_id in log.unfinished():
                await_release(store, log, run_id)
        self.sweep()
        report = requeue()
        start_next(store, self._env)
        return report

    def _resuming(self, state: Run, resumed: RunResumed, *, takes_over: bool = False) -> Job:
        state = state if refusal(state, resumed) else evolve(state, resumed)
        return self._job(state.spec, resumed, state.position, takes_over=takes_over)

    def _job(
        self, spec: RunSpec, opening: Opening, position: int | None = None, *, takes_over: bool = False
    ) -> Job:
        """`position` is the phase that the job begins at, if it runs any."""
        needed = set() if position is None else spec.plan.gates_from(position)
        if missing := ", ".join(sorted(needed - self._gates.keys())):
            raise UsageError(
                f"This run needs gates that are not registered here: {missing}. "
                "Go on from the program that started it, or call `register_gate` first."
            )
        gates = {name: self._gates[name] for name in needed}
        order = Order(spec, Begin(spec.id, opening, self._embedded), takes_over)
        return Job(self, spec, launch_for(self, order, gates, dict(self._env)))

    def _settled(self, run: str, *, needs_branch: bool) -> Run:
        run_id = self.find(run)
        with self._log() as log:
            await_release(self.repository.store, log, run_id)
            state = replay(log.read(run_id)).run
        if not state.removed:
            worktree_of(self.repository, state).require_ours(branch_too=needs_branch)
        return state


def _as_task(request: str | Task) -> Task:
    return Task(request) if isinstance(request, str) else request
