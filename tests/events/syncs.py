"""The `foundry` command, which notes what a power cut would leave after each real sync of the log.

Usage: python syncs.py FOLDER ARGUMENT...

FOLDER/N/ gets a copy of the log as of the Nth sync, and the file `main` with that branch's commit.
"""

import subprocess
import sys
from pathlib import Path

import apsw

from foundry.cli import main

COPY = 'mkdir "$1" && cp "${2%-wal}" "$2" "$1" && git rev-parse main > "$1/main"'
copies = Path(sys.argv.pop(1))


class File(apsw.VFSFile):
    def __init__(self, name, flags):
        super().__init__("unix", name, flags)
        self._name = name.filename() if isinstance(name, apsw.URIFilename) else name

    def xSync(self, flags):
        super().xSync(flags)
        if self._name.endswith("-wal"):
            # By another process, since closing the log's file here would drop SQLite's locks.
            folder = copies / str(len(list(copies.iterdir())))
            subprocess.run(["sh", "-c", COPY, "sh", folder, self._name], check=True)


class Watching(apsw.VFS):
    def xOpen(self, name, flags):
        return File(name, flags)


watching = Watching("watching", "unix", makedefault=True)
main()
