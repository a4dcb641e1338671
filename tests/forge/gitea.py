"""A real Gitea on loopback, and what people do there."""

import json
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import httpx

from tests.forge import install
from tests.support.waiting import wait_until

USERS, PASSWORD, PAGE_SIZE = ("owner", "writer", "stranger"), "for-tests-only", 3
_SETTINGS = """WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = {page_size}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class GiteaServer:
    """Once it is up, server.json in `folder` has its address and the users' tokens, or else an error."""

    def __init__(self, folder):
        self._folder, self._process = folder, None

    def start(self):
        try:
            outcome = self._start()
        except Exception as error:
            log = self._folder / "output"
            outcome = {"error": f"{error!r}\n{log.read_text()[-3000:] if log.exists() else ''}"}
        (self._folder / "partial").write_text(json.dumps(outcome))
        (self._folder / "partial").rename(self._folder / "server.json")

    def stop(self):
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(10)
            self._process.kill()
            self._process.wait()

    def _start(self):
        folder = self._folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port, page_size=PAGE_SIZE))
        how, program = (
            {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": str(folder)}},
            install.GITEA,
        )
        # Gitea refuses to run as root, and nobody may be able to enter the cache.
        if os.geteuid() == 0:
            nobody, program = pwd.getpwnam("nobody"), shutil.copy(program, folder)
            how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "app.ini"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        gitea = (program, "--config", folder / "app.ini")
        with (folder / "output").open("w") as output:
            how |= {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            subprocess.run([*gitea, "migrate"], check=True, **how)
            for user in USERS:
                account = ("--username", user, "--password", PASSWORD, "--email", f"{user}@example.invalid")
                subprocess.run(
                    [*gitea, "admin", "user", "create", *account, "--must-change-password=false"],
                    check=True,
                    **how,
                )
            self._process = subprocess.Popen([*gitea, "web"], **how)
        url = f"http://127.0.0.1:{port}"

        def is_up():
            assert self._process.poll() is None, "Gitea has exited"
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        wait_until(is_up, 150, every=0.1)
        return {"url": url, "tokens": {user: _new_token(url, user)["sha1"] for user in USERS}}


def _new_token(url, user):
    scopes = ["write:repository", "write:issue", "write:user", "write:organization", "read:notification"]
    asked = {"name": secrets.token_hex(8), "scopes": scopes}
    made = httpx.post(
        f"{url}/api/v1/users/{user}/tokens", json=asked, auth=(user, PASSWORD), timeout=60, trust_env=False
    )
    return made.raise_for_status().json()


class Gitea:
    """A new repository on the server."""

    kind, variable, page_size = "gitea", "GITEA_TOKEN", PAGE_SIZE

    def __init__(self, url, tokens):
        self.url, self.tokens, self._labels = url, tokens, {}
        self._client = httpx.Client(base_url=f"{url}/api/v1", timeout=60, trust_env=False)
        self.name = self.call("POST", "/user/repos", name=f"sample-{secrets.token_hex(4)}")["full_name"]
        self.call("PUT", "collaborators/writer", permission="write")

    def close(self):
        self._client.close()

    def call(self, method, path, by="owner", **body):
        """A path that does not begin with a slash is within the repository."""
        reply = self._send(method, path, by, body)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def _send(self, method, path, by, body):
        path = path if path.startswith("/") else f"/repos/{self.name}/{path}".rstrip("/")
        return self._client.request(
            method, path, json=body or None, headers={"Authorization": f"token {self.tokens[by]}"}
        )

    def open_issue(self, by, title, body=""):
        return self.call("POST", "issues", by, title=title, body=body)["number"]

    def label(self, number, name, by="owner"):
        if name not in self._labels:
            self._labels[name] = self.call("POST", "labels", name=name, color="#ffffff")["id"]
        self.call("POST", f"issues/{number}/labels", by, labels=[self._labels[name]])

    def unlabel(self, number, name, by="owner"):
        self.call("DELETE", f"issues/{number}/labels/{self._labels[name]}", by)

    def edit(self, number, by, **fields):
        self.call("PATCH", f"issues/{number}", by, **fields)

    def await_next_second(self):
        """Its times are whole seconds."""
        now = int(time.time())
        wait_until(lambda: int(time.time()) > now)

    def comment(self, number, by, text):
        self.call("POST", f"issues/{number}/comments", by, body=text)

    def review(self, number, by, verdict, text="", lines=()):
        event = {"comment": "COMMENT", "changes": "REQUEST_CHANGES", "approve": "APPROVED"}.get(
            verdict, "PENDING"
        )
        comments = [{"path": path, "new_position": line, "body": words} for path, line, words in lines]
        return self.call("POST", f"pulls/{number}/reviews", by, event=event, body=text, comments=comments)[
            "id"
        ]

    def dismiss(self, number, review):
        self.call("POST", f"pulls/{number}/reviews/{review}/dismissals", message="")

    def status(self, commit, name, state, text=""):
        self.call("POST", f"statuses/{commit}", context=name, state=state, description=text)

    def merge(self, number):
        """Squashes, with the message that its page proposes, and deletes the branch."""
        pull = self.call("GET", f"pulls/{number}")
        how = {"Do": "squash", "MergeMessageField": pull["body"], "delete_branch_after_merge": True}

        def is_merged():
            # It refuses until it has checked the latest push.
            reply = self._send("POST", f"pulls/{number}/merge", "owner", how)
            assert reply.status_code in (200, 405), reply.text
            return reply.is_success

        wait_until(is_merged, every=0.2)

    def protect(self, pattern):
        self.call("POST", "branch_protections", rule_name=pattern)

    def fork(self, by):
        return self.call("POST", "forks", by, name=self.name.partition("/")[2])["full_name"]

    def spare_token(self):
        """One of the writer's, and the function that revokes it."""
        token = _new_token(self.url, "writer")
        path = f"/users/writer/tokens/{token['id']}"
        return token["sha1"], lambda: self._client.delete(path, auth=("writer", PASSWORD)).raise_for_status()

    def state_of(self, number):
        return self.call("GET", f"issues/{number}")["state"]

    def comments(self, number):
        return [
            (each["user"]["login"], each["body"]) for each in self.call("GET", f"issues/{number}/comments")
        ]

    def pulls(self):
        listed = []
        while page := self.call(
            "GET", f"pulls?state=all&sort=oldest&limit={PAGE_SIZE}&page={len(listed) // PAGE_SIZE + 1}"
        ):
            listed += page
            if len(page) < PAGE_SIZE:
                break
        return [
            {name: each[name] for name in ("number", "title", "body", "state", "draft")}
            | {
                "head": each["head"]["sha"],
                "branch": each["head"]["label"],
                "source": each["head"]["repo"]["full_name"],
            }
            for each in listed
        ]
