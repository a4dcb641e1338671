"""The bridge from the actors' threads into trio."""

import trio
import trio.testing

from foundry.actors.messages import Reported, encode
from foundry.host.bridge import Bridge


async def test_messages_from_a_thread_arrive_decoded_and_in_order():
    bridge = Bridge()

    await trio.to_thread.run_sync(lambda: [bridge.send(encode(Reported(n))) for n in range(100)])

    assert [(await anext(bridge)).ticket for _ in range(100)] == list(range(100))


async def test_a_closed_bridge_delivers_nothing():
    bridge = Bridge()
    bridge.close()

    bridge.send(encode(Reported(1)))
    await trio.testing.wait_all_tasks_blocked()

    assert [message async for message in bridge] == []


def test_sending_after_trio_has_finished_is_harmless():
    async def make():
        return Bridge()

    assert trio.run(make).send(encode(Reported(1))) is None
