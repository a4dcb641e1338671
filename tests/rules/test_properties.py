"""The rules of a run hold for any pipeline, whatever its agents, commands and people do."""

from collections import Counter
from functools import partial
from itertools import pairwise
from random import Random

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events import proof, queue
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.record import tag_of
from foundry.events.spec import DEFAULT_RETRIES, AgentPhase, Budget, CommandPhase, ProofSettings
from foundry.events.values import COMPLETE, Checkpoint
from foundry.projections.summary import Summary, abandoned
from foundry.rules.audit import first_disagreement
from foundry.rules.machines import Machines
from foundry.rules.run import declined
from foundry.views.retelling import Retelling
from tests.support.simulation import BUILD_AND_TEST, Simulation, run_spec, run_specs

OUTSIDE = (runs.RunEnding("killed", "a person"), runs.RunEnding("failed", runs.OWNER_GONE, "crash"))
# The chance of the usual, for a step that should often go wrong however lucky the run is.
LUCK_OF = {runs.Merged: 0.3}


def played(run_spec, chance, luck):
    """A run with its share of bad luck, kills and crashes, which a person takes up again up to four times."""

    def choose(usual, *rare):
        return usual if chance.random() < LUCK_OF.get(type(usual), luck) else chance.choice(rare)

    def stop():
        return chance.choice(OUTSIDE) if chance.random() < (0.1 if run().pauses.pausing else 0.015) else None

    def run():
        return simulation.run

    simulation = Simulation(run_spec, choose, chance.choice)
    for times_left in reversed(range(5)):
        if not run().finish and chance.random() < 0.2:
            simulation.enqueue()
            chance.choice([simulation.dequeue] * 3 + [simulation.withdraw])()
        simulation.play(stop)
        if run().finish.status in COMPLETE and chance.random() < 0.5:
            simulation.merge().play()
        if times_left:
            chance.choice(ways_to_go_on(simulation))()
    return simulation


def ways_to_go_on(simulation):
    run, plan = simulation.run, simulation.run.spec.plan
    hearers = [phase.name for phase in plan.phases if isinstance(phase, AgentPhase)]
    ways = [simulation.resume] * max(1, len(hearers)) + [partial(simulation.follow_up, to) for to in hearers]
    if run.finish.status in COMPLETE and getattr(run.merge, "fault", None) and plan.builder:
        ways += [simulation.repair] * 2 * len(ways)
    if run.work.is_committed and not run.base_to_take_in:
        ways.append(simulation.resume_after_a_merge_by_hand)
    return ways


def played_runs():
    return st.builds(played, run_specs(), st.randoms(use_true_random=True), st.sampled_from([0.6, 0.8, 0.95]))


def prefixes(simulation):
    """Each record after the first, with the machines once they have taken it in."""
    machines = Machines(simulation.records[0].event)
    for record in simulation.records[1:]:
        machines.apply(record.event)
        yield record, machines


def status_by_the_rules(machines):
    run = machines.run
    askers = [*machines.rounds.values(), *(session.turn for session in machines.sessions.values())]
    if run.finish:
        return run.finish.status
    if not run.ending and any(each.question for each in askers if not getattr(each, "finish", None)):
        return "waiting"
    return "queued" if run.queue_state == "queued" else "paused" if run.pauses.paused else "running"


def events(simulation, kind):
    return [record.event for record in simulation.records if isinstance(record.event, kind)]


@settings(max_examples=300)
@given(played_runs())
def test_every_run_ends_and_passes_the_audit(simulation):
    assert first_disagreement(simulation.records) is None


@given(played_runs())
def test_every_prefix_folds_and_has_a_next_step(simulation):
    summary, timeline = Summary(), Retelling(everything=True)
    summary.apply(simulation.records[0])
    timeline.lines(simulation.records[0])
    for record, machines in prefixes(simulation):
        summary.apply(record)
        timeline.lines(record)
        shown, paused = summary.result(), machines.run.pauses.paused

        assert msgspec.json.encode(machines.next_steps())
        assert shown.status == status_by_the_rules(machines)
        assert shown.resumes_at == (paused.until if paused else None)
        assert shown.base_commit == machines.run.spec.place.base.commit
        assert all(phase.status != "running" for phase in abandoned(shown).phases)


@settings(max_examples=300)
@given(played_runs())
def test_committed_work_was_judged_as_it_stands_and_since_it_was_last_reopened(simulation):
    plan, verdict, finish = simulation.run.spec.plan, None, None
    tested = any(getattr(each, "named", None) == "test" and not each.optional for each in plan.phases)
    for record, machines in prefixes(simulation) if tested and plan.settings.proof else ():
        event, run = record.event, machines.run
        match event:
            case runs.RunResumed() if event.brief or event.base or finish not in ("failed", "killed"):
                verdict = None
            case proof.TestsJudged():
                verdict, tree = event, run.work.checkpoint.tree
            case runs.RunFinished(status=finish) if finish == "accepted" or (
                finish == "unproven" and run.sealed
            ):
                assert verdict and (verdict.outcome, tree) == ("holds", run.work.checkpoint.tree)
                assert bool(verdict.proof.doubts) == (finish == "unproven")
                assert not run.base_to_take_in


@given(played_runs())
def test_a_paused_run_has_no_process_and_does_nothing_until_it_is_woken_or_ended(simulation):
    is_paused = False
    for record, machines in prefixes(simulation):
        assert not is_paused or isinstance(record.event, queue.RunWoken | runs.RunEnding)
        if is_paused := isinstance(record.event, queue.RunPaused):
            assert not machines.run.processes and not machines.run.running


def test_the_simulation_reaches_every_way_of_going_on():
    plain = run_spec(*BUILD_AND_TEST, commit_feedback_to="build", provider_wait_s=3600, proof=ProofSettings())
    seen = set()
    for seed in range(100):
        simulation = played(plain, Random(seed), 0.85)
        tags = [tag_of(record.event) for record in simulation.records]
        seen |= {*tags, *pairwise(tags)}
        seen |= {each.brief.cause for each in events(simulation, phases.TurnRequested)}
        seen |= {(each.phase, each.to) for each in events(simulation, phases.FeedbackSent)}
        seen |= {each.cause for each in events(simulation, runs.RunFinished)}
        seen |= {
            "declined" for each in events(simulation, runs.RunFinished) if "nothing to do" in each.detail
        }

    assert seen >= {
        "follow_up",
        "repair",
        "markers",
        "auth",
        "declined",
        "session_dropped",
        ("build", "build"),
    }
    assert seen >= {("run_paused", "run_woken"), ("run_paused", "run_ending"), ("run_pausing", "run_ending")}
    assert seen >= {
        ("run_queued", "run_dequeued"),
        ("run_queued", "run_ending"),
        ("run_resumed", "run_queued"),
    }


def assert_loops_are_bounded(simulation):
    """A reopening grants the retries anew. A pause, or the resume of a stopped run, does not."""
    loops, finish = Counter(), None
    for record, machines in prefixes(simulation):
        event, run = record.event, machines.run
        match event:
            case runs.RunFinished():
                finish = event.status
            case runs.RunResumed() if event.brief or event.base or finish not in ("failed", "killed"):
                loops.clear()
            case phases.FeedbackSent() if event.phase == event.to:
                loops[None] += 1
                assert loops[None] <= DEFAULT_RETRIES
            case phases.FeedbackSent():
                for name in (event.phase, *event.also):
                    loops[name] += 1
                    assert loops[name] <= run.spec.plan.phase(name).feedback_retries + run.work.findings.asked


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
    assert_loops_are_bounded(simulation)
    assert len(events(simulation, runs.Merged)) <= 1
    assert (shown.usage.tokens if shown.usage else 0) == 100 * len(events(simulation, sessions.UsageReported))
    if shown.status == "accepted" and run.spec.plan.settings.proof:
        tested = any(getattr(p, "named", None) == "test" and not p.optional for p in run.spec.plan.phases)
        assert not tested or (run.work.findings.judged == run.work.checkpoint.tree and not shown.proof.doubts)
    if shown.complete and not declined(run):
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


def test_other_content_in_a_worktree_that_is_made_anew_is_checked_before_its_commit():
    lint = CommandPhase(name="lint", command="lint", named="lint")
    simulation = Simulation(run_spec(lint, proof=ProofSettings()))
    simulation.Commit = lambda step: [phases.CommitAttempted(None, "nothing", step.checked)]
    assert simulation.play().run.removed
    edited = Checkpoint("edited", simulation.checkpoint.head)
    simulation.PrepareWorktree = lambda _: [runs.WorktreeReady(edited, created=False)]

    simulation.resume().play()

    assert [each.checkpoint.tree for each in events(simulation, phases.CommandFinished)] == ["base", "edited"]
