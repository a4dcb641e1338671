"""Waiting for what other processes leave in a run's inbox."""

import math

import trio

from foundry.events.log import Log
from foundry.events.record import AnyEvent
from foundry.events.run import QuestionAnswered, RunEnding
from foundry.host.site import Site
from foundry.rules.steps import AwaitAnswer

POLL_S = 0.2


async def next_kill(log: Log, run_id: str) -> RunEnding:
    while True:
        await trio.sleep(POLL_S)
        for message in log.inbox(run_id).values():
            if isinstance(message, RunEnding):
                return message


async def await_answer(site: Site, step: AwaitAnswer) -> list[AnyEvent]:
    """The message stays in the inbox, so an answer outlives a crash that comes before it is recorded."""
    timeout_s = math.inf if step.timeout_s is None else step.timeout_s
    deadline = site.answer_deadlines.setdefault(step.question, trio.current_time() + timeout_s)
    with trio.move_on_at(deadline):
        while True:
            for message in site.log.inbox(site.spec.id).values():
                if isinstance(message, QuestionAnswered) and message.id == step.question:
                    return [message]
            with trio.move_on_after(POLL_S):
                if step.agent:
                    return await site.connections[step.agent].overhear_spend()
                await trio.sleep_forever()
    return [QuestionAnswered(step.question, approved=False, by="timeout")]
