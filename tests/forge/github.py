"""A mock of GitHub Enterprise, after GitHub's documentation, and what people do there.

Its repositories are real, and git reaches them over http with a token.
"""

import base64
import hashlib
import json
import os
import random
import re
import secrets
import subprocess
import threading
import time
import traceback
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import unquote, urlencode

from tests.forge import description
from tests.forge.serving import Server

PERMISSIONS = {"owner": "admin", "writer": "write", "stranger": "read"}
HOURLY_LIMIT, LONGEST_BODY, LONGEST_TITLE = 5000, 65_536, 256
_JSON = {"Content-Type": "application/json; charset=utf-8"}
_PROTECTION = """#!/bin/sh
while read -r _ _ ref; do
    case $ref in refs/heads/%s)
        echo "error: GH006: Protected branch update failed for $ref." >&2
        exit 1
    esac
done
"""


class Refusal(Exception):
    def __init__(self, status, message, headers=(), **more):
        self.status, self.headers = status, dict(headers)
        self.body = {"message": message, "documentation_url": "https://example.invalid/docs", **more}


def spent(seconds):
    """The primary rate limit, which is reset in that long."""
    headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + seconds}
    return Refusal(403, "API rate limit exceeded for user ID 1.", headers)


def refusing(*refusals, only=None):
    """A hook that raises each of these once, at any operation or at `only` that one."""
    left = list(refusals)

    def hook(operation):
        if left and only in (None, operation):
            raise left.pop(0)

    return hook


def _invalid(message):
    return Refusal(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


@dataclass
class Thread:
    """An issue. With a `source` repository, it is a pull request."""

    number: int
    author: str
    title: str
    body: str | None
    state: str = "open"
    edited_at: str | None = None
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    source: str | None = None
    branch: str = ""
    head: str = ""
    base: str = ""
    base_commit: str = ""
    draft: bool = False
    merge_commit: str | None = None
    mergeable: bool | None = None
    is_computing: bool = False


class GitHub:
    """`before` and `after` hear the name of each operation. Git's are "challenge" (it has sent no token yet),
    "fetch", "push offer" and "push".

    They may raise a `Refusal`, or ConnectionError to give no answer. `violations` must stay empty.
    """

    kind, variable, page_size = "github", "GITHUB_TOKEN", 100

    def __init__(self, folder):
        self.name, self._folder = "owner/sample", folder
        self.tokens = {user: f"ghp_{secrets.token_hex(18)}" for user in PERMISSIONS}
        self.violations, self.operations, self.counted = [], [], 0
        self.before = self.after = lambda operation: None
        self._threads, self._statuses, self._check_runs, self._logs = {}, {}, {}, {}
        self._parents, self._replies, self._ids = {self.name: None}, {}, count(1)
        self._lock, self._stars, self._chance = threading.RLock(), 0, random.Random(0)
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
        (folder / self.name).mkdir(parents=True)
        (folder / ".gitconfig").write_text("[user]\nname = GitHub\nemail = noreply@example.invalid\n")
        self._git("init", "--quiet", "--bare", "--initial-branch=main")
        self.server = Server(self._answer)
        self.storage = Server(lambda request: (200, {}, self._logs[int(request.path[1:])].encode()))
        self.url = self.server.url

    def close(self):
        self.server.close()
        self.storage.close()

    # What people do.

    def open_issue(self, by, title, body=""):
        number = len(self._threads) + 1
        self._threads[number] = Thread(number, by, title, body or None)
        return number

    def label(self, number, name, by="owner"):
        self._threads[number].labels.append(name)
        self._event(number, by, "labeled", label={"name": name, "color": "ffffff"})

    def unlabel(self, number, name, by="owner"):
        self._threads[number].labels.remove(name)
        self._event(number, by, "unlabeled", label={"name": name, "color": "ffffff"})

    def edit(self, number, by, *, title=None, body=None, state=None):
        thread = self._threads[number]
        if title:
            self._event(number, by, "renamed", rename={"from": thread.title, "to": title})
        if body:
            thread.edited_at = self._now()
        thread.title, thread.body, thread.state = (
            title or thread.title,
            body or thread.body,
            state or thread.state,
        )

    def await_next_second(self):
        """Everything here takes a second."""

    def comment(self, number, by, text):
        self._threads[number].comments.append(said := self._said(by, text))
        return said

    def review(self, number, by, verdict, text="", lines=()):
        thread = self._threads[number]
        states = {"comment": "COMMENTED", "changes": "CHANGES_REQUESTED", "approve": "APPROVED"}
        thread.reviews.append(review := self._said(by, text) | {"state": states.get(verdict, "PENDING")})
        for path, line, words in lines:
            added = self._git("show", f"{thread.head}:{path}").splitlines()[:line]
            hunk = "\n+".join([f"@@ -0,0 +1,{line} @@", *added])
            place = {"path": path, "line": line, "original_line": line, "diff_hunk": hunk}
            thread.lines.append(self._said(by, words) | place | {"pull_request_review_id": review["id"]})
        return review["id"]

    def dismiss(self, number, review):
        next(each for each in self._threads[number].reviews if each["id"] == review)["state"] = "DISMISSED"

    def status(self, commit, name, state, text=""):
        status = {"id": next(self._ids), "context": name, "state": state, "description": text or None}
        self._statuses.setdefault(commit, {})[name] = status

    def check_run(self, commit, name, conclusion, summary=None, log=None):
        """With a `log`, it is a job of GitHub Actions."""
        number = next(self._ids)
        self._logs[number] = log
        self._check_runs.setdefault(commit, {})[name] = {
            "id": number,
            "name": name,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "output": {"summary": summary},
            "app": {"slug": "other-ci" if log is None else "github-actions"},
        }

    def merge(self, number):
        """Squashes, and deletes the branch."""
        with self._lock:
            pull = self._threads[number]
            tree = self._git("merge-tree", "--write-tree", pull.base, pull.head)
            pull.merge_commit, pull.state = (
                self._git("commit-tree", "-p", pull.base, "-m", pull.title, tree),
                "closed",
            )
            self._git("update-ref", f"refs/heads/{pull.base}", pull.merge_commit)
            self._git("update-ref", "-d", f"refs/heads/{pull.branch}", repository=pull.source)
            for closed in re.findall(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?) #(\d+)", pull.body):
                self._threads[int(closed)].state = "closed"
            self._pushed(self.name)

    def set_branch(self, branch, commit):
        self._git("update-ref", f"refs/heads/{branch}", commit)
        self._pushed(self.name)

    def protect(self, pattern):
        hook = self._folder / self.name / "hooks/pre-receive"
        hook.write_text(_PROTECTION % pattern)
        hook.chmod(0o755)

    def fork(self, by, name=None):
        name = name or f"{by}/sample"
        self._git("clone", "--quiet", "--bare", ".", str(self._folder / name))
        self._parents[name] = self.name
        return name

    def stir(self):
        """Changes every reply about every pull request, with nothing in it that calls for a repair."""
        # A pull request's reply holds its repository.
        self._stars += 1
        for pull in self._threads.values():
            if not pull.reviews:
                self.comment(pull.number, "stranger", "")
                self.review(pull.number, "stranger", "comment", lines=[("README.md", 1, "")])
            for said in (*pull.comments, *pull.reviews, *pull.lines):
                said["body"] = f"Edit {self._stars}"
            self.status(pull.head, "status", self._chance.choice(["pending", "success"]))
            self.check_run(pull.head, "job", "success")

    def spare_token(self):
        """The writer's, and the function that revokes it."""
        return self.tokens["writer"], lambda: self.tokens.update(writer="ghp_new")

    def state_of(self, number):
        return self._threads[number].state

    def comments(self, number):
        return [(each["user"]["login"], each["body"]) for each in self._threads[number].comments]

    def pulls(self):
        shown = ("number", "title", "body", "state", "draft", "head", "branch", "source")
        return [
            {name: getattr(each, name) for name in shown} for each in self._threads.values() if each.source
        ]

    def _now(self):
        return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self._ids))).strftime("%FT%TZ")

    def _said(self, by, text):
        return {"id": next(self._ids), "user": by and {"login": by}, "body": text}

    def _event(self, number, by, event, **more):
        who = {"id": next(self._ids), "actor": {"login": by}, "created_at": self._now()}
        self._threads[number].events.append(who | {"event": event, **more})

    # The server.

    def _answer(self, request):
        with self._lock:
            try:
                if request.path == "/api/graphql" or request.path.startswith("/api/v3/"):
                    return self._api(request)
                if found := re.fullmatch(r"/([^/]+/[^/]+)\.git(/.*)", request.path):
                    return self._serve_git(request, *found.groups())
                return 404, {"Content-Type": "text/html"}, b"Not Found"
            except Refusal as refusal:
                return refusal.status, refusal.headers, b""
            except ConnectionError:
                return None
            except Exception:
                self.violations.append(traceback.format_exc())
                return 400, _JSON, b'{"message": "The mock found a violation"}'

    def _user(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        token = base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
        return next((user for user, own in self.tokens.items() if own == token), None)

    def _api(self, request):
        body, user = json.loads(request.body) if request.body else None, self._user(request)
        is_graphql, path = request.path == "/api/graphql", request.path.removeprefix("/api/v3")
        operation = None if is_graphql else description.Operation(request.method, path, request.query, body)
        self.operations.append(name := operation.id if operation else "graphql")
        try:
            if user is None and name != "meta/get":
                raise Refusal(401, "Bad credentials")
            self.before(name)
            if operation:
                status, headers, given = self._rest(operation, request, user, body)
            else:
                status, headers, given = 200, {}, description.execute(body, self._graph())
            self.after(name)
        except Refusal as refusal:
            status, headers, given = refusal.status, refusal.headers, refusal.body
        if (key := (name, status, json.dumps(given))) not in self._replies:
            whole = operation.reply(status, given) if operation else given
            self._replies[key] = b"" if whole is None else json.dumps(whole).encode()
        content = self._replies[key]
        if request.method == "GET" and status == 200:
            headers["ETag"] = f'W/"{hashlib.sha256(content).hexdigest()}"'
            if request.headers["If-None-Match"] == headers["ETag"]:
                status, headers, content = 304, {"ETag": headers["ETag"]}, b""
        self.counted += status != 304
        left = {
            "Limit": HOURLY_LIMIT,
            "Remaining": HOURLY_LIMIT - self.counted,
            "Reset": int(time.time()) + 3600,
        }
        return status, _JSON | {f"X-RateLimit-{name}": n for name, n in left.items()} | headers, content

    def _rest(self, operation, request, user, body):
        asked = {name: unquote(it) if isinstance(it, str) else it for name, it in operation.arguments.items()}
        if operation.id == "meta/get":
            return 200, {}, {"verifiable_password_authentication": False}
        name, number = (
            f"{asked['owner']}/{asked['repo']}",
            asked.get("issue_number", asked.get("pull_number")),
        )
        if name not in self._parents or (number and number not in self._threads):
            raise Refusal(404, "Not Found")
        thread, headers = self._threads.get(number), {}

        def page(items):
            size, at = min(asked.get("per_page", 30), self.page_size), asked.get("page", 1)
            last = -(-len(items) // size)
            pages = ({"prev": at - 1, "first": 1} if at > 1 else {}) | (
                {"next": at + 1, "last": last} if at < last else {}
            )
            url = f"{self.url}{request.path}"
            if pages:
                links = (
                    f'<{url}?{urlencode(request.query | {"page": n})}>; rel="{r}"' for r, n in pages.items()
                )
                headers["Link"] = ", ".join(links)
            return items[(at - 1) * size : at * size]

        if operation.id == "actions/download-job-logs-for-workflow-run":
            return 302, {"Location": f"{self.storage.url}/{asked['job_id']}"}, None
        if request.method == "GET":
            given = self._read(operation.id, asked, name, thread, user, page)
            return 200, headers, given
        if len(body.get("body", "")) > LONGEST_BODY or len(body.get("title", "")) > LONGEST_TITLE:
            raise _invalid("The text is too long")
        match operation.id:
            case "issues/create-comment":
                return 201, {}, self.comment(number, user, body["body"])
            case "pulls/create":
                return 201, {}, self._whole_pull(self.open_pull(user, **body))
            case "pulls/update":
                self.edit(number, user, **body)
                return 200, {}, self._whole_pull(thread)
        raise NotImplementedError(operation.id)

    def _read(self, operation, asked, name, thread, user, page):
        newest_first = [
            each
            for each in reversed(self._threads.values())
            if asked.get("state", "open") in ("all", each.state)
        ]
        lists = {
            "issues/list-comments": "comments",
            "issues/list-events": "events",
            "pulls/list-reviews": "reviews",
            "pulls/list-review-comments": "lines",
        }
        match operation:
            case "repos/get":
                return {"full_name": name} | (
                    {"parent": {"full_name": self.name}} if self._parents[name] else {}
                )
            case "repos/get-collaborator-permission-level":
                return self._permission(user, asked["username"])
            case "issues/get":
                return self._issue(thread)
            case "issues/list-for-repo":
                wanted = set(filter(None, asked.get("labels", "").lower().split(",")))
                return page(
                    [self._issue(each) for each in newest_first if wanted <= {*map(str.lower, each.labels)}]
                )
            case "pulls/list":
                pulls = (each for each in newest_first if each.source)
                heads = ((each, f"{each.source.partition('/')[0]}:{each.branch}") for each in pulls)
                return page([self._pull(each) for each, head in heads if asked.get("head", head) == head])
            case "pulls/get":
                return self._whole_pull(self._computed(thread))
            case "repos/get-combined-status-for-ref":
                statuses = list(self._statuses.get(asked["ref"], {}).values())
                states = {each["state"] for each in statuses}
                state = (
                    "failure"
                    if states & {"failure", "error"}
                    else "success"
                    if states == {"success"}
                    else "pending"
                )
                return {"state": state, "total_count": len(statuses), "statuses": page(statuses)}
            case "checks/list-for-ref":
                runs = list(self._check_runs.get(asked["ref"], {}).values())
                return {"total_count": len(runs), "check_runs": page(runs)}
        return page(getattr(thread, lists[operation]))

    def _permission(self, user, other):
        if PERMISSIONS[user] == "read":
            raise Refusal(403, "Must have push access to view collaborator permission.")
        if other not in PERMISSIONS:
            raise Refusal(404, f"{other} is not a user")
        return {"permission": PERMISSIONS[other], "user": {"login": other}}

    def _common(self, thread):
        return {
            "id": 1000 + thread.number,
            "node_id": f"node-{thread.number}",
            "number": thread.number,
            "html_url": f"{self.url}/{self.name}/{'pull' if thread.source else 'issues'}/{thread.number}",
            "title": thread.title,
            "body": thread.body,
            "state": thread.state,
            "user": {"login": thread.author},
        }

    def _issue(self, thread):
        labels = [{"name": each} for each in thread.labels]
        return self._common(thread) | {"labels": labels} | ({"pull_request": {}} if thread.source else {})

    def _pull(self, pull):
        repository = {"full_name": self.name, "stargazers_count": self._stars}
        return self._common(pull) | {
            "draft": pull.draft,
            "head": {"ref": pull.branch, "sha": pull.head, "repo": {"full_name": pull.source}},
            "base": {"ref": pull.base, "sha": pull.base_commit, "repo": repository},
        }

    def _whole_pull(self, pull):
        counts = {"comments": len(pull.comments), "review_comments": len(pull.lines)}
        state = {"merged": bool(pull.merge_commit), "mergeable": pull.mergeable}
        # Until the merge, it is the commit of a trial.
        return self._pull(pull) | counts | state | {"merge_commit_sha": pull.merge_commit or "f" * 40}

    def _computed(self, pull):
        """The first request after a change only starts the job that finds out."""
        if pull.mergeable is None and pull.is_computing and pull.state == "open":
            pull.mergeable = (
                self._git("merge-tree", "--write-tree", pull.base, pull.head, check=False) is not None
            )
        pull.is_computing = True
        return pull

    def open_pull(self, by, head, base, title, body=None, draft=False, head_repo=None):
        owner, _, branch = head.rpartition(":")
        source = head_repo or (f"{owner}/sample" if owner else self.name)
        if source not in self._parents or not self._tip(source, branch):
            raise Refusal(422, "Validation Failed", errors=[{"field": "head", "code": "invalid"}])
        if any(
            (each.source, each.branch, each.state) == (source, branch, "open")
            for each in self._threads.values()
        ):
            raise _invalid(f"A pull request already exists for {head}.")
        pull = self._threads[self.open_issue(by, title, body)]
        pull.source, pull.branch, pull.base, pull.draft = source, branch, base, draft
        self._follow_branch(pull)
        return pull

    def _graph(self):
        def drafting(draft):
            def mutate(_, input):
                self._threads[int(input["pullRequestId"].removeprefix("node-"))].draft = draft
                return {}

            return mutate

        issues = {"issue": lambda _, number: {"lastEditedAt": self._threads[number].edited_at}}
        return {
            "repository": lambda _, owner, name, **more: issues if f"{owner}/{name}" == self.name else None,
            "convertPullRequestToDraft": drafting(True),
            "markPullRequestReadyForReview": drafting(False),
        }

    def _serve_git(self, request, name, path):
        user, is_push = self._user(request), path == "/git-receive-pack"
        if user is None:
            self.before("challenge")
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b"Invalid username or token."
        may_push = name.startswith(f"{user}/") or PERMISSIONS[user] != "read"
        is_offer = request.query.get("service") == "git-receive-pack"
        operation = "push" if is_push else "push offer" if is_offer else "fetch"
        if not may_push and operation != "fetch":
            return 403, {"Content-Type": "text/plain"}, f"Permission to {name}.git denied to {user}.".encode()
        cgi = {
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/{name}{path}",
            "REMOTE_USER": user,
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        self.before(operation)
        done = subprocess.run(
            ["git", "http-backend"], env=self._env | cgi, input=request.body, capture_output=True
        )
        if is_push:
            self._pushed(name)
        self.after(operation)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, content

    def _pushed(self, name):
        for pull in self._threads.values():
            if pull.source and pull.state == "open":
                pull.mergeable, pull.is_computing = None, False
                if pull.source == name:
                    self._follow_branch(pull)

    def _follow_branch(self, pull):
        """The commit that it gives for the base stands still until the head moves."""
        if (tip := self._tip(pull.source, pull.branch)) not in (None, pull.head):
            self._git(
                "fetch", "--quiet", str(self._folder / pull.source), f"+{tip}:refs/pull/{pull.number}/head"
            )
            pull.head, pull.base_commit = tip, self._tip(self.name, pull.base)

    def _tip(self, name, branch):
        ref = self._folder / name / "refs/heads" / branch
        return ref.read_text().strip() if ref.exists() else None

    def _git(self, *arguments, repository=None, check=True):
        folder = self._folder / (repository or self.name)
        done = subprocess.run(["git", *arguments], cwd=folder, env=self._env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return None if done.returncode else done.stdout.rstrip("\n")
