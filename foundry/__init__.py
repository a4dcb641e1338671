"""Foundry turns a request into a proven branch.

    summary = Foundry("path/to/repo").prepare("Add a --verbose flag").run()

The names here load on first use, so that the commands that only read start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.api.history import History
    from foundry.api.job import Job
    from foundry.api.recording import Recording
    from foundry.errors import FoundryError, UsageError
    from foundry.events.record import Record
    from foundry.events.values import Check
    from foundry.projections import Projection
    from foundry.projections.documents import Pending, PhaseSummary, RunSummary
    from foundry.workspace.gates import GateContext

__version__ = "0.1.0"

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
    "UsageError": "errors",
}

__all__ = [
    "Check",
    "Foundry",
    "FoundryError",
    "GateContext",
    "History",
    "Job",
    "Pending",
    "PhaseSummary",
    "Projection",
    "Record",
    "Recording",
    "RunSummary",
    "UsageError",
]


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'foundry' has no attribute {name!r}")
        return getattr(import_module(f"foundry.{_HOMES[name]}"), name)
