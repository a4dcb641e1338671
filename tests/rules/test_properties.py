"""The rules of a run hold for any pipeline, whatever its agents, commands and people do."""

from collections import Counter

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.spec import Budget
from foundry.projections.summary import Summary, abandoned
from foundry.rules.audit import first_disagreement
from foundry.rules.machines import Machines
from foundry.views.retelling import Retelling
from tests.support.simulation import Simulation, run_specs

OUTSIDE = (runs.RunEnding("killed", "a person"), runs.RunEnding("failed", runs.OWNER_GONE))


@st.composite
def played_runs(draw):
    """A run with its share of bad luck, kills and crashes, which is resumed up to twice."""
    chance, luck = draw(st.randoms(use_true_random=True)), draw(st.sampled_from([0.6, 0.8, 0.95]))
    simulation = Simulation(
        draw(run_specs()),
        lambda usual, *rare: usual if chance.random() < luck else chance.choice(rare),
        chance.choice,
    )
    for resumes_left in (2, 1, 0):
        simulation.play(stop=lambda: chance.choice(OUTSIDE) if chance.random() < 0.02 else None)
        if not resumes_left or simulation.run.finish.status not in ("failed", "killed"):
            break
        simulation.resume()
    return simulation


def events(simulation, kind):
    return [record.event for record in simulation.records if isinstance(record.event, kind)]


@settings(max_examples=300)
@given(played_runs())
def test_every_run_ends_and_passes_the_audit(simulation):
    assert first_disagreement(simulation.records) is None


@given(played_runs())
def test_every_prefix_folds_and_has_a_next_step(simulation):
    machines, summary, timeline = Machines(simulation.records[0].event), Summary(), Retelling(everything=True)
    for record in simulation.records:
        if record.seq > 1:
            machines.apply(record.event)
        askers = [*machines.rounds.values(), *(session.turn for session in machines.sessions.values())]
        summary.apply(record)
        timeline.lines(record)

        assert msgspec.json.encode(machines.next_steps())
        assert summary.result().live == (machines.run.finish is None)
        assert (summary.result().status == "waiting") == (
            not machines.run.ending
            and any(each.question for each in askers if not getattr(each, "finish", None))
        )
        assert all(phase.status != "running" for phase in abandoned(summary.result()).phases)


@settings(max_examples=300)
@given(played_runs())
def test_the_rules_of_a_run_hold(simulation):
    run, summary = simulation.run, Summary()
    for record in simulation.records:
        summary.apply(record)
    shown = summary.result()

    assert len(events(simulation, runs.RunFinished)) == 1 + len(events(simulation, runs.RunResumed))
    assert not run.processes
    for one, other in [
        (sessions.TurnEnded, phases.TurnRequested),
        (phases.WritesChecked, phases.TurnRequested),
        (sessions.ToolFinished, sessions.ToolStarted),
        (phases.PhaseFinished, phases.PhaseStarted),
    ]:
        assert len(events(simulation, one)) == len(events(simulation, other))
    loops = Counter(
        name for each in events(simulation, phases.FeedbackSent) for name in (each.phase, *each.also)
    )
    assert all(
        loops[phase.name] <= phase.feedback_retries + run.work.findings.asked
        for phase in run.spec.plan.phases
    )
    assert len(events(simulation, runs.Merged)) <= 1
    assert (shown.usage.tokens if shown.usage else 0) == 100 * len(events(simulation, sessions.UsageReported))
    if shown.status == "accepted" and run.spec.plan.settings.proof:
        tested = any(getattr(p, "named", None) == "test" and not p.optional for p in run.spec.plan.phases)
        assert not tested or (run.work.findings.judged == run.work.checkpoint.tree and not shown.proof.doubts)
    if shown.complete:
        assert all(phase.optional or phase.status == "success" for phase in shown.phases)
        assert not run.work.checks_due


@given(run_specs(), st.integers(0, 60), st.sampled_from(OUTSIDE))
def test_a_stop_at_any_point_changes_no_verdict(run_spec, moment, ending):
    unlimited = replace(run_spec.plan.settings, budget=Budget())
    run_spec = replace(run_spec, plan=replace(run_spec.plan, settings=unlimited))

    def verdicts(simulation):
        finishes = [(e.phase, e.status) for e in events(simulation, phases.PhaseFinished) if not e.stopped]
        return sorted(finishes), simulation.run.finish.status

    stopped = Simulation(run_spec)
    stopped.play(stop=lambda: ending if len(stopped.records) > moment else None)
    if stopped.run.ending == ending:
        stopped.resume().play()

    assert verdicts(stopped) == verdicts(Simulation(run_spec).play())
