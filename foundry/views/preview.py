"""What a run would do, for `run --dry-run`."""

from functools import partial

from foundry.events.spec import AgentPhase, AskPhase, CommandPhase, CommitPhase, Phase, RunSpec
from foundry.events.values import Value, command_line
from foundry.rules import prompts
from foundry.views import text


class PhasePreview(Value, frozen=True):
    name: str
    kind: str
    does: str
    gates: tuple[str, ...] = ()
    feedback_to: str | None = None
    optional: bool = False
    system: str | None = None
    prompt: str | None = None
    group: str | None = None


class Preview(Value, frozen=True):
    pipeline: str
    base: str
    setup: str | None
    warnings: tuple[str, ...]
    phases: tuple[PhasePreview, ...]


def preview(spec: RunSpec) -> Preview:
    setup = command_line(command) if (command := spec.plan.settings.setup) else None
    phases = tuple(_phase(spec, phase) for phase in spec.plan.phases)
    return Preview(spec.plan.pipeline, spec.place.base.ref, setup, spec.warnings, phases)


def _phase(spec: RunSpec, phase: Phase) -> PhasePreview:
    of = partial(
        PhasePreview, phase.name, feedback_to=phase.feedback_to, optional=phase.optional, group=phase.group
    )
    match phase:
        case AgentPhase():
            agent = spec.plan.agents[phase.agent]
            does = f"{agent.name} on {agent.harness.name}" + (f" with {agent.model}" if agent.model else "")
            gates = tuple(g.gate + (f" ({command_line(g.run)})" if g.run else "") for g in phase.gates)
            system = prompts.system_prompt(agent, spec.plan.settings)
            return of("agent", does, gates, system=system, prompt=prompts.preview(spec, phase))
        case CommandPhase():
            return of("command", command_line(phase.command))
        case CommitPhase():
            return of("commit", phase.message)
        case AskPhase():
            return of("ask", phase.question)


def show_preview(run: Preview) -> str:
    lines = [
        f"{text.bold(text.one_line(run.pipeline))}, from {text.one_line(run.base)}. Nothing was started."
    ]
    lines += [line for warning in run.warnings for line in text.prose(f"Warning: {warning}")]
    lines += text.indented(f"setup: {run.setup or 'none'}")
    for number, phase in enumerate(run.phases, 1):
        title = text.bold(f"{number}. {text.one_line(phase.name)}")
        lines += ["", title + (" (optional)" if phase.optional else "")]
        lines += text.indented(f"{phase.kind}: {phase.does}")
        if phase.group:
            others = [each.name for each in run.phases if each.group == phase.group and each is not phase]
            lines += text.indented(
                f"group {phase.group}" + (f": at once with {', '.join(others)}" if others else "")
            )
        if phase.gates:
            lines += text.indented(f"gates: {', '.join(phase.gates)}")
        if phase.feedback_to:
            lines += text.indented(f"on failure: back to {phase.feedback_to}")
        for title, words in (("system prompt", phase.system), ("prompt", phase.prompt)):
            if words:
                lines += ["", text.dim(f"  {title}"), *text.indented(words, 4)]
    return "\n".join(lines)
