"""What Foundry needs of a forge. Each object stands for one repository there."""

from datetime import datetime
from typing import NamedTuple, Protocol

from foundry.events.forge import Check, Comment, Pull


class Project(NamedTuple):
    """`name` is "owner/repository" as the forge spells it today. `parent` is what it was forked from."""

    name: str
    parent: str | None


class Issue(NamedTuple):
    number: int
    url: str
    title: str
    body: str
    author: str
    is_open: bool
    is_pull: bool


class Labelling(NamedTuple):
    by: str
    at: datetime


class Description(NamedTuple):
    title: str
    body: str
    draft: bool


class Forge(Protocol):
    def project(self) -> Project: ...

    def can_write(self, user: str) -> bool | None:
        """None if the token may not ask."""

    def issue(self, number: int) -> Issue: ...

    def labelled(self, label: str) -> list[Issue]:
        """The open issues with this label, oldest first."""

    def labelling(self, number: int, label: str) -> Labelling | None:
        """The last time that the label was added."""

    def is_edited_since(self, number: int, at: datetime) -> bool:
        """Whether the issue's title or text may have changed since then."""

    def comments(self, number: int) -> list[Comment]:
        """Those on an issue, or in a pull request's conversation."""

    def comment(self, number: int, text: str) -> None: ...

    def find_pull(self, head: str, branch: str, base: str) -> Pull | None:
        """The one from that branch of the repository `head`, whether open or not."""

    def open_pull(self, head: str, branch: str, base: str, description: Description) -> Pull: ...

    def pull(self, number: int) -> Pull: ...

    def update_pull(self, pull: Pull, body: str, draft: bool) -> Pull: ...

    def review(self, pull: Pull) -> list[Comment]:
        """All that is said of it, but for what is unsent, dismissed or approving."""

    def checks(self, commit: str) -> list[Check]: ...

    def log(self, commit: str, check: Check) -> str:
        """What the check printed, as far as the forge has it."""
