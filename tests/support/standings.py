"""Hand-built runs that are queued, paused, followed up, repaired or ranked."""

from msgspec.structs import replace

from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.events import phase, proof, queue, run, session
from foundry.events.spec import Agent, Attachment, Budget, Contest, Rival
from foundry.events.values import Brief, Refusal
from foundry.projections import fold
from foundry.projections.summary import Summary
from tests.support.records import COMMITTED, EDITED, HOUR, RUN, RunBuilder

WAIT = 2 * HOUR + 300_000
PROVEN = proof.Proof(True, 41, ("test_verbose",), shown=True, newly_passing_count=1)
RIVALS = (RUN, "run_second00", "run_third000")
ATTEMPTS = tuple(Rival(name, {}) for name in RIVALS)


def builder(harness="claude", model=None):
    return {"builder": Agent("builder", "build", BUILTIN_HARNESSES.get(harness, harness), model=model)}


def begun(harness="claude", model=None, request="Add a --verbose flag", **spec):
    """A run with a builder. `spec` has further fields of its first event's."""
    built = RunBuilder(request=request)
    first = built.records[0]
    plan = replace(first.event.spec.plan, agents=builder(harness, model))
    started = replace(first.event, spec=replace(first.event.spec, plan=plan, **spec))
    built.records[0] = replace(first, event=started)
    return built


def summarised(built, **changes):
    return replace(fold(Summary(), built.records), **changes)


def renamed(built, name):
    """Its records, as those of the run `name`."""
    first, *rest = (replace(record, run=name) for record in built.records)
    return [replace(first, event=replace(first.event, spec=replace(first.event.spec, id=name))), *rest]


def queued(after=None, **given):
    return begun(**given).cut(1).add(queue.RunQueued("batch", 2, after=after), after=0)


def paused(detail="You have used your quota.", **given):
    built, refusal = begun(**given), Refusal("quota")
    built.start("build").request().prompt().add(session.TurnEnded("error", detail=detail, refusal=refusal))
    built.add(queue.RunPausing("claude", refusal, detail), run.RunHalted())
    built.add(phase.PhaseFinished("build", "fail", "", "", True))
    return built.add(queue.RunPaused(built.records[-1].at + 1000 + WAIT, WAIT))


def worked(built, shown=PROVEN, detail="1 new test fails without this change.", cause="task", **turn):
    """Takes a run from its builder's turn to its end."""
    built.checkpoint = EDITED
    built.start("build").turn(cause, **turn).finish().start("test")
    if shown:
        built.add(proof.TestsJudged("test", "test", "holds", detail, proof=shown))
    built.finish().start("commit").add(phase.CommitAttempted("commit", "committed", COMMITTED)).finish()
    return built.end("unproven" if shown and shown.doubts else "accepted", detail)


def failed(cause, detail="It went wrong.", **given):
    built = begun(**given).start("build").turn(ending="error")
    return built.add(run.RunEnding("failed", detail, cause), run.RunFinished("failed", detail, cause))


def follow_up(built, said, after=HOUR, attach=(), **fields):
    attachments = tuple(Attachment(name, "image/png", "/tmp/shot.png") for name in attach)
    brief = Brief("follow_up", said=said)
    event = run.RunResumed(Budget(), True, to="build", brief=brief, attachments=attachments, **fields)
    return built.add(event, after=after)


def ranked(ranking=RIVALS, why="it has the smaller diff", **given):
    built = worked(begun(contest=Contest("build", ATTEMPTS), **given))
    return built.add(run.RivalsRanked(ranking, why)) if ranking else built


def eventful(say=lambda words: words):
    """A run with every event of waits, follow-ups, repairs and rivals. `say` alters its text."""
    built = queued(say("run_before00"), contest=Contest("build", ATTEMPTS))
    built.add(queue.RunDequeued(), after=HOUR).add(run.WorktreeReady(EDITED))
    built.start("build").request().prompt().add(session.TurnEnded("error", detail="429"))
    built.add(queue.RunPausing(say("claude"), Refusal("rate_limit"), say("Slow down")), run.RunHalted())
    built.add(phase.PhaseFinished("build", "fail", "", "", True))
    built.add(queue.RunPaused(built.records[-1].at + 1000 + WAIT, WAIT))
    built.add(queue.RunWoken("person", 90_000), after=90_000).start("build", resumed=True).request()
    built.add(session.SessionDropped("builder", say("Prompt is too long")))
    built.prompt().add(session.TurnEnded("completed")).finish()
    worked(built).add(
        run.TrialRequested(tuple(run.RivalTests(each, "c" * 40, ("test_x",)) for each in RIVALS[1:])),
        run.RivalsTried(RIVALS[2:]),
        run.RivalsRanked((RIVALS[1], RUN, RIVALS[2]), say("it has the smaller diff")),
    )
    follow_up(built, say("Call it --loud"), attach=[say("shot.png")], agents=builder("codex", say("gpt")))
    worked(built, cause="follow_up").add(run.MergeRequested(), run.MergeRefused("conflict", "conflict"))
    built.add(run.RunResumed(Budget(), True, to="build", brief=Brief("repair")))
    built.add(run.BaseTakenIn(EDITED, (say("cli.py"),))).start("build").turn("repair")
    built.add(phase.WritesChecked("build", EDITED, (), (), markers=(say("cli.py"),))).turn("markers").finish()
    built.start("commit").add(phase.CommitAttempted("commit", "refused", EDITED, markers=(say("cli.py"),)))
    return built.finish("fail", "the commit was refused").end("rejected", "commit: the commit was refused")
