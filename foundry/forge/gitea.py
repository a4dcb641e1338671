"""Gitea, and Forgejo."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from msgspec import Struct

from foundry.errors import ForgeError
from foundry.events.forge import Check, Comment, Pull
from foundry.forge.protocol import Description, Labelling
from foundry.forge.shared import Authored, Label, RawIssue, RawPull, RestForge, User

T = TypeVar("T")

HEADERS = {"Accept": "application/json"}
# A draft is a pull request whose title begins so.
_DRAFT = "WIP: "
_ANY_DRAFT = re.compile(r"(?i)^(WIP:|\[WIP])\s*")
_TIME = re.compile(r'datetime="([^"]+)"')


class _Event(Authored, kw_only=True):
    type: str
    created_at: datetime
    label: Label | None = None


class _Revision(Struct):
    name: str


class _History(Struct):
    results: list[_Revision] | None = None


class _Review(Authored, kw_only=True):
    state: str
    dismissed: bool = False
    comments_count: int = 0


class _LineComment(Authored, kw_only=True):
    path: str
    diff_hunk: str = ""
    position: int = 0
    original_position: int = 0
    resolver: User | None = None


class _Job(Struct):
    id: int
    name: str = ""


class _Runs(Struct):
    workflow_runs: list[_Job] | None = None


class _Jobs(Struct):
    jobs: list[_Job] | None = None


class Gitea(RestForge):
    LINKS_PAGES = False

    def can_write(self, user: str) -> bool | None:
        """Only an admin may ask. But outside an organisation, exactly the writers can be assigned."""
        known, owner = super().can_write(user), quote(self._name.partition("/")[0])
        if known is None and _if_there(partial(self._rest.get, f"/orgs/{owner}", Authored)) is None:
            return user in (each.login for each in self._rest.get(f"{self._repo}/assignees", list[User]))
        return known

    def labelling(self, number: int, label: str) -> Labelling | None:
        added = [
            Labelling(each.author, each.created_at)
            for each in self._events(number)
            if each.type == "label"
            and each.body
            and each.label
            and each.label.name.casefold() == label.casefold()
        ]
        return added[-1] if added else None

    def is_edited_since(self, number: int, at: datetime) -> bool:
        """The API has only the last activity of any kind. A public repository's pages have the edits."""
        if any(each.type == "change_title" and each.created_at >= at for each in self._events(number)):
            return True
        page = f"{self._rest.url.removesuffix('/api/v1')}/{quote(self._name)}/issues/{number}"
        try:
            revisions = self._rest.get(f"{page}/content-history/list", _History, comment_id=0).results or []
            times = [_TIME.findall(each.name)[-1] for each in revisions]
        except (ForgeError, IndexError):
            return self._rest.get(f"{self._repo}/issues/{number}", RawIssue).updated_at > at
        # The oldest is the text as it was first written.
        return any(datetime.fromisoformat(time) >= at for time in times[:-1])

    def find_pull(self, head: str, branch: str, base: str) -> Pull | None:
        path = f"{self._repo}/pulls/{quote(base, safe='')}/{quote(self._head(head, branch), safe='/:')}"
        found = _if_there(partial(self._rest.get, path, RawPull))
        return found.as_pull() if found else None

    def open_pull(self, head: str, branch: str, base: str, description: Description) -> Pull:
        title = _DRAFT * description.draft + description.title
        fields = {"head": self._head(head, branch), "base": base, "title": title, "body": description.body}
        return self._rest.send("POST", f"{self._repo}/pulls", RawPull, fields).as_pull()

    def update_pull(self, pull: Pull, body: str, draft: bool) -> Pull:
        title = pull.title if draft == pull.draft else _DRAFT * draft + _ANY_DRAFT.sub("", pull.title)
        fields = {"title": title, "body": body}
        return self._rest.send("PATCH", f"{self._repo}/pulls/{pull.number}", RawPull, fields).as_pull()

    def review(self, pull: Pull) -> list[Comment]:
        said, path = self.comments(pull.number), f"/pulls/{pull.number}/reviews"
        for review in self._list(path, list[_Review]):
            if review.dismissed or review.state == "PENDING":
                continue
            if review.state in ("COMMENT", "REQUEST_CHANGES"):
                said.append(Comment(f"review {review.id}", review.author, review.body or ""))
            if review.comments_count:
                lines = self._rest.get(f"{self._repo}{path}/{review.id}/comments", list[_LineComment])
                said += (_on_a_line(each) for each in lines if each.resolver is None)
        return said

    def checks(self, commit: str) -> list[Check]:
        return self._statuses(commit)

    def log(self, commit: str, check: Check) -> str:
        """The status of one of its own jobs is called "WORKFLOW / JOB (EVENT)"."""
        if "/actions/runs/" not in check.url:
            return ""

        def find() -> list[_Job]:
            runs = self._pages("/actions/runs", _Runs, lambda page: page.workflow_runs or [], head_sha=commit)
            paths = [f"/actions/runs/{run.id}/jobs" for run in runs]
            return [job for path in paths for job in self._pages(path, _Jobs, lambda page: page.jobs or [])]

        job = next((each for each in _if_there(find) or () if f" / {each.name} (" in check.name), None)
        return self._rest.tail(f"{self._repo}/actions/jobs/{job.id}/logs") if job else ""

    def _events(self, number: int) -> list[_Event]:
        return list(self._list(f"/issues/{number}/timeline", list[_Event]))


def _on_a_line(raw: _LineComment) -> Comment:
    line = raw.position or raw.original_position or None
    return Comment(f"line {raw.id}", raw.author, raw.body or "", raw.path, line, raw.diff_hunk)


def _if_there(ask: Callable[[], T]) -> T | None:
    try:
        return ask()
    except ForgeError as error:
        if error.status != 404:
            raise
        return None
