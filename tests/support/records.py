"""Hand-built runs, for testing what reads the log."""

from msgspec.structs import replace

from foundry.events import phase, run, session
from foundry.events.record import Record
from foundry.events.spec import (
    AgentPhase,
    Base,
    Budget,
    CommandPhase,
    CommitPhase,
    Place,
    Plan,
    RunSpec,
    Settings,
)
from foundry.events.upcast import Upcaster
from foundry.events.values import Action, Brief, Change, Check, Checkpoint, DiffStat, GateResult, Usage

RUN = "run_4k7m2q9x"
START = 1_800_000_000_000
HOUR = 3_600_000
CLEAN = Checkpoint("t0", "a" * 40)
EDITED = Checkpoint("t1", "a" * 40, DiffStat(2, 14, 3))
COMMITTED = Checkpoint("t1", "b" * 40, DiffStat(2, 14, 3))
PHASES = (
    AgentPhase(name="build", agent="builder"),
    CommandPhase(name="test", command="pytest -q", feedback_to="build"),
    CommitPhase(name="commit", message="{{ build.commit_message }}"),
)
SPENT = Usage(1000, 200, usd=0.25)


class RunBuilder:
    """Starts a run. Each later event comes a second after the last, unless `after` says otherwise.

    Events without an address get that of the phase that was last started.
    """

    def __init__(self, phases=PHASES, request="Add a --verbose flag", warnings=(), fork=None, **settings):
        self.records = []
        self.checkpoint = CLEAN
        self._phase = None
        self._upcaster = Upcaster()
        place = Place("/repo", f"/worktrees/{RUN}", f"foundry/{RUN}", Base("main", CLEAN.head, "main"))
        plan = Plan("build-test", tuple(phases), settings=Settings(**settings))
        self.add(run.RunStarted(RunSpec(RUN, request, plan, place, warnings=warnings, fork=fork)))
        self.add(run.WorktreeReady(CLEAN))

    def add(self, *events, after=1000):
        for event in events:
            at = self.records[-1].at + after if self.records else START
            self.records += self._upcaster.upcast([Record(RUN, len(self.records) + 1, at, "run", event)])
        return self

    def cut(self, seq):
        """Drops the later events, as a crash would have."""
        self._upcaster = Upcaster()
        unaddressed = [
            replace(each, event=replace(each.event, round=0, turn=0)) for each in self.records[:seq]
        ]
        self.records = self._upcaster.upcast(unaddressed)
        return self

    def start(self, name, resumed=False):
        self._phase = name
        return self.add(phase.PhaseStarted(name, self.checkpoint, resumed))

    def finish(self, status="success", detail="", evidence=""):
        return self.add(phase.PhaseFinished(self._phase, status, detail, evidence))

    def request(self, cause="task", interrupted=False):
        brief = Brief(cause, interrupted=interrupted)
        return self.add(phase.TurnRequested(self._phase, "builder", brief, self.checkpoint))

    def prompt(self, text="Do it", model="sonnet"):
        return self.add(session.SessionOpened("s1", model), session.PromptSent(text))

    def turn(self, cause="task", usage=SPENT, ending="completed", model="sonnet"):
        self.request(cause).prompt(model=model)
        if usage is not None:
            self.add(session.UsageReported(usage))
        return self.add(session.TurnEnded(ending))

    def command(self, exit_code=0, excerpt=""):
        name = self._phase
        return self.add(
            phase.CommandFinished(
                name, "phase", name, "pytest -q", exit_code, excerpt, "/out/1.log", 900, self.checkpoint
            )
        )

    def end(self, status, detail="", wind_down=(), after=1000):
        self.add(run.RunEnding(status, detail), after=after)
        return self.add(run.RunHalted(), *wind_down, run.RunFinished(status, detail), after=5)

    def resume(self, after=HOUR):
        return self.add(run.RunResumed(Budget(), interactive=True), after=after)


def repaired_run(say=lambda words: words, **settings):
    """An accepted run with a denial, an undone write, a red test and its repair. `say` alters its text."""
    built = RunBuilder(request=say("Add a --verbose flag"), warnings=(say("Edits are left out"),), **settings)
    envelope = {
        "status": "success",
        "summary": say("Added the flag"),
        "tests_removed": [{"test": say("test_quiet"), "reason": say("obsolete")}],
    }
    gates = (GateResult("changes_made", True, (Check(say("cli.py"), True, say("modified")),)),)
    built.start("build").request().prompt(say("Add the flag"), say("sonnet")).add(
        session.AgentSpoke(say("Looking")),
        session.ToolStarted("t1", say("Edit"), say("cli.py")),
        session.ToolFinished("t1", True),
        session.ToolStarted("t2", "Execute", say("git push")),
        session.PermissionRequested("p1", (Action("command", say("git push")),)),
        run.QuestionAsked("p1", "build", "permission", say("Run git push?"), (say("once"),)),
        run.QuestionAnswered("p1", False, say("not yet")),
        session.RequestDecided("p1", False, say("not yet")),
        session.ToolFinished("t2", False, say("denied")),
        session.UsageReported(SPENT),
        session.TurnEnded("completed", say("Done")),
        phase.WritesChecked(
            "build", EDITED, (Change(say("cli.py"), "modified"),), (Change(say("ci/x"), "added"),), "c" * 10
        ),
    )
    built.checkpoint = EDITED
    judged = phase.EnvelopeParsed("build", envelope), phase.GatesRun("build", gates, EDITED)
    built.turn("boundary").add(*judged).finish()
    red = say("FAILED test_cli.py::test_verbose\n1 failed, 8 passed")
    built.start("test").command(1, red).finish("fail", say("pytest -q exited 1"), red)
    built.add(phase.FeedbackSent("test", "build", red))
    built.start("build").turn("feedback").add(*judged).finish()
    built.start("test").command().finish()
    built.start("commit").add(
        phase.CommitAttempted("commit", "committed", COMMITTED, say("Add a flag"))
    ).finish()
    return built.end("accepted", say("Every phase passed."))


GROUPED = (
    AgentPhase(name="build", agent="builder"),
    CommandPhase(name="lint", command="ruff .", feedback_to="build", group="checks"),
    CommandPhase(name="types", command="mypy", feedback_to="build", group="checks"),
    AgentPhase(name="style", agent="reviewer", feedback_to="build", group="checks"),
    AgentPhase(name="safety", agent="reviewer", feedback_to="build", group="checks"),
    CommitPhase(name="commit", message="Done"),
)


class Member:
    """Gives events the address of one round, for phases that run side by side."""

    def __init__(self, name, round):
        self.name, self.round, self.turn = name, round, 0

    def does(self, *events):
        return [replace(event, round=self.round, turn=self.turn) for event in events]

    def start(self, resumed=False):
        return self.does(phase.PhaseStarted(self.name, EDITED, resumed))

    def finish(self, status="success", detail="", evidence="", stopped=False):
        return self.does(phase.PhaseFinished(self.name, status, detail, evidence, stopped))

    def request(self, agent="reviewer", interrupted=False):
        self.turn += 1
        return self.does(
            phase.TurnRequested(self.name, agent, Brief("task", interrupted=interrupted), EDITED)
        )

    def prompt(self, model="sonnet"):
        return self.does(
            session.SessionOpened(f"s-{self.name}", model), session.PromptSent(f"Do {self.name}")
        )

    def launch(self, command):
        output = f"/out/{self.name}.log"
        return self.does(run.ProcessStarted(self.round, "", (command,), "run", self.name, output))

    def exit(self, code, said="", rewrote=()):
        name, output = self.name, f"/out/{self.name}.log"
        finished = phase.CommandFinished(
            name, "phase", name, name, code, said, output, 900, EDITED, False, rewrote
        )
        # The end of a process need have no address.
        return [run.ProcessEnded(self.round, code), *self.does(finished)]


def in_a_group(**settings):
    """A run whose build is over and whose group has just started, with that group's members."""
    built, build = RunBuilder(GROUPED, **settings), Member("build", 1)
    built.add(*build.start(), *build.request("builder"), *build.prompt())
    built.add(*build.does(session.UsageReported(SPENT), session.TurnEnded("completed")), *build.finish())
    members = [Member(each.name, round) for round, each in enumerate(GROUPED[1:5], 2)]
    for member in members:
        built.add(*member.start(), after=1)
    return built, *members
