"""Which module speaks which protocol."""

from collections.abc import Mapping
from importlib import import_module

from foundry.events.spec import Harness, WireProtocol
from foundry.harness.wire import Launch, SessionSetup

# Each has a `launch` like the one below. A run imports only those that it uses.
_MODULES: dict[WireProtocol, str] = {"droid": "droid", "droid-oneshot": "droid.oneshot", "acp": "acp"}


def launch(harness: Harness, setup: SessionSetup, environ: Mapping[str, str]) -> Launch:
    """How to start one new process of `harness`, which would otherwise get `environ`."""
    planned: Launch = import_module(f"foundry.harness.{_MODULES[harness.protocol]}").launch(
        harness, setup, environ
    )
    return planned
