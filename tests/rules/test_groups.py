"""The order in which the members of a group move changes nothing of what comes of them."""

import random
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import spec
from foundry.projections import fold
from foundry.projections.summary import Summary
from foundry.rules.audit import first_disagreement
from tests.support.simulation import Simulation, run_spec

MEMBER = {"group": "checks", "feedback_to": "build", "feedback_retries": 4}
SPEC = run_spec(
    spec.AgentPhase(name="build", agent="builder"),
    spec.CommandPhase(name="lint", command="lint", named="lint", **MEMBER),
    spec.CommandPhase(name="docs", command="docs", named="docs", optional=True, **MEMBER),
    spec.CommandPhase(name="test", command="test", named="test", **MEMBER),
    spec.AgentPhase(name="style", agent="reviewer", **MEMBER),
    spec.AgentPhase(name="safety", agent="reviewer", **MEMBER),
    spec.CommitPhase(name="commit", message="Change"),
    proof=spec.ProofSettings(),
)


def played(luck, order):
    """Each actor has luck of its own, which is the same in whatever order they move."""
    dice = {}

    def choose(usual, *rare):
        own = dice.setdefault(simulation.actor, random.Random(f"{luck}/{simulation.actor}"))
        return usual if own.random() < 0.8 else own.choice(rare)

    simulation = Simulation(SPEC, choose, random.Random(order).choice)
    return simulation.play()


def outcome_of(simulation):
    verdicts, feedback = defaultdict(list), []
    for event in (record.event for record in simulation.records):
        if isinstance(event, phases.PhaseFinished):
            verdicts[event.phase].append(event.status)
        elif isinstance(event, phases.FeedbackSent):
            feedback.append((event.phase, *event.also, event.evidence))
    shown = fold(Summary(), simulation.records)
    rows = [(each.name, each.status, each.attempts, each.usage) for each in shown.phases]
    return shown.status, shown.evidence, verdicts, feedback, rows


@settings(max_examples=150)
@given(st.integers(), st.integers(), st.integers())
def test_any_order_gives_the_same_verdicts_feedback_and_costs(luck, order, other_order):
    one, other = played(luck, order), played(luck, other_order + 1)

    assert first_disagreement(one.records) is None
    # A member that fails the run cuts the others short, wherever they are.
    if one.run.finish.status == "failed":
        assert other.run.finish.status == "failed"
    else:
        assert outcome_of(one) == outcome_of(other)


def test_the_orders_differ_and_some_feedback_has_several_failures():
    orders = {tuple(record.actor for record in played(0, order).records) for order in range(5)}
    events = (record.event for luck in range(30) for record in played(luck, 0).records)

    assert len(orders) == 5
    assert any(isinstance(event, phases.FeedbackSent) and event.also for event in events)


def test_two_members_whose_effects_fail_at_once_leave_no_turn_s_writes_unchecked():
    members = (
        spec.AgentPhase(name=name, agent="reviewer", group="checks") for name in ("one", "two", "three")
    )
    simulation = Simulation(
        run_spec(*members), order=lambda moves: min(moves, key=lambda actor: "droid" in actor)
    )

    def fail_two():
        if len(simulation.run.droids) == 3:
            for name in ("one", "two"):
                simulation.record(
                    runs.StepFailed("OpenSession", "it could not start"), f"droid:reviewer/{name}"
                )

    simulation.play(stop=fail_two)

    events = [record.event for record in simulation.records]
    assert "three" in [event.phase for event in events if isinstance(event, phases.WritesChecked)]
