import pytest

from foundry.errors import UsageError
from foundry.events.spec import Harness
from foundry.harness.registry import open_wire
from foundry.harness.wire import SessionSetup


def test_the_protocol_chooses_the_wire():
    wire = open_wire(Harness("mine", "droid", ("mine",)), SessionSetup("/repo"))
    assert b"droid.initialize_session" in wire.outgoing()


def test_an_unknown_protocol_is_refused_with_the_known_ones():
    with pytest.raises(UsageError, match=r"mine.*telnet.*droid"):
        open_wire(Harness("mine", "telnet", ("mine",)), SessionSetup("/repo"))
