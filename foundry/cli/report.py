"""Writing a run's report, for `show --html`."""

import os
from pathlib import Path

from foundry.api.history import History
from foundry.api.reporting import gather
from foundry.errors import UsageError
from foundry.views.report import render_report


def write_report(history: History, run: str, path: str | os.PathLike[str]) -> None:
    page = render_report(*gather(history, run))
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write the report to {path}: {error.strerror}. Name another file.") from None
