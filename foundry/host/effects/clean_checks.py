"""Commands in clean checkouts, where nothing is left of what an agent installed, built or ignored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from foundry.config.detect import Project, other_projects
from foundry.config.packages import commands_of, root_commands
from foundry.events.record import AnyEvent
from foundry.events.run import ProcessRole, Warned
from foundry.events.spec import CommandPhase
from foundry.events.values import Checkpoint, Command
from foundry.host.check_queue import run_check
from foundry.host.commands import Ran, execute
from foundry.host.context import RunContext
from foundry.host.effects.worktree import settle_check
from foundry.host.environment import CommandEnvironment, Invocation
from foundry.rules.commands import SETUP_TIMEOUT_S
from foundry.rules.steps import InCheckout, RunCheck
from foundry.system.threads import in_thread
from foundry.text import printable
from foundry.workspace.git import Git
from foundry.workspace.proof.clean_checkout import CleanCheckout
from foundry.workspace.proof.trees import Tree

if TYPE_CHECKING:
    from foundry.host.effects.proof import Prover

REWRITES_NAMED = 20


@dataclass
class Checkout:
    """`project` has its own commands. `done` names the phases whose commands have run in it."""

    folder: CleanCheckout
    environment: CommandEnvironment
    project: Project | None = None
    done: set[str] = field(default_factory=set)


class Checkouts:
    """The clean checkouts in which one piece of `work` on one `base` is judged. Each is made on first use.

    `lane` tells those of a member of a group from those of the others.
    """

    def __init__(
        self, context: RunContext, base: str, work: Checkpoint, lane: str = "", *, merging: bool = False
    ) -> None:
        self.context, self.base, self.work = context, base, work
        self._lane, self._merging, self._settings = lane, merging, context.spec.plan.settings
        self.prover: Prover | None = None
        self.git = Git(Path(context.spec.place.checkout), (context.lock_fd,))
        self.base_tree, self.work_tree = Tree(self.git, base), Tree(self.git, work.tree)
        self._open: dict[str, Checkout] = {}
        self._other_projects: tuple[str, ...] | None = None

    async def prepare(self, label: str, content: Checkpoint, effect: InCheckout) -> Checkout | Ran:
        """The checkout after its setup and the earlier commands, or else the command that failed."""
        checkout = await self._checkout(label, content)
        checkout.environment.write_context(effect.results)
        if checkout.project is None:
            project = await in_thread(
                commands_of, checkout.environment.path, self._settings, await self.other_projects()
            )
            if project.setup and (failure := await self._set_up(checkout, project.setup, effect.phase)):
                return failure
            checkout.project = project
        for check in effect.earlier:
            if check.name not in checkout.done:
                ran = await self.run(checkout, check, effect.phase, "check")
                # The other trees are there for their tests, and need not satisfy a linter.
                if ran.exit_code != 0 and label == "work" and not check.optional:
                    return ran
        return checkout

    async def run(self, checkout: Checkout, check: CommandPhase, phase: str | None, role: ProcessRole) -> Ran:
        call = Invocation(self.command_of(checkout, check), role, phase, check.timeout_s, check.sandbox)

        async def attempt() -> Ran:
            await in_thread(checkout.folder.restore_tracked)
            return await self.execute(checkout, call)

        ran = await run_check(self.context, attempt, lambda ran: check.recheck and ran.exit_code != 0)
        checkout.done.add(check.name)
        return ran

    async def execute(self, checkout: Checkout, call: Invocation) -> Ran:
        call = call._replace(role="merge") if self._merging else call
        return await execute(self.context, checkout.environment, call)

    def command_of(self, checkout: Checkout, check: CommandPhase) -> Command:
        assert checkout.project
        return checkout.project.test or check.command if check.named == "test" else check.command

    async def other_projects(self) -> tuple[str, ...]:
        """The folders of projects that the work touches, and that the base's commands would not cover."""
        if self._other_projects is None:
            self._other_projects = ()
            package = self._settings.package_folder
            may_matter = package or "test" in root_commands(self._settings).detected
            if may_matter and (changed := await in_thread(self.base_tree.differences, self.work_tree)):
                work = await self._checkout("work", self.work)
                self._other_projects = await in_thread(
                    other_projects, work.environment.path, changed, package
                )
        return self._other_projects

    async def close(self, *labels: str) -> list[Warned]:
        """Removes some, or all. One that cannot be removed changes no outcome."""
        warnings = []
        with trio.CancelScope(shield=True):
            for label in [label for label in self._open if label in labels or not labels]:
                folder = self._open.pop(label).folder
                await self.context.processes.end_all_in(folder.path)
                try:
                    await in_thread(folder.remove)
                except OSError as error:
                    warnings.append(f"{folder.path} could not be removed: {error}. Delete it by hand.")
        return [Warned(text) for text in warnings]

    async def _checkout(self, label: str, content: Checkpoint) -> Checkout:
        if label not in self._open:
            context, place = self.context, self.context.spec.place
            folder = CleanCheckout(place, context.store, self._lane + label, context.lock_fd)
            where = context.environment_in(folder.scratch_git, folder.private)
            self._open[label] = Checkout(folder, where)
            # The worktree's submodules have the base's commits, and any that the work moved them to.
            source = Path(place.checkout if self._merging else place.worktree)
            await in_thread(folder.create, content, context.spec.plan.settings.copy, source, self.base)
        return self._open[label]

    async def _set_up(self, checkout: Checkout, setup: Command, phase: str | None) -> Ran | None:
        """A registry can fail for a moment, and that must neither blame the work nor count as evidence."""
        for _ in range(2):
            ran = await self.execute(checkout, Invocation(setup, "check", phase, SETUP_TIMEOUT_S))
            if ran.exit_code in (0, None):
                break
        return None if ran.exit_code == 0 else ran


async def checkouts_for(
    context: RunContext, check: CommandPhase, work: Checkpoint
) -> tuple[Checkouts, list[Warned]]:
    """Checks share their checkouts while the content stays the same. A member of a group has its own."""
    lane, warnings = lane_of(check), list[Warned]()
    if lane not in context.checkouts or context.checkouts[lane].work.tree != work.tree:
        warnings = await context.close_checkouts(lane)
        context.checkouts[lane] = Checkouts(context, context.spec.place.base.commit, work, lane)
    return context.checkouts[lane], warnings


def lane_of(check: CommandPhase) -> str:
    return f"{check.name}-" if check.group else ""


async def run_named_command(context: RunContext, effect: RunCheck) -> list[AnyEvent]:
    check, checkpoint, rewrote = effect.check, effect.checkpoint, list[str]()
    checkouts, warnings = await checkouts_for(context, check, checkpoint)
    prepared = await checkouts.prepare("work", checkpoint, effect)
    if isinstance(prepared, Ran):
        ran = prepared
        await context.close_checkouts(lane_of(check))
    else:
        ran = await checkouts.run(prepared, check, effect.phase, "command")
        if check.group:
            rewrote = await in_thread(prepared.folder.edited)
        elif await in_thread(_take_edits, context, prepared, checkpoint):
            put_back, checkpoint = await settle_check(context, check.name)
            warnings += put_back
    named = tuple(context.masker.text(printable(path)) for path in rewrote[:REWRITES_NAMED])
    return [*warnings, replace(ran.as_event(effect, check.name, checkpoint), clean=True, rewrote=named)]


def _take_edits(context: RunContext, checkout: Checkout, judged: Checkpoint) -> bool:
    """A formatter's edits are work. If the worktree has moved on meanwhile, the commit will check it anew."""
    edited = checkout.folder.edited()
    if not edited or context.worktree.snapshot().tree != judged.tree:
        return False
    checkout.folder.copy_to(context.worktree.path, edited)
    return True
