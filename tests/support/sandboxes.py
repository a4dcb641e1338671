"""Machines with and without a sandbox, and remotes that a run might push to."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from foundry.system.process.confinement import obstacle
from tests.support.repos import GitRepo

_WHY_NOT = obstacle([]) if sys.platform == "linux" else "it is not the default on macOS"
needs_sandbox = pytest.mark.skipif(bool(_WHY_NOT), reason=f"needs a sandbox: {_WHY_NOT}")

# Landlock nests only so deep, so what this starts can write anywhere and cannot confine anything.
_USE_UP = """
import contextlib, os, sys
from foundry.system.process import landlock
with contextlib.suppress(OSError):
    while True:
        landlock.confine(["/"])
os.execv(sys.argv[1], sys.argv[1:])
"""
WITHOUT_LANDLOCK = (sys.executable, "-c", _USE_UP)


def bare_remote(repo, folder):
    repo.git("init", "--quiet", "--bare", str(folder))
    remote = GitRepo(folder)
    remote.git("config", "http.receivepack", "true")
    return remote


@contextmanager
def served(folder: Path):
    """The URL of a bare repository, on loopback."""

    class Backend(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(folder.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply.stdout)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{folder.name}"
        finally:
            server.shutdown()
