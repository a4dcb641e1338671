"""The result that each kind of phase hands on, and the other variables that templates can use.

One struct serves the parser, the prompt and the check of templates.
"""

import sys
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, inspect

from foundry.events.spec import Agent, AgentPhase, AskPhase, CommandPhase, CommitPhase, EnvelopeKind, Phase

VARIABLES = ("request", "run_id", "handoff", "test_command")
# A diff is taken only for an agent's turn.
PROMPT_VARIABLES = (*VARIABLES, "diff")

_JINJA_WORDS = ("true", "false", "none", "True", "False", "None", "not", "self", "loop")
RESERVED = frozenset(PROMPT_VARIABLES + _JINJA_WORDS)

Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Number = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


def variable_name(phase: str) -> str:
    """Jinja reads a hyphen as a minus."""
    return phase.replace("-", "_")


class Result(Struct, kw_only=True):
    status: Literal["success", "fail"]
    summary: Annotated[str, Meta(description="what you did or found, in a few sentences")]


class CommandResult(Result, kw_only=True):
    exit_code: int | None
    output: str


class CommitResult(Result, kw_only=True):
    commit: str


class AskResult(Result, kw_only=True):
    approved: bool
    text: str


class Envelope(Result, kw_only=True):
    artifacts: list[Annotated[str, Meta(description="relative path of a file that you produced")]] = []
    notes: Annotated[str, Meta(description="what the next phase should know")] = ""


class ChangeEnvelope(Envelope, kw_only=True):
    commit_message: Annotated[str, Meta(description="imperative subject; then a blank line and why")] = ""


class RemovedTest(Struct):
    test: Annotated[str, Meta(description="path::name of an existing test that you deleted or skipped")]
    reason: Annotated[str, Meta(description="why the request makes it obsolete")]


class ChangedTest(Struct):
    test: Annotated[
        str, Meta(description="path::name of an existing test that must now expect something else")
    ]
    reason: Annotated[str, Meta(description="what in the request changes that behaviour")]


class BuildEnvelope(ChangeEnvelope, kw_only=True):
    changed_files: list[Annotated[str, Meta(description="relative path added, changed or deleted")]] = []
    tests_changed: list[ChangedTest] = []
    tests_removed: list[RemovedTest] = []
    keeps_behaviour: bool = False
    untested: Annotated[str, Meta(description="only if no test can show the change: why not")] = ""


class ScoutEnvelope(Envelope, kw_only=True):
    # Agents often give a finding as a flat object, such as {"file": ..., "note": ...}, which reads as well.
    findings: list[
        Annotated[str, Meta(description="path:line, and the fact found there")]
        | dict[str, str | bool | Integer | None]
    ] = []


class Finding(Struct):
    requirement: Annotated[str, Meta(description="one thing that the request asks for")]
    met: bool
    evidence: Annotated[str, Meta(description="path:line, or what you ran and saw")] = ""


class ReviewEnvelope(Envelope, kw_only=True):
    approved: bool
    findings: list[Finding] = []
    blocking: list[Annotated[str, Meta(description="a fault that must be fixed, where, and how")]] = []


ENVELOPES: dict[EnvelopeKind, type[Envelope]] = {
    "generic": Envelope,
    "plan": ChangeEnvelope,
    "build": BuildEnvelope,
    "document": ChangeEnvelope,
    "scout": ScoutEnvelope,
    "review": ReviewEnvelope,
}
_OTHER_RESULTS: dict[type[Phase], type[Result]] = {
    CommandPhase: CommandResult,
    CommitPhase: CommitResult,
    AskPhase: AskResult,
}

# The types that an agent's [fields] may name. None nests freely, so every envelope can be stored.
_SCALARS: dict[str, Any] = {"str": str, "int": Integer, "float": Number, "bool": bool}
FIELD_TYPES: dict[str, Any] = _SCALARS | {
    "list[str]": list[str],
    "list[int]": list[Integer],
    "list[float]": list[Number],
    "list[bool]": list[bool],
}


def envelope_type(agent: Agent) -> type[Envelope]:
    base = ENVELOPES[agent.envelope]
    if not agent.fields:
        return base
    extra = [(name, FIELD_TYPES[type_name]) for name, type_name in agent.fields.items()]
    extended = msgspec.defstruct(base.__name__, extra, bases=(base,), kw_only=True)
    assert issubclass(extended, Envelope)
    return extended


def result_type(phase: Phase, agents: dict[str, Agent]) -> type[Result]:
    return (
        envelope_type(agents[phase.agent]) if isinstance(phase, AgentPhase) else _OTHER_RESULTS[type(phase)]
    )


def required_fields(result: type[Result]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(result) if field.required]


def example(result: type[Result]) -> dict[str, Any]:
    """Every field, with one item in each list, and a description in place of each text."""
    return dict(_example(inspect.type_info(result), "text"))


def blank(result: type[Result]) -> dict[str, Any]:
    """Every field with an empty value, to stand in for what a failed phase did not give."""
    return {name: type(value)() for name, value in example(result).items()} | {"status": "fail"}


def _example(info: inspect.Type, description: str) -> Any:
    match info:
        case inspect.Metadata():
            return _example(info.type, (info.extra_json_schema or {}).get("description", description))
        case inspect.StructType():
            return {field.name: _example(field.type, description) for field in info.fields}
        case inspect.ListType():
            return [_example(info.item_type, description)]
        case inspect.UnionType():
            return _example(info.types[0], description)
        case inspect.LiteralType():
            return " or ".join(sorted(map(str, info.values), reverse=True))
    return {inspect.BoolType: False, inspect.IntType: 0, inspect.FloatType: 0.0}.get(
        type(info), f"<{description}>"
    )
