"""The runs of the test command that the proof asks for, each in a clean checkout of its tree."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from itertools import count, islice

import trio
from msgspec.structs import replace

from foundry.events.proof import COMMAND, Reading, TestsRun
from foundry.events.record import AnyEvent
from foundry.events.run import ProcessRole, Warned
from foundry.events.spec import ProofSettings
from foundry.events.values import Checkpoint, Command, command_line
from foundry.host.check_queue import holding, run_check
from foundry.host.commands import Ran, lack_of, with_refusal
from foundry.host.context import RunContext
from foundry.host.effects.clean_checks import Checkout, Checkouts, checkouts_for
from foundry.host.environment import Invocation
from foundry.rules.steps import RunTests
from foundry.system.threads import in_thread
from foundry.text import encodable, shortened
from foundry.workspace.proof.baselines import Attempt, Baseline
from foundry.workspace.proof.forms import Forms, forms_between, gutted
from foundry.workspace.proof.results import Results, name_of, unit_of
from foundry.workspace.proof.runners import Recorder
from foundry.workspace.proof.table import Table
from foundry.workspace.proof.trees import Tree
from foundry.workspace.sandbox.refusals import REFUSED
from foundry.workspace.user_checkout import copy_sources

FAILURES_TOLD = 20
ID_LENGTH = 250
# A new test may hang on the base, since that can be the bug. It gets this many times what the suite took.
PATIENCE, LEAST_PATIENCE_S = 10, 60
_MAKE_DID_NOTHING = re.compile(
    r"^g?make: (?:\W(?:test|check)\w*\W is up to date|Nothing to be done for \W(?:test|check)\w*\W)\.\s*\Z",
    re.M,
)


async def run_tests(context: RunContext, effect: RunTests) -> list[AnyEvent]:
    checkouts, warnings = await checkouts_for(context, effect.check, effect.checkpoint)
    if effect.tree == "baseline":
        checkouts.prover = Prover(checkouts)
    assert checkouts.prover, "every proof begins with its baseline"
    ran = await checkouts.prover.run(effect)
    if effect.tree == "baseline":
        # An agent may work for an hour before the base is wanted again, and then it must be fresh.
        warnings += await checkouts.close("base")
    if ran.lack and ran.counts.get("passed") and not ran.remembered:
        warnings.append(Warned(f"Part of the suite fails on the base, and so guards nothing. {ran.lack}"))
    return [*warnings, ran]


def _attempt_of(ran: Ran) -> Attempt:
    return Attempt(ran.command, ran.exit_code, ran.excerpt, ran.output)


class Prover:
    """One proof, from its baseline to its last run. It holds each test's results, which no event could."""

    _table: Table
    _baseline: Baseline
    _base_command: Command
    _forms: Forms

    def __init__(self, checkouts: Checkouts) -> None:
        self._checkouts, self._context = checkouts, checkouts.context
        self._settings = self._context.spec.plan.settings.proof or ProofSettings()
        self._reading = Reading()
        self._contents: dict[str, Checkpoint] = {"base": Checkpoint(checkouts.base, checkouts.base)}
        self._contents["work"] = checkouts.work
        self._first_of_work: Attempt | None = None
        self._suite_ms: int | None = None

    async def passes_at_once(self, effect: RunTests) -> bool:
        """For a merge, which needs no baseline unless something is red. If so, this is its first run."""
        self._first_of_work = await self.attempt(effect, None)
        return not self._first_of_work.is_red

    async def run(self, effect: RunTests) -> TestsRun:
        only, remembered = None, False
        if effect.tree == "baseline":
            attempt, remembered = await self._take_baseline(effect)
            self._table, self._base_command = await in_thread(Table, attempt), attempt.command
        elif self._suite_ms is None:
            async with trio.open_nursery() as nursery:
                # Parsing large test files takes a while, and needs nothing from the suite.
                nursery.start_soon(in_thread, self._read_change)
                attempt = self._first_of_work or await self.attempt(effect, None)
            self._first_of_work, self._suite_ms = None, attempt.duration_ms
            if attempt.set_up:
                await in_thread(self._read_work, effect, attempt)
        else:
            attempt, only = await self._later_run(effect)
        return await in_thread(self._event, effect, attempt, only, remembered)

    async def _take_baseline(self, effect: RunTests) -> tuple[Attempt, bool]:
        context, settings = self._context, self._context.spec.plan.settings
        commands = [settings.setup, *(check.command for check in (*effect.earlier, effect.check))]
        others = await self._checkouts.other_projects()
        configuration = (
            self._checkouts.base,
            commands,
            others,
            self._settings.junit,
            self._settings.detected,
            settings.package,
            settings.sandbox,
            effect.check.sandbox,
            context.worktree.sparse_patterns(),
        )
        copies = await in_thread(copy_sources, self._checkouts.git.folder, settings.copy)
        baseline = await in_thread(Baseline, context.store, configuration, context.environ, copies)
        self._baseline = baseline
        if attempt := context.baselines.get(baseline.key):
            return attempt, True
        async with holding(context, baseline.lock_file):
            shared = await in_thread(baseline.load)
            attempt = shared or await self.attempt(effect, None)
            # A run that took it from the cache would not hear of the refusal.
            if not shared and REFUSED not in attempt.excerpt:
                await in_thread(baseline.save, attempt)
            baseline.lock_file.unlink()
        if attempt.set_up:
            context.baselines[baseline.key] = attempt
        return attempt, shared is not None

    def _read_change(self) -> None:
        self._forms = self._forms_between(self._checkouts.base_tree, self._checkouts.work_tree)

    def _read_work(self, effect: RunTests, attempt: Attempt) -> None:
        forms, work = self._forms, self._checkouts.work_tree
        # A detected command is a runner setting too, and the work can change what is detected.
        if attempt.command != self._base_command:
            self._forms = forms = dataclasses.replace(forms, rerun=None)
        red_here = {test for red in effect.reds if red.checkpoint.tree == work.name for test in red.tests}
        self._table.begin_work(attempt, forms, lambda test: bool(red_here) and self._shown(test) in red_here)
        self._table.excuse(effect.excuses)
        self._reading = Reading(
            only_adds=forms.rerun == frozenset(),
            asserts=forms.asserts,
            stranded=forms.stranded,
            unmovable=tuple(map(self._shown, forms.unmovable[:FAILURES_TOLD])),
            gutted=tuple(map(self._shown, self._gutted(effect, attempt)[:FAILURES_TOLD])),
            helpers=tuple(map(self._shown, forms.helpers[:FAILURES_TOLD])),
        )

    def _forms_between(self, old: Tree, new: Tree) -> Forms:
        return forms_between(old, new, command_line(self._base_command), self._table.units)

    def _gutted(self, effect: RunTests, attempt: Attempt) -> list[str]:
        """The run's own tests that were red in an earlier round, and that a repair has put out of action."""
        work, found = self._checkouts.work_tree, list[str]()
        for red in effect.reds:
            then = Tree(self._checkouts.git, red.checkpoint.tree)
            own = list(red.own)
            if COMMAND in red.tests and not attempt.results.tests:
                # Nothing says which test it was, so any that the run wrote and has since dropped will do.
                of_the_base = {loss.test for loss in self._forms.losses}
                dropped = self._forms_between(then, work).losses
                found += [loss.test for loss in dropped if loss.test not in of_the_base]
            elif own:
                found += gutted(own, then.differences(work), then.read, work.read)
                written, passing = self._forms.edited, self._table.passes_under()
                found += [test for test in own if name_of(test) in written - passing]
        return list(dict.fromkeys(found))

    async def _later_run(self, effect: RunTests) -> tuple[Attempt, int | None]:
        table, rows = self._table, effect.rows
        only = None if rows is None else table.ids(effect.tree, rows)
        attempt = await self.attempt(effect, only)
        may_be_missing = effect.tree == "new_tests" and self._reading.stranded
        if rows is not None and not may_be_missing and not table.answers(effect.tree, attempt, rows):
            # A filter that misses a test must not pass for the test's own failure.
            attempt, only = await self.attempt(effect, None), None
        await in_thread(table.add, effect.tree, attempt, None if only is None else rows)
        await in_thread(table.excuse, effect.excuses)
        if effect.tree == "base" and table.contradicts_baseline():
            self._baseline.forget()
        return attempt, None if only is None else len(only)

    async def attempt(self, effect: RunTests, only: Collection[str] | None) -> Attempt:
        label, began = "base" if effect.tree == "baseline" else effect.tree, trio.current_time()
        if label not in self._contents:
            self._contents[label] = await in_thread(self._content, label)
        prepared = await self._checkouts.prepare(label, self._contents[label], effect)
        setup_ms = round((trio.current_time() - began) * 1000)
        if isinstance(prepared, Ran):
            return replace(_attempt_of(prepared), set_up=False, setup_ms=setup_ms)
        once = partial(self._run_once, prepared, effect, only)
        alone = effect.alone or self._settings.serial
        attempt = await run_check(self._context, once, lambda attempt: attempt.is_red, alone=alone)
        if effect.tree == "baseline" and attempt.is_red:
            said = "\n".join([*attempt.results.messages.values(), attempt.excerpt])
            attempt = replace(attempt, lack=await lack_of(self._context, prepared.environment.path, said))
        return replace(attempt, setup_ms=setup_ms)

    def _content(self, label: str) -> Checkpoint:
        checkouts = self._checkouts
        base, work = checkouts.base_tree, checkouts.work_tree
        if label == "base_form":
            return Checkpoint(work.edited(self._forms.base_form, modes_from=base), checkouts.work.head)
        return Checkpoint(base.edited(self._forms.new_tests, modes_from=work), checkouts.base)

    async def _run_once(self, checkout: Checkout, effect: RunTests, only: Collection[str] | None) -> Attempt:
        folders = (checkout.environment.git.scratch / f"results-{number}" for number in count())
        unused = next(folder for folder in folders if not folder.exists())
        recorder = Recorder(unused, checkout.environment.path, self._settings.junit, checkout.folder.private)
        command, timeout_s = self._checkouts.command_of(checkout, effect.check), effect.check.timeout_s
        if effect.tree == "base_form":
            command = self._base_command
        if effect.tree == "new_tests" and timeout_s and self._suite_ms is not None:
            timeout_s = min(timeout_s, max(PATIENCE * self._suite_ms / 1000, LEAST_PATIENCE_S))
        await in_thread(checkout.folder.restore_tracked)
        env = await in_thread(recorder.prepare, await checkout.environment.variables(), only)
        role: ProcessRole = "command" if effect.tree == "work" else "check"
        call = Invocation(command, role, effect.phase, timeout_s, effect.check.sandbox, env)
        ran = await self._checkouts.execute(checkout, call)
        results = await in_thread(recorder.read)
        # A message may have been cut in the middle of a secret.
        masker = self._context.masker
        results.messages = {test: masker.before_cut(message) for test, message in results.messages.items()}
        if not results.runners and _MAKE_DID_NOTHING.search(ran.excerpt):
            results.fault = "make took its target for a file and ran nothing, so list it under .PHONY"
        if path := await in_thread(self._in_users_checkout, command, results):
            results.fault = f"it tests {path}, which is in your own checkout, so make that path relative"
        if results.messages:
            ran = await with_refusal(self._context, ran, "\n".join(results.messages.values()))
        return replace(_attempt_of(ran), results=results, duration_ms=ran.duration_ms)

    def _in_users_checkout(self, command: Command, results: Results) -> str | None:
        """An absolute path would have every tree judged by the user's own files."""
        top, tracked = self._checkouts.git.folder, self._checkouts.base_tree.entries
        words = re.findall(r"""[^\s'"=:;&|()]+""", command_line(command))
        folders, units = set(filter(os.path.isdir, words)), set(map(unit_of, results.tests))
        for path in sorted(filter(os.path.isabs, folders | units)):
            inside = os.path.relpath(os.path.realpath(path), top)
            holds_tracked = path in folders and any(each.startswith(f"{inside}/") for each in tracked)
            if inside == "." or inside in tracked or holds_tracked:
                return path
        return None

    def _event(self, effect: RunTests, attempt: Attempt, only: int | None, remembered: bool) -> TestsRun:
        results, mask = attempt.results, self._context.masker.text
        failures = islice(results.messages.items(), FAILURES_TOLD)
        return TestsRun(
            phase=effect.phase,
            tree=effect.tree,
            command=attempt.command,
            exit_code=attempt.exit_code,
            excerpt="" if remembered else mask(attempt.excerpt),
            output=attempt.output,
            only=only,
            set_up=attempt.set_up,
            remembered=remembered,
            setup_ms=0 if remembered else attempt.setup_ms,
            duration_ms=0 if remembered else attempt.duration_ms,
            fault=mask(results.fault),
            counts={"passed": 0, **Counter(results.tests.values())} if results.runners else {},
            failures={self._shown(test): message for test, message in failures},
            table=self._table.groups(self._shown),
            reading=self._reading,
            lack=attempt.lack,
        )

    def _shown(self, test: str) -> str:
        return shortened(self._context.masker.text(encodable(test)), ID_LENGTH, lambda _: "...")
