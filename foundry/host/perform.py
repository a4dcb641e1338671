"""Carrying out one step. Whatever happens in it comes back as events."""

from collections.abc import Sequence
from typing import assert_never

import trio

from foundry.errors import describe
from foundry.events.record import AnyEvent
from foundry.events.run import MergeRefused, StepFailed, Warned
from foundry.host import checks, clean_checks, committing, halting, inbox, merging, preparing, turns
from foundry.host.announcing import announce
from foundry.host.site import Site
from foundry.rules import steps


async def perform(site: Site, work: steps.Work, scope: trio.CancelScope) -> Sequence[AnyEvent]:
    try:
        with scope:
            done = await _carry_out(site, work)
            events = done if isinstance(done, list) else [done]
            with trio.CancelScope(shield=True):  # The work is done, and must be recorded.
                notices = map(Warned, map(site.masker.text, site.worktree.take_notices()))
                return [*notices, *await preparing.list_changes(site, events), *events]
    except Exception as error:
        return [StepFailed(type(work).__name__, site.masker.text(describe(error)))]
    # A finished run has no ending that would keep its rules from asking for these again.
    if isinstance(work, steps.RemoveWorktree):
        return [StepFailed(type(work).__name__, "it was stopped")]
    return [MergeRefused("the merge was stopped")] if isinstance(work, steps.Merge) else []


async def _carry_out(site: Site, work: steps.Work) -> AnyEvent | list[AnyEvent]:  # noqa: C901 (a table)
    match work:
        case steps.FindPrograms():
            return await preparing.find_programs(site, work)
        case steps.PrepareWorktree():
            return await preparing.prepare_worktree(site, work)
        case steps.RunCommand():
            return await checks.run_command(site, work)
        case steps.RunCheck():
            return await clean_checks.run_named_command(site, work)
        case steps.RunTests():
            from foundry.host.proving import run_tests  # Its parsers would slow the start of every run.

            return await run_tests(site, work)
        case steps.SetPlanAside():
            return await preparing.set_plan_aside(site, work)
        case steps.RunGates():
            return await checks.run_gates(site, work)
        case steps.SettleCommand():
            return await checks.settle_command(site, work)
        case steps.BeginTurn():
            # A repair is judged in new checkouts, even if it changes nothing.
            warnings = await clean_checks.close_checkouts(site) if work.brief.cause == "feedback" else []
            return [*warnings, *await turns.begin_turn(site, work)]
        case steps.OpenSession():
            return await turns.open_session(site, work)
        case steps.SendPrompt():
            return await turns.send_prompt(site, work)
        case steps.Listen():
            return await turns.listen(site, work)
        case steps.CheckWrites():
            return await turns.check_writes(site, work)
        case steps.Commit():
            return await committing.commit(site, work)
        case steps.AwaitAnswer():
            return await inbox.await_answer(site, work)
        case steps.Merge():
            return await merging.merge(site, work)
        case steps.RemoveWorktree():
            return await preparing.remove_worktree(site, work)
        case steps.CancelWork():
            return await halting.cancel_work(site)
        case steps.KillTrees():
            return await halting.kill_trees(site, work)
        case steps.Announce():
            return await announce(site, work)
        case steps.Release():
            await site.aclose()
            return []
    assert_never(work)
