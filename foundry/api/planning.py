"""Deciding all that a new run will do. Every mistake surfaces here, before anything is created."""

import secrets
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from foundry.config.catalog import load_catalog
from foundry.config.request import check_request, clean_text
from foundry.config.resolve import override, resolve
from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.events.run import RunResumed, RunStarted
from foundry.events.spec import Budget, Place, ProofSettings, RunSpec, Sandbox
from foundry.rules.fork import checkpoints_of, fork_at
from foundry.rules.machines import replay
from foundry.rules.run import Run, actors_of, evolve
from foundry.rules.supervisor import refusal
from foundry.workspace.repository import Repository
from foundry.workspace.sandbox import choose


class Flags(NamedTuple):
    """What the caller chose for one launch. None keeps what is configured, or what the run had."""

    interactive: bool
    budget_tokens: int | None
    budget_usd: float | None
    harness: str | None = None
    model: str | None = None

    def budget(self, otherwise: Budget) -> Budget:
        for name, limit in (("token", self.budget_tokens), ("dollar", self.budget_usd)):
            if limit is not None and not 0 < limit < 2**63:
                raise UsageError(f"A {name} budget must be a number above 0, not {limit}.")
        return Budget(self.budget_tokens or otherwise.tokens, self.budget_usd or otherwise.usd)


def new_run_id() -> str:
    return f"run_{secrets.token_hex(5)}"


def plan_run(
    repository: Repository,
    gates: Collection[str],
    request: str,
    pipeline: str,
    base: str | None,
    flags: Flags,
) -> RunSpec:
    run_id, catalog = new_run_id(), load_catalog(repository.checkout)
    # These only wait for git, so they overlap with each other and with reading the pipeline.
    with ThreadPoolExecutor() as threads:
        placing = threads.submit(repository.place, run_id, base or catalog.base, catalog.worktrees)
        looking = threads.submit(repository.start_warnings)
        try:
            plan = resolve(catalog, pipeline, gates=gates, harness=flags.harness, model=flags.model)
        finally:
            # Of two mistakes, that of the repository is told first.
            place = placing.result()
    budget = flags.budget(plan.settings.budget)
    sandbox = _sandbox(repository, place, plan.settings.sandbox)
    plan = replace(plan, settings=replace(plan.settings, budget=budget, sandbox=sandbox))
    warnings = (*looking.result(), *sandbox.warnings)
    spec = RunSpec(run_id, check_request(request), plan, place, flags.interactive, warnings)
    _check_budget(evolve(None, RunStarted(spec)))
    return spec


def plan_resume(repository: Repository, run: Run, flags: Flags) -> RunResumed:
    budget = flags.budget(run.account.budget)
    # The plan is frozen, so today's prices are read only for the sake of a dollar budget.
    prices = load_catalog(repository.checkout).settings.prices if budget.usd else {}
    proof = None if run.spec.plan.settings.proof else ProofSettings()
    resumed = RunResumed(budget, flags.interactive, prices, proof, sandbox_today(repository, run.spec))
    # A run that cannot resume at all is refused for that reason, by the supervisor.
    if not (run.finish and refusal(run, resumed)):
        _check_budget(evolve(run, resumed))
    return resumed


def plan_fork(
    repository: Repository, records: Sequence[Record], phase: str, note: str, flags: Flags
) -> RunSpec:
    parent, fork = replay(records).run, fork_at(records, phase, clean_text(note, "note"))
    base = parent.spec.place.base
    if not repository.has(base.commit, *(name for c in checkpoints_of(fork) for name in (c.tree, c.head))):
        raise UsageError(
            f"Git no longer has the checkpoints of {fork.parent} up to {phase!r}. "
            "Fork from an earlier phase, or start anew with `foundry run`."
        )
    run_id, catalog = new_run_id(), load_catalog(repository.checkout)
    place = replace(repository.place(run_id, base.commit, catalog.worktrees), base=base)
    plan = override(parent.spec.plan, catalog, flags.harness, flags.model)
    budget = flags.budget(parent.account.budget)
    # Today's prices cover the models that the parent had none for, and under a dollar budget all of them.
    today = catalog.settings.prices
    prices = today | parent.account.prices | (today if budget.usd else {})
    proof = plan.settings.proof or ProofSettings()
    sandbox = _sandbox(repository, place, catalog.settings.sandbox)
    settings = replace(plan.settings, budget=budget, prices=prices, proof=proof, sandbox=sandbox)
    plan = replace(plan, settings=settings)
    spec = RunSpec(run_id, parent.spec.request, plan, place, flags.interactive, sandbox.warnings, fork)
    _check_budget(evolve(None, RunStarted(spec)))
    return spec


def sandbox_today(repository: Repository, spec: RunSpec) -> Sandbox:
    """A run can go on while its configuration is broken. It then keeps the keys that it had."""
    try:
        wanted = load_catalog(repository.checkout).settings.sandbox
    except UsageError:
        wanted = spec.plan.settings.sandbox
    return _sandbox(repository, spec.place, wanted)


def _sandbox(repository: Repository, place: Place, wanted: Sandbox | None) -> Sandbox:
    return choose(wanted or Sandbox(), repository.checkout, Path(place.worktree), repository.store)


def _check_budget(run: Run) -> None:
    """Refuses a run that its budget is sure to stop."""
    allowance = run.conditions.allowance
    ending = allowance.overspent or allowance.unpriced
    for phase in run.spec.plan.agent_phases_from(run.position):
        agent = run.spec.plan.agents[phase.agent]
        if model := agent.model or run.droids.get(actors_of(phase).droid):
            ending = ending or allowance.unpriceable(agent, model)
    if ending:
        raise UsageError(f"Nothing was started, because {ending.detail}")
