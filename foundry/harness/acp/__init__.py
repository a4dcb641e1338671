"""The Agent Client Protocol, version 1."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from foundry.config.harnesses import program_in, program_of
from foundry.events.spec import Harness
from foundry.harness.acp.dialects import DIALECTS, UNKNOWN
from foundry.harness.acp.opening import Opening
from foundry.harness.acp.sign_in import SignIn
from foundry.harness.acp.wire import AcpWire
from foundry.harness.protocol import Launch, SessionSetup


def launch(harness: Harness, setup: SessionSetup, environ: Mapping[str, str]) -> Launch:
    dialect = DIALECTS.get(program_of(harness) or "", UNKNOWN)
    # An unknown command may wrap a known agent, which says so only when its environment is settled.
    possible = list(DIALECTS.values()) if dialect is UNKNOWN else [dialect]
    cwd = Path(setup.cwd)
    env = {name: value for each in possible for name, value in each.environment(environ, cwd).items()}
    if setup.checkout:
        checkout = Path(setup.checkout)
        for each in possible:
            env |= each.trust(environ, checkout, cwd)
        setup = replace(
            setup, system="\n\n".join([setup.system, *dialect.instructions(environ, checkout, cwd)])
        )
    stamped = tuple(name for each in possible for name in each.stamped_files)
    # A wrapper need not take the arguments of the program behind it.
    arguments: tuple[str, ...] = ()
    if program_in(harness.command):
        arguments = dialect.arguments(environ, cwd)
        if setup.attachments and dialect.folder_option:
            arguments += (dialect.folder_option, setup.attachments)
    # It holds the run's git folder, of which an agent's own sandbox does not know.
    scratch = environ.get("FOUNDRY_SCRATCH")
    blind_models = dialect.blind_models(environ, cwd)

    def planned(sign_in: SignIn, more: dict[str, str]) -> Launch:
        opening = Opening(harness.name, dialect, setup, [scratch] if scratch else [], sign_in)
        wire = AcpWire(harness.name, opening, setup, blind_models)
        return Launch(harness.command + arguments, env | more, wire, stamped_files=stamped)

    first = SignIn(environ)

    def with_key() -> Launch | None:
        # Only now, since an agent that is started this way cannot see a login that it has stored.
        more = first.declined_for.key_in_memory(environ, harness.command) if first.declined_for else None
        return planned(SignIn(environ, in_memory=True), more) if more else None

    return planned(first, {})._replace(second_try=with_key)
