"""Waiting for what other processes leave in a run's inbox."""

import math

import trio

from foundry.events.log import Log
from foundry.events.run import QuestionAnswered, RunEnding
from foundry.rules.steps import AwaitAnswer

POLL_S = 0.2


async def next_kill(log: Log, run_id: str) -> RunEnding:
    while True:
        await trio.sleep(POLL_S)
        for letter in log.letters(run_id).values():
            if isinstance(letter, RunEnding):
                return letter


async def await_answer(log: Log, run_id: str, step: AwaitAnswer) -> QuestionAnswered:
    """The letter stays in the inbox, so an answer outlives a crash that comes before it is recorded."""
    with trio.move_on_after(math.inf if step.timeout_s is None else step.timeout_s):
        while True:
            for letter in log.letters(run_id).values():
                if isinstance(letter, QuestionAnswered) and letter.id == step.question:
                    return letter
            await trio.sleep(POLL_S)
    return QuestionAnswered(step.question, approved=False, by="timeout")
