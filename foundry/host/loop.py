"""The host: the trio loop of one launch. It starts the supervisor, and performs the actors' effects."""

import contextlib
import itertools
import math
import threading
from collections.abc import Mapping
from contextvars import ContextVar
from functools import partial

import trio

from foundry.actors import messages
from foundry.actors.base import Ref, stop, tell
from foundry.actors.supervisor import Supervisor
from foundry.errors import FoundryError, UsageError, describe
from foundry.events.log import Log
from foundry.events.run import Interim, RunEnding, RunStarted, StepFailed
from foundry.events.store import Store
from foundry.host.context import RunContext
from foundry.host.effects import perform, with_address
from foundry.host.effects.people import INBOX_POLL_S
from foundry.rules.fork import checkpoints_of, inherits_plan
from foundry.rules.steps import Effect, Release
from foundry.system.threads import in_thread
from foundry.workspace.gates import GateFunction
from foundry.workspace.worktree import Worktree

# The effect that the current task performs.
_effect: ContextVar[Effect] = ContextVar("effect")


class Bridge:
    """The one way from the actors' threads into trio. Create it inside trio. Messages keep their order."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        # Unbounded, so that no actor ever blocks. Each has one effect out at most, so it stays short.
        self._sender, self.messages = trio.open_memory_channel[tuple[bytes, Ref]](math.inf)

    def send(self, message: bytes, sender: Ref) -> None:
        """From any thread. Once the bridge or trio has closed, nobody is listening and nothing is sent."""
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._deliver, (message, sender))

    def close(self) -> None:
        self._sender.close()

    def _deliver(self, mail: tuple[bytes, Ref]) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            self._sender.send_nowait(mail)


class Reporter:
    """Has each run's actor record what its effects report midway, so no result overtakes its processes."""

    def __init__(self) -> None:
        self._writers: dict[str, Ref] = {}
        self._tickets = itertools.count()
        self._unconfirmed: dict[int, tuple[str, messages.Report, trio.Event]] = {}

    def attach(self, run_id: str, writer: Ref) -> None:
        """An actor that replaces a crashed one gets the reports that went down with it."""
        self._writers[run_id] = writer
        for of, report, _ in self._unconfirmed.values():
            if of == run_id:
                tell(writer, report)

    async def report(self, run_id: str, event: Interim) -> None:
        if writer := self._writers.get(run_id):
            report, confirmation = (
                messages.Report(next(self._tickets), with_address(event, _effect.get())),
                trio.Event(),
            )
            self._unconfirmed[report.ticket] = run_id, report, confirmation
            tell(writer, report)
            with trio.CancelScope(shield=True):
                await confirmation.wait()

    def confirm(self, ticket: int) -> None:
        self._unconfirmed.pop(ticket)[2].set()

    def detach(self, run_id: str | None = None) -> None:
        """No confirmation will come any more, for that run or for all, so nobody may wait for one."""
        self._writers = {of: writer for of, writer in self._writers.items() if run_id not in (None, of)}
        for ticket in [ticket for ticket, (of, *_) in self._unconfirmed.items() if of not in self._writers]:
            self.confirm(ticket)


class Host:
    """`opened` is set once the run that was asked for is in the log, or is `refused` and never will be."""

    def __init__(
        self,
        store: Store,
        begin: messages.Begin,
        gates: Mapping[str, GateFunction],
        environ: Mapping[str, str],
    ) -> None:
        self.opened = threading.Event()
        self.refused = False
        self._store = store
        self._begin = begin
        self._gates = gates
        self._environ = environ
        self._contexts: dict[str, RunContext] = {}
        self._reporter = Reporter()
        self._token: trio.lowlevel.TrioToken | None = None
        self._quit: RunEnding | None = None

    def quit(self, detail: str) -> None:
        """Kills what this launch opened. Safe from any thread or signal handler, at any time."""
        self._quit = RunEnding("killed", detail)
        if self._token:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._pass_on_quit)

    async def serve(self) -> None:
        """Needs a `trio.run` of its own, and is stopped with `quit`."""
        try:
            self._pin_checkpoints()
            with self._store.open_log() as log:
                last = await self._serve(log)
        except Exception as error:
            raise FoundryError(describe(error)) from error
        finally:
            self.refused = not self.opened.is_set()
            self.opened.set()
        if isinstance(last, messages.Abort):
            raise FoundryError(last.error)
        if last.refusal:
            raise UsageError(last.refusal)

    def _pin_checkpoints(self) -> None:
        """Before a fork is in the log, so that it never depends on its parent, however early it ends."""
        opening = self._begin.opening
        if isinstance(opening, RunStarted) and (spec := opening.spec).fork:
            worktree = Worktree(spec.place, spec.plan.settings, self._store, spec.id)
            worktree.pin(checkpoints_of(spec.fork))
            if inherits_plan(spec):
                worktree.inherit_plan(spec.fork.parent)

    async def _serve(self, log: Log) -> messages.AllDone | messages.Abort:
        bridge = Bridge()
        self._supervisor = Supervisor.start(bridge.send, self._store)
        try:
            tell(self._supervisor, self._begin)
            self._token = trio.lowlevel.current_trio_token()
            self._pass_on_quit()
            async with trio.open_nursery() as nursery:
                try:
                    last = await self._dispatch(bridge, nursery, log)
                finally:
                    bridge.close()
                    self._reporter.detach()
                nursery.cancel_scope.cancel()
            return last
        finally:
            for context in self._contexts.values():
                await context.aclose()
            await in_thread(stop, self._supervisor)

    async def _dispatch(
        self, bridge: Bridge, nursery: trio.Nursery, log: Log
    ) -> messages.AllDone | messages.Abort:
        async for encoded, sender in bridge.messages:
            match message := messages.decode_for_host(encoded):
                case messages.Perform() if context := self._contexts.get(message.run):
                    if isinstance(message.effect, Release):
                        self._reporter.detach(message.run)
                    # Entered here and not in the task, so that a later CancelEffects is sure to find it.
                    scope = context.enter_effect(message.effect)
                    nursery.start_soon(_perform, context, message, scope, sender, name="effect")
                case messages.Perform():
                    failed = StepFailed(type(message.effect).__name__, "the run's settings cannot be used")
                    tell(sender, messages.Done(message.run, message.actor, (failed,)))
                case messages.Reported():
                    self._reporter.confirm(message.ticket)
                case messages.Attach():
                    await self._attach(message, nursery, log)
                    self._reporter.attach(message.spec.id, sender)
                case messages.AllDone() | messages.Abort():
                    return message
        raise AssertionError("only the host closes the bridge")

    async def _attach(self, message: messages.Attach, nursery: trio.Nursery, log: Log) -> None:
        spec, known = message.spec, self._contexts.get(message.spec.id)
        if known and not known.closed:
            return
        report = partial(self._reporter.report, spec.id)
        try:
            context = RunContext(spec, self._store, log, message.lock_fd, self._environ, self._gates, report)
        except Exception:
            if message.opened:
                raise
            return  # Its effects fail, and the supervisor gives the sweep up. The others go on.
        self._contexts[spec.id] = context
        await nursery.start(context.host_background_tasks)
        if message.opened:
            context.background.start_soon(self._relay_kill, log, spec.id)
            self.opened.set()

    async def _relay_kill(self, log: Log, run_id: str) -> None:
        """`foundry kill` leaves it in the run's inbox."""
        while True:
            await trio.sleep(INBOX_POLL_S)
            for message in log.inbox(run_id).values():
                if isinstance(message, RunEnding):
                    return tell(self._supervisor, messages.Kill(run_id, message))

    def _pass_on_quit(self) -> None:
        if self._quit:
            tell(self._supervisor, messages.Kill(None, self._quit))


async def _perform(
    context: RunContext, order: messages.Perform, scope: trio.CancelScope, sender: Ref
) -> None:
    _effect.set(order.effect)
    tell(sender, messages.Done(order.run, order.actor, await perform(context, order.effect, scope)))
    context.leave_effect(scope)
