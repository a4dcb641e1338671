"""Removing a worktree keeps whatever only it had, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from foundry.events.run import QuestionAsked
from foundry.testing import Turn, envelope, run, write
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD, RUN, running

IGNORED = ".env*\nprivate/\nbuild/\ngen/\n*.log\n*.o\nnode_modules/\nenv/\n"
MINE = {".env": "KEY=edited", ".env.local": "new", "private/data.bin": "\0\1", "build/notes.log": "notes"}
TOOLS = {"node_modules/a/index.js": "", "env/pyvenv.cfg": "", "env/lib/a.py": "", "a/__pycache__/a.pyc": ""}


@pytest.fixture(autouse=True)
def ignoring(project):
    project.repo.commit({".gitignore": IGNORED})
    project.repo.write({".env": "KEY=original", ".env.test": "unchanged"})
    project.configure('copy = [".env*"]')


def finished(project, command="echo a > a.txt", status="accepted"):
    project.pipeline(running(command))
    document = project.run(status=status)
    return document, GitRepo(Path(document["worktree"]))


def kept_folder(project, document):
    return project.history.repository.store.run_folder(document["id"]) / "kept"


def contents(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_text() for path in files if ".git" not in path.parts}


@pytest.mark.parametrize("how", ["merge", "discard", "clean"])
def test_a_persons_ignored_files_are_moved_and_outlast_the_retention(project, how):
    document, worktree = finished(project)
    worktree.write(MINE | TOOLS)
    kept, inode = kept_folder(project, document), (worktree.path / "private/data.bin").stat().st_ino
    if how == "clean":
        project.repo.git("merge", document["branch"])
        assert str(kept) in project.foundry("clean", "--dry-run", exits=0).stdout
        assert not kept.exists()

    done = project.foundry(how, *(() if how == "clean" else ("last",)), exits=0)

    assert str(kept) in done.stdout + done.stderr
    assert not worktree.path.parent.exists()
    assert (kept / "private/data.bin").stat().st_ino == inode
    for _ in range(2):
        (named,) = project.json("clean", "--older-than", "0s")["kept"]
        assert (contents(kept), project.history.count()) == (MINE, 0)
    subprocess.run(named["discard"], shell=True, check=True)
    assert project.json("clean")["kept"] == []
    assert not kept.parent.exists()


@pytest.mark.parametrize("work", ["echo a > a.txt", "true"], ids=["merged", "unchanged"])
def test_a_run_that_removes_its_own_worktree_keeps_what_was_written_while_it_asked(project, work):
    project.configure('copy = [".env*"]\nmerge = "auto"')
    project.pipeline(
        running(work), 'name = "go"\nask = "Go on?"', running("echo x >> private/data.bin", "next")
    )
    owner = project.start(*RUN)
    project.wait_for(QuestionAsked)
    worktree = GitRepo(Path(project.json("show", "last")["worktree"]))
    worktree.write(MINE)
    project.foundry("answer", "last", "--approve", exits=0)
    said = "".join(owner.communicate())

    kept = kept_folder(project, project.json("show", "last"))
    assert (str(kept) in said, worktree.path.exists()) == (True, False)
    assert contents(kept) == MINE | {"private/data.bin": "\0\1x\n"}


def test_a_run_that_is_not_in_the_log_keeps_an_edited_copy(project):
    document, worktree = finished(project, "false", "rejected")
    worktree.write({".env": "KEY=edited"})
    project.history.repository.store.database.unlink()

    said = project.foundry("clean", exits=0).stdout

    assert (str(kept_folder(project, document)) in said, worktree.path.exists()) == (True, False)
    assert contents(kept_folder(project, document)) == {".env": "KEY=edited"}


def test_what_tools_left_is_neither_kept_nor_mentioned(project):
    setup = "mkdir -p gen; echo x > gen/client.ts; echo PORT=1 >> .env; git init -q private/dependency"
    project.configure(f'copy = [".env*"]\nsetup = "{setup}"')
    build = f"mkdir build; echo x | tee build/app.js debug.log; cp {os.path.realpath(sys.executable)} main.o"
    project.pipeline(BUILD, running("echo x > gen/more.ts; yes | head -c 11000000 > gen/large"))
    project.script(Turn(write("a.txt", "a\n"), run(build), envelope()))
    document = project.run()
    project.repo.write({".env.test": "changed in the checkout since"})

    done = project.foundry("merge", "last", exits=0)

    assert "kept" not in (done.stdout + done.stderr).replace(str(project.repo.path), "")
    assert not kept_folder(project, document).exists()
    leftovers = contents(kept_folder(project, document).with_name("leftovers"))
    assert leftovers.keys() == {".env", "gen/client.ts", "gen/more.ts"}


def test_binary_data_from_an_agents_shell_is_kept(project):
    project.pipeline(BUILD)
    project.script(Turn(write("a.txt", "a\n"), run(r"mkdir private; printf '\0\1' > private/db"), envelope()))
    document = project.run()
    project.foundry("merge", "last", exits=0)
    assert contents(kept_folder(project, document)) == {"private/db": "\0\1"}
