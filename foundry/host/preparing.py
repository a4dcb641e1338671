"""The steps that make a run's workplace, and take it away."""

from collections.abc import Iterator
from functools import partial

from foundry.config.harnesses import in_worktree, install_advice, locate
from foundry.events.phase import PlanSetAside
from foundry.events.record import AnyEvent
from foundry.events.run import FilesChanged, ProgramsChecked, Warned, WorktreeReady, WorktreeRemoved
from foundry.events.spec import AgentPhase, CommandPhase, Phase, Plan
from foundry.events.values import Change, Checkpoint, Command
from foundry.host.site import Site
from foundry.rules.ahead import agent_phases_ahead
from foundry.rules.steps import FindPrograms, PrepareWorktree, RemoveWorktree, SetPlanAside
from foundry.system.threads import in_thread
from foundry.text import printable
from foundry.workspace.environment.programs import missing_programs
from foundry.workspace.proof.clean_checkout import erase_abandoned

FILES_LISTED = 5000


async def find_programs(site: Site, step: FindPrograms) -> ProgramsChecked:
    plan = site.spec.plan
    ahead = plan.phases[step.position :]
    needed = agent_phases_ahead(plan, step.position)
    harnesses = dict.fromkeys(plan.agents[phase.agent].harness for phase in needed)
    missing: list[str] = []
    if step.of == "agents":
        for harness in harnesses:
            if not (in_worktree(harness) or locate(harness, site.bench.path, site.environ.get("PATH"))):
                missing.append(
                    f"The agent program `{harness.command[0]}` was not found. {install_advice(harness)}"
                )
    else:
        env = await site.bench.environment()
        agents = [(harness.command[:1], False) for harness in harnesses if in_worktree(harness)]
        for command, may_be_created in dict.fromkeys([*agents, *_commands(plan, ahead)]):
            search = partial(missing_programs, command, env, site.bench.path, may_be_created=may_be_created)
            missing += await in_thread(search)
    return ProgramsChecked(step.of, tuple(dict.fromkeys(missing)))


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


async def prepare_worktree(site: Site, step: PrepareWorktree) -> list[AnyEvent]:
    site.processes.keepers.start()
    created = not await in_thread(site.worktree.is_present)
    ready = WorktreeReady(await in_thread(site.worktree.create, step.start), created)
    if created and step.start and step.start.head != ready.checkpoint.head:
        rebuilt = f"The worktree was rebuilt on the new commits of {site.spec.place.branch}."
        earlier = f"They win wherever the run's uncommitted work (tree {step.start.tree[:10]}) conflicts."
        return [Warned(f"{rebuilt} {earlier}"), ready]
    return [ready]


async def set_plan_aside(site: Site, step: SetPlanAside) -> PlanSetAside:
    paths, checkpoint = await in_thread(site.worktree.set_plan_aside, step.artifacts, step.before)
    shown = tuple(site.masker.text(printable(path)) for path in paths)
    return PlanSetAside(shown, str(site.worktree.plan), checkpoint)


async def list_changes(site: Site, events: list[AnyEvent]) -> list[FilesChanged]:
    """The run's changed paths, if a step that came back with `events` has moved its content."""
    checkpoint: Checkpoint | None = getattr(events[-1], "checkpoint", None) if events else None
    if checkpoint is None or checkpoint.tree == site.listed_tree:
        return []
    is_first, site.listed_tree = site.listed_tree is None, checkpoint.tree
    if is_first and not checkpoint.stat.files:
        return []
    changes = await in_thread(site.worktree.changes, site.spec.place.base.commit, checkpoint.tree)
    return [FilesChanged(tuple(Change(site.masker.text(c.path), c.kind) for c in changes[:FILES_LISTED]))]


async def remove_worktree(site: Site, step: RemoveWorktree) -> list[AnyEvent]:
    worktree, events = site.worktree, list[AnyEvent]()
    await in_thread(erase_abandoned, site.store)
    saved = await in_thread(worktree.remove, step.save)
    if worktree.kept.exists():
        events.append(
            Warned(f"Files that only the worktree had are kept in {printable(str(worktree.kept))}.")
        )
    if checkout := await in_thread(worktree.borrower):
        events.append(Warned(f"{site.spec.place.branch} is kept, because it is checked out in {checkout}."))
    return [*events, WorktreeRemoved(saved)]
