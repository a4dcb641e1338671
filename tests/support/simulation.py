"""A run played out on the pure rules alone, with a chooser standing in for agents, commands and people."""

import json

from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events import spec
from foundry.events.record import Record
from foundry.events.values import Action, Change, Check, Checkpoint, DiffStat, GateResult, Usage
from foundry.host.effects import with_address
from foundry.rules import steps, supervisor
from foundry.rules.machines import Machines
from foundry.rules.run import duties_of
from tests.support.proofs import Prover, forms, reported

HARNESS = spec.Harness("scripted", "droid", ("agent",))
AGENTS = {
    "builder": spec.Agent("builder", "build", HARNESS),
    "reviewer": spec.Agent("reviewer", "review", HARNESS, writes=()),
}
PLACE = spec.Place("/checkout", "/worktree", "foundry/run_1", spec.Base("main", "base", "main"))
MOST_EVENTS = 20_000


def run_spec(*pipeline, interactive=True, **settings):
    return spec.RunSpec(
        "run_1", "Do it", spec.Plan("p", pipeline, AGENTS, spec.Settings(**settings)), PLACE, interactive
    )


def _has_one_test_at_most(members):
    return sum(getattr(each, "named", None) == "test" for each in members) < 2


@st.composite
def run_specs(draw):
    pipeline = []
    for index in range(draw(st.integers(1, 5))):
        agents = [phase.name for phase in pipeline if isinstance(phase, spec.AgentPhase)]
        common = {
            "name": f"p{index}",
            "optional": draw(st.sampled_from([False, False, True])),
            "feedback_to": draw(st.sampled_from([None, *agents])),
            "feedback_retries": draw(st.integers(0, 2)),
        }
        gates = draw(st.sampled_from([(), (spec.Gate("changes_made"),)]))
        kinds = [
            spec.AgentPhase(agent="builder", gates=gates, retries=draw(st.integers(0, 2)), **common),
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
    return run_spec(
        *pipeline,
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

    def record(self, event, actor):
        self.machines.apply(event)
        self.records.append(Record("run_1", len(self.records) + 1, 1000 * len(self.records), actor, event))

    def play(self, stop=lambda: None):
        """To the finish. `stop()` may give an ending that comes from outside."""
        while not self.run.finish:
            assert len(self.records) < MOST_EVENTS, "the run does not end"
            if not self.run.ending and (ending := stop()):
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

    def resume(self):
        self.record(runs.RunResumed(spec.Budget(), self.run.conditions.interactive), "supervisor")
        return self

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
        )

    def CheckWrites(self, step):
        undone = self.choose((), (Change(".foundry/config.toml", "modified"),))
        return [phases.WritesChecked(step.phase, self.choose(self._edited(), step.before), undone=undone)]

    def RunGates(self, step):
        ok = self.choose(True, False)
        results = tuple(GateResult(gate.gate, ok, (Check("item", ok),)) for gate in step.gates)
        return [phases.GatesRun(step.phase, results, step.now)]

    def Commit(self, step):
        outcome = self.choose("committed", "nothing", "rewritten", "drifted", "refused")
        committed = Checkpoint(step.checked.tree, f"commit{self._fresh()}", step.checked.stat)
        after = {"committed": committed, "rewritten": self._edited(), "drifted": self._edited()}
        return [phases.CommitAttempted(step.phase, outcome, after.get(outcome, step.checked), step.message)]

    def AwaitAnswer(self, step):
        answer = self.choose((True,), (False,), (False, "Not like this"), (False, "", "timeout"))
        return [runs.QuestionAnswered(step.question, *answer)]

    def Merge(self, step):
        return [self.choose(runs.Merged("main", step.accepted.head), runs.MergeRefused("conflict"))]

    def RemoveWorktree(self, step):
        return [runs.WorktreeRemoved()]
