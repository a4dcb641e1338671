"""The effects that involve a person: a notification, and the wait for an answer."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio

from foundry.errors import describe
from foundry.events.record import AnyEvent
from foundry.events.run import Notified, QuestionAnswered
from foundry.events.spec import Occasion
from foundry.events.values import Command, argv_of
from foundry.host.commands import run_to_end
from foundry.host.context import RunContext
from foundry.projections import fold
from foundry.projections.documents import RunSummary
from foundry.projections.summary import Summary
from foundry.rules.commands import verdict
from foundry.rules.steps import Announce, AwaitAnswer
from foundry.system.desktop import desktop_command
from foundry.system.process.output_file import OutputFile
from foundry.text import json_text

INBOX_POLL_S = 0.2
TIMEOUT_S = 10
REQUEST_SLICE = 80
OUTPUT_QUOTED = 300


async def announce(context: RunContext, effect: Announce) -> Notified:
    """Whatever goes wrong here is recorded, and changes nothing."""
    errors: list[str] = []
    try:
        if effect.occasion in context.spec.plan.settings.notify.on:
            summary = fold(Summary(), context.log.read(context.spec.id))
            # A question may have been answered already.
            if effect.question is None or effect.question in (question.id for question in summary.pending):
                async with trio.open_nursery() as nursery:
                    for notifier in _notifiers(context, effect.occasion, summary):
                        nursery.start_soon(_notify, context, notifier, errors)
    except Exception as error:
        errors.append(describe(error))
    return Notified(effect.occasion, tuple(sorted(map(context.masker.text, errors))), effect.question)


class _Notifier(NamedTuple):
    command: Command
    message: bytes
    remedy: str


def _notifiers(context: RunContext, occasion: Occasion, summary: RunSummary) -> Iterator[_Notifier]:
    notify = context.spec.plan.settings.notify
    visible = "".join(c if c.isprintable() else " " for c in summary.request.lstrip()[:1000])
    request = " ".join(visible.split())
    title = f"Foundry: {summary.pipeline} {occasion.replace('_', ' ')}"
    body = f"{request[:REQUEST_SLICE]}\n{summary.branch}"
    if notify.desktop and (command := desktop_command(title, body, context.environ)):
        yield _Notifier(command, b"", "to do without it, set `desktop = false` under [notify]")
    if notify.command:
        message = json_text(msgspec.json.encode({"event": occasion, "run": summary})).encode() + b"\n"
        yield _Notifier(notify.command, message, "see `command` under [notify]")


async def _notify(context: RunContext, notifier: _Notifier, errors: list[str]) -> None:
    try:
        fault = await _run_notifier(context, notifier.command, notifier.message)
    except Exception as error:
        fault = f"`{_name(notifier.command)}` could not run: {describe(error)}"
    if fault:
        errors.append(f"{fault} ({notifier.remedy})")


def _name(command: Command) -> str:
    return command if isinstance(command, str) else command[0]


async def _run_notifier(context: RunContext, command: Command, message: bytes) -> str | None:
    """It runs in the user's checkout and environment: the worktree may be gone, and an agent wrote to it."""
    if context.store.has_left(context.spec.id):
        path, checkout = Path(os.devnull), Path("/")
    else:
        path, checkout = context.new_output("notify"), Path(context.spec.place.checkout)
    with contextlib.closing(OutputFile(path, context.masker)) as output:
        argv = argv_of(command)
        child = await context.processes.spawn(argv, checkout, context.environ, "notify", None, path)
        exit_code = await run_to_end(context, child, output, TIMEOUT_S, message)
    if exit_code == 0:
        return None
    said = output.excerpt().strip()[-OUTPUT_QUOTED:]
    return verdict(_name(command), exit_code) + (f": {said}" if said else "")


async def await_answer(context: RunContext, effect: AwaitAnswer) -> list[AnyEvent]:
    """The message stays in the inbox, so an answer outlives a crash that comes before it is recorded."""
    timeout_s = math.inf if effect.timeout_s is None else effect.timeout_s
    deadline = context.answer_deadlines.setdefault(effect.question, trio.current_time() + timeout_s)
    with trio.move_on_at(deadline):
        while True:
            for message in context.log.inbox(context.spec.id).values():
                if isinstance(message, QuestionAnswered) and message.id == effect.question:
                    return [message]
            with trio.move_on_after(INBOX_POLL_S):
                if effect.turn:
                    return await context.agent_of(effect.phase).connection.overhear_spend()
                await trio.sleep_forever()
    return [QuestionAnswered(effect.question, approved=False, by="timeout")]
