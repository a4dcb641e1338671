"""Deciding all that a new run will do. Every mistake surfaces here, before anything is created."""

import os
import secrets
from collections.abc import Collection

from msgspec.structs import replace

from foundry.config.catalog import load_catalog
from foundry.config.request import check_request
from foundry.config.resolve import resolve
from foundry.errors import UsageError
from foundry.events.spec import Budget, RunSpec
from foundry.workspace.repository import Repository


def new_run_id() -> str:
    return f"run_{secrets.token_hex(5)}"


def can_ask(interactive: bool) -> bool:
    return interactive and os.environ.get("CI", "").lower() in ("", "0", "false")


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
    return RunSpec(
        run_id, check_request(request), plan, place, can_ask(interactive), repository.start_warnings()
    )
