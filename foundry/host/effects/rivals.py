"""The effect that tries a run's work on the new tests of its rivals."""

from functools import partial
from pathlib import Path

from foundry.events.record import AnyEvent
from foundry.events.run import RivalsTried, RivalTests
from foundry.events.values import Checkpoint, command_line
from foundry.host.context import RunContext
from foundry.host.effects.clean_checks import Checkouts
from foundry.host.effects.proof import Prover
from foundry.rules.steps import RunTests, TryRivals
from foundry.system.threads import in_thread
from foundry.workspace.git import Git
from foundry.workspace.proof.forms import forms_between
from foundry.workspace.proof.results import unit_of
from foundry.workspace.proof.trees import Tree


async def try_rivals(context: RunContext, effect: TryRivals) -> list[AnyEvent]:
    passed, events = [], list[AnyEvent]()
    for rival in effect.rivals:
        tree = await in_thread(partial(_with_tests_of, context, effect, rival))
        content = Checkpoint(tree, effect.checkpoint.head)
        checkouts = Checkouts(context, context.spec.place.base.commit, content, "rival-", merging=True)
        try:
            step = RunTests(None, effect.check, effect.earlier, content, effect.results, "work")
            attempt = await Prover(checkouts).attempt(step, rival.tests or None)
        finally:
            events += await checkouts.close()
        seen = [attempt.results.tests.get(test) == "passed" for test in rival.tests]
        if all(seen) if seen else not attempt.is_red:
            passed.append(rival.run)
    return [*events, RivalsTried(tuple(passed))]


def _with_tests_of(context: RunContext, effect: TryRivals, rival: RivalTests) -> str:
    """This is the base form of the proof, with the rival in the place of the base."""
    git = Git(Path(context.spec.place.checkout), (context.lock_fd,))
    theirs, ours = Tree(git, rival.commit), Tree(git, effect.checkpoint.tree)
    forms = forms_between(theirs, ours, command_line(effect.check.command), set(map(unit_of, rival.tests)))
    return ours.edited(forms.base_form, modes_from=theirs)
