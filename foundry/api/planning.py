"""Deciding all that a new run will do. Every mistake surfaces here, before anything is created."""

import os
import secrets
import tempfile
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypedDict

from msgspec.structs import replace

from foundry.config.branches import branch_name
from foundry.config.catalog import Catalog, load_catalog
from foundry.config.phases import COMMAND_GATE
from foundry.config.request import Task, check_request, clean_text
from foundry.config.resolve import override, resolve
from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.events.run import RunImported, RunStarted
from foundry.events.spec import (
    Budget,
    Contest,
    Place,
    Plan,
    ProofSettings,
    Rival,
    RunSpec,
    Sandbox,
    Settings,
)
from foundry.events.store import Store
from foundry.rules.fork import checkpoints_of, fork_at, with_nothing_checked
from foundry.rules.machines import replay
from foundry.rules.run import Run, actors_of, evolve
from foundry.system.desktop import in_ci
from foundry.workspace import attachments
from foundry.workspace.agent_files import ignored_agent_files
from foundry.workspace.gates import BUILTIN_GATES
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository
from foundry.workspace.sandbox import choose

PROVIDER_WAIT_S, PROVIDER_WAIT_IN_CI_S = 12 * 3600, 600
MAX_ATTEMPTS = 16

Paths = Sequence[str | os.PathLike[str]]


class Choices(TypedDict, total=False):
    """What `Foundry.prepare` takes beside the request."""

    pipeline: str
    base: str | None
    harness: str | None
    model: str | None
    budget_tokens: int | None
    budget_usd: float | None
    interactive: bool
    attach: Paths
    best_of: int | None
    tries: Sequence[str]
    pr: bool


class Flags(NamedTuple):
    """What the caller chose for one launch. None keeps what is configured, or what the run had."""

    env: Mapping[str, str]
    asks: bool = True
    budget_tokens: int | None = None
    budget_usd: float | None = None
    harness: str | None = None
    model: str | None = None
    attach: Paths = ()
    task_files: tuple[str, ...] = ()

    @property
    def interactive(self) -> bool:
        return self.asks and not in_ci(self.env)

    def budget(self, otherwise: Budget) -> Budget:
        return limits(self.budget_tokens, self.budget_usd, "budget", otherwise)

    def provider_wait_s(self, catalog: Catalog) -> float:
        usual = PROVIDER_WAIT_IN_CI_S if in_ci(self.env) else PROVIDER_WAIT_S
        return usual if catalog.provider_wait_s is None else catalog.provider_wait_s


class Attempt(NamedTuple):
    harness: str | None
    model: str | None


def limits(tokens: int | None, usd: float | None, what: str, otherwise: Budget) -> Budget:
    for name, limit in (("token", tokens), ("dollar", usd)):
        if limit is not None and not 0 < limit < 2**63:
            raise UsageError(f"A {name} {what} must be a number above 0, not {limit}.")
    return Budget(tokens or otherwise.tokens, usd or otherwise.usd)


def check_flags(repository: Repository, flags: Flags) -> None:
    """For flags that apply to many runs, whose mistake is then told once."""
    flags.budget(Budget())
    attachments.examine(flags.attach)
    if flags.harness or flags.model:
        override(Plan("", ()), repository.catalog(), flags.harness, flags.model)


def new_run_id() -> str:
    return f"run_{secrets.token_hex(5)}"


def attempts_of(best_of: int | None, tries: Sequence[str], flags: Flags) -> list[Attempt]:
    """`tries` are each `HARNESS[:MODEL]`. With both, each is tried `best_of` times."""
    if best_of is not None and best_of < 1:
        raise UsageError(f"--best-of takes the number of attempts, which is at least 1, not {best_of}.")
    if tries and (flags.harness or flags.model):
        raise UsageError("--try names each attempt's harness and model. Leave out --harness and --model.")
    if max(len(tries), 1) * (best_of or 1) > MAX_ATTEMPTS:
        raise UsageError(f"At most {MAX_ATTEMPTS} attempts can run at once. Ask for fewer.")
    named = [Attempt(harness, model or None) for harness, _, model in (each.partition(":") for each in tries)]
    return (named or [Attempt(flags.harness, flags.model)]) * (best_of or 1)


def plan_run(
    repository: Repository,
    gates: Collection[str],
    request: str,
    pipeline: str,
    base: str | None,
    flags: Flags,
    attempts: Sequence[Attempt],
) -> RunSpec:
    """The run is the first of `attempts`, and a contest if there are more."""
    run_id, own, catalog = new_run_id(), attempts[0], repository.catalog()
    branch = branch_name(catalog.branch, run_id, request)
    # These only wait for git, so they overlap with each other and with reading the pipeline.
    with ThreadPoolExecutor() as threads:
        placing = threads.submit(repository.place, run_id, base or catalog.base, catalog.worktrees, branch)
        looking = threads.submit(repository.start_warnings, (*flags.task_files, *flags.attach))
        try:
            plan = resolve(catalog, pipeline, gates=gates, harness=own.harness, model=own.model)
        finally:
            # Of two mistakes, that of the repository is told first.
            place = placing.result()
    if (package := plan.settings.package) and not repository.has(f"{place.base.commit}:{package.folder}"):
        raise UsageError(
            f"This run would be about the package {package.folder}, but {place.base.ref} has no such folder. "
            "Commit it, or start from the top of the checkout."
        )
    settings = local_settings(repository, place, plan.settings)
    assert settings.sandbox
    spec = RunSpec(
        id=run_id,
        request=check_request(request),
        plan=replace(plan, settings=settings),
        place=place,
        interactive=flags.interactive,
        warnings=(*looking.result(), *settings.sandbox.warnings),
        attachments=attachments.examine(flags.attach),
    ).with_settings(budget=flags.budget(settings.budget), provider_wait_s=flags.provider_wait_s(catalog))
    check_budget(evolve(None, RunStarted(spec)))
    return _as_contest(spec, catalog, gates, attempts) if attempts[1:] else spec


def plan_untrusted(
    repository: Repository, gates: Collection[str], request: str, pipeline: str, base: str, flags: Flags
) -> RunSpec:
    """By the configuration that `base` holds, whatever is checked out."""
    run_id, commit = new_run_id(), repository.base(base).commit
    with tempfile.TemporaryDirectory(prefix="foundry-base-") as folder:
        tree = Path(folder).resolve() / "tree"
        tree.mkdir()
        git = Git(tree, git_dir=repository.store.root.parent, index=tree.with_name("index"))
        # A sparse clone's patterns would leave the configuration out.
        git.configured("core.sparseCheckout=false").run("read-tree", "--reset", "-u", commit)
        try:
            catalog = load_catalog(repository.checkout, repository.folder, untrusted=tree)
            plan = resolve(catalog, pipeline, gates=gates)
        except UsageError as error:
            raise UsageError(str(error).replace(f"{tree}/", f"{commit[:10]}:")) from error
    place = repository.place(run_id, commit, catalog.worktrees, branch_name(catalog.branch, run_id, request))
    settings = local_settings(repository, place, plan.settings)
    plan = replace(plan, phases=tuple(replace(each, sandbox=True) for each in plan.phases), settings=settings)
    spec = RunSpec(run_id, check_request(request), plan, place, interactive=False, untrusted=True)
    spec = spec.with_settings(merge="never", provider_wait_s=flags.provider_wait_s(catalog))
    check_budget(evolve(None, RunStarted(spec)))
    return spec


def local_settings(repository: Repository, place: Place, configured: Settings) -> Settings:
    """With what only this machine can say."""
    # The user's patterns come last, so that a `!` can leave one out.
    copy = (*ignored_agent_files(repository.checkout, place.folder), *configured.copy)
    return replace(configured, copy=copy, sandbox=sandbox_for(repository, place, configured.sandbox))


def local_plan(repository: Repository, imported: RunSpec) -> Plan:
    """What its pipeline's name means here. A job checks that its own gates are registered."""
    gates = {*BUILTIN_GATES, COMMAND_GATE, *imported.plan.gates_from(0)}
    try:
        catalog = load_catalog(repository.checkout, imported.place.folder)
        plan = resolve(catalog, imported.plan.pipeline, gates=gates)
    except UsageError as error:
        raise UsageError(f"{imported.id} was imported, so it needs its pipeline here: {error}") from error
    return replace(plan, settings=local_settings(repository, imported.place, plan.settings))


def require_same_phases(imported: RunSpec, plan: Plan, count: int | None = None) -> None:
    """The first `count`, or all. What they run may differ."""
    theirs, ours = (
        [(each.name, type(each), each.group, each.optional, getattr(each, "agent", None)) for each in phases]
        for phases in (imported.plan.phases, plan.phases)
    )
    if theirs[:count] != ours[:count]:
        raise UsageError(
            f"{imported.id} was imported, and the pipeline {plan.pipeline} has other phases or agents here "
            f"than it had there ({', '.join(each.name for each in imported.plan.phases)}). "
            "Make them the same, or fork the run from a phase before the difference."
        )


def _as_contest(
    spec: RunSpec, catalog: Catalog, gates: Collection[str], attempts: Sequence[Attempt]
) -> RunSpec:
    plan = spec.plan
    builders = [phase for phase in plan.phases if plan.envelope_of(phase) == "build"]
    if (phase := next(iter(builders), plan.builder)) is None:
        raise UsageError(f"No agent of {plan.pipeline} may write, so attempts cannot be ranked. Run it once.")
    rivals: list[Rival] = []
    for each in attempts:
        agents = resolve(catalog, plan.pipeline, gates=gates, harness=each.harness, model=each.model).agents
        check_budget(evolve(None, RunStarted(replace(spec, plan=replace(plan, agents=agents)))))
        rivals.append(Rival(new_run_id() if rivals else spec.id, agents))
    return replace(spec, contest=Contest(phase.name, tuple(rivals)))


def with_task(spec: RunSpec, task: Task) -> RunSpec:
    return replace(spec, issue=task.issue, warnings=(*spec.warnings, *task.notes))


def for_review(spec: RunSpec) -> RunSpec:
    """Work that goes to a pull request does not land by itself."""
    merge = spec.plan.settings.merge
    return replace(spec, publish=True).with_settings(merge="ask" if merge == "auto" else merge)


def twin_of(spec: RunSpec, request: str, store: Store, template: str | None) -> RunSpec:
    """Another run with the same plan, whose attachments are the copies that `spec` keeps."""
    run_id, contest = new_run_id(), spec.contest
    branch = branch_name(template, run_id, request)
    place = replace(spec.place, worktree=str(Path(spec.place.worktree).with_name(run_id)), branch=branch)
    if contest:
        ids = (run_id, *(new_run_id() for _ in contest.rivals[1:]))
        rivals = (replace(each, id=name) for each, name in zip(contest.rivals, ids, strict=True))
        contest = replace(contest, rivals=tuple(rivals))
    kept = attachments.as_kept(store, spec.id, spec.attachments)
    return replace(
        spec, id=run_id, request=check_request(request), place=place, attachments=kept, contest=contest
    )


def plan_fork(
    repository: Repository,
    records: Sequence[Record],
    phase: str,
    note: str,
    flags: Flags,
    run_id: str | None = None,
) -> RunSpec:
    parent, (fork, base) = replay(records).run, fork_at(records, phase, clean_text(note, "note"))
    if not repository.has(base.commit, *(name for c in checkpoints_of(fork) for name in (c.tree, c.head))):
        raise UsageError(
            f"Git no longer has the checkpoints of {fork.parent} up to {phase!r}. "
            "Fork from an earlier phase, or start anew with `foundry run`."
        )
    run_id, catalog = run_id or new_run_id(), load_catalog(repository.checkout, parent.spec.place.folder)
    branch = branch_name(catalog.branch, run_id, parent.spec.request)
    place = repository.place(run_id, base.commit, catalog.worktrees, branch)
    plan, budget = parent.spec.plan, parent.account.budget
    if is_imported := any(isinstance(each.event, RunImported) for each in records):
        base = replace(base, ref=parent.spec.place.base.ref, target=parent.spec.place.base.target)
    if parent.is_foreign:
        plan = local_plan(repository, parent.spec)
        require_same_phases(parent.spec, plan, len(fork.inherited) + 1)
        budget = plan.settings.budget
    place = replace(place, base=base, folder=parent.spec.place.folder)
    plan, budget = override(plan, catalog, flags.harness, flags.model), flags.budget(budget)
    # Today's prices cover the models that the parent had none for, and under a dollar budget all of them.
    today = catalog.settings.prices
    sandbox = sandbox_for(repository, place, catalog.settings.sandbox)
    spec = RunSpec(
        id=run_id,
        request=parent.spec.request,
        plan=plan,
        place=place,
        interactive=flags.interactive,
        warnings=sandbox.warnings,
        fork=fork,
        attachments=attachments.as_kept(repository.store, fork.parent, parent.spec.attachments),
        follow_ups=parent.spec.follow_ups,
        issue=parent.spec.issue,
    ).with_settings(
        budget=budget,
        prices=today | parent.account.prices | (today if budget.usd else {}),
        proof=plan.settings.proof or ProofSettings(),
        sandbox=sandbox,
        provider_wait_s=flags.provider_wait_s(catalog),
    )
    check_budget(evolve(None, RunStarted(spec)))
    return with_nothing_checked(spec) if is_imported else spec


def plan_rival(
    repository: Repository, lead: Sequence[Record], rival: Rival, env: Mapping[str, str]
) -> RunSpec:
    first = replay(lead).run
    contest = first.spec.contest
    assert contest
    spec = plan_fork(repository, lead, contest.phase, "", Flags(env, first.conditions.interactive), rival.id)
    return replace(
        spec, plan=replace(spec.plan, agents=rival.agents), contest=contest, publish=first.spec.publish
    )


def check_budget(run: Run) -> None:
    """Refuses a run that its budget is sure to stop."""
    allowance = run.conditions.allowance
    ending = allowance.overspent or allowance.unpriced
    for phase in run.spec.plan.agent_phases_from(run.position):
        agent = run.spec.plan.agents[phase.agent]
        if model := agent.model or run.droids.get(actors_of(phase).droid):
            ending = ending or allowance.unpriceable(agent, model)
    if ending:
        raise UsageError(f"Nothing was started, because {ending.detail}")


def sandbox_for(repository: Repository, place: Place, wanted: Sandbox | None) -> Sandbox:
    return choose(wanted or Sandbox(), repository.checkout, Path(place.worktree), repository.store)
