"""The checks of agent programs: that they are installed, and signed in. None is started."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from foundry.config.agents import load_agent
from foundry.config.catalog import Catalog
from foundry.config.harnesses import BUILTIN_HARNESSES, in_worktree, locate, program_of
from foundry.config.installed import advice, default_harness, has_no_agent, missing_helper
from foundry.config.sign_in import SIGN_INS
from foundry.errors import UsageError
from foundry.events.spec import Harness
from foundry.system.diagnostics import Finding, Topic

# It is there for programs, which may count on every id.
DROID_UNUSED = Topic("droid", "Harness droid").passes("not needed, since no agent uses it")
_AUTH = Topic("auth", "Sign-in")


def check(catalog: Catalog | None, checkout: Path) -> list[Finding]:
    findings = {"droid": DROID_UNUSED}
    if catalog is None:
        likely = _installed(default_harness(BUILTIN_HARNESSES), checkout, has_setup=False)
        findings[likely.id] = replace(likely, ok=True, warning=not likely.ok)
        return [*findings.values(), _AUTH.warns("not checked without a valid configuration")]
    used = _in_use(catalog)
    findings |= {each.name: _installed(each, checkout, bool(catalog.settings.setup)) for each in used}
    return [*findings.values(), _signed_in(used)]


def _in_use(catalog: Catalog) -> dict[Harness, set[str | None]]:
    """Each harness, with the models that its agents ask for."""
    used: dict[Harness, set[str | None]] = {catalog.harness: set()}
    for entry in catalog.entries("agents"):
        # The check of the configuration reports a broken agent.
        with suppress(UsageError):
            agent = load_agent(catalog, entry)
            used.setdefault(agent.harness, set()).add(agent.model)
    return used


def _installed(harness: Harness, checkout: Path, has_setup: bool) -> Finding:
    # Only the program is shown, since its arguments may hold a key.
    topic, program = Topic(harness.name, f"Harness {harness.name}"), harness.command[0]
    if found := locate(harness, checkout):
        lack = missing_helper(harness)
        return topic.fails(*lack) if lack else topic.passes(f"installed at {found}")
    if has_setup and in_worktree(harness):
        return topic.passes(f"`{program}` is left to setup")
    return (topic._replace(label="Harness") if has_no_agent(harness) else topic).fails(*advice(harness))


def _signed_in(used: dict[Harness, set[str | None]]) -> Finding:
    details, fixes, certain = [], [], False
    for harness, models in used.items():
        if sign_in := SIGN_INS.get(program_of(harness) or ""):
            try:
                evidence, lack = sign_in.evidence(os.environ), "no key, login or custom model was found"
                if not evidence and (own := sign_in.own_models()):
                    evidence = f"no login, but custom models need none ({', '.join(own)})"
                    if not models.issubset(own):
                        evidence += ", and not every agent is set to one"
                        fixes.append(f'Set model = "{next(iter(own))}" in .foundry/config.toml, or sign in.')
            except (UsageError, OSError) as error:
                evidence, lack = None, str(error)
            if not evidence and has_no_agent(harness):
                return _AUTH.fails("there is no agent yet", "Install one, and run `foundry doctor` again.")
            if sign_in.unseen:
                lack = f"no key or login was found, though it may have one in {sign_in.unseen}"
            certain |= not (evidence or sign_in.unseen)
            details.append(f"{harness.name}: {evidence or lack}")
            fixes += [] if evidence else [sign_in.fix]
    detail = "\n".join(details) or "no harness in use has a sign-in that Foundry can check"
    if not fixes:
        return _AUTH.passes(detail)
    return (_AUTH.fails if certain else _AUTH.warns)(detail, "\n".join(dict.fromkeys(fixes)))
