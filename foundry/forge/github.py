"""GitHub, and GitHub Enterprise."""

import re
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from foundry.errors import ForgeError
from foundry.events.forge import Check, Comment, Pull
from foundry.forge.protocol import Description, Labelling
from foundry.forge.shared import Authored, Label, RawPull, RestForge, User, check_state

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}

# REST can neither tell when an issue was edited, nor make a pull request a draft.
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }"""
_TO_DRAFT = (
    "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"
)
_TO_READY = (
    "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
)
# GraphQL tells of its rate limit in a reply that has the status 200.
_LIMITED_S = 300
_TIMESTAMP = re.compile(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ")


class _Event(Struct):
    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class _Review(Authored, kw_only=True):
    state: str


class _LineComment(Authored, kw_only=True):
    path: str
    diff_hunk: str = ""
    line: int | None = None
    original_line: int | None = None
    pull_request_review_id: int | None = None


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _App(Struct):
    slug: str = ""


class _CheckRun(Struct):
    id: int
    name: str
    output: _Output
    conclusion: str | None = None
    html_url: str | None = None
    app: _App | None = None


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class _Fault(Struct):
    message: str
    type: str = ""


class _Answer(Struct):
    data: dict[str, Any] | None = None
    errors: list[_Fault] = []


class GitHub(RestForge):
    LINKS_PAGES = True

    def labelling(self, number: int, label: str) -> Labelling | None:
        added = [
            Labelling(each.actor.login if each.actor else "", each.created_at)
            for each in self._events(number)
            if each.event == "labeled" and each.label and each.label.name.casefold() == label.casefold()
        ]
        return added[-1] if added else None

    def is_edited_since(self, number: int, at: datetime) -> bool:
        owner, _, name = self._name.partition("/")
        issue = self._graphql(_LAST_EDIT, owner=owner, name=name, number=number)["repository"]["issue"]
        edits = [each.created_at for each in self._events(number) if each.event == "renamed"]
        edits += [msgspec.convert(issue["lastEditedAt"], datetime)] if issue["lastEditedAt"] else []
        return any(edit >= at for edit in edits)

    def find_pull(self, head: str, branch: str, base: str) -> Pull | None:
        listed = self._list("/pulls", list[RawPull], head=f"{head.partition('/')[0]}:{branch}", state="all")
        numbers = [each.number for each in listed if each.head.ref == branch]
        return self.pull(max(numbers)) if numbers else None

    def open_pull(self, head: str, branch: str, base: str, description: Description) -> Pull:
        fields = {"head": self._head(head, branch), "base": base, **description._asdict()}
        # The owner alone does not tell a fork from its parent if one organisation has both.
        if head != self._name and head.partition("/")[0] == self._name.partition("/")[0]:
            fields["head_repo"] = head
        return self._rest.send("POST", f"{self._repo}/pulls", RawPull, fields).as_pull()

    def update_pull(self, pull: Pull, body: str, draft: bool) -> Pull:
        if draft != pull.draft:
            self._graphql(_TO_DRAFT if draft else _TO_READY, id=pull.node)
        return self._rest.send(
            "PATCH", f"{self._repo}/pulls/{pull.number}", RawPull, {"body": body}
        ).as_pull()

    def review(self, pull: Pull) -> list[Comment]:
        reviews = list(self._list(f"/pulls/{pull.number}/reviews", list[_Review]))
        void = {each.id for each in reviews if each.state in ("PENDING", "DISMISSED")}
        said = (each for each in reviews if each.state in ("COMMENTED", "CHANGES_REQUESTED"))
        # A list that is known to be empty is not worth a request.
        lines = self._list(f"/pulls/{pull.number}/comments", list[_LineComment]) if pull.line_comments else ()
        return [
            *(self.comments(pull.number) if pull.comments else ()),
            *(Comment(f"review {each.id}", each.author, each.body or "") for each in said),
            *(_on_a_line(each) for each in lines if each.pull_request_review_id not in void),
        ]

    def checks(self, commit: str) -> list[Check]:
        runs = self._pages(f"/commits/{commit}/check-runs", _CheckRuns, lambda page: page.check_runs)
        return [*filter(None, map(_as_check, runs)), *self._statuses(commit)]

    def log(self, commit: str, check: Check) -> str:
        log = self._rest.tail(f"{self._repo}/actions/jobs/{check.job}/logs") if check.job else ""
        # The steps that clean up come after the failure, and print much.
        head, mark, rest = _TIMESTAMP.sub("", log).rpartition("##[error]")
        return head + mark + rest.partition("\n")[0] if mark else rest

    def _events(self, number: int) -> list[_Event]:
        return list(self._list(f"/issues/{number}/events", list[_Event]))

    def _graphql(self, query: str, **variables: object) -> dict[str, Any]:
        url = f"{self._rest.url.removesuffix('/v3')}/graphql"
        answer = self._rest.send("POST", url, _Answer, {"query": query, "variables": variables})
        if answer.errors or answer.data is None:
            said = "; ".join(each.message for each in answer.errors)
            is_limit = any(each.type == "RATE_LIMITED" for each in answer.errors)
            raise ForgeError(f"GitHub refused a request: {said}", wait_s=_LIMITED_S if is_limit else None)
        return answer.data


def _on_a_line(raw: _LineComment) -> Comment:
    line = raw.line or raw.original_line
    return Comment(f"line {raw.id}", raw.author, raw.body or "", raw.path, line, raw.diff_hunk)


def _as_check(run: _CheckRun) -> Check | None:
    said = "\n".join(filter(None, (run.output.title, run.output.summary, run.output.text)))
    job = run.id if run.app and run.app.slug == "github-actions" else None
    state = check_state(run.conclusion)
    return Check(run.name, state, said, run.html_url or "", job) if state else None
