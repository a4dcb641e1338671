"""The trio loop of one launch: it starts the supervisor, then does what the actors ask until all is done."""

import contextlib
import threading
from collections.abc import Mapping
from functools import partial

import trio

from foundry.actors.claims import Claims
from foundry.actors.crew import SUPERVISOR, Crew
from foundry.actors.messages import Abort, AllDone, Attach, Begin, Kill, Perform, Reported, StepDone
from foundry.actors.supervisor import Supervisor
from foundry.errors import FoundryError, UsageError, describe
from foundry.events.log import Log
from foundry.events.run import RunEnding, RunStarted
from foundry.events.store import Store
from foundry.host.bridge import Bridge
from foundry.host.inbox import next_kill
from foundry.host.perform import perform
from foundry.host.reporter import Reporter
from foundry.host.site import Site
from foundry.rules.fork import checkpoints_of, inherits_plan
from foundry.system.threads import in_thread
from foundry.workspace.gates import GateFunction
from foundry.workspace.worktree import Worktree


class Host:
    """`opened` is set once the run that was asked for is in the log, or is `refused` and never will be."""

    def __init__(
        self, store: Store, begin: Begin, gates: Mapping[str, GateFunction], environ: Mapping[str, str]
    ) -> None:
        self.opened = threading.Event()
        self.refused = False
        self._store = store
        self._begin = begin
        self._gates = gates
        self._environ = environ
        self._sites: dict[str, Site] = {}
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
            last = await self._serve()
        except Exception as error:
            raise FoundryError(describe(error)) from error
        finally:
            self.refused = not self.opened.is_set()
            self.opened.set()
        if isinstance(last, Abort):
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

    async def _serve(self) -> AllDone | Abort:
        bridge, claims = Bridge(), Claims(self._store)
        self._crew = Crew(bridge.send)
        self._reporter = Reporter(self._crew)
        # The host reads on a connection of its own, so that it never waits behind an actor's write.
        with self._store.open_log() as actors_log, self._store.open_log() as log:
            try:
                self._crew.hire(Supervisor, SUPERVISOR, actors_log, claims)
                self._crew.tell(SUPERVISOR, self._begin)
                self._token = trio.lowlevel.current_trio_token()
                self._pass_on_quit()
                async with trio.open_nursery() as nursery:
                    last = await self._dispatch(bridge, nursery, log)
                    bridge.close()
                    self._reporter.close()
                    nursery.cancel_scope.cancel()
                return last
            finally:
                # The locks go last: a free lock promises that nothing of the run is left.
                for site in self._sites.values():
                    await site.aclose()
                await in_thread(self._crew.stop)
                claims.release_all()

    async def _dispatch(self, bridge: Bridge, nursery: trio.Nursery, log: Log) -> AllDone | Abort:
        async for message in bridge:
            match message:
                case Attach(spec=spec):
                    report = partial(self._reporter.report, spec.id)
                    site = Site(spec, self._store, log, message.lock_fd, self._environ, self._gates, report)
                    self._sites[spec.id] = site
                    await nursery.start(site.host_background_tasks)
                    if message.opened:
                        site.background.start_soon(self._relay_kill, log, spec.id)
                        self.opened.set()
                case Perform():
                    site = self._sites[message.run]
                    # Entered here and not in the task, so that a later CancelWork is sure to find it.
                    nursery.start_soon(self._perform, site, message, site.enter_step(message.work))
                case Reported():
                    self._reporter.confirm(message.ticket)
                case AllDone() | Abort():
                    return message
        raise AssertionError("only the host closes the bridge")

    async def _perform(self, site: Site, order: Perform, scope: trio.CancelScope) -> None:
        events = await perform(site, order.work, scope)
        self._crew.tell(order.reply_to, StepDone(order.step_id, tuple(events)))
        site.leave_step(scope)

    async def _relay_kill(self, log: Log, run_id: str) -> None:
        self._crew.tell(SUPERVISOR, Kill(run_id, await next_kill(log, run_id)))

    def _pass_on_quit(self) -> None:
        if self._quit:
            self._crew.tell(SUPERVISOR, Kill(None, self._quit))
