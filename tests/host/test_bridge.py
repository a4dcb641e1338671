"""The bridge from the actors' threads into trio."""

import trio
import trio.testing

from foundry.host.loop import Bridge


async def test_messages_from_a_thread_arrive_in_order_with_their_sender():
    bridge = Bridge()

    await trio.to_thread.run_sync(lambda: [bridge.send(b"%d" % n, "sender") for n in range(100)])

    assert [await bridge.messages.receive() for _ in range(100)] == [
        (b"%d" % n, "sender") for n in range(100)
    ]


async def test_a_closed_bridge_delivers_nothing():
    bridge = Bridge()
    bridge.close()

    bridge.send(b"1", "sender")
    await trio.testing.wait_all_tasks_blocked()

    assert [message async for message in bridge.messages] == []


def test_sending_after_trio_has_finished_is_harmless():
    async def make():
        return Bridge()

    assert trio.run(make).send(b"1", "sender") is None
