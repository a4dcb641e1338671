"""Adding up what a repository's runs have spent lately."""

import time

from foundry.config.validation import Where, parse_duration
from foundry.errors import LogError
from foundry.events.store import Store
from foundry.events.whole_log import WholeLog
from foundry.projections.documents import Damaged, Spending
from foundry.projections.spending import Charge, charges_of, spending_of
from foundry.projections.summary import abandoned, summary_of
from foundry.projections.trace import trace_of
from foundry.system.clock import now_ms
from foundry.system.locks import is_held


def spending_since(store: Store, age: str) -> Spending:
    since = max(now_ms() - round(parse_duration(age, Where("--since")) * 1000), 0)
    charges: list[Charge] = []
    damaged = []
    with WholeLog(store.database_or_empty) as log:
        for run in log.active_since(since):
            try:
                charges += _charges(store, log, run, since)
            except LogError as error:
                damaged.append(Damaged(run, str(error)))
    return spending_of(charges, since, damaged, _day)


def _charges(store: Store, log: WholeLog, run: str, since: int) -> list[Charge]:
    # A run that ends or begins during the read has an owner on one side of it.
    was_owned = is_held(store.lock_file(run))
    if not (records := log.read(run)):
        return []  # `clean` has just dropped it.
    trace = trace_of(records, "outline")
    summary = summary_of(trace)
    if summary.live and not (was_owned or is_held(store.lock_file(run))):
        summary = abandoned(summary)
    return list(charges_of(trace, summary.status, since))


def _day(at: int) -> str:
    try:
        return time.strftime("%Y-%m-%d", time.localtime(at // 1000))
    except (OverflowError, OSError, ValueError):
        return "unknown"
