"""Which wire speaks which protocol."""

from collections.abc import Callable

from foundry.errors import UsageError
from foundry.events.spec import Harness, WireProtocol
from foundry.harness.droid import DroidWire
from foundry.harness.wire import SessionSetup, Wire

WIRES: dict[WireProtocol, Callable[[SessionSetup], Wire]] = {"droid": DroidWire}


def open_wire(harness: Harness, setup: SessionSetup) -> Wire:
    """A wire for one new process of `harness`, with its opening frames queued."""
    if harness.protocol not in WIRES:
        raise UsageError(
            f"The harness {harness.name} uses the protocol {harness.protocol}, which Foundry does not speak. "
            f"Choose a harness that uses one of: {', '.join(WIRES)}."
        )
    return WIRES[harness.protocol](setup)
