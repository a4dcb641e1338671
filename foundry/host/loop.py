"""The host: the trio loop of one launch. It starts the supervisor, and performs the actors' effects."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial

import trio

from foundry.actors import messages
from foundry.actors.base import Ref, stop, tell
from foundry.actors.supervisor import Supervisor
from foundry.errors import FoundryError, UsageError, describe
from foundry.events.log import Log
from foundry.events.run import Interim, RunEnding, StepFailed
from foundry.events.store import Store
from foundry.host.context import RunContext
from foundry.host.effects import perform, with_address
from foundry.host.effects.people import INBOX_POLL_S
from foundry.rules.steps import Effect, Release
from foundry.system.threads import in_thread
from foundry.workspace.gates import GateFunction

# The effect that the current task performs.
_effect: ContextVar[Effect] = ContextVar("effect")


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
            report = messages.Report(next(self._tickets), with_address(event, _effect.get()))
            confirmation = trio.Event()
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
    """`opened` is set once the run that was asked for is in the log, or is `refused` and never will be.

    `prepare` is called before the run is opened, and its error refuses it.
    """

    def __init__(
        self,
        store: Store,
        begin: messages.Begin,
        gates: Mapping[str, GateFunction],
        environ: Mapping[str, str],
        prepare: Callable[[], None] = lambda: None,
    ) -> None:
        self._prepare = prepare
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

    def quit(self, ending: RunEnding) -> None:
        """Kills what this launch opened. Safe from any thread or signal handler, at any time."""
        self._quit = ending
        if self._token:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._pass_on_quit)

    async def serve(self) -> None:
        """Needs a `trio.run` of its own, and is stopped with `quit`."""
        try:
            with self._store.open_log() as log:
                self._prepare()
                last = await self._serve(log)
        except UsageError:
            raise
        except Exception as error:
            raise FoundryError(describe(error)) from error
        finally:
            self.refused = not self.opened.is_set()
            self.opened.set()
        if isinstance(last, messages.Abort):
            raise FoundryError(last.error)
        if last.refusal:
            raise UsageError(last.refusal)

    async def _serve(self, log: Log) -> messages.AllDone | messages.Abort:
        self._log = log
        self._over = trio.Event()
        token = trio.lowlevel.current_trio_token()

        def from_an_actor(message: bytes, sender: Ref) -> None:
            """The one way from the actors' threads into trio. It never blocks, and keeps their order."""
            token.run_sync_soon(self._receive, message, sender)

        self._supervisor = Supervisor.start(from_an_actor, self._store)
        try:
            async with trio.open_nursery() as self._nursery:
                try:
                    tell(self._supervisor, self._begin)
                    self._token = token
                    self._pass_on_quit()
                    await self._over.wait()
                finally:
                    self._over.set()
                    self._reporter.detach()
                self._nursery.cancel_scope.cancel()
            return self._last
        finally:
            for context in self._contexts.values():
                await context.aclose()
            await in_thread(stop, self._supervisor)

    def _receive(self, encoded: bytes, sender: Ref) -> None:
        try:
            if not self._over.is_set():
                self._dispatch(messages.decode_for_host(encoded), sender)
        except Exception as error:  # It would bring trio itself down.
            self._dispatch(messages.Abort(describe(error)), sender)

    def _dispatch(self, message: messages.ToHost, sender: Ref) -> None:
        match message:
            case messages.Perform() if context := self._contexts.get(message.run):
                if isinstance(message.effect, Release):
                    self._reporter.detach(message.run)
                # Entered here and not in the task, so that a later CancelEffects is sure to find it.
                scope = context.enter_effect(message.effect)
                self._nursery.start_soon(_perform, context, message, scope, sender, name="effect")
            case messages.Perform():
                failed = StepFailed(type(message.effect).__name__, "the run's settings cannot be used")
                tell(sender, messages.Done(message.run, message.actor, (failed,)))
            case messages.Reported():
                self._reporter.confirm(message.ticket)
            case messages.Attach():
                self._attach(message)
                self._reporter.attach(message.spec.id, sender)
            case messages.AllDone() | messages.Abort():
                self._last = message
                self._over.set()

    def _attach(self, message: messages.Attach) -> None:
        spec, lock_fd = message.spec, message.lock_fd
        if (known := self._contexts.get(spec.id)) and not known.closed:
            return
        report = partial(self._reporter.report, spec.id)
        try:
            context = RunContext(
                spec, self._store, self._log, lock_fd, self._environ, self._gates, report, self._nursery
            )
        except Exception:
            if message.opened:
                raise
            return  # Its effects fail, and the supervisor gives the sweep up. The others go on.
        self._contexts[spec.id] = context
        if message.opened:
            context.in_background(partial(self._relay_kill, spec.id))
            self.opened.set()

    async def _relay_kill(self, run_id: str) -> None:
        """`foundry kill` leaves it in the run's inbox."""
        while True:
            await trio.sleep(INBOX_POLL_S)
            for message in self._log.inbox(run_id).values():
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
