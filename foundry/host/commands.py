"""Running one command to its end, with its output streamed to a file."""

import contextlib
import errno
import math
from pathlib import Path

import trio
from msgspec import Struct
from msgspec.structs import replace

from foundry.events.phase import CommandFinished
from foundry.events.values import Checkpoint, Command, argv_of
from foundry.host.context import RunContext
from foundry.host.environment import CommandEnvironment, Invocation
from foundry.host.processes import DRAIN_S, pump
from foundry.rules.commands import NOT_EXECUTABLE, NOT_FOUND, report
from foundry.rules.steps import RunCheck, RunCommand
from foundry.system.process.children import Child
from foundry.system.process.output_file import OutputFile
from foundry.system.threads import in_thread


class Ran(Struct, frozen=True):
    """`exit_code` is None after a timeout. `writable` is None unless the command was confined."""

    command: Command
    exit_code: int | None
    excerpt: str
    output: str
    duration_ms: int
    writable: list[str] | None = None

    def report(self) -> str:
        return report(self.command, self.exit_code, self.excerpt, self.output)

    def as_event(self, effect: RunCommand | RunCheck, name: str, checkpoint: Checkpoint) -> CommandFinished:
        return CommandFinished(
            phase=effect.phase,
            purpose=effect.purpose,
            name=name,
            command=self.command,
            exit_code=self.exit_code,
            excerpt=self.excerpt,
            output=self.output,
            duration_ms=self.duration_ms,
            checkpoint=checkpoint,
        )


async def execute(context: RunContext, environment: CommandEnvironment, call: Invocation) -> Ran:
    role, phase, argv = call.role, call.phase, argv_of(call.command)
    env = call.env or await environment.variables()
    writable = await context.sandbox.enclose(environment, call)
    if writable is not None:
        env = env | context.sandbox.variables(environment)
    if role != "hook":
        # Tools then wait in no watch mode, reuse no running server and write no missing snapshot.
        env = {"CI": "true"} | env
    path, began = context.new_output(phase or role), trio.current_time()
    exit_code: int | None
    with contextlib.closing(OutputFile(path, context.masker)) as output:
        try:
            child = await context.processes.spawn(argv, environment.path, env, role, phase, path, writable)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC) or error.filename != argv[0]:
                raise
            # As sh would have said it, so that both forms of a command are judged alike.
            output.write(f"{argv[0]}: {error.strerror}\n".encode())
            exit_code = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
        else:
            exit_code = await run_to_end(context, child, output, call.timeout_s)
    await context.sandbox.end_relay(environment)
    duration_ms = round((trio.current_time() - began) * 1000)
    ran = Ran(call.command, exit_code, output.excerpt(), str(path), duration_ms, writable)
    return ran if exit_code == 0 else await with_refusal(context, ran)


async def lack_of(context: RunContext, tree: Path, output: str) -> str:
    """What a command that failed on the base's files has missed of the user's checkout."""
    from foundry.workspace.environment.lacks import lack_in  # Only a run in which one fails needs it.

    checkout, settings = Path(context.spec.place.checkout), context.spec.plan.settings
    return context.masker.text(await in_thread(lack_in, output, checkout, tree, settings))


async def with_refusal(context: RunContext, ran: Ran, more: str = "") -> Ran:
    """Records a write that the sandbox refused, if the output or `more` tells of one, and adds the advice."""
    refusal = context.sandbox.refusal_in(f"{more}\n{ran.excerpt}", ran.writable) if ran.writable else None
    if refusal is None or refusal.advice in ran.excerpt:
        return ran
    await context.report(refusal)
    return replace(ran, excerpt=f"{ran.excerpt.rstrip()}\n{refusal.advice}\n")


async def run_to_end(
    context: RunContext, child: Child, output: OutputFile, timeout_s: float | None, stdin: bytes | None = None
) -> int | None:
    """A command is over when it exits, whatever still holds its pipes. What it left running is then ended.

    `stdin` is for a child that was started to be talked to, whose stderr is a pipe of its own.
    """
    exit_code = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pump, child.stdout, output)
        with trio.move_on_after(math.inf if timeout_s is None else timeout_s):
            if stdin is not None:
                nursery.start_soon(pump, child.stderr, output)
                with contextlib.suppress(trio.BrokenResourceError):  # It need not read its input.
                    await child.stdin.send_all(stdin)
                await child.stdin.aclose()
            exit_code = await child.wait()
        await context.processes.end(child)
        nursery.cancel_scope.relative_deadline = DRAIN_S
    await child.aclose()
    return exit_code
