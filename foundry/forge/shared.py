"""The part of a forge's API that Gitea has taken over from GitHub."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import ClassVar, TypeVar
from urllib.parse import quote

from msgspec import Struct

from foundry.errors import ForgeError
from foundry.events.forge import Check, CheckState, Comment, Pull, PullState
from foundry.forge.protocol import Issue, Project
from foundry.forge.rest import Item, Rest

T = TypeVar("T")

WRITERS = ("write", "admin", "owner")


class User(Struct):
    login: str = ""


class Authored(Struct, kw_only=True):
    """`user` is None once the account is deleted."""

    id: int
    user: User | None = None
    body: str | None = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""


class Label(Struct):
    name: str = ""


class RawIssue(Authored, kw_only=True):
    number: int
    html_url: str
    title: str
    state: str
    updated_at: datetime
    labels: list[Label | str] | None = None
    pull_request: dict[str, object] | None = None

    def has(self, label: str) -> bool:
        names = (each if isinstance(each, str) else each.name for each in self.labels or ())
        return label.casefold() in map(str.casefold, names)

    def as_issue(self) -> Issue:
        is_open, is_pull = self.state == "open", self.pull_request is not None
        return Issue(self.number, self.html_url, self.title, self.body or "", self.author, is_open, is_pull)


class _Named(Struct):
    full_name: str


class _Repository(_Named):
    parent: _Named | None = None


class _End(Struct):
    ref: str
    sha: str


class RawPull(Authored, kw_only=True):
    number: int
    html_url: str
    title: str
    state: str
    head: _End
    base: _End
    draft: bool = False
    merged: bool = False
    mergeable: bool | None = None
    merge_commit_sha: str | None = None
    comments: int = 0
    review_comments: int = 0
    node_id: str = ""

    def as_pull(self) -> Pull:
        state: PullState = "merged" if self.merged else "open" if self.state == "open" else "closed"
        return Pull(
            number=self.number,
            url=self.html_url,
            state=state,
            draft=self.draft,
            title=self.title,
            body=self.body or "",
            head=self.head.sha,
            base=self.base.ref,
            base_commit=self.base.sha,
            mergeable=self.mergeable,
            # Until the merge, GitHub has the commit of a trial there.
            merge_commit=self.merge_commit_sha if self.merged else None,
            comments=self.comments,
            line_comments=self.review_comments,
            node=self.node_id,
        )


class _Status(Struct):
    """GitHub says `state`, and Gitea `status`."""

    id: int
    context: str
    state: str = ""
    status: str = ""
    description: str | None = None
    target_url: str | None = None


class _Statuses(Struct):
    statuses: list[_Status] | None = None


class _Permission(Struct):
    permission: str


class RestForge:
    LINKS_PAGES: ClassVar[bool]

    def __init__(self, rest: Rest, name: str) -> None:
        self._rest, self._name = rest, name
        self._repo = f"/repos/{quote(name)}"

    def project(self) -> Project:
        found = self._rest.get(self._repo, _Repository)
        return Project(found.full_name, found.parent.full_name if found.parent else None)

    def can_write(self, user: str) -> bool | None:
        try:
            path = f"{self._repo}/collaborators/{quote(user, safe='')}/permission"
            return bool(user) and self._rest.get(path, _Permission).permission in WRITERS
        except ForgeError as error:
            if error.wait_s is not None or error.status not in (403, 404):
                raise
            return None if error.status == 403 else False

    def issue(self, number: int) -> Issue:
        return self._rest.get(f"{self._repo}/issues/{number}", RawIssue).as_issue()

    def labelled(self, label: str) -> list[Issue]:
        # Gitea takes an unknown label for no filter at all, and both take a comma for a second label.
        query = {} if "," in label else {"labels": label}
        listed = self._list("/issues", list[RawIssue], state="open", **query)
        return sorted(each.as_issue() for each in listed if each.has(label) and each.pull_request is None)

    def comments(self, number: int) -> list[Comment]:
        listed = self._list(f"/issues/{number}/comments", list[Authored])
        return [Comment(f"comment {each.id}", each.author, each.body or "") for each in listed]

    def comment(self, number: int, text: str) -> None:
        self._rest.send("POST", f"{self._repo}/issues/{number}/comments", Authored, {"body": text})

    def pull(self, number: int) -> Pull:
        return self._rest.get(f"{self._repo}/pulls/{number}", RawPull).as_pull()

    def _head(self, head: str, branch: str) -> str:
        return branch if head == self._name else f"{head.partition('/')[0]}:{branch}"

    def _statuses(self, commit: str) -> list[Check]:
        listed = self._pages(f"/commits/{commit}/status", _Statuses, lambda page: page.statuses or [])
        return [
            Check(each.context, state, each.description or "", each.target_url or "")
            for each in listed
            if (state := check_state(each.state or each.status))
        ]

    def _list(self, path: str, shape: type[list[Item]], **query: str) -> Iterator[Item]:
        return self._pages(path, shape, lambda page: page, **query)

    def _pages(
        self, path: str, shape: type[T], items: Callable[[T], list[Item]], **query: str
    ) -> Iterator[Item]:
        return self._rest.pages(self._repo + path, shape, items, linked=self.LINKS_PAGES, **query)


def check_state(word: str | None) -> CheckState | None:
    """None for a check that will give no verdict. One that was cancelled may be run again."""
    if word in ("skipped", "neutral", "warning"):
        return None
    if word in ("failure", "error", "timed_out"):
        return "failure"
    return "success" if word == "success" else "pending"
