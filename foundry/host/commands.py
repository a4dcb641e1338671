"""Running one command to its end, with its output streamed to a file."""

import contextlib
import errno
import math
from dataclasses import dataclass
from pathlib import Path

import trio

from foundry.events.run import ProcessRole
from foundry.events.values import Command
from foundry.host.bench import Bench
from foundry.host.site import Site
from foundry.host.streams import DRAIN_S, pump
from foundry.rules.commands import NOT_FOUND
from foundry.system.output import OutputFile
from foundry.workspace.environment.programs import argv_of


@dataclass(frozen=True)
class Ran:
    """`exit_code` is None after a timeout."""

    exit_code: int | None
    excerpt: str
    output: Path
    duration_ms: int


async def execute(
    site: Site, bench: Bench, command: Command, role: ProcessRole, phase: str | None, timeout_s: float | None
) -> Ran:
    """A command is over when it exits, whatever still holds its pipes. What it left running is then ended."""
    argv, env = argv_of(command), await bench.environment()
    path, began = site.new_output(phase or role), trio.current_time()
    exit_code = None
    with contextlib.closing(OutputFile(path, site.masker)) as output:
        try:
            child = await site.processes.spawn(argv, bench.path, env, role, phase, path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC) or error.filename != argv[0]:
                raise
            # As sh would have said it, so that both forms of a command are judged alike.
            output.write(f"{argv[0]}: {error.strerror}\n".encode())
            exit_code = NOT_FOUND if error.errno == errno.ENOENT else NOT_FOUND - 1
        else:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pump, child.stdout, output)
                with trio.move_on_after(math.inf if timeout_s is None else timeout_s):
                    exit_code = await child.wait()
                await site.processes.end(child)
                nursery.cancel_scope.relative_deadline = DRAIN_S
            await child.aclose()
    return Ran(exit_code, output.excerpt(), path, round((trio.current_time() - began) * 1000))
