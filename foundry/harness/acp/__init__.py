"""The Agent Client Protocol, version 1."""

from collections.abc import Mapping
from pathlib import Path

from foundry.config.harnesses import program_in, program_of
from foundry.events.spec import Harness
from foundry.harness.acp.dialects import DIALECTS, UNKNOWN
from foundry.harness.acp.wire import AcpWire
from foundry.harness.protocol import Launch, SessionSetup


def launch(harness: Harness, setup: SessionSetup, environ: Mapping[str, str]) -> Launch:
    dialect = DIALECTS.get(program_of(harness) or "", UNKNOWN)
    # An unknown command may wrap a known agent, which says so only when its environment is settled.
    possible = list(DIALECTS.values()) if dialect is UNKNOWN else [dialect]
    cwd = Path(setup.cwd)
    env = {name: value for each in possible for name, value in each.environment(environ, cwd).items()}
    stamped = tuple(name for each in possible for name in each.stamped_files)
    # A wrapper need not take the arguments of the program behind it.
    arguments: tuple[str, ...] = ()
    if program_in(harness.command):
        arguments = dialect.arguments(environ, cwd)
        if setup.attachments and dialect.folder_option:
            arguments += (dialect.folder_option, setup.attachments)
    # It holds the run's git folder, of which an agent's own sandbox does not know.
    scratch = environ.get("FOUNDRY_SCRATCH")
    wire = AcpWire(
        harness.name, dialect, setup, [scratch] if scratch else [], dialect.blind_models(environ, cwd)
    )
    return Launch(harness.command + arguments, env, wire, stamped_files=stamped)
