"""A run's sandbox at work: what each process is given, approved pushes, and writes that were refused."""

import itertools
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path

from foundry.errors import FoundryError
from foundry.events.record import AnyEvent
from foundry.events.run import WriteRefused
from foundry.events.session import PermissionRequested, RequestDecided, ToolFinished, ToolStarted, TurnEnded
from foundry.events.spec import RunSpec, Sandbox
from foundry.events.store import Store
from foundry.events.values import Action, command_line
from foundry.host.environment import CommandEnvironment, Invocation
from foundry.host.processes import Processes
from foundry.rules import permissions
from foundry.system.process.children import Child
from foundry.system.threads import in_thread
from foundry.workspace.git import REPOSITORY_VARIABLES
from foundry.workspace.sandbox.git_guard import RELAY
from foundry.workspace.sandbox.writable import Grants


class RunSandbox:
    def __init__(self, spec: RunSpec, store: Store, environ: Mapping[str, str], processes: Processes) -> None:
        self.settings = spec.plan.settings.sandbox or Sandbox("off")
        self.confines = self.settings.by != "off"
        self.grants = Grants(spec.id, spec.place, store, environ)
        self._plan, self._place = spec.plan, spec.place
        self._environ, self._processes = environ, processes
        self._relays: dict[Path, Child] = {}
        self._relay_numbers = itertools.count()
        # The requests that would push, the agent's calls under way, and those of them that may be pushing.
        self._asking: set[str] = set()
        self._calls: set[str] = set()
        self._pushing: set[str] | None = None

    def variables(self, environment: CommandEnvironment) -> dict[str, str]:
        """For a confined process."""
        return {"TMPDIR": str(self.grants.temp), "UV_TOOL_DIR": str(environment.git.scratch / "uv-tools")}

    def writable(self, environment: CommandEnvironment, more: Iterable[str] = ()) -> list[str]:
        return [*self._shared, *map(str, environment.own_folders), *self.grants.harmless(more)]

    async def enclose(self, environment: CommandEnvironment, call: Invocation) -> list[str] | None:
        """Readies git for a command, and returns what that may write if it is to be confined."""
        is_exempt = call.sandbox is False or (call.role == "hook" and self._plan.is_exempt(call.phase))
        is_free = is_exempt or self.settings.mode == "off"
        if is_free and call.sandbox is not None:
            # Only a phase's own command gets the real repository, where setup's hooks would outlive the run.
            await in_thread(environment.git.take_back)
            environment.guard.lift()
            return None
        await in_thread(partial(environment.git.lend, to_commit=call.role == "hook"))
        # What the user's own command spells out needs no approval, unless it is repeated on another tree.
        is_spelled_out = permissions.pushes([Action("command", command_line(call.command))], self._place)
        may_push = is_free or (is_spelled_out and call.role not in ("check", "merge"))
        commits_stay = call.role in ("hook", "run")
        await self.guard_git(environment, may_push=may_push, may_sign=is_free or commits_stay)
        if is_free or not self.confines:
            return None
        signs = commits_stay and environment.guard.signs
        return self.writable(environment, self.grants.signing() if signs else ())

    async def guard_git(
        self, environment: CommandEnvironment, *, may_push: bool = False, may_sign: bool = False
    ) -> None:
        """Sets what git may do from now on, also in a process that is already running."""
        await self.end_relay(environment)
        address = await self._start_relay(environment) if may_push and self.confines else None
        environment.guard.set(may_push=may_push, may_sign=may_sign or not self.confines, relay=address)

    async def end_relay(self, environment: CommandEnvironment) -> None:
        if relay := self._relays.pop(environment.path, None):
            await self._processes.end(relay)
            await relay.aclose()

    async def hear(self, environment: CommandEnvironment, news: Iterable[AnyEvent]) -> None:
        """Leave to push ends with the calls that were under way when it was given."""
        for event in news:
            match event:
                case PermissionRequested() if permissions.pushes(event.actions, self._place):
                    self._asking.add(event.id)
                case ToolStarted():
                    self._calls.add(event.id)
                case ToolFinished() | TurnEnded():
                    self._calls -= {event.id} if isinstance(event, ToolFinished) else set(self._calls)
                    if self._pushing is not None and self._pushing.isdisjoint(self._calls):
                        self._pushing = None
                        await self.guard_git(environment)

    async def obey(self, environment: CommandEnvironment, decisions: Iterable[RequestDecided]) -> None:
        """For before an agent hears of these."""
        for decision in decisions:
            if decision.id in self._asking and decision.allowed:
                if self._pushing is None:
                    await self.guard_git(environment, may_push=True)
                self._pushing = set(self._calls)
            self._asking.discard(decision.id)

    def refusal_in(self, output: str, writable: list[str]) -> WriteRefused | None:
        from foundry.workspace.sandbox.refusals import refusal_in  # Commands that pass never need it.

        return refusal_in(output, writable, self.grants.kept, self._place.home)

    @cached_property
    def _shared(self) -> list[str]:
        return self.grants.shared(self.settings.writable)

    async def _start_relay(self, environment: CommandEnvironment) -> Path | None:
        checkout = Path(self._place.checkout)
        if not (remotes := environment.guard.local_remotes(checkout)):
            return None
        self.grants.make_temp()
        address = self.grants.temp / f"push{next(self._relay_numbers)}"
        argv = [*RELAY, "serve", str(address), *(word for pair in remotes.items() for word in pair)]
        env = {name: value for name, value in self._environ.items() if name not in REPOSITORY_VARIABLES}
        relay = await self._processes.spawn(argv, checkout, env, "push", None, None)
        self._relays[environment.path] = relay
        if not (said := await relay.stdout.receive_some()).startswith(b"ready"):
            raise FoundryError(f"Cannot relay a push through {address}. Try a shorter TMPDIR.\n{said!r}")
        return address
