"""Unpacks what `make.py` stored, as if the release had run in the test's own folder."""

import json
import os
import secrets
import shlex
import sys
import tarfile
from pathlib import Path

import apsw

from foundry.events.store import Store
from tests.golden.make import PYTHON, REPO, ROOT

RELEASES = sorted(Path(__file__).parent.glob("release-*"))

# Stands where the release's Python stood. A real agent keeps its sessions across an upgrade of Foundry,
# but the scripted one of 0.1.0 kept them where today's does not look.
UPGRADED_PYTHON = """\
#!/bin/sh
old={worktrees}/$(basename "$PWD")/scripted-agent
[ ! -d "$old" ] || [ -e "$FOUNDRY_SCRATCH/scripted-agent" ] || cp -R "$old" "$FOUNDRY_SCRATCH"
exec {python} "$@"
"""


def restore(release, root):
    """Fills `root` with `repo`, `home` and `scripts`. Returns each run's `show --json`, by its name."""
    root.mkdir()
    _unpack(release / "state.tar.xz", root)
    shown = (release / "shown.json").read_text("utf-8")
    store = Store(root / "repo/.git/foundry")
    # A sweep ends every process that is marked with a run's id, so no two copies may share one.
    changes = {run["id"]: f"run_{secrets.token_hex(5)}" for run in json.loads(shown).values()}
    changes |= {f"repo-{Store(REPO / '.git/foundry').digest}": f"repo-{store.digest}", str(ROOT): str(root)}

    def changed(text):
        for old, new in changes.items():
            text = text.replace(old, new)
        return text

    _change_log(store.database, changed)
    # A folder's contents come before the folder, which may be renamed.
    for path in sorted(root.rglob("*"), reverse=True):
        if not path.name.startswith(store.database.name):
            _change_file(path, changed)
    python = root / PYTHON.relative_to(ROOT)
    python.parent.mkdir(parents=True)
    worktrees = shlex.quote(str(root / "repo/.git/worktrees"))
    python.write_text(UPGRADED_PYTHON.format(worktrees=worktrees, python=shlex.quote(sys.executable)))
    python.chmod(0o755)
    return json.loads(changed(shown))


def _unpack(archive, folder):
    """With its modes and absolute links, but owned by whoever runs the tests."""
    with tarfile.open(archive) as tar:
        for member in tar:
            member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
        # Not the argument `filter`, which Debian 12's Python lacks.
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder)


def _change_log(path, changed):
    database = apsw.Connection(str(path))
    # The write-ahead log stays for Foundry to recover, as after the crash.
    database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    database.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
    database.pragma("synchronous", "OFF")
    database.create_scalar_function("changed", changed)
    for table in ("events", "inbox"):
        database.execute(f"UPDATE {table} SET run = changed(run), payload = changed(payload)")
    database.close()


def _change_file(path, changed):
    if path.is_symlink():
        target = changed(str(path.readlink()))
        path.unlink()
        path.symlink_to(target)
    elif path.is_file():
        text, times = path.read_bytes().decode("latin-1"), path.stat()
        if changed(text) != text:
            path.write_bytes(changed(text).encode("latin-1"))
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    path.rename(path.with_name(changed(path.name)))
