"""A command on a real pseudo-terminal, which is its controlling terminal."""

import contextlib
import os
import select
import subprocess
import sys
import termios

import click

from tests.support.waiting import wait_until

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    """`screen` is all that the terminal has shown, echo included, without colours."""

    def __init__(self, argv, cwd, env):
        self._master, slave = os.openpty()
        self._shown = b""
        self._seen = 0
        self.process = subprocess.Popen(
            [sys.executable, "-c", _LOGIN, *argv],
            cwd=cwd,
            env=os.environ | {"TERM": "xterm"} | env,
            stdin=slave,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        os.close(self._master)
        self.process.wait()

    @property
    def screen(self):
        with contextlib.suppress(OSError):  # Linux reports the other side's close as EIO.
            while select.select([self._master], [], [], 0)[0] and (chunk := os.read(self._master, 65536)):
                self._shown += chunk
        return click.unstyle(self._shown.decode(errors="replace")).replace("\r\n", "\n")

    @property
    def raw(self):
        """The same, with its escape sequences."""
        return self.screen and self._shown.decode(errors="replace")

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._master)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def expect(self, text):
        """Waits for `text` to appear after whatever was expected last."""
        try:
            wait_until(lambda: text in self.screen[self._seen :])
        except AssertionError:
            raise AssertionError(f"{text!r} did not appear in:\n{self.screen}") from None
        self._seen = self.screen.index(text, self._seen) + len(text)

    def wait(self):
        """The exit code. The screen is read meanwhile, since a full terminal blocks its writer."""
        wait_until(lambda: self.screen is not None and self.process.poll() is not None)
        return self.process.returncode
