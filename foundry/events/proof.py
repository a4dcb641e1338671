"""Events of the proof: each run of the test command, and the verdict on them all."""

from typing import Literal

from foundry.events.values import Checkpoint, Command, RoundEvent, Value

# `baseline` and `base` are both the base. The first may be remembered from another run; the second is fresh.
Tree = Literal["baseline", "work", "base_form", "base", "new_tests"]
Seen = Literal["passed", "failed", "absent", "unloaded", "skipped", "emptied", "missing"]
Judgement = Literal["holds", "fails", "untested", "base_red", "unjudged"]
DoubtKind = Literal[
    "changed", "removed", "unmovable", "untested", "gutted", "flaky", "base_broke", "base_red", "no_tests"
]

RED: tuple[Seen, ...] = ("failed", "absent", "unloaded")
# The id of the row that stands for the command's own exit code.
COMMAND = "the test command"


class Row(Value, frozen=True, omit_defaults=True):
    """All that is known of a test: what was seen of it on each tree, oldest first.

    It is `absent` if it failed only for want of a name or module, `unloaded` if its file or the command
    broke before it ran, and `emptied` if it passed with nothing left in it. A `unit` is a file, package or
    target, and a `written` test is known by its syntax alone.

    `edited` marks a test that the change wrote, `suspect` one whose base form must be run, and `was_red` one
    that failed on these same files in an earlier round. `excuse` is the builder's reason for breaking it, and
    `covered` means that it could not be run in its base form because of another test that has an excuse.
    """

    kind: Literal["test", "unit", "command", "written"] = "test"
    baseline: Seen = "missing"
    work: tuple[Seen, ...] = ()
    base_form: tuple[Seen, ...] = ()
    base: tuple[Seen, ...] = ()
    new_tests: tuple[Seen, ...] = ()
    edited: bool = False
    suspect: bool = False
    was_red: bool = False
    excuse: str = ""
    covered: bool = False


class Group(Value, frozen=True):
    """The `count` tests that share a row, and the first of their ids. This is what keeps events small."""

    row: Row
    count: int
    tests: tuple[str, ...]


class Reading(Value, frozen=True):
    """What the syntax of the change says.

    `only_adds`: no test, helper or setting of the base was touched. `asserts`: a test that it wrote may
    assert something. `stranded`: it wrote one that has no place on the base. `unmovable` are
    edited inline tests that have no base form, and `gutted` the run's own red tests that a repair weakened.
    `helpers` are the first changed files that were taken for test code, though they hold no test.
    """

    only_adds: bool = True
    asserts: bool = False
    stranded: bool = False
    unmovable: tuple[str, ...] = ()
    gutted: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()


class TestsRun(RoundEvent, frozen=True, tag="tests_run"):
    """The test command ran in a clean checkout of `tree`, for all tests or `only` so many.

    Unless `set_up`, `command` is the setup or earlier command that failed instead. A `remembered` baseline
    was not run again. `fault` says why the results prove nothing, and `failures` has the first tests that
    failed, with their messages. `table` holds everything that the proof has seen so far. `lack` tells what a
    red baseline has missed of the user's checkout.
    """

    phase: str | None
    tree: Tree
    command: Command
    exit_code: int | None
    excerpt: str = ""
    output: str = ""
    only: int | None = None
    set_up: bool = True
    remembered: bool = False
    setup_ms: int = 0
    duration_ms: int = 0
    fault: str = ""
    counts: dict[str, int] = {}
    failures: dict[str, str] = {}
    table: tuple[Group, ...] = ()
    reading: Reading = Reading()
    lack: str = ""


class Excuse(Value, frozen=True):
    """A test of the base that the builder changed or removed on purpose."""

    test: str
    reason: str


class Proof(Value, frozen=True):
    """What the tests showed. A list names 100 tests at most, and its count has them all.

    `shown` says that some test, or without `per_test` results the command, fails without the change.
    `keeps_behaviour` is the builder's claim.
    """

    per_test: bool = False
    base_passed: int = 0
    newly_passing: tuple[str, ...] = ()
    keeps_behaviour: bool = False
    already_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    excused: tuple[Excuse, ...] = ()
    doubts: tuple[str, ...] = ()
    shown: bool = False
    newly_passing_count: int = 0
    already_failing_count: int = 0


class Doubt(Value, frozen=True):
    kind: DoubtKind
    text: str


class TestsJudged(RoundEvent, frozen=True, tag="tests_judged"):
    """The verdict of phase `name` on the run's content, from the `tests_run` events before it.

    The work `holds`, with or without `doubts`, or it `fails`, or it is `untested` and the builder is asked
    for a test. With `base_red` it fails but so does the base, and `unjudged` is no fault of the work.
    `excerpt` is from the most telling run, and `output` is the file with all that it printed.
    """

    phase: str | None
    name: str
    outcome: Judgement
    detail: str
    evidence: str = ""
    proof: Proof = Proof()
    doubts: tuple[Doubt, ...] = ()
    excerpt: str = ""
    output: str = ""


class Red(Value, frozen=True):
    """Tests that failed on `checkpoint`. `own` are those of them that the base does not have."""

    checkpoint: Checkpoint
    tests: tuple[str, ...]
    own: tuple[str, ...]


class Findings(Value, frozen=True):
    """What the proof carries from round to round, and into a fork.

    `verdict` is the latest, which was on the tree `judged`.

    `built`: a builder changed files. `asked`: it was asked for a test. `claimed_late`: it said that the work
    keeps behaviour, but not in its first report. `doubts` are those that no later round can clear.
    """

    built: bool = False
    asked: bool = False
    claimed_late: bool = False
    reds: tuple[Red, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    verdict: TestsJudged | None = None
    judged: str = ""
