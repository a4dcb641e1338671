"""The effects of waiting for a provider, and of making way for the queue."""

import trio

from foundry.errors import FoundryError, describe
from foundry.events.queue import RunWoken
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.host.context import RunContext
from foundry.host.effects.people import INBOX_POLL_S
from foundry.queue import LOCK, changes
from foundry.queue.state import QueueState
from foundry.rules.steps import AwaitReset, StartNext
from foundry.system import clock, locks
from foundry.system.threads import in_thread

SLOT_POLL_S = 0.5


async def await_reset(context: RunContext, effect: AwaitReset) -> RunWoken:
    """It polls, since trio's timers stand still while the machine sleeps."""
    context.winding_down.cancel()
    # The wait began with the refusal, and the run has wound down since.
    began = clock.uptime_ms() - max(0, clock.now_ms() - (effect.until - effect.wait_ms))
    while True:
        waited = min(clock.uptime_ms() - began, effect.wait_ms)
        for key, message in context.log.inbox(context.spec.id).items():
            if isinstance(message, RunWoken):
                context.log.drop_message(key)
                return RunWoken("person", waited)
        if waited < effect.wait_ms and clock.now_ms() < effect.until:
            await trio.sleep(INBOX_POLL_S)
        elif await in_thread(_has_slot, context):
            return RunWoken("clock", waited)
        else:
            await trio.sleep(SLOT_POLL_S)


def _has_slot(context: RunContext) -> bool:
    with locks.hold(context.store.lock_file(LOCK)):
        return QueueState(context.store, context.log).has_slot_for(context.spec.id)


async def start_next(context: RunContext, _: StartNext) -> list[AnyEvent]:
    try:
        await in_thread(changes.start_next, context.store, context.environ)
    except (FoundryError, OSError) as error:
        why = context.masker.text(describe(error))
        return [Warned(f"The queue's next run could not be started. Try `foundry queue`. {why}")]
    return []
