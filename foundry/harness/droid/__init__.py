"""droid's stream-JSON-RPC protocol."""

from collections.abc import Mapping

from foundry.events.spec import Harness
from foundry.harness.droid.wire import DroidWire
from foundry.harness.protocol import Launch, SessionSetup


def launch(harness: Harness, setup: SessionSetup, environ: Mapping[str, str]) -> Launch:
    return Launch(harness.command, {}, DroidWire(harness.name, setup))
