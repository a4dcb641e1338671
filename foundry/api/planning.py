"""Deciding all that a new run will do. Every mistake surfaces here, before anything is created."""

import secrets
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from foundry.config.catalog import load_catalog
from foundry.config.request import check_request, clean_text
from foundry.config.resolve import override, resolve
from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.events.spec import Budget, RunSpec
from foundry.rules.evolve import fold_run
from foundry.rules.fork import checkpoints_of, fork_at
from foundry.workspace.repository import Repository


def new_run_id() -> str:
    return f"run_{secrets.token_hex(5)}"


def can_ask(interactive: bool, env: Mapping[str, str]) -> bool:
    return interactive and env.get("CI", "").lower() in ("", "0", "false")


def with_limits(budget: Budget, tokens: int | None, usd: float | None) -> Budget:
    for name, limit in (("token", tokens), ("dollar", usd)):
        if limit is not None and not 0 < limit < 2**63:
            raise UsageError(f"A {name} budget must be a number above 0, not {limit}.")
    return Budget(tokens or budget.tokens, usd or budget.usd)


def plan_run(
    repository: Repository,
    gates: Collection[str],
    request: str,
    *,
    pipeline: str,
    base: str | None,
    harness: str | None,
    model: str | None,
    budget_tokens: int | None,
    budget_usd: float | None,
    interactive: bool,
) -> RunSpec:
    run_id, catalog = new_run_id(), load_catalog(repository.checkout)
    place = repository.place(run_id, base or catalog.base, catalog.worktrees)
    plan = resolve(catalog, pipeline, gates=gates, harness=harness, model=model)
    budget = with_limits(plan.settings.budget, budget_tokens, budget_usd)
    plan = replace(plan, settings=replace(plan.settings, budget=budget))
    return RunSpec(run_id, check_request(request), plan, place, interactive, repository.start_warnings())


def plan_fork(
    repository: Repository,
    records: Sequence[Record],
    phase: str,
    *,
    note: str,
    harness: str | None,
    model: str | None,
    budget_tokens: int | None,
    budget_usd: float | None,
    interactive: bool,
) -> RunSpec:
    parent, fork = fold_run(records), fork_at(records, phase, clean_text(note, "note"))
    base = parent.spec.place.base
    if not repository.has(base.commit, *(name for c in checkpoints_of(fork) for name in (c.tree, c.head))):
        raise UsageError(
            f"Git no longer has the checkpoints of {fork.parent} up to {phase!r}. "
            "Fork from an earlier phase, or start anew with `foundry run`."
        )
    run_id, catalog = new_run_id(), load_catalog(repository.checkout)
    place = replace(repository.place(run_id, base.commit, catalog.worktrees), base=base)
    plan = override(parent.spec.plan, catalog, harness, model)
    budget = with_limits(parent.budget, budget_tokens, budget_usd)
    plan = replace(plan, settings=replace(plan.settings, budget=budget))
    return RunSpec(run_id, parent.spec.request, plan, place, interactive, fork=fork)
