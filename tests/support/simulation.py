"""A run played out on the pure rules alone, with a chooser standing in for agents, commands and people."""

import json

from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events import queue, spec
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.record import Record
from foundry.events.values import (
    Action,
    Brief,
    Change,
    Check,
    Checkpoint,
    DiffStat,
    GateResult,
    Refusal,
    Usage,
)
from foundry.host.effects import with_address
from foundry.rules import steps, supervisor
from foundry.rules.machines import Machines
from foundry.rules.run import duties_of, has_begun, shortfall
from tests.support.proofs import Prover, forms, reported

HARNESS = spec.Harness("scripted", "droid", ("agent",))
AGENTS = {
    "builder": spec.Agent("builder", "build", HARNESS),
    "reviewer": spec.Agent("reviewer", "review", HARNESS, writes=()),
}
PLACE = spec.Place("/checkout", "/worktree", "foundry/run_1", spec.Base("main", "base", "main"))
BUILD_AND_TEST = (
    spec.AgentPhase(name="build", agent="builder", may_decline=True),
    spec.CommandPhase(name="test", command="test", named="test", feedback_to="build", feedback_retries=2),
)
MOST_EVENTS = 20_000


def run_spec(*pipeline, interactive=True, commit_feedback_to=None, **settings):
    plan = spec.Plan("p", pipeline, AGENTS, spec.Settings(**settings), commit_feedback_to)
    return spec.RunSpec("run_1", "Do it", plan, PLACE, interactive)


def _has_one_test_at_most(members):
    return sum(getattr(each, "named", None) == "test" for each in members) < 2


@st.composite
def run_specs(draw):
    # Left to chance, few pipelines would have both a builder and a proof.
    pipeline = list(draw(st.sampled_from([(), BUILD_AND_TEST])))
    for index in range(draw(st.integers(0, 2) if pipeline else st.integers(1, 5))):
        agents = [phase.name for phase in pipeline if isinstance(phase, spec.AgentPhase)]
        common = {
            "name": f"p{index}",
            "optional": draw(st.sampled_from([False, False, True])),
            "feedback_to": draw(st.sampled_from([None, *agents])),
            "feedback_retries": draw(st.integers(0, 2)),
        }
        gates = draw(st.sampled_from([(), (spec.Gate("changes_made"),)]))
        retries, may_decline = draw(st.integers(0, 2)), draw(st.booleans())
        kinds = [
            spec.AgentPhase(agent="builder", gates=gates, retries=retries, may_decline=may_decline, **common),
            spec.AgentPhase(agent="reviewer", **common),
            spec.CommandPhase(command="test", named=draw(st.sampled_from(["lint", None])), **common),
            spec.CommandPhase(command="test", named="test", **common),
            spec.CommitPhase(message="Change", **common),
            spec.AskPhase(question="Well?", **common),
        ]
        members = st.lists(
            st.sampled_from([kinds[1], replace(kinds[2], named="lint"), kinds[3]]), min_size=2, max_size=4
        )
        if draw(st.integers(0, 3)):
            pipeline.append(draw(st.sampled_from(kinds)))
        else:
            for number, member in enumerate(draw(members.filter(_has_one_test_at_most))):
                optional = draw(st.sampled_from([False, False, True]))
                pipeline.append(
                    replace(member, name=f"p{index}m{number}", group=f"g{index}", optional=optional)
                )
    hearers = [phase.name for phase in pipeline if isinstance(phase, spec.AgentPhase) and not phase.group]
    return run_spec(
        *pipeline,
        commit_feedback_to=draw(st.sampled_from([*hearers, None])),
        provider_wait_s=draw(st.sampled_from([3600, 8, 0])),
        interactive=draw(st.sampled_from([True, True, False])),
        merge=draw(st.sampled_from(["ask", "auto"])),
        setup=draw(st.sampled_from([None, "setup"])),
        proof=draw(st.sampled_from([spec.ProofSettings(), spec.ProofSettings(new_test=False), None])),
        envelope_retries=draw(st.integers(0, 2)),
        budget=spec.Budget(tokens=draw(st.sampled_from([None, None, 350]))),
    )


class Simulation:
    """`choose(usual, *rare)` picks one of its arguments. Always picking the first gives an accepted run.

    `order(moves)` picks which of the actors that can move does so. An effect takes two moves: it is asked
    for, and later its result is recorded. `actor` is the one that is moving.
    """

    def __init__(self, run_spec, choose=lambda usual, *rare: usual, order=lambda moves: moves[0]):
        self.choose, self.order = choose, order
        self.machines = Machines(runs.RunStarted(run_spec))
        self.records = [Record("run_1", 1, 0, "supervisor", runs.RunStarted(run_spec))]
        self.actor = None
        self._under_way = {}
        self._provers = {}
        self._counter = 0

    @property
    def run(self):
        return self.machines.run

    @property
    def checkpoint(self):
        return self.run.work.checkpoint

    @property
    def now(self):
        return 1000 * len(self.records)

    def record(self, event, actor):
        self.machines.apply(event)
        self.records.append(Record("run_1", len(self.records) + 1, self.now, actor, event))

    def play(self, stop=lambda: None):
        """To the finish, and through what was asked for since. `stop()` may give an ending from outside."""
        while not self.run.finish or self.run.pending:
            assert len(self.records) < MOST_EVENTS, "the run does not end"
            if (not self.run.ending or self.run.pauses.pausing) and (ending := stop()):
                self.record(ending, "supervisor")
            moves = {n: s for n, s in self.machines.next_steps().items() if not isinstance(s, steps.Wait)}
            if not (moves := moves | self._under_way):
                self._supervise()
                continue
            self.actor = actor = self.order(list(moves))
            if actor in self._under_way:
                self._finish(actor, self._under_way.pop(actor))
            elif isinstance(moves[actor], steps.Effect):
                self._under_way[actor] = moves[actor]
            else:
                self.record(moves[actor], actor)
        return self

    def resume(self, **fields):
        return self._open(runs.RunResumed(spec.Budget(), self.run.conditions.interactive, **fields))

    def follow_up(self, to):
        return self.resume(to=to, brief=Brief("follow_up", shortfall(self.run), said="And more"))

    def merge(self):
        return self._open(runs.MergeRequested())

    def repair(self):
        """Of a merge that has met a fault."""
        brief, base = Brief("repair", self.run.merge.reason), self._moved_base(self.checkpoint.head)
        return self.resume(to=self.run.spec.plan.builder.name, brief=brief, base=base)

    def resume_after_a_merge_by_hand(self):
        return self.resume(base=self._moved_base(self.checkpoint.head))

    def enqueue(self):
        self.record(queue.RunQueued("run_1", 2), "supervisor")
        return self

    def dequeue(self):
        return self._open(queue.RunDequeued(None if has_begun(self.run) else self._moved_base()))

    def withdraw(self):
        for event in (runs.RunEnding("killed", "a person"), runs.RunHalted()):
            self.record(event, "supervisor")
        self.record(runs.RunFinished("killed", "a person"), "supervisor")
        return self

    def _open(self, opening):
        """One that the supervisor refuses leaves the run as it is."""
        if not supervisor.refusal(self.run, opening):
            self.record(opening, "supervisor")
        return self

    def _moved_base(self, joins=None):
        return spec.Base("main", f"base{self._fresh()}", "main", joins=joins)

    def _markers(self):
        return self.choose((), ("NEWS",)) if self.run.spec.place.base.joins else ()

    def _finish(self, actor, effect):
        # An effect that an ending has overtaken may still report, or be cancelled.
        if not duties_of(self.run).halting or self.choose(False, True):
            for event in getattr(self, type(effect).__name__)(effect):
                self.record(
                    with_address(event, effect), "supervisor" if isinstance(event, runs.Interim) else actor
                )

    def _supervise(self):
        step = supervisor.next_step(duties_of(self.run), cancelled=True)
        assert step != steps.Wait("run"), "the run and its supervisor wait for each other"
        for event in [runs.ProcessEnded(p.pid) for p in step.processes] if self.run.processes else [step]:
            self.record(event, "supervisor")

    def _fresh(self):
        self._counter += 1
        return self._counter

    def _edited(self):
        return Checkpoint(f"tree{self._fresh()}", self.checkpoint.head, DiffStat(1))

    def FindPrograms(self, step):
        return [runs.ProgramsChecked(step.of)]

    def PrepareWorktree(self, step):
        return [
            runs.WorktreeReady(self.choose(self.checkpoint, self._edited()), not self.run.worktree_exists)
        ]

    def TakeInBase(self, step):
        merged = replace(self._edited(), head=f"merge{self._fresh()}")
        return [runs.BaseTakenIn(merged, self.choose(("NEWS",), ()))]

    def RunCommand(self, step):
        code, where = self.choose(0, 1, 1, None, 127), (step.phase, step.purpose, step.name, step.command)
        pid = self._fresh()
        return [
            runs.ProcessStarted(pid, "identity", ("sh",), "command", step.phase),
            runs.ProcessEnded(pid, code),
            phases.CommandFinished(*where, code, "output", "file", 1, self.checkpoint),
        ]

    def RunCheck(self, step):
        where = (step.phase, step.purpose, step.check.name, step.check.command)
        after = step.checkpoint if step.check.group else self.choose(step.checkpoint, self._edited())
        return [
            phases.CommandFinished(*where, self.choose(0, 1, None, 127), "output", "file", 1, after, True)
        ]

    def RunTests(self, step):
        def command(tree):
            new = (
                {"t::new": "failed" if tree == "new_tests" else "passed"}
                if tree in ("work", "new_tests")
                else {}
            )
            usual, others = (
                {"t::old": "passed"} | new,
                ({"t::old": "failed"} | new, {"t::old": "passed"}, new),
            )
            return self.choose(
                reported(usual), *map(reported, others), reported(None, 1), reported(None, 127)
            )

        if step.tree == "baseline":
            red = [test for each in step.reds if each.checkpoint == step.checkpoint for test in each.tests]
            self._provers[step.round] = Prover(
                command, forms(rerun=self.choose(frozenset(), None)), step.excuses, red
            )
        return [self._provers[step.round].run(step.phase, step.tree, step.rows)]

    def SettleCommand(self, step):
        return [runs.CommandSettled(self.checkpoint)]

    def BeginTurn(self, step):
        agent = self.run.spec.plan.phase(step.phase).agent
        return [phases.TurnRequested(step.phase, agent, step.brief, self.checkpoint)]

    def OpenSession(self, step):
        opened = sessions.SessionOpened(
            f"s{self._fresh()}",
            "model",
            bool(step.session_id) and self.choose(True, False),
            bool(step.fallback),
        )
        started = runs.ProcessStarted(self._fresh(), "identity", ("agent",), "agent", step.phase)
        refused, broken = sessions.TurnEnded("error"), sessions.TurnEnded("died", protocol_fault=True)
        return [started, self.choose(opened, refused, broken, broken)]

    def SendPrompt(self, step):
        return [sessions.PromptSent("prompt")]

    def Listen(self, step):
        def reply(**fields):
            envelope = {"status": "success", "summary": "done", "approved": True} | fields
            return [sessions.UsageReported(Usage(100)), sessions.TurnEnded("completed", json.dumps(envelope))]

        def request(kind, subject):
            return [sessions.PermissionRequested(f"r{self._fresh()}", (Action(kind, subject),))]

        def refused(cause, **reset):
            return [sessions.TurnEnded("error", detail=cause, refusal=Refusal(cause, at=self.now, **reset))]

        return self.choose(
            reply(),
            reply(status="fail"),
            reply(approved=False),
            reply(keeps_behaviour=True),
            reply(tests_changed=[{"test": "t::old", "reason": "Asked for"}]),
            [sessions.TurnEnded("completed", "no envelope")],
            [sessions.ToolStarted(f"t{self._fresh()}", "Execute")],
            [sessions.AgentAsked(f"r{self._fresh()}", "Which?")],
            request("write", "/worktree/a.txt"),
            request("write", "/checkout/a.txt"),
            request("command", "git push"),
            *([sessions.TurnEnded(ending, detail="why")] for ending in ("died", "error", "silent")),
            *map(refused, ("rate_limit", "outage", "auth", "conversation", "conversation")),
            refused("rate_limit", retry_after_s=2),
            refused("quota", resets_at=self.now + 60_000),
            refused("quota", resets_at=self.now - 1),
        )

    def CheckWrites(self, step):
        undone = self.choose((), (Change(".foundry/config.toml", "modified"),))
        after = self.choose(self._edited(), step.before)
        return [phases.WritesChecked(step.phase, after, undone=undone, markers=self._markers())]

    def RunGates(self, step):
        ok = self.choose(True, False)
        results = tuple(GateResult(gate.gate, ok, (Check("item", ok),)) for gate in step.gates)
        return [phases.GatesRun(step.phase, results, step.now)]

    def Commit(self, step):
        if markers := self._markers():
            return [phases.CommitAttempted(step.phase, "refused", step.checked, markers=markers)]
        outcome = self.choose("committed", "nothing", "rewritten", "drifted", "refused")
        committed = Checkpoint(step.checked.tree, f"commit{self._fresh()}", step.checked.stat)
        after = {"committed": committed, "rewritten": self._edited(), "drifted": self._edited()}
        return [phases.CommitAttempted(step.phase, outcome, after.get(outcome, step.checked), step.message)]

    def AwaitAnswer(self, step):
        answer = self.choose((True,), (False,), (False, "Not like this"), (False, "", "timeout"))
        return [runs.QuestionAnswered(step.question, *answer)]

    def Merge(self, step):
        faults = (runs.MergeRefused(f"it met {fault}", fault) for fault in ("conflict", "red", None))
        return [self.choose(runs.Merged("main", step.accepted.head), *faults)]

    def AwaitReset(self, step):
        early = (queue.RunWoken(by, step.wait_ms // 2) for by in ("person", "clock"))
        return [self.choose(queue.RunWoken("clock", step.wait_ms), *early)]

    def RemoveWorktree(self, step):
        return [runs.WorktreeRemoved()]
