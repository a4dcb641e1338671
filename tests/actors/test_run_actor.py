"""The run actor is the only writer of its run. Here the test plays its supervisor and its host."""

import queue

import pytest

from foundry.actors.base import stop, tell
from foundry.actors.messages import (
    Crashed,
    Done,
    Kill,
    Open,
    Perform,
    Propose,
    decode_for_actor,
    decode_for_host,
)
from foundry.actors.run_actor import RunActor
from foundry.events.phase import PhaseFinished, PhaseStarted
from foundry.events.record import Record
from foundry.events.run import ProgramsChecked, RunEnding, RunStarted, Warned, WorktreeReady
from foundry.events.spec import CommandPhase
from foundry.events.store import Store
from foundry.events.values import Checkpoint
from foundry.rules.steps import RunCommand
from tests.support.simulation import run_spec

KILL = RunEnding("killed", "a person")
SUCCESS = PhaseFinished("work", "success", round=1)


class Rig:
    """A run whose one phase has asked for its command."""

    def __init__(self, folder):
        self.store, self.to_host, self.to_parent = Store(folder / "foundry"), queue.Queue(), queue.Queue()
        self.actor = RunActor.start("run_1", self, lambda message, _: self.to_host.put(message), self.store)
        tell(self.actor, Open(0, RunStarted(run_spec(CommandPhase(name="work", command="true")))))
        for event in (
            ProgramsChecked("agents"),
            WorktreeReady(Checkpoint("t", "c")),
            ProgramsChecked("commands"),
        ):
            tell(self.actor, Done("run_1", self.order().actor, (event,)))
        assert isinstance(self.order().effect, RunCommand)

    def tell(self, message):
        self.to_parent.put(decode_for_actor(message))

    def order(self):
        while not isinstance(message := decode_for_host(self.to_host.get(timeout=60)), Perform):
            pass
        return message

    def records(self):
        self.actor.ask(None)  # It has then read its mail.
        with self.store.open_log() as log:
            return log.read("run_1")


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    stop(rig.actor)


def test_a_proposal_that_a_kill_has_overtaken_is_refused(rig):
    heard = rig.records()[-1]
    assert isinstance(heard.event, PhaseStarted)

    tell(rig.actor, Kill(None, KILL))
    tell(rig.actor, Done("run_1", "phase:work", ()))
    tell(rig.actor, Propose("phase:work", heard.seq, SUCCESS))

    assert [record.event for record in rig.records()[heard.seq :]] == [KILL]
    orders = [decode_for_host(message) for message in rig.to_host.queue]
    assert not [order for order in orders if isinstance(order, Perform) and order.actor == "phase:work"]


def test_an_actor_has_one_effect_under_way_at_most(rig):
    seq = rig.records()[-1].seq

    tell(rig.actor, Propose("phase:work", seq, RunCommand("work", "phase", "work", "true", {})))

    assert (rig.records()[-1].seq, rig.to_host.qsize()) == (seq, 0)


def test_a_second_writer_ends_the_first(rig):
    with rig.store.open_log() as log:
        log.append([Record("run_1", rig.records()[-1].seq + 1, 0, "run", Warned("first"))])

    tell(rig.actor, Kill(None, KILL))

    assert rig.records()[-1].event.text == "first"
    crashed = rig.to_parent.get(timeout=60)
    assert isinstance(crashed, Crashed) and crashed.fatal and "two processes" in crashed.error
