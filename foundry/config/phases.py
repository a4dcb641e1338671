"""Reading one [[phase]] table into a `Phase`."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from foundry.config.catalog import Catalog
from foundry.config.packages import run_in
from foundry.config.phase_results import RESERVED, variable_name
from foundry.config.schema import GateTable, PhaseTable
from foundry.config.validation import Where, check_command, parse_timeout, quoted, read_table
from foundry.errors import UsageError
from foundry.events.spec import Agent, AgentPhase, AskPhase, CommandPhase, CommitPhase, Gate, Phase
from foundry.events.values import Command

COMMAND_GATE = "command_passes"
COMMAND_TIMEOUT_S = 1800.0

_SHARED_KEYS = ("name", "optional", "feedback_to", "feedback_retries", "sandbox", "group")
_KEYS_OF_KIND = {
    "agent": ("gates", "retries", "may_decline"),
    "run": ("timeout", "recheck"),
    "command": ("timeout", "recheck"),
    "commit": (),
    "ask": ("timeout",),
}


class NoTestCommand(UsageError):
    """A pipeline runs the tests, but no test command is configured or detected."""


def read_phase(
    raw: Any,
    earlier: Mapping[str, Phase],
    catalog: Catalog,
    gates: Collection[str],
    where: Where,
    package: str,
) -> Phase:
    """`earlier` holds the phases before this one, by the name that templates know them by.

    Commands that the phase spells out run in the folder `package`.
    """
    table = read_table(raw, PhaseTable, where)
    _check_name(table.name, earlier, where / "name")
    _check_keys(raw, where)
    if table.feedback_to is not None:
        check_feedback(table.feedback_to, earlier.values(), where / "feedback_to")
    shared = {key: getattr(table, key) for key in _SHARED_KEYS}
    timeout_s = None if table.timeout is None else parse_timeout(table.timeout, where / "timeout")
    if table.agent is not None:
        if table.agent not in catalog.files["agents"]:
            raise (where / "agent").unknown("agent", table.agent, catalog.files["agents"])
        for other in earlier.values():
            if (
                isinstance(other, AgentPhase)
                and other.agent == table.agent
                and other.sandbox != table.sandbox
                and not (other.group or table.group)
            ):
                raise (where / "sandbox").mistake(
                    f"must be as in the phase {other.name!r}, since one process of the agent serves both."
                )
        checks = tuple(_read_gate(gate, gates, where / "gates", package) for gate in table.gates)
        return AgentPhase(
            **shared, agent=table.agent, gates=checks, retries=table.retries, may_decline=table.may_decline
        )
    if table.commit is not None:
        return CommitPhase(**shared, message=_text(table.commit, where / "commit"))
    if table.ask is not None:
        question = _text(table.ask, where / "ask")
        return AskPhase(**shared, question=question, timeout_s=timeout_s or catalog.ask_timeout_s)
    return CommandPhase(
        **shared,
        command=_command(table, catalog.settings.commands, where, package),
        named=table.command,
        timeout_s=timeout_s or COMMAND_TIMEOUT_S,
        # A `run` that reaches outside has side effects.
        recheck=table.recheck if "recheck" in raw else table.sandbox or table.command is not None,
    )


def check_member(phase: Phase, earlier: Sequence[Phase], agents: Mapping[str, Agent], where: Where) -> None:
    """Members of a group run at once on the same content, so none may change it or need another."""
    group, at = phase.group, where / "group"
    others = [each for each in earlier if each.group == group]
    if others and earlier[-1].group != group:
        raise at.mistake(
            f"the members of {group!r} must be consecutive, but {earlier[-1].name!r} stands between "
            f"{others[-1].name!r} and {phase.name!r}. Move it, or use another group."
        )
    if isinstance(phase, AgentPhase):
        if agents[phase.agent].writes != ():
            raise at.mistake(
                f"the agent {phase.agent!r} can write, and the members of a group must not. "
                "Take the phase out of the group, or use an agent with `writes = []`."
            )
        if any(gate.run for gate in phase.gates):
            raise (where / "gates").mistake(
                f"{COMMAND_GATE} would run in the worktree while other members read it. "
                "Make it a `command` phase of the group."
            )
    elif not (isinstance(phase, CommandPhase) and phase.named):
        raise at.mistake(
            "a member of a group is a `command` or a read-only agent. "
            "For a `run`, name its command under [commands]. Otherwise take the phase out of the group."
        )
    elif phase.named == "test" and any(getattr(each, "named", None) == "test" for each in others):
        raise at.mistake("the group runs `test` already, and one proof covers it. Remove one of the two.")
    if any(each.name == phase.feedback_to for each in others):
        raise (where / "feedback_to").mistake(
            f"{phase.feedback_to!r} is in the same group. Name a phase before it."
        )
    for other in others:
        if phase.feedback_to and other.feedback_to not in (None, phase.feedback_to):
            raise (where / "feedback_to").mistake(
                f"must be {other.feedback_to!r}, as in {other.name!r}, since a group sends one feedback."
            )


def _check_name(name: str, earlier: Mapping[str, Phase], where: Where) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
        raise where.mistake(
            f"{quoted(name)} must be a letter, then up to 63 letters, digits, hyphens or underscores."
        )
    if variable_name(name) in RESERVED:
        raise where.mistake(f"{name!r} already has a meaning in templates. Choose another name.")
    if twin := earlier.get(variable_name(name)):
        raise where.mistake(f"{name!r} duplicates the earlier phase {twin.name!r}. Choose another name.")


def _check_keys(keys: Collection[str], where: Where) -> None:
    kinds = [kind for kind in _KEYS_OF_KIND if kind in keys]
    if len(kinds) != 1:
        found = " and ".join(kinds) or "none"
        raise where.mistake(f"a phase needs exactly one of {', '.join(_KEYS_OF_KIND)}; this has {found}.")
    for key in keys:
        if key not in (*_SHARED_KEYS, *kinds, *_KEYS_OF_KIND[kinds[0]]):
            owners = " or ".join(kind for kind, own in _KEYS_OF_KIND.items() if key in own)
            raise (where / key).mistake(f"belongs to a phase with {owners}, not one with {kinds[0]}.")
    if "feedback_retries" in keys and "feedback_to" not in keys:
        raise (where / "feedback_retries").mistake("has no effect without feedback_to.")


def check_feedback(target: str, earlier: Collection[Phase], where: Where) -> None:
    names = [phase.name for phase in earlier if isinstance(phase, AgentPhase)]
    if target not in names:
        raise where.unknown("earlier agent phase", target, names)


def _text(template: str, where: Where) -> str:
    if not template.strip():
        raise where.mistake("the text is empty.")
    return template


def _command(table: PhaseTable, commands: Mapping[str, Command], where: Where, package: str) -> Command:
    if table.command is None:
        return run_in(package, check_command(table.run or "", where / "run"))
    if table.command in commands:
        return commands[table.command]
    if table.command == "test":
        problem = (where / "command").mistake(
            "no test command is configured, and none was detected. Add one to .foundry/config.toml:\n\n"
            '[commands]\ntest = "make test"\n\nor choose a pipeline without tests, such as -p plan-build.'
        )
        raise NoTestCommand(str(problem))
    advice = 'Define it under [commands] in .foundry/config.toml, or write run = "..." instead.'
    raise (where / "command").unknown("command", table.command, commands, advice)


def _read_gate(raw: object, gates: Collection[str], where: Where, package: str) -> Gate:
    table = GateTable(raw) if isinstance(raw, str) else read_table(raw, GateTable, where)
    if table.gate not in gates:
        raise where.unknown("gate", table.gate, gates)
    if table.gate != COMMAND_GATE:
        if table != GateTable(table.gate):
            raise where.mistake(f"run, timeout and recheck belong to {COMMAND_GATE}, not to {table.gate}.")
        return Gate(table.gate)
    if table.run is None:
        raise where.mistake(f'{COMMAND_GATE} needs a command: {{ gate = "{COMMAND_GATE}", run = "..." }}.')
    timeout_s = (
        COMMAND_TIMEOUT_S if table.timeout is None else parse_timeout(table.timeout, where / "timeout")
    )
    command = run_in(package, check_command(table.run, where / "run"))
    return Gate(table.gate, command, timeout_s, table.recheck is not False)
