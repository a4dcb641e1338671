"""Deciding how a run that is in the log goes on: by a resume, a repair, or its turn in the queue."""

from pathlib import Path

from msgspec.structs import replace

from foundry.api.planning import Flags, check_budget, local_plan, require_same_phases, sandbox_for
from foundry.config.catalog import Catalog, load_catalog
from foundry.config.request import clean_text
from foundry.config.resolve import override
from foundry.errors import FoundryError, UsageError
from foundry.events.log import Log
from foundry.events.queue import RunDequeued
from foundry.events.run import Merged, MergeRefused, MergeRequested, RunResumed
from foundry.events.spec import AgentPhase, Base, Plan, ProofSettings, RunSpec, Sandbox
from foundry.events.store import Store
from foundry.events.values import COMPLETE, Brief, Checkpoint
from foundry.queue.state import QueueState
from foundry.rules.machines import replay
from foundry.rules.run import Run, evolve, has_begun, shortfall, was_stopped
from foundry.rules.supervisor import refusal
from foundry.workspace import attachments
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository, place_today
from foundry.workspace.worktree import Worktree


def plan_resume(
    repository: Repository, run: Run, flags: Flags, text: str = "", to: str | None = None
) -> RunResumed:
    """`text` is a follow-up, for the phase `to`."""
    resumed = _resumed(repository, run, flags)
    if said := clean_text(text, "follow-up"):
        resumed = replace(
            resumed, to=_hearer(run.spec.plan, to), brief=Brief("follow_up", shortfall(run), said=said)
        )
    elif text or to:
        raise UsageError('The follow-up is empty. Say what should change, as in `foundry resume RUN "TEXT"`.')
    # A run that cannot resume at all is refused for that reason, by the supervisor.
    if not refusal(run, resumed):
        resumed = replace(resumed, base=_base_today(repository, run))
        if resumed.attachments and not said and run.finish and run.finish.status in COMPLETE:
            raise UsageError("No agent would see the attachment. Add a follow-up that says what it is for.")
        check_budget(evolve(run, resumed))
    return resumed


def plan_again(repository: Repository, run: Run, flags: Flags) -> RunResumed:
    """A resume that no person is there for. A run that asked nobody before asks nobody now."""
    resumed = _resumed(repository, run, flags._replace(asks=flags.asks and run.conditions.interactive))
    check_budget(evolve(run, resumed))
    return resumed


def plan_repair(repository: Repository, run: Run, flags: Flags) -> RunResumed:
    name, base, refused = run.spec.id, run.spec.place.base, run.merge
    if not (isinstance(refused, MergeRefused) and refused.fault and base.target):
        raise UsageError(
            f"{name} has nothing to repair. That needs a merge that met a conflict or a red check."
        )
    if (builder := run.spec.plan.builder) is None:
        raise UsageError(f"No agent of {name} may write, so it cannot be repaired. {refused.reason}")
    joins = (
        Git(repository.checkout).commit_of(f"refs/heads/{run.spec.place.branch}") or run.work.checkpoint.head
    )
    moved = Base(base.target, repository.base(base.target).commit, base.target, joins=joins)
    resumed = replace(
        _resumed(repository, run, flags), to=builder.name, brief=Brief("repair", refused.reason), base=moved
    )
    check_budget(evolve(run, resumed))
    return resumed


def plan_answer(
    repository: Repository,
    run: Run,
    flags: Flags,
    answers: tuple[str, ...],
    brief: Brief | None,
    base: Base | None,
) -> RunResumed:
    """For what a pull request calls for. Without a brief, the branch is only proven again."""
    builder = run.spec.plan.builder
    if brief and builder is None:
        raise UsageError(f"No agent of {run.spec.id} may write, so its pull request cannot be repaired.")
    to = builder.name if builder and brief else None
    resumed = replace(_resumed(repository, run, flags), to=to, brief=brief, base=base, answers=answers)
    check_budget(evolve(run, resumed))
    return resumed


def plan_dequeue(store: Store, log: Log, run: Run) -> RunDequeued:
    repository = Repository(Path(place_today(run.spec.place, store).checkout), store)
    base = None if _is_placed(repository, run) else _starting_base(repository, log, run)
    return RunDequeued(base, sandbox_today(repository, run.spec))


def plan_merge(repository: Repository, run: Run, only: str | None) -> MergeRequested:
    plan = local_plan(repository, run.spec) if run.is_foreign else None
    return MergeRequested(sandbox_today(repository, run.spec), only, plan)


def sandbox_today(repository: Repository, spec: RunSpec) -> Sandbox:
    catalog = _readable_catalog(repository, spec)
    return sandbox_for(repository, spec.place, (catalog or spec.plan).settings.sandbox)


def _resumed(repository: Repository, run: Run, flags: Flags) -> RunResumed:
    plan, budget = run.spec.plan, run.account.budget
    if run.is_foreign:
        plan = local_plan(repository, run.spec)
        require_same_phases(run.spec, plan)
        budget = plan.settings.budget
    budget = flags.budget(budget)
    is_needed = budget.usd or flags.harness or flags.model or run.is_foreign
    catalog = (
        load_catalog(repository.checkout, run.spec.place.folder)
        if is_needed
        else _readable_catalog(repository, run.spec)
    )
    agents = override(plan, catalog, flags.harness, flags.model).agents if catalog else {}
    return RunResumed(
        budget=budget,
        interactive=flags.interactive,
        # The plan is frozen, so today's prices are read only for a dollar budget or another model.
        prices=catalog.settings.prices if catalog and is_needed else {},
        proof=None if plan.settings.proof else ProofSettings(),
        sandbox=sandbox_for(repository, run.spec.place, (catalog or plan).settings.sandbox),
        provider_wait_s=flags.provider_wait_s(catalog) if catalog else None,
        agents={name: agent for name, agent in agents.items() if agent != plan.agents[name]},
        attachments=attachments.examine(flags.attach, run.spec.attachments),
        plan=plan if run.is_foreign else None,
    )


def _hearer(plan: Plan, to: str | None) -> str:
    names = [phase.name for phase in plan.phases if isinstance(phase, AgentPhase)]
    if not names:
        raise UsageError(
            f"The pipeline {plan.pipeline} has no agent to read a follow-up. Resume without one."
        )
    if to is not None and to not in names:
        raise UsageError(
            f"--to must name an agent's phase, and {to!r} is none. Name one of: {', '.join(names)}."
        )
    return to or (plan.builder.name if plan.builder else names[-1])


def _is_placed(repository: Repository, run: Run) -> bool:
    """A crash can leave a worktree that the log has not heard of."""
    return has_begun(run) or worktree_of(repository, run).was_begun()


def _base_today(repository: Repository, run: Run) -> Base | None:
    """A new base for a run that never left the queue, or into whose branch a person has merged its target."""
    if not _is_placed(repository, run):
        with repository.store.open_log() as log:
            return _starting_base(repository, log, run) if run.terms else None
    place, git = run.spec.place, Git(repository.checkout)
    if not was_stopped(run) and worktree_of(repository, run).is_merging():
        raise UsageError(f"A `git merge` is under way in {place.worktree}. Commit or abort it, then resume.")
    tip = git.commit_of(f"refs/heads/{place.branch}")
    if run.base_to_take_in or tip in (None, run.work.checkpoint.head) or not place.base.target:
        return None
    target = git.commit_of(f"refs/heads/{place.base.target}")
    common = git.lookup("merge-base", tip, target) if tip and target else None
    if not common or common in (tip, place.base.commit) or not git.contains(common, place.base.commit):
        return None
    return Base(place.base.ref, common, place.base.target, joins=run.work.checkpoint.head)


def _starting_base(repository: Repository, log: Log, run: Run) -> Base:
    base, after = run.spec.place.base, run.terms.after if run.terms else None
    queue = QueueState(repository.store, log)
    if hold := queue.by_chain(after):
        raise UsageError(
            hold.reason or f"{run.spec.id} builds on {after}, which has not ended. Wait for that."
        )
    before = queue.outcome_of(after) if after else None
    if before and before.commit and not before.merged:
        return Base(base.ref, before.commit, base.target, after=before.id)
    # HEAD meant the branch or the commit that it was on then.
    ref = (
        base.target if base.ref in ("HEAD", "@") else None if base.ref.startswith(("HEAD", "@")) else base.ref
    )
    today, git = repository.base(ref) if ref else base, Git(repository.checkout)
    # Work lands on a local branch, which a base such as `origin/main` lags until a push.
    if before and before.commit and not git.contains(today.commit, before.commit):
        target = git.commit_of(f"refs/heads/{base.target}")
        if (target and git.contains(target, before.commit)) or _lags_the_forge(git, log, before.id, today):
            return Base(base.ref, before.commit, base.target, after=before.id)
    return today


def _lags_the_forge(git: Git, log: Log, run: str, base: Base) -> bool:
    merge = replay(log.read(run)).run.merge
    if not (isinstance(merge, Merged) and merge.on_forge):
        return False
    return not (git.commit_of(merge.commit) and git.contains(base.commit, merge.commit))


def worktree_of(repository: Repository, run: Run) -> Worktree:
    spec, store = run.spec, repository.store
    return Worktree(place_today(spec.place, store), spec.plan.settings, store, spec.id)


def is_untouched(repository: Repository, run: Run, left: Checkpoint | None = None) -> bool:
    """Whether nobody has changed its worktree or branch since they were `left`, by default by the run."""
    worktree, left = worktree_of(repository, run), left or run.work.checkpoint
    try:
        worktree.require_ours(branch_too=True)
        if worktree.is_present():
            now = worktree.snapshot()
            return (now.tree, now.head) == (left.tree, left.head)
        return Git(repository.checkout).commit_of(f"refs/heads/{run.spec.place.branch}") in (None, left.head)
    except FoundryError:
        return False


def _readable_catalog(repository: Repository, spec: RunSpec) -> Catalog | None:
    """A run can go on while its configuration is broken. It then keeps the keys that it had."""
    try:
        return load_catalog(repository.checkout, spec.place.folder)
    except UsageError:
        return None
