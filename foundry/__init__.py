"""Foundry turns a request into a proven branch.

    summary = Foundry("path/to/repo").prepare("Add a --verbose flag").run()

The names here load on first use, so that the commands that only read start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foundry.api.engine import Foundry as Foundry
    from foundry.api.history import History as History
    from foundry.api.job import Job as Job
    from foundry.api.recording import Recording as Recording
    from foundry.config.request import Task as Task
    from foundry.errors import FoundryError as FoundryError
    from foundry.errors import UsageError as UsageError
    from foundry.events.record import Record as Record
    from foundry.events.values import Check as Check
    from foundry.projections import Projection as Projection
    from foundry.projections.documents import Pending as Pending
    from foundry.projections.documents import PhaseSummary as PhaseSummary
    from foundry.projections.documents import RunSummary as RunSummary
    from foundry.workspace.gates import GateContext as GateContext

__version__ = "0.2.0"

_HOMES = {
    "Check": "events.values",
    "Foundry": "api.engine",
    "FoundryError": "errors",
    "GateContext": "workspace.gates",
    "History": "api.history",
    "Job": "api.job",
    "Pending": "projections.documents",
    "PhaseSummary": "projections.documents",
    "Projection": "projections",
    "Record": "events.record",
    "Recording": "api.recording",
    "RunSummary": "projections.documents",
    "Task": "config.request",
    "UsageError": "errors",
}


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'foundry' has no attribute {name!r}")
        return getattr(import_module(f"foundry.{_HOMES[name]}"), name)
