"""A checkout moves to the merged commit wholly, or not at all."""

import shutil
import subprocess
import sys
from itertools import count

import pytest

from foundry.errors import GitError
from foundry.workspace.git import Git
from foundry.workspace.switch import Switch
from tests.support.namespaces import as_a_user, with_a_small_disk
from tests.support.repos import GitRepo

BASE = {"edited": "1", "gone/deep/a": "1", "to-folder": "1", "to-file/a": "1", "run": "1", "ro/a": "1"}
CHANGE = """
echo 2 | tee edited ro/a; chmod +x run; git rm -rq gone to-folder to-file; mkdir -p to-folder new/deep
echo 2 | tee to-folder/a to-file new/deep/a z.filtered; ln -s edited link; yes | head -c 300000 > large
git add -A; git commit -qm Work
"""
# Dies like SIGKILL before the call that its last argument counts.
SWITCH = """
import itertools, os, pathlib, sys
from foundry.errors import describe
from foundry.workspace.git import Git
from foundry.workspace.switch import Switch

calls = itertools.count()
def cutting(call):
    return lambda *a, **k: os._exit(9) if next(calls) == int(sys.argv[3]) else call(*a, **k)
for owner, name in ((os, "rename"), (os, "replace"), (os, "unlink"), (os, "mkdir"), (Git, "_spawn")):
    setattr(owner, name, cutting(getattr(owner, name)))
try:
    Switch(Git(pathlib.Path.cwd(), plain_index=False), "main").make(*sys.argv[1:3], "merge")
except Exception as error:
    sys.exit(describe(error))
"""


class Checkout(GitRepo):
    """On `main`, with a person's edits, and with `work` to land."""

    def prepare(self):
        self.base = self.commit(BASE | {"mine": "1", ".gitattributes": "*.filtered filter=f\n"})
        self.git("switch", "-qc", "work")
        subprocess.run(["sh", "-ec", CHANGE], cwd=self.path, check=True, capture_output=True)
        self.work = self.git("rev-parse", "HEAD")
        self.git("switch", "-q", "main")
        self.git("update-ref", "ORIG_HEAD", "HEAD~")
        self.write({"mine": "staged"})
        self.git("add", "mine")
        self.write({"mine": "unstaged", "untracked": ""})
        (self.path / "edited").chmod(0o600)
        return self

    @property
    def switch(self):
        return Switch(Git(self.path, plain_index=False), "main")

    def land(self):
        self.switch.make(self.base, self.work, "merge")

    def command(self, cut=-1):
        return [sys.executable, "-c", SWITCH, self.base, self.work, str(cut)]

    def state(self):
        paths = (path for path in self.path.rglob("*") if not {"objects", "logs"} & set(path.parts))
        return {
            str(path.relative_to(self.path)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in paths
        }

    def assert_landed(self):
        assert self.git("rev-parse", "HEAD") == self.work
        assert self.git("status", "--porcelain", "--ignored") == "MM mine\n?? untracked"
        assert not any(self.path.glob("gone")) and not any(self.path.glob(".git/foundry-merge"))


@pytest.fixture
def checkout(repo):
    return Checkout(repo.path).prepare()


@pytest.mark.parametrize("setting", ["index.version=4", "core.splitIndex=true", "core.untrackedCache=true"])
def test_every_kind_of_change_lands_as_git_would_have_it(checkout, setting):
    checkout.git("config", *setting.split("="))
    checkout.git("status")
    checkout.land()
    assert checkout.git("diff-files", "--name-only") == "mine"
    checkout.assert_landed()
    assert checkout.git("rev-parse", "ORIG_HEAD", "HEAD@{1}", "main@{1}").split() == [checkout.base] * 3


def test_a_filter_runs_in_the_checkout_with_the_new_attributes(tmp_path):
    repo = GitRepo.create(tmp_path / "100%f it's", {"upper": "#!/bin/sh\ntr a-z A-Z\n"})
    base, work = repo.git("rev-parse", "HEAD"), repo.commit({"a": "text", ".gitattributes": "a filter=f\n"})
    repo.git("reset", "--hard", base)
    repo.git("config", "filter.f.smudge", "./upper")
    Switch(Git(repo.path), "main").make(base, work, "merge")
    assert repo.read("a") == "TEXT"


def test_submodules_come_and_go(repo):
    base = repo.commit({"becomes/a": "1"})
    repo.git("rm", "-rq", "becomes")
    for name in ("becomes", "added"):
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{base},{name}")
    repo.git("commit", "-qm", "Add")
    added = repo.git("rev-parse", "HEAD")
    repo.git("revert", "--no-edit", "HEAD")
    dropped = repo.git("rev-parse", "HEAD")
    repo.git("reset", "--hard", base)
    for old, new, names in ((base, added, ["added", "becomes"]), (added, dropped, ["becomes"])):
        Switch(Git(repo.path), "main").make(old, new, "merge")
        assert (repo.git("status", "-s"), sorted(p.name for p in repo.path.glob("[a-z]*"))) == ("", names)


@pytest.mark.parametrize("fault", ["filter", "ref", "ignored file", "ignored in folder", "hidden edit"])
def test_a_failure_leaves_everything_as_it_was(checkout, fault):
    if fault == "filter":
        for key, value in (("smudge", "false"), ("clean", "cat"), ("required", "true")):
            checkout.git("config", f"filter.f.{key}", value)
    elif fault == "ref":
        checkout.write({".git/refs/heads/main.lock": ""})
    elif fault == "hidden edit":
        checkout.git("update-index", "--assume-unchanged", "edited")
        checkout.write({"edited": "mine"})
    else:
        name = "z.filtered" if fault == "ignored file" else "to-file/z.filtered"
        checkout.write({".git/info/exclude": "z.*\n", name: "mine"})
    before = checkout.state()
    with pytest.raises(GitError):
        checkout.land()
    assert checkout.state() == before


def test_a_read_only_folder_leaves_everything_as_it_was(checkout):
    (checkout.path / "ro").chmod(0o555)
    before = checkout.state()
    done = subprocess.run(
        [*as_a_user(), *checkout.command()], cwd=checkout.path, capture_output=True, text=True
    )
    assert "Permission denied" in done.stderr
    assert checkout.state() == before


def test_a_disk_that_fills_at_any_point_leaves_everything_as_it_was(checkout, tmp_path):
    """Each round has a page more to spare."""
    (tmp_path / "small").mkdir()
    script = """
        cp -a repo small; cd small/repo
        head -c 4m /dev/zero > ../filler || true
        truncate -s -290k ../filler
        until "$@"; do
            diff -r --no-dereference -x logs . ../../repo; echo refused; truncate -s -4k ../filler
        done
        git status --porcelain
    """
    command = [*with_a_small_disk(tmp_path / "small"), "sh", "-ec", script, "sh", *checkout.command()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("refused\nMM mine\n?? untracked\n"), done.stdout + done.stderr


@pytest.mark.slow
def test_a_kill_at_any_point_is_put_right_by_the_next_merge(checkout, tmp_path):
    before = checkout.state()
    for cut in count():
        copy = Checkout(shutil.copytree(checkout.path, tmp_path / str(cut), symlinks=True))
        copy.base, copy.work = checkout.base, checkout.work
        if subprocess.run(copy.command(cut), cwd=copy.path).returncode == 0:
            break
        copy.switch.settle()
        if copy.git("rev-parse", "HEAD") == copy.base:
            assert copy.state() == before
            copy.land()
        copy.assert_landed()
    assert cut > 30


def test_what_a_person_does_after_a_kill_is_not_taken_back(checkout, monkeypatch):
    checkout.write({".git/refs/heads/main.lock": ""})
    with monkeypatch.context() as patch, pytest.raises(GitError):
        patch.setattr(Switch, "settle", lambda _: None)
        checkout.land()
    (checkout.path / ".git/index.lock").unlink()
    checkout.write({"edited": "by hand"})
    checkout.git("add", "untracked")

    checkout.switch.settle()

    assert checkout.git("status", "--porcelain") == " M edited\nMM mine\nA  untracked"
    assert checkout.read("edited") == "by hand"


def test_an_edit_while_the_new_files_are_written_is_not_overwritten(checkout):
    checkout.git("config", "filter.f.smudge", "echo mine > edited; cat")
    with pytest.raises(GitError, match="edited"):
        checkout.land()
    assert (checkout.read("edited"), checkout.git("rev-parse", "HEAD")) == ("mine\n", checkout.base)
