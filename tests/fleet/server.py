"""Temporal's development server, on loopback."""

import os
import socket
import subprocess

from tests.fleet.install import TEMPORAL
from tests.support.waiting import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """It keeps its state in `folder`, so it can be stopped and started again."""

    def __init__(self, folder):
        self.port, self.database, self._log = free_port(), folder / "temporal.db", folder / "temporal.log"
        self.address = f"127.0.0.1:{self.port}"
        self._env = {"HOME": str(folder), "PATH": os.environ["PATH"], "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        where = ("--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", self.database)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [TEMPORAL, "server", "start-dev", "--headless", *where], env=self._env, stdout=log, stderr=log
            )
        wait_until(self._is_ready, every=0.2)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def cli(self, *arguments):
        command = [TEMPORAL, *arguments, "--address", self.address]
        return subprocess.run(command, env=self._env, capture_output=True, text=True)

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        return self.cli("workflow", "count").returncode == 0
