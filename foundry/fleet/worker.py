"""A worker: it takes tasks for its clone's repository, and runs each as an ordinary run.

The runs are driven by this process, so their keepers end all that they started if it is killed.
"""

import asyncio
import os
import re
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import msgspec
from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from foundry import Foundry, FoundryError, Job, RunSummary, UsageError
from foundry.fleet.batch import Requests
from foundry.fleet.remote import ERROR, RESULT, Clone, Refused, Remote, RemoteError, ref_of
from foundry.fleet.temporal import ACTIVITY, RPC_TIMEOUT, BatchWorkflow, ServerError, unreachable

_HEARTBEAT_S = 1
_SERVER_CHECK_S = 10
_DELIVERY_RETRY_S = 10


class FleetWorker:
    def __init__(self, checkout: Path, remote: str, tell: Callable[[str], None]) -> None:
        # Temporal's key would let an agent give work to the other machines.
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        self.foundry, self.tell = Foundry(checkout, env=env), tell
        self.remote = Remote(Clone(checkout, may_prompt=False), remote)
        self._stopping = asyncio.Event()
        self._unfit = ""

    async def serve(self, client: Client, queue: str, jobs: int) -> None:
        """Until a signal comes. Its runs are then stopped, and their tasks go to other workers."""
        # What would fail every task is found before any is taken.
        self.remote.require_access()
        self.foundry.prepare_untrusted("Nothing", base="HEAD", pipeline="scout")
        self.foundry.sweep()
        await _check(client)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        worker = Worker(
            client,
            task_queue=queue,
            workflows=[BatchWorkflow],
            activities=[self._take],
            max_concurrent_activities=jobs,
            # A cancellation is heard only in the answer to a heartbeat.
            max_heartbeat_throttle_interval=timedelta(seconds=_HEARTBEAT_S),
            workflow_runner=UnsandboxedWorkflowRunner(),
            disable_eager_activity_execution=True,
        )
        with ThreadPoolExecutor(jobs) as self._threads:
            async with worker:
                self.tell(f"Taking tasks from the queue {queue}, {jobs} at a time. Ctrl-C stops.")
                watching = asyncio.create_task(self._watch(client))
                await self._stopping.wait()
                watching.cancel()
        if self._unfit:
            raise FoundryError(
                "This worker has stopped, since it would fail every task. "
                f"Put this right, then start it again.\n{self._unfit}"
            )

    @activity.defn(name=ACTIVITY)
    async def _take(self, batch: str, number: int, commit: str) -> None:
        if not re.fullmatch(r"batch-[\w-]+ \d+ [0-9a-f]+", f"{batch} {number} {commit}", re.ASCII):
            raise ApplicationError("This is no task of Foundry's.", non_retryable=True)
        if self._stopping.is_set():
            raise ApplicationError("Its worker was stopped.")
        attempt = _Attempt(self, batch, number, commit)
        work = asyncio.get_running_loop().run_in_executor(self._threads, attempt.make)
        while not work.done():
            activity.heartbeat()
            try:
                await asyncio.wait([work], timeout=_HEARTBEAT_S)
            except asyncio.CancelledError:
                why = activity.cancellation_details()
                attempt.stop(is_cancelled=bool(why and why.cancel_requested))
        if isinstance(error := work.exception(), Refused):
            self._retire(f"{attempt.name}: {error}")
            # Another attempt would pay for the same work again.
            raise ApplicationError("The remote refused its result.", non_retryable=True)
        if error and not isinstance(error, ApplicationError):
            # Its words may quote the repository, or an address with a password, so they stay here.
            self.tell(f"{attempt.name}: {error}")
            wait = timedelta(seconds=min(2 ** activity.info().attempt * 5, 600))
            raise ApplicationError(
                "A worker could not run it. See that worker's output.", next_retry_delay=wait
            )
        if (run := work.result()) and _blames_the_machine(run):
            self._retire(f"{run.id}: {run.outcome_detail}")

    def _retire(self, reason: str) -> None:
        self._unfit = reason
        self._stopping.set()

    async def _watch(self, client: Client) -> None:
        """The SDK waits for a server by itself, without a word."""
        was_up = True
        while True:
            await asyncio.sleep(_SERVER_CHECK_S)
            try:
                await _check(client)
                news, is_up = "The Temporal server is back.", True
            except ServerError as error:
                news, is_up = f"{error}\nStill trying.", False
            if is_up != was_up:
                self.tell(news)
            was_up = is_up


class _Attempt:
    """One try at one task. `make` blocks a thread of its own, and `stop` comes from another."""

    def __init__(self, worker: FleetWorker, batch: str, number: int, commit: str) -> None:
        self.name = f"{batch}/{number}"
        self._foundry, self._remote, self._tell = worker.foundry, worker.remote, worker.tell
        self._ref, self._number, self._commit = ref_of(batch, number), number, commit
        self._job: Job | None = None
        self._stopped, self._is_cancelled = threading.Event(), False

    def stop(self, *, is_cancelled: bool) -> None:
        self._is_cancelled = is_cancelled
        self._stopped.set()
        self._kill()

    def make(self) -> RunSummary | None:
        if (now := self._remote.refs(self._ref).get(self._ref)) is None:
            raise RemoteError(
                f"It is not on the remote {self._remote.name}. "
                "Start this worker with --remote and the remote that the batch was submitted through."
            )
        if now != self._commit:
            return None  # An earlier attempt was lost only after it had delivered.
        self._remote.fetch([self._ref])
        try:
            run = self._run()
        except UsageError as error:
            self._deliver_error(str(error))
            return None
        self._tell(f"{self.name}: {run.id} is {run.status}")
        if run.status == "killed" and self._stopped.is_set() and not self._is_cancelled:
            self._discard(run)
            raise ApplicationError("Its worker was stopped.")
        try:
            self._deliver(RESULT, self._foundry.export_run(run.id))
        except (FoundryError, OSError) as error:
            self._deliver_error(f"{run.id} is {run.status}, and stays on its worker. {error}")
        else:
            self._discard(run)
        return run

    def _run(self) -> RunSummary:
        try:
            requests = msgspec.json.decode(self._remote.clone.read(self._commit)[1], type=Requests)
            text = requests.texts[self._number - 1]
        except (msgspec.DecodeError, IndexError) as error:
            raise UsageError(f"The worker cannot read the task ({error}). Is its Foundry older?") from None
        self._job = job = self._foundry.prepare_untrusted(
            text, base=requests.base, pipeline=requests.pipeline, folder=requests.folder
        )
        self._tell(f"{self.name}: started as {job.id}")
        job.start()
        self._kill()
        return job.wait()

    def _kill(self) -> None:
        if self._job and self._stopped.is_set():
            self._job.kill(
                "stopped with `foundry fleet cancel`" if self._is_cancelled else "its task was moved"
            )

    def _deliver_error(self, reason: str) -> None:
        self._tell(f"{self.name}: {reason}")
        self._deliver(ERROR, reason.encode(errors="replace"))

    def _deliver(self, name: str, content: bytes) -> None:
        """It waits for a remote that is down. Failing instead would have the work done and paid for again."""
        result, told = self._remote.clone.write(name, content, self._commit), ""
        while True:
            try:
                if self._remote.refs(self._ref).get(self._ref) == self._commit:
                    self._remote.swap({self._ref: self._commit}, result)
                return
            except Refused:
                raise
            except RemoteError as error:
                if str(error) != told:
                    self._tell(f"{self.name}: {(told := str(error))}\nStill trying.")
            if self._stopped.wait(_DELIVERY_RETRY_S):
                raise ApplicationError("Its worker could not push the result.")

    def _discard(self, run: RunSummary) -> None:
        """Its log stays, and names a commit with its work."""
        if run.has_worktree:
            try:
                self._foundry.prepare_discard(run.id).run()
            except FoundryError as error:
                self._tell(f"{self.name}: the worktree of {run.id} stays. {error}")


def _blames_the_machine(run: RunSummary) -> bool:
    """A program that is missed only after a change may be that change's fault."""
    return run.cause in ("auth", "billing") or (run.cause == "program" and not run.files)


async def _check(client: Client) -> None:
    try:
        asked = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(asked, timeout=RPC_TIMEOUT)
    except RPCError as error:
        raise unreachable(client.service_client.config.target_host, error.message) from None
