"""The effects that make a run's worktree, keep its protected files as they are, and remove it."""

from collections.abc import Callable, Iterator
from functools import partial

import trio

from foundry.config.harnesses import in_worktree, locate
from foundry.config.installed import advice, missing_helper
from foundry.events.phase import PlanSetAside
from foundry.events.record import AnyEvent
from foundry.events.run import (
    BaseTakenIn,
    FilesChanged,
    ProgramsChecked,
    Warned,
    WorktreeReady,
    WorktreeRemoved,
)
from foundry.events.spec import AgentPhase, CommandPhase, Phase, Plan
from foundry.events.values import Change, Checkpoint, Command
from foundry.host.context import RunContext
from foundry.rules.boundary import Boundary
from foundry.rules.steps import FindPrograms, PrepareWorktree, RemoveWorktree, SetPlanAside, TakeInBase
from foundry.system.threads import in_thread
from foundry.text import printable
from foundry.workspace.environment.programs import missing_programs
from foundry.workspace.proof.clean_checkout import erase_abandoned
from foundry.workspace.worktree import TurnWrites

FILES_LISTED = 5000


async def find_programs(context: RunContext, effect: FindPrograms) -> ProgramsChecked:
    plan, folder = context.spec.plan, context.environment.path
    ahead = plan.phases[effect.position :]
    needed = plan.agent_phases_from(effect.position)
    harnesses = dict.fromkeys(plan.agents[phase.agent].harness for phase in needed)
    missing: list[str] = []
    if effect.of == "agents":
        path = context.environ.get("PATH")
        for harness in harnesses:
            is_there = in_worktree(harness) or locate(harness, folder, path)
            if lack := missing_helper(harness, path) if is_there else advice(harness, path):
                missing.append(". ".join(lack))
    else:
        env = await context.environment.variables()
        agents = [(harness.command[:1], False) for harness in harnesses if in_worktree(harness)]
        for command, may_be_created in dict.fromkeys([*agents, *_commands(plan, ahead)]):
            search = partial(missing_programs, command, env, folder, may_be_created=may_be_created)
            missing += await in_thread(search)
    return ProgramsChecked(effect.of, tuple(dict.fromkeys(missing)))


def _commands(plan: Plan, ahead: tuple[Phase, ...]) -> Iterator[tuple[Command, bool]]:
    """Each command that must run, and whether something before it might yet write its script."""
    after_work = False
    for phase in ahead:
        if isinstance(phase, CommandPhase):
            if not phase.optional:
                yield phase.command, after_work and phase.named is None
            after_work = True
        elif isinstance(phase, AgentPhase):
            after_work |= plan.agents[phase.agent].writes != ()
            yield from ((gate.run, after_work) for gate in phase.gates if gate.run)


async def prepare_worktree(context: RunContext, effect: PrepareWorktree) -> list[AnyEvent]:
    context.processes.keepers.start()
    created = not await in_thread(context.worktree.is_present)
    if effect.unchecked and not created:
        await in_thread(context.worktree.end_turn, Boundary(()), effect.unchecked)
    ready = WorktreeReady(await in_thread(context.worktree.create, effect.start), created)
    if created and effect.start and effect.start.head != ready.checkpoint.head:
        rebuilt = f"The worktree was rebuilt on the new commits of {context.spec.place.branch}."
        earlier = f"They win wherever the run's uncommitted work (tree {effect.start.tree[:10]}) conflicts."
        return [Warned(f"{rebuilt} {earlier}"), ready]
    return [ready]


async def take_in_base(context: RunContext, effect: TakeInBase) -> BaseTakenIn:
    checkpoint, conflicts = await in_thread(context.worktree.take_in_base, effect.message)
    return BaseTakenIn(checkpoint, named(context, conflicts))


def named(context: RunContext, paths: list[str]) -> tuple[str, ...]:
    """As an event may hold them."""
    return tuple(context.masker.text(printable(path)) for path in paths[:FILES_LISTED])


async def set_plan_aside(context: RunContext, effect: SetPlanAside) -> PlanSetAside:
    paths, checkpoint = await in_thread(context.worktree.set_plan_aside, effect.artifacts, effect.before)
    return PlanSetAside(named(context, paths), str(context.worktree.plan), checkpoint)


async def list_changes(context: RunContext, events: list[AnyEvent]) -> list[FilesChanged]:
    """The run's changed paths, if an effect that came back with `events` has moved its content."""
    checkpoint = next((each.checkpoint for each in reversed(events) if hasattr(each, "checkpoint")), None)
    if checkpoint is None or checkpoint.tree == context.listed_tree:
        return []
    is_first, context.listed_tree = context.listed_tree is None, checkpoint.tree
    if is_first and not checkpoint.stat.files:
        return []
    with trio.CancelScope(shield=True):  # The effect is done, and must be recorded.
        changes = await in_thread(context.worktree.changes, context.spec.place.base.commit, checkpoint.tree)
    return [FilesChanged(tuple(Change(context.masker.text(c.path), c.kind) for c in changes[:FILES_LISTED]))]


async def remove_worktree(context: RunContext, effect: RemoveWorktree) -> WorktreeRemoved:
    await in_thread(erase_abandoned, context.store)
    return WorktreeRemoved(await in_thread(context.worktree.remove, effect.save))


async def guard_protected(context: RunContext) -> tuple[list[Warned], Checkpoint]:
    """For before content is taken as it stands: an agent's background job can write after its turn."""
    return await _put_back(context, context.worktree.guard)


async def settle_check(context: RunContext, name: str) -> tuple[list[Warned], Checkpoint]:
    return await _put_back(context, context.worktree.settle_check, name)


async def _put_back(
    context: RunContext, settle: Callable[[Boundary], TurnWrites], *who: str
) -> tuple[list[Warned], Checkpoint]:
    writes = await in_thread(settle, Boundary(None, context.spec.plan.settings.protected))
    return [Warned(context.masker.text(text)) for text in writes.warnings(*who)], writes.checkpoint
