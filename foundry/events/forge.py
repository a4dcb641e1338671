"""A run's pull request: the events of publishing and following it, and what a forge says of it."""

from typing import Literal

from foundry.events.values import Observation, Value

PullState = Literal["open", "closed", "merged"]
CheckState = Literal["pending", "success", "failure"]


class PullRequest(Value, frozen=True):
    """`checks` are those of the commit `head`. With none, nothing has vouched for it."""

    number: int
    url: str
    state: PullState = "open"
    checks: CheckState | Literal["none"] = "none"
    draft: bool = False
    head: str = ""


class Route(Value, frozen=True):
    """The branch `branch` on the remote `push_remote` is proposed for `base` on `remote`."""

    remote: str
    base: str
    push_remote: str
    branch: str


class BranchPushed(Observation, frozen=True, tag="branch_pushed"):
    """The run's checked commit is on the forge."""

    route: Route
    commit: str


class Published(Observation, frozen=True, tag="published"):
    """The pull request was opened or updated for `commit`, and tells of these `doubts`."""

    pull_request: PullRequest
    commit: str
    doubts: tuple[str, ...] = ()


class PublishRefused(Observation, frozen=True, tag="publish_refused"):
    """The work could not be published. It is no worse for that."""

    reason: str


class PullRequestSeen(Observation, frozen=True, tag="pull_request_seen"):
    """The pull request was found to have changed."""

    pull_request: PullRequest


class RepairReported(Observation, frozen=True, tag="repair_reported"):
    """The pull request has been told how the latest repair came out, if there was anything to tell."""


class Pull(Value, frozen=True):
    """A pull request as the forge has it. `mergeable` is None until it knows, and is only a hint."""

    number: int
    url: str
    state: PullState
    draft: bool
    title: str
    body: str
    head: str
    base: str
    base_commit: str
    mergeable: bool | None
    merge_commit: str | None
    comments: int
    line_comments: int
    node: str = ""


class Comment(Value, frozen=True):
    """`id` is unique within its issue or pull request. One on a line has the `hunk` that ends there."""

    id: str
    author: str
    text: str
    path: str = ""
    line: int | None = None
    hunk: str = ""


class Check(Value, frozen=True):
    """`job` is the forge's own number for it, if the forge ran it."""

    name: str
    state: CheckState
    summary: str = ""
    url: str = ""
    job: int | None = None
