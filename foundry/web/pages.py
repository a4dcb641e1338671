"""The pages, and the stream that tells an open page when to fetch itself again."""

from collections.abc import AsyncIterator
from importlib.resources import files

import jinja2
import trio
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse

from foundry.api.catalog import Available
from foundry.api.engine import Foundry
from foundry.api.inbox import LIMIT, Inbox
from foundry.config import DEFAULT_PIPELINE
from foundry.errors import FoundryError, UsageError, describe
from foundry.events.integrity import Damage
from foundry.events.run import MergeRequested
from foundry.projections import wording
from foundry.projections.needs import need_of
from foundry.system.clock import now_ms
from foundry.text import encodable, printable
from foundry.views import comparison, live_runs, report, spending, tables
from foundry.views.report import hunks
from foundry.web.runs import OpenRuns, revision_of

POLL_S = 0.1
# The first screens of a diff come coloured. The rest is coloured as it scrolls into view.
COLOURED_LINES = 400
_SPANS = ("24h", "7d", "30d", "90d")


class Pages:
    def __init__(self, foundry: Foundry, inbox: Inbox, runs: OpenRuns) -> None:
        self._foundry, self._inbox, self._runs = foundry, inbox, runs
        self._templates = report.environment(jinja2.PackageLoader("foundry.web"))
        self._templates.globals.update(
            live_runs=live_runs, tables=tables, wording=wording, spending=spending, need_of=need_of,
            project=printable(foundry.repository.checkout.name), repository=foundry.repository.store.digest,
        )  # fmt: skip

    def inbox(self, request: Request) -> Response:
        mark, wanted = self._inbox.mark(), request.query_params.get("limit", "")
        limit = max(int(wanted), 1) if wanted.isdecimal() and len(wanted) < 7 else LIMIT
        available, problem = None, ""
        try:
            # A page that has its form keeps it.
            if request.query_params.get("refresh") != "form":
                available = Available(self._foundry.repository.started_in)
        except UsageError as error:
            problem = str(error)
        choices = {"available": available, "problem": problem, "default_pipeline": DEFAULT_PIPELINE}
        return self._page(
            request, "inbox.html", mark, listing=self._inbox.listing(limit), limit=limit, **choices
        )

    def run(self, request: Request) -> Response:
        run_id = self._foundry.find(request.path_params["run"])
        mark, was_driven = self._inbox.mark(run_id), self._inbox.is_driven(run_id)
        with self._runs.using(run_id) as run:
            is_known = request.query_params.get("refresh") == run.version
            moved_on = replace(run.summary, duration_ms=run.summary.worked_ms(now_ms()))
            revision = revision_of(run.trace)
            return self._page(
                request,
                "run-page.html",
                mark,
                **report.context_of(moved_on, run.trace, {}),
                watched=run_id,
                revision=revision,
                merge_is_open=revision == run.trace.seq_of(MergeRequested),
                # A merge that begins or ends during the read has its process on one side of it.
                is_driven=was_driven or self._inbox.is_driven(run_id),
                version=run.version,
                is_known=is_known,
                diff=None if is_known or not run.summary.diffstat.files else run.diff,
                coloured_lines=COLOURED_LINES,
            )

    def colours(self, request: Request) -> Response:
        with self._runs.using(request.path_params["run"]) as run:
            diff = run.diff if request.query_params.get("version") == run.version else None
        number = request.path_params["file"]
        return JSONResponse(
            hunks.highlighted(diff.files[number]) if diff and number < len(diff.files) else []
        )

    def compare(self, request: Request) -> Response:
        mark = self._inbox.mark()
        runs, diffs, versions = self._foundry.compare(request.path_params["run"]), {}, {}
        for each in runs:
            with self._runs.using(each.id) as run:
                diffs[each.id], versions[each.id] = run.diff if each.diffstat.files else None, run.version
        facts = comparison.facts_of(runs, now_ms())
        return self._page(
            request, "compare.html", mark, runs=runs, facts=facts, diffs=diffs, versions=versions
        )

    def spend(self, request: Request) -> Response:
        since = request.query_params.get("since", "7d")
        return self._page(
            request, "spend.html", None, spent=self._foundry.cost(since), since=since, spans=_SPANS
        )

    def style(self, _: Request) -> Response:
        return Response((files(report) / "report.css").read_bytes(), media_type="text/css")

    def error(self, request: Request, error: Exception) -> Response:
        is_known = isinstance(error, FoundryError | OSError)
        status = 500 if is_known and not isinstance(error, UsageError) else 404
        message, damaged = (
            describe(error) * is_known,
            isinstance(error, Damage) and request.path_params.get("run"),
        )
        page = self._page(request, "error.html", None, status=status, message=message, damaged=damaged)
        page.status_code = status
        return page

    async def events(self, request: Request) -> Response:
        run = request.query_params.get("run") or None

        async def marks() -> AsyncIterator[str]:
            told = None
            while True:
                try:
                    mark = await trio.to_thread.run_sync(self._inbox.mark, run)
                except FoundryError:
                    mark = "unreadable"  # The page then fetches itself, and so shows the error.
                if mark != told:
                    yield f"data: {mark}\n\n"
                told = mark
                await trio.sleep(POLL_S)

        return StreamingResponse(marks(), media_type="text/event-stream")

    def _page(self, request: Request, template: str, mark: str | None, **context: object) -> Response:
        """`mark` is from before the page was read, so that nothing after it is missed."""
        shared = {"root": request.scope["root_path"], "mark": mark, "now": now_ms(), "watched": ""}
        return HTMLResponse(encodable(self._templates.get_template(template).render(shared | context)))
