"""Puts together what agents are told.

Only templates from agent files, pipeline files and `prompt_texts` are rendered. The request and whatever an
agent, command or person said are passed in as values, so they stay text.
"""

import json
import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

from foundry.config.phase_results import (
    blank,
    envelope_type,
    example,
    required_fields,
    result_type,
    variable_name,
)
from foundry.errors import FoundryError
from foundry.events.spec import Agent, AgentPhase, AskPhase, Phase, RunSpec, Settings
from foundry.events.values import Brief, Results, command_line
from foundry.rules import prompt_texts
from foundry.text import shortened

MAX_DIFF_CHARS = 120_000
MAX_EVIDENCE_CHARS = 16_000
MAX_HANDOFF_CHARS = 60_000
MAX_UNDONE_SHOWN = 50

# The diff, the worktree or the task itself tells the next agent these things better.
_NOT_HANDED_ON = ("status", "summary", "commit_message", "changed_files", "output")


def system_prompt(agent: Agent, settings: Settings) -> str:
    protected = (".foundry/", *settings.protected)
    return _fill(prompt_texts.SYSTEM, system=agent.system.strip(), writes=agent.writes, protected=protected)


def wants_diff(agent: Agent) -> bool:
    return "diff" in _variables_of(agent.prompt)


def turn_prompt(
    spec: RunSpec,
    phase: AgentPhase,
    brief: Brief,
    *,
    results: Results,
    diff: str,
    briefed: bool,
    red: str = "",
    attachments: Sequence[tuple[str, str]] = (),
) -> str:
    """The whole task, or only a short correction if the session is already `briefed` for this phase.

    `attachments` are the path and any text of each that the session has yet to see.
    """
    whole = brief.cause == "task" or not briefed
    parts = [prompt_texts.INTERRUPTED] if brief.interrupted else []
    if whole:
        parts.append(_task(spec, phase, results, diff, again=briefed and not brief.interrupted))
        parts += [_starting_point(spec), _part_in_group(spec, phase), _surroundings(spec, phase, red)]
    if whole and brief.cause != "task":
        parts.append(prompt_texts.TAKING_OVER)
    before, after = prompt_texts.CORRECTIONS.get(brief.cause, ("", ""))
    if brief.said:
        parts.append(
            _fill(prompt_texts.FOLLOW_UP, said=brief.said, earlier=() if whole else spec.follow_ups[:-1])
        )
        before *= bool(brief.evidence)
    parts += [before, _fenced(brief.evidence), _undone(brief), after]
    if attachments:
        files = [{"path": path, "text": _fenced(text, MAX_DIFF_CHARS)} for path, text in attachments]
        parts.append(_fill(prompt_texts.ATTACHMENTS, files=files))
    if brief.cause in ("feedback", "repair") and spec.plan.envelope_of(phase) == "build":
        parts.append(prompt_texts.KEEPS_MESSAGE)
    if whole or brief.cause == "envelope":
        parts.append(_envelope_format(spec.plan.agents[phase.agent]))
    else:
        parts.append(prompt_texts.ENVELOPE_AGAIN)
    return "\n\n".join(part for part in parts if part)


def render(template: str, spec: RunSpec, results: Results) -> str:
    """A commit message or a question."""
    return _fill_users(template, _variables(spec, spec.plan.phases, results), f"the template {template!r}")


def preview(spec: RunSpec, phase: AgentPhase) -> str:
    """The phase's first prompt, with placeholders for what is known only once the run is under way."""
    results = {
        each.name: _placeholders(example(result_type(each, spec.plan.agents)), variable_name(each.name))
        for each in spec.plan.before(phase.name)
    }
    try:
        return turn_prompt(spec, phase, Brief("task"), results=results, diff="<diff so far>", briefed=False)
    except FoundryError as error:
        # A sound template may compute with a number, or index a list, that a placeholder cannot stand for.
        agent = spec.plan.agents[phase.agent]
        return f"(Shown as written, since placeholders do not fit it. {error})\n\n{agent.prompt}"


def _task(spec: RunSpec, phase: AgentPhase, results: Results, diff: str, *, again: bool) -> str:
    agent, earlier = spec.plan.agents[phase.agent], spec.plan.before(phase.name)
    advice = f"; find the rest with `git diff {spec.place.base.commit}` and `git status`"
    diff = bounded(diff.rstrip("\n"), MAX_DIFF_CHARS, advice)
    variables = _variables(spec, earlier, results) | {"diff": diff}
    if spec.follow_ups:
        variables["request"] = _fill(prompt_texts.REQUEST, request=spec.request, follow_ups=spec.follow_ups)
    task = _fill_users(agent.prompt, variables, f"the prompt of the agent {agent.name!r}")
    asks = (each.name for each in earlier if isinstance(each, AskPhase))
    said = {name: results.get(name, {}).get("text") for name in asks}
    used = _variables_of(agent.prompt) if said else set()
    # A template that quotes the answer itself need not have it twice.
    answers = [
        {"name": name, "text": text}
        for name, text in said.items()
        if text and not (variable_name(name) in used and text in task)
    ]
    commands = [command_line(gate.run) for gate in phase.gates if gate.run]
    note = _fork_note(spec, phase)
    return _fill(prompt_texts.TASK, task=task, again=again, answers=answers, note=note, commands=commands)


def _starting_point(spec: RunSpec) -> str:
    folder, package = spec.place.folder, spec.plan.settings.package
    return _fill(prompt_texts.STARTED_IN, folder=folder, package=package and package.folder) if folder else ""


def _part_in_group(spec: RunSpec, phase: AgentPhase) -> str:
    """An agent that appears twice in a group would otherwise do the same job twice."""
    members = (each for each in spec.plan.phases if phase.group and each.group == phase.group)
    twins = [each.name for each in members if getattr(each, "agent", None) == phase.agent and each != phase]
    return _fill(prompt_texts.SHARED_TASK, name=phase.name, others=twins) if twins else ""


def _surroundings(spec: RunSpec, phase: AgentPhase, red: str) -> str:
    """What an agent would otherwise take for a fault of the work."""
    kinds = [spec.plan.envelope_of(each) for each in spec.plan.phases[spec.plan.position(phase.name) :]]
    if kinds[0] == "review" and "document" in kinds:
        return prompt_texts.DOCUMENTER_FOLLOWS
    return red if kinds[0] == "build" else ""


def _fork_note(spec: RunSpec, phase: AgentPhase) -> str:
    if (fork := spec.fork) is None:
        return ""
    rerun = dropwhile(lambda each: each.name != fork.phase, spec.plan.phases)
    first = next((each.name for each in rerun if isinstance(each, AgentPhase)), None)
    return fork.note if first == phase.name else ""


def _variables(spec: RunSpec, phases: tuple[Phase, ...], results: Results) -> dict[str, Any]:
    variables: dict[str, Any] = {
        "request": spec.request,
        "run_id": spec.id,
        "handoff": _handoff(spec, phases, results),
        "test_command": command_line(spec.plan.settings.commands.get("test", "")),
    }
    for phase in phases:
        given = {key: value for key, value in results.get(phase.name, {}).items() if value is not None}
        result = blank(result_type(phase, spec.plan.agents)) | given
        # The summary of a phase that failed without an envelope is Foundry's verdict, and describes no work.
        if "commit_message" in result and "commit_message" not in given and given.get("status") != "fail":
            result["commit_message"] = result["summary"]
        if "exit_code" in result:
            result["exit_code"] = given.get("exit_code")  # A blank 0 would read as a pass.
        variables[variable_name(phase.name)] = result
    return variables


def _handoff(spec: RunSpec, phases: tuple[Phase, ...], results: Results) -> str:
    reports = []
    for phase in phases:
        if phase.name not in results or isinstance(phase, AskPhase):
            continue
        result = results[phase.name]
        failed = result["status"] == "fail"
        details = {
            key: bounded(_as_text(value), MAX_EVIDENCE_CHARS)
            for key, value in result.items()
            if value not in ("", [], None)
            and (key, value) != ("keeps_behaviour", False)
            and (key not in _NOT_HANDED_ON or (key == "output" and failed))
        }
        kind = f"agent {phase.agent}" if isinstance(phase, AgentPhase) else phase.__struct_config__.tag
        summary = bounded(result["summary"], MAX_EVIDENCE_CHARS)
        heading = {"name": phase.name, "kind": kind, "status": result["status"]}
        reports.append(heading | {"summary": summary, "details": details})
    return bounded(_fill(prompt_texts.HANDOFF, phases=reports), MAX_HANDOFF_CHARS)


def _envelope_format(agent: Agent) -> str:
    envelope = envelope_type(agent)
    lines = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in example(envelope).items())
    # False is only how the example shows a boolean, and must not tilt a verdict.
    shape = "{\n" + lines.replace('": false', '": true or false') + "\n}"
    return _fill(prompt_texts.ENVELOPE, example=shape, required=required_fields(envelope))


def _undone(brief: Brief) -> str:
    if not brief.undone:
        return ""
    shown = brief.undone[:MAX_UNDONE_SHOWN]
    return _fill(prompt_texts.UNDONE, shown=shown, more=len(brief.undone) - len(shown))


def _placeholders(value: Any, path: str) -> Any:
    if isinstance(value, dict):
        return {key: _placeholders(item, f"{path}.{key}") for key, item in value.items()}
    return [_placeholders(value[0], path)] if isinstance(value, list) else f"<{path}>"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def bounded(text: str, limit: int, advice: str = "") -> str:
    """Keeps both ends, since tools put the first error at the top and the verdict at the bottom."""
    return shortened(text, limit, lambda gap: f"\n[{gap} characters left out{advice}]\n")


def _fenced(evidence: str, limit: int = MAX_EVIDENCE_CHARS) -> str:
    text = bounded(evidence.strip("\n"), limit)
    fence = "`" + max(re.findall(r"``+", text), key=len, default="``")
    return f"{fence}\n{text}\n{fence}" if text else ""


def _fill(template: str, /, **variables: Any) -> str:
    from foundry.config.templates import compiled  # Jinja is slow to import, and commands need none.

    return compiled(template).render(variables).strip()


def _variables_of(template: str) -> set[str]:
    from foundry.config.templates import variables_of

    return variables_of(template)


def _fill_users(template: str, variables: dict[str, Any], label: str) -> str:
    try:
        # A string literal in a template can spell a lone surrogate, which the log cannot store.
        return _fill(template, **variables).encode(errors="replace").decode()
    except Exception as error:  # An expression in a template can raise anything.
        raise FoundryError(f"Cannot render {label}: {error}. Correct the template.") from error
