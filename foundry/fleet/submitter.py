"""The side that submits a batch, and imports its runs. It may go away at any moment, and come back."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from foundry import Foundry, FoundryError, UsageError
from foundry.fleet.batch import OPEN, Batch, Batches, Requests, Task
from foundry.fleet.remote import REQUESTS, RESULT, Clone, Refused, Remote, RemoteError, ref_of
from foundry.fleet.temporal import (
    MAX_ATTEMPTS,
    MAX_TASKS,
    RPC_TIMEOUT,
    BatchWorkflow,
    ServerError,
    Tasks,
    unreachable,
)

POLL_S = 0.5
# A worker's poll lasts a minute, and the server goes on listing one that has died.
_POLLER_GONE_S = 75
_CANCEL_PATIENCE_S = 60
_NO_RESULT = (
    f"No result came. The remote refused it, {MAX_ATTEMPTS} attempts were lost, "
    "or it was stopped in Temporal. See the workers' output."
)
_AT_WORK = (
    PendingActivityState.PENDING_ACTIVITY_STATE_STARTED,
    PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED,
)


class Schedule(msgspec.Struct):
    """What Temporal has of a batch. Until a worker has seen a running one, none of its tasks is `pending`."""

    status: WorkflowExecutionStatus | None
    pending: dict[int, PendingActivityInfo] = {}

    def has_dropped(self, number: int) -> bool:
        """Whether that task will never be tried again."""
        is_closed = self.status not in (None, WorkflowExecutionStatus.RUNNING)
        return is_closed or bool(self.pending and number not in self.pending)

    @property
    def is_at_work(self) -> bool:
        return any(each.state in _AT_WORK for each in self.pending.values())

    def outline(self) -> object:
        return self.status, {number: (each.state, each.attempt) for number, each in self.pending.items()}


class Submitter:
    """`tell` hears what a person should know, and that belongs to no one task."""

    def __init__(self, foundry: Foundry, client: Client, tell: Callable[[str], None]) -> None:
        self._foundry, self._client, self._tell = foundry, client, tell
        self._clone = Clone(foundry.repository.checkout)
        self._batches = Batches(self._clone)
        self._undeletable: set[str] = set()

    async def submit(
        self, tasks: Sequence[tuple[str, str]], pipeline: str, base: str | None, remote: str, queue: str
    ) -> Batch:
        """`tasks` are each a name and a request. With a mistake, nothing is submitted."""
        if len(tasks) > MAX_TASKS:
            raise UsageError(f"A batch has at most {MAX_TASKS:,} tasks. Submit the rest as another.")
        spec = self._foundry.prepare(tasks[0][1], pipeline=pipeline, base=base).spec
        start, through = spec.place.base, Remote(self._clone, remote)
        if not through.has(start.commit):
            raise UsageError(
                f"The base, {start.ref} at {start.commit[:10]}, is not on the remote {remote}, so no worker "
                f"could fetch it. Push it first: git push {remote} {start.target or 'COMMIT:refs/heads/NAME'}"
            )
        self._warn_of_local_changes(start.commit)
        await self._has_worker(queue)  # A wrong namespace shows here, before anything is pushed.
        requests = Requests(start.commit, pipeline, spec.place.folder, [text for _, text in tasks])
        commit = self._clone.write(REQUESTS, msgspec.json.encode(requests), start.commit)
        name = time.strftime("batch-%Y%m%d-%H%M%S-", time.gmtime()) + secrets.token_hex(3)
        numbered = [Task(number, name) for number, (name, _) in enumerate(tasks, 1)]
        batch = Batch(name, remote, queue, commit, start.target, numbered)
        with self._batches.locked():
            self._batches.save(batch)
            try:
                through.swap({ref_of(batch.id, task.number): "" for task in batch.tasks}, commit)
                await self._start(batch)
            except RemoteError:
                self._batches.drop(batch)
                raise
            except BaseException:
                self._tell(
                    f"{batch.id} may not have reached Temporal. "
                    "`foundry fleet collect` sends it again, and `foundry fleet cancel` drops it."
                )
                raise
        return batch

    async def follow(self, name: str) -> AsyncIterator[Batch]:
        """The batch whenever it has moved on, until no task can. It waits out a server or a remote."""
        seen: object = None
        trouble = ""
        while True:
            before = trouble
            try:
                schedule = await self._schedule(name)
                if schedule.outline() != seen or schedule.status is None:
                    yield (batch := await self.collect(name))
                    if not batch.numbers("queued", "running"):
                        return
                    seen = schedule.outline()
                is_attended = schedule.is_at_work or await self._has_worker(batch.queue)
                trouble = "" if is_attended else _no_worker(batch)
            except (ServerError, RemoteError) as error:
                trouble = f"{error}\nStill trying."
            if trouble and trouble.partition("\n")[0] != before.partition("\n")[0]:
                self._tell(trouble)
            await asyncio.sleep(POLL_S * (4 if trouble else 1))

    async def look(self, name: str) -> Batch:
        """As it stands now. Nothing is imported, and nothing changes."""
        batch = self._batches.load(name)
        if not batch.is_over:
            _update(batch, await self._schedule(name), self._refs(batch))
        return batch

    async def collect(self, name: str) -> Batch:
        """Imports each run that has ended, and then takes it off the remote."""
        with self._batches.locked():
            if (batch := self._batches.load(name)).is_over:
                return batch
            schedule = await self._schedule(name)
            _update(batch, schedule, refs := self._refs(batch))
            closed = refs.keys() - batch.numbers(*OPEN)
            delivered = {number for number, commit in refs.items() if commit != batch.commit}
            # A task is saved as given up only once no worker can deliver it.
            self._delete(batch, dict.fromkeys(closed - delivered, batch.commit))
            self._import_all(batch, refs)
            self._batches.save(batch)

            still_open = batch.numbers(*OPEN)
            if schedule.status is None and batch.numbers("queued"):
                await self._start(batch)
            elif schedule.pending and not still_open:
                await self._terminate(name)
            # A task that Temporal will try again must find its result there.
            needed = still_open and still_open.union(schedule.pending)
            self._delete(batch, {number: refs[number] for number in delivered - needed})
            batch.is_over = not still_open
            self._batches.save(batch)
        return batch

    async def cancel(self, name: str) -> Batch:
        """Stops the runs on the workers, and imports them as they are."""
        # First, or a `fleet run` that follows the batch would take its tasks for failed.
        with self._batches.locked():
            batch = self._batches.load(name)
            batch.is_cancelled = True
            self._batches.save(batch)
        with self._server():
            await self._client.get_workflow_handle(name).cancel(rpc_timeout=RPC_TIMEOUT)
        deadline = time.monotonic() + _CANCEL_PATIENCE_S
        while (await self._schedule(name)).is_at_work and time.monotonic() < deadline:
            await asyncio.sleep(POLL_S)
        # Only a worker can close a cancelled workflow, and there may be none.
        await self._terminate(name)
        return await self.collect(name)

    async def warn_if_unattended(self, batch: Batch) -> None:
        if batch.numbers("queued") and not await self._has_worker(batch.queue):
            self._tell(_no_worker(batch))

    async def _has_worker(self, queue: str) -> bool:
        asked = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with self._server(may_be_gone=False):
            found = await self._client.workflow_service.describe_task_queue(asked, timeout=RPC_TIMEOUT)
        return any(time.time() - each.last_access_time.seconds < _POLLER_GONE_S for each in found.pollers)

    def _import_all(self, batch: Batch, refs: dict[int, str]) -> None:
        """Importing twice changes nothing, so this may be cut short."""
        ended = [task for task in batch.tasks if task.status == "ended"]
        Remote(self._clone, batch.remote).fetch([ref_of(batch.id, task.number) for task in ended])
        for task in ended:
            self._import(batch, task, refs[task.number])

    def _import(self, batch: Batch, task: Task, commit: str) -> None:
        kind, content = self._clone.read(commit)
        if kind != RESULT:
            task.status, task.detail = "failed", content.decode(errors="replace")
            return
        # The branch may have been renamed since.
        onto = batch.target if self._clone.text("branch", "--list", batch.target or "/") else None
        try:
            run = self._foundry.import_run(content, name=f"the result of {task.name}", onto=onto).summary
        except FoundryError as error:
            task.detail = f"{error}\nIt stays on the remote, for `foundry fleet collect`."
        else:
            task.status, task.run, task.detail = run.status, run.id, run.outcome_detail

    def _warn_of_local_changes(self, base: str) -> None:
        configuration = ":(glob)**/.foundry/**/*.toml"
        changed = self._clone.text("diff", "--name-only", base, "--", configuration)
        if changed := changed or self._clone.text("ls-files", "--others", "--", configuration):
            first = changed.partition("\n")[0]
            self._tell(
                f"Warning: workers use the configuration that the base holds, and {first} differs here."
            )

    def _refs(self, batch: Batch) -> dict[int, str]:
        found = Remote(self._clone, batch.remote).refs(ref_of(batch.id, "*"))
        return {
            task.number: found[ref] for task in batch.tasks if (ref := ref_of(batch.id, task.number)) in found
        }

    def _delete(self, batch: Batch, refs: dict[int, str]) -> None:
        """It fails if one has moved on."""
        expected = {ref_of(batch.id, number): commit for number, commit in refs.items()}
        try:
            Remote(self._clone, batch.remote).swap(expected, "")
        except Refused as error:
            if batch.id not in self._undeletable:
                self._undeletable.add(batch.id)
                self._tell(
                    f"Warning: the requests and transcripts in {ref_of(batch.id, '*')} stay on the remote, "
                    f"which will not delete them. Ask its owner to.\n{error}"
                )

    async def _start(self, batch: Batch) -> None:
        """Also for a server that has lost the batch, or never heard of it because the submitter died."""
        tasks = Tasks(batch.id, batch.commit, sorted(batch.numbers("queued")))
        with self._server(may_be_gone=False), suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                BatchWorkflow.run, tasks, id=batch.id, task_queue=batch.queue, rpc_timeout=RPC_TIMEOUT
            )

    async def _terminate(self, name: str) -> None:
        with self._server():
            await self._client.get_workflow_handle(name).terminate(rpc_timeout=RPC_TIMEOUT)

    async def _schedule(self, name: str) -> Schedule:
        with self._server():
            found = await self._client.get_workflow_handle(name).describe(rpc_timeout=RPC_TIMEOUT)
            pending = {int(each.activity_id): each for each in found.raw_description.pending_activities}
            return Schedule(found.status, pending if found.status == WorkflowExecutionStatus.RUNNING else {})
        return Schedule(None)

    @contextmanager
    def _server(self, *, may_be_gone: bool = True) -> Iterator[None]:
        """A workflow that is closed or unknown is no error, where it `may_be_gone`."""
        try:
            yield
        except RPCError as error:
            if not (may_be_gone and error.status == RPCStatusCode.NOT_FOUND) or "amespace" in error.message:
                raise unreachable(self._client.service_client.config.target_host, error.message) from None


def _no_worker(batch: Batch) -> str:
    return (
        f"No worker is taking this repository's tasks (the queue {batch.queue}), so they wait. "
        "Start one in a clone: foundry fleet worker"
    )


def _update(batch: Batch, schedule: Schedule, refs: dict[int, str]) -> None:
    """`refs` must be no older than `schedule`, or a task that has just ended would seem given up."""
    for task in (task for task in batch.tasks if task.status in OPEN):
        activity = schedule.pending.get(task.number)
        task.status, task.detail = "queued", ""
        if activity:
            task.attempt, task.worker = activity.attempt, activity.last_worker_identity or None
        if task.number not in refs:
            task.status = "cancelled" if batch.is_cancelled else "failed"
            task.detail = f"Its request is not on the remote {batch.remote}. Submit it again."
        elif refs[task.number] != batch.commit:
            task.status = "ended"
        elif activity and activity.state in _AT_WORK:
            task.status = "running"
        elif activity and activity.last_failure.message:
            is_lost = activity.last_failure.HasField("timeout_failure_info")
            task.detail = "Its worker was lost." if is_lost else activity.last_failure.message
        elif batch.is_cancelled and (schedule.has_dropped(task.number) or schedule.status is None):
            task.status = "cancelled"
        elif schedule.has_dropped(task.number):
            task.status, task.detail = "failed", _NO_RESULT
