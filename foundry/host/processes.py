"""The processes of one run: each is started under a keeper, and is on record from start to end."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

import trio

from foundry.events.run import Interim, ProcessEnded, ProcessRole, ProcessStarted
from foundry.system.process import pids
from foundry.system.process.children import Child, Keepers
from foundry.system.process.output_file import OutputFile
from foundry.system.threads import in_thread

ReportEvent = Callable[[Interim], Awaitable[None]]
# Where a stray process escapes its keeper (macOS), it holds the pipe open, and EOF never comes.
DRAIN_S = 2.0


class Processes:
    def __init__(self, run_id: str, lock_fd: int, report: ReportEvent) -> None:
        self.keepers = Keepers(lock_fd, run_id)
        self._run_id = run_id
        self._report = report
        self._children: dict[int, tuple[Child, Path]] = {}

    async def spawn(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        role: ProcessRole,
        phase: str | None,
        output: Path | None,
        writable: Sequence[str] | None = None,
    ) -> Child:
        """An effect that is cancelled leaves its child running, for the supervisor to end."""
        await trio.lowlevel.checkpoint()
        with trio.CancelScope(shield=True):
            talk = role in ("agent", "notify")
            child = await self.keepers.spawn(argv, cwd=cwd, env=env, talk=talk, writable=writable)
            self._children[child.pid] = child, cwd
            file = str(output) if output else None
            await self._report(ProcessStarted(child.pid, child.identity, child.command, role, phase, file))
        return child

    async def end(self, child: Child) -> int | None:
        """Ends whatever is left of the child's tree, and records that once."""
        exit_code = await child.end()
        if self._children.pop(child.pid, None):
            await self._report(ProcessEnded(child.pid, exit_code))
        return exit_code

    async def end_all_in(self, folder: Path) -> None:
        for child in [child for child, cwd in self._children.values() if cwd == folder]:
            await self.end(child)

    async def kill(self, recorded: ProcessStarted) -> None:
        child, _ = self._children.get(recorded.pid, (None, None))
        if child and child.identity == recorded.identity:
            await self.end(child)
            return
        # An earlier owner started it, so the pid may have passed to a stranger.
        await in_thread(pids.end_recorded, recorded.pid, recorded.identity, recorded.command, self._run_id)
        await self._report(ProcessEnded(recorded.pid))


async def pump(stream: trio.abc.ReceiveStream, output: OutputFile) -> None:
    async for chunk in stream:
        output.write(bytes(chunk))
