"""The step that tells people about a run. Whatever goes wrong here is recorded, and changes nothing."""

import contextlib
from pathlib import Path

import msgspec
import trio

from foundry.errors import describe
from foundry.events.run import Notified
from foundry.events.values import Command
from foundry.host.site import Site
from foundry.host.streams import DRAIN_S, pump
from foundry.projections.base import fold
from foundry.projections.summary import Summary
from foundry.rules.commands import as_text, verdict
from foundry.rules.steps import Announce
from foundry.system.notify import desktop_command
from foundry.system.output import OutputFile
from foundry.workspace.environment.programs import argv_of

TIMEOUT_S = 10
REQUEST_SLICE = 80
OUTPUT_QUOTED = 300


async def announce(site: Site, step: Announce) -> Notified:
    spec, notify = site.spec, site.spec.plan.settings.notify
    if step.occasion not in notify.on:
        return Notified(step.occasion)
    notifiers: list[tuple[Command, bytes]] = []
    request = " ".join("".join(c if c.isprintable() else " " for c in spec.request[:1000]).split())
    title = f"Foundry: {spec.plan.pipeline} {step.occasion.replace('_', ' ')}"
    body = f"{request[:REQUEST_SLICE]}\n{spec.place.branch}"
    if notify.desktop and (command := desktop_command(title, body, site.environ)):
        notifiers.append((command, b""))
    if notify.command:
        summary = fold(Summary(), site.log.read(spec.id))
        notifiers.append(
            (notify.command, msgspec.json.encode({"event": step.occasion, "run": summary}) + b"\n")
        )

    errors = []
    for notifier, message in notifiers:
        try:
            errors.append(await _run_notifier(site, notifier, message))
        except Exception as error:
            errors.append(f"`{as_text(notifier)}`: {describe(error)}")
    return Notified(step.occasion, tuple(error for error in errors if error))


async def _run_notifier(site: Site, command: Command, message: bytes) -> str | None:
    """It runs in the user's checkout and environment: the worktree may be gone, and an agent wrote to it."""
    path, checkout = site.new_output("notify"), Path(site.spec.place.checkout)
    exit_code = None
    with contextlib.closing(OutputFile(path, site.masker)) as output:
        child = await site.processes.spawn(argv_of(command), checkout, site.environ, "notify", None, path)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pump, child.stdout, output)
            nursery.start_soon(pump, child.stderr, output)
            with trio.move_on_after(TIMEOUT_S):
                with contextlib.suppress(trio.BrokenResourceError):  # It need not read the message.
                    await child.stdin.send_all(message)
                await child.stdin.aclose()
                exit_code = await child.wait()
            await site.processes.end(child)
            nursery.cancel_scope.relative_deadline = DRAIN_S
        await child.aclose()
    if exit_code == 0:
        return None
    name = command if isinstance(command, str) else command[0]
    return f"{verdict(name, exit_code)} {output.excerpt().strip()[-OUTPUT_QUOTED:]}".rstrip()
