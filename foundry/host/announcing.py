"""The step that tells people about a run. Whatever goes wrong here is recorded, and changes nothing."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio

from foundry.errors import describe
from foundry.events.run import Notified
from foundry.events.spec import Occasion
from foundry.events.values import Command, argv_of
from foundry.host.commands import run_to_end
from foundry.host.site import Site
from foundry.projections.base import fold
from foundry.projections.documents import RunSummary
from foundry.projections.summary import Summary
from foundry.rules.commands import verdict
from foundry.rules.steps import Announce
from foundry.system.desktop import desktop_command
from foundry.system.process.output_file import OutputFile
from foundry.text import json_text

TIMEOUT_S = 10
REQUEST_SLICE = 80
OUTPUT_QUOTED = 300


async def announce(site: Site, step: Announce) -> Notified:
    errors: list[str] = []
    try:
        if step.occasion in site.spec.plan.settings.notify.on:
            summary = fold(Summary(), site.log.read(site.spec.id))
            # A question may have been answered already.
            if step.question is None or step.question in (question.id for question in summary.pending):
                async with trio.open_nursery() as nursery:
                    for notifier in _notifiers(site, step.occasion, summary):
                        nursery.start_soon(_notify, site, notifier, errors)
    except Exception as error:
        errors.append(describe(error))
    return Notified(step.occasion, tuple(sorted(map(site.masker.text, errors))), step.question)


class _Notifier(NamedTuple):
    command: Command
    message: bytes
    remedy: str


def _notifiers(site: Site, occasion: Occasion, summary: RunSummary) -> Iterator[_Notifier]:
    notify = site.spec.plan.settings.notify
    request = " ".join(
        "".join(c if c.isprintable() else " " for c in summary.request.lstrip()[:1000]).split()
    )
    title = f"Foundry: {summary.pipeline} {occasion.replace('_', ' ')}"
    body = f"{request[:REQUEST_SLICE]}\n{summary.branch}"
    if notify.desktop and (command := desktop_command(title, body, site.environ)):
        yield _Notifier(command, b"", "to do without it, set `desktop = false` under [notify]")
    if notify.command:
        message = json_text(msgspec.json.encode({"event": occasion, "run": summary})).encode() + b"\n"
        yield _Notifier(notify.command, message, "see `command` under [notify]")


async def _notify(site: Site, notifier: _Notifier, errors: list[str]) -> None:
    try:
        fault = await _run_notifier(site, notifier.command, notifier.message)
    except Exception as error:
        fault = f"`{_name(notifier.command)}` could not run: {describe(error)}"
    if fault:
        errors.append(f"{fault} ({notifier.remedy})")


def _name(command: Command) -> str:
    return command if isinstance(command, str) else command[0]


async def _run_notifier(site: Site, command: Command, message: bytes) -> str | None:
    """It runs in the user's checkout and environment: the worktree may be gone, and an agent wrote to it."""
    path, checkout = site.new_output("notify"), Path(site.spec.place.checkout)
    with contextlib.closing(OutputFile(path, site.masker)) as output:
        child = await site.processes.spawn(argv_of(command), checkout, site.environ, "notify", None, path)
        exit_code = await run_to_end(site, child, output, TIMEOUT_S, message)
    if exit_code == 0:
        return None
    said = output.excerpt().strip()[-OUTPUT_QUOTED:]
    return verdict(_name(command), exit_code) + (f": {said}" if said else "")
