"""`foundry web`, as a process of its own."""

import uuid
from urllib.parse import urlsplit

import httpx

from foundry.projections.trace import trace_of
from foundry.web.runs import revision_of


class Board:
    """`url` ends in a slash, after the secret."""

    def __init__(self, project, port=0, *options):
        self.project = project
        self.process = project.start("web", "--port", port, *(options or ["--no-open"]))
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), self.process.stderr.read()
        self.port = urlsplit(self.url).port
        self.origin = f"http://127.0.0.1:{self.port}"

    def get(self, path="", **options):
        return httpx.get(self.url + path, trust_env=False, timeout=60, **options)

    def do(self, action, headers=None, **form):
        body = {"key": uuid.uuid4().hex} | form
        return httpx.post(f"{self.url}do/{action}", json=body, headers=headers, trust_env=False, timeout=60)

    def shown(self, run):
        """The fields that a page of the run would send now."""
        history = self.project.history
        revision = revision_of(trace_of(history.events(run), "outline"))
        return {"run": run, "revision": revision, "commit": history.summary(run).commit or ""}

    def stop(self):
        """Returns what it has said on stderr."""
        self.process.terminate()
        assert self.process.wait(30) == 0
        return self.process.stderr.read()
