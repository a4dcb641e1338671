"""Which agent programs this machine has, which of them to use by default, and how to get one."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress

from foundry.config.harnesses import ADAPTERS, DETECTED, NODE_FOR_ADAPTERS, program_of
from foundry.config.sign_in import SIGN_INS
from foundry.errors import UsageError
from foundry.events.spec import Harness

_GET_NODE = f"That needs Node.js {NODE_FOR_ADAPTERS} or newer (https://nodejs.org), and `npm` is not on PATH."


def default_harness(harnesses: Mapping[str, Harness]) -> Harness:
    """The one that is nearest to working, and of equals the first."""
    present = _present(harnesses, None)
    if len(present) > 1:
        return min(present, key=_distance)
    return present[0] if present else harnesses[DETECTED[0].name]


def has_no_agent(harness: Harness, path: str | None = None) -> bool:
    """Whether `harness` is only the default of a machine that has none."""
    return harness == DETECTED[0] and not _present({}, path)


def absence(harness: Harness, path: str | None = None, words: str = "was not found") -> tuple[str, str]:
    """For a harness whose program is not on `path`: what is missing, and how to get it."""
    # Only the program is shown, since its arguments may hold a key.
    program = harness.command[0]
    fix = harness.install or f"Install it, or correct `command` under [harnesses.{harness.name}]."
    if "`npm " in fix and not shutil.which("npm", path=path):
        fix += f" {_GET_NODE}"
    if _lacks_only_its_adapter(harness, path):
        return f"`{ADAPTERS[program]}` is installed, but its adapter `{program}` {words}", fix
    return f"`{program}` {words}", fix


def advice(harness: Harness, path: str | None = None) -> tuple[str, str]:
    """`absence`, for a harness that is needed now. It also names what else would do."""
    if has_no_agent(harness, path):
        choices = (f"{each.name}: {each.install}" for each in DETECTED)
        node = [] if shutil.which("npm", path=path) else ["`npm` comes with Node.js (https://nodejs.org)."]
        return "No coding agent was found", "\n".join(["Choose one of these.", *choices, *node])
    missing, fix = absence(harness, path)
    others = [] if _lacks_only_its_adapter(harness, path) else _present({}, path)
    if other := min((each for each in others if each.name != harness.name), key=_distance, default=None):
        fix += f'\nOr use {other.name}: pass `--harness {other.name}`, or set harness = "{other.name}".'
        if _lacks_only_its_adapter(other, path):
            fix += " {}. {}".format(*absence(other, path))
    return missing, fix


def missing_helper(harness: Harness, path: str | None = None) -> tuple[str, str] | None:
    """A program without which the agent starts and spends tokens, but cannot work. With the fix."""
    is_droid = program_of(harness) == "droid" and "foundry.testing.agent" not in harness.command
    if not is_droid or shutil.which("ps", path=path):
        return None
    fix = (
        "Install procps, as with `apt-get install procps`."
        if sys.platform == "linux"
        else "Add /bin to PATH."
    )
    return "`ps` is not on PATH, and without it droid kills every command that it starts", fix


def _present(harnesses: Mapping[str, Harness], path: str | None) -> list[Harness]:
    candidates = (harnesses.get(each.name, each) for each in DETECTED)
    return [
        each
        for each in candidates
        if shutil.which(each.command[0], path=path) or _lacks_only_its_adapter(each, path)
    ]


def _lacks_only_its_adapter(harness: Harness, path: str | None) -> bool:
    agent = ADAPTERS.get(harness.command[0])
    return bool(agent and shutil.which(agent, path=path) and not shutil.which(harness.command[0], path=path))


def _distance(harness: Harness) -> tuple[bool, bool]:
    """Whether it is known not to work as it is, and whether it shows no sign of a key or login."""
    sign_in, signed_in = SIGN_INS[harness.name], False
    with suppress(UsageError, OSError):  # `doctor` reports settings that cannot be read.
        signed_in = bool(sign_in.evidence(os.environ) or sign_in.own_models())
    starts = shutil.which(harness.command[0]) and not missing_helper(harness)
    return not (starts and (signed_in or sign_in.unseen)), not signed_in
