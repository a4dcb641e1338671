"""What a run may yet come to, from a position in its pipeline."""

from foundry.events.spec import AgentPhase, Plan


def agent_phases_ahead(plan: Plan, position: int) -> list[AgentPhase]:
    """Those from `position` on, to which feedback adds earlier ones."""
    names = [phase.name for phase in plan.phases]
    for index, phase in reversed(list(enumerate(plan.phases))):
        if index >= position and phase.feedback_to:
            position = min(position, names.index(phase.feedback_to))
    return [phase for phase in plan.phases[position:] if isinstance(phase, AgentPhase)]


def gates_ahead(plan: Plan, position: int) -> set[str]:
    """The gate functions that a run may yet call."""
    ahead = agent_phases_ahead(plan, position)
    return {gate.gate for phase in ahead for gate in phase.gates if gate.run is None}
