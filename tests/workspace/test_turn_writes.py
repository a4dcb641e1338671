import sys
from pathlib import Path

import pytest

from foundry.rules.boundary import Boundary
from foundry.workspace.git import Git
from tests.support.repos import GitRepo
from tests.support.worktrees import ANYWHERE, READ_ONLY, Bench, kinds

NOT_CI = Boundary(None, ("ci/", ".env"))


@pytest.fixture
def bench(repo):
    repo.commit({"ci/job": "job\n", "src/a.py": "a\n", ".gitignore": ".env\nout/\n"})
    repo.write({".env": "SECRET=1\n"})
    return Bench(repo, copy=(".env",))


def assert_on_its_branch(bench):
    assert bench.git("symbolic-ref", "HEAD") == "refs/heads/foundry/run_1"
    assert bench.git("rev-parse", "HEAD") == bench.start.head
    assert bench.git("diff", "--cached", "--name-only") == ""
    assert {row[0] for row in bench.git("ls-files", "-v").splitlines()} == {"H"}
    assert not any(word in bench.git("status") for word in ("merg", "rebas", "cherry"))


def test_an_earlier_phases_uncommitted_content_comes_back(bench):
    planned = bench.turn("echo plan > spec.md")
    writes = bench.turn("echo oops > spec.md", READ_ONLY)
    assert bench.read("spec.md") == "plan\n"
    assert (writes.checkpoint, writes.changed) == (planned.checkpoint, ())
    assert kinds(writes.undone) == {"spec.md": "modified"}
    assert Path(writes.saved_as, "spec.md").read_text() == "oops\n"


DIVERGE = "git checkout -qb side; echo 1 > ci/job; git commit -qam 1; git checkout -q -; echo 2 > ci/job; git commit -qam 2"  # noqa: E501


@pytest.mark.parametrize(
    "script",
    [
        "echo x > ci/job; git add -A",
        "echo x > ci/job; git commit -qam x",
        "git rm -q ci/job; git commit -qm x",
        "git mv ci/job ci/other",
        "git checkout -qb other; echo x > ci/job; git commit -qam x",
        "git checkout -q --detach; git branch -qD foundry/run_1; echo x > ci/job",
        "git checkout -q --orphan other; echo x > ci/job",
        "git update-index --assume-unchanged ci/job; echo x > ci/job",
        "git update-index --skip-worktree ci/job; echo x > ci/job",
        f"{DIVERGE}; git merge side || true",
        f"{DIVERGE}; git rebase side || true",
        f"{DIVERGE}; git cherry-pick side || true",
        "rm .git; echo x > ci/job",
        "rm .git; git init -q; echo x > ci/job",
        'admin=$(git rev-parse --git-dir); rm -r "$admin" ci',
        'touch "$(git rev-parse --git-dir)/index.lock"; echo x > ci/job',
        "chmod +x ci/job",
        "echo x > ci/job; chmod 555 ci",
        "rm ci/job; ln -s ../README.md ci/job",
        "rm ci/job; mkfifo ci/job",
        "rm ci/job; mkdir ci/job; echo x > ci/job/inner",
        "rm -r ci; ln -s src ci",
        "git init -q ci/sub; echo x > ci/sub/file",
        "git init -q ci/sub",
        "mkdir ci/hidden; echo '*' > ci/hidden/.gitignore; echo x > ci/hidden/file",
    ],
)
def test_a_protected_file_is_restored_whatever_the_agent_ran(bench, script):
    writes = bench.turn(f"{script}; echo work > src/new.py", NOT_CI)
    assert writes.undone
    assert kinds(writes.changed) == {"src/new.py": "added"}
    assert [path.name for path in (bench.path / "ci").iterdir()] == ["job"]
    assert bench.read("ci/job") == "job\n"
    assert bench.git("status", "--porcelain") == "?? src/new.py"
    assert_on_its_branch(bench)


def test_an_allowed_commit_becomes_uncommitted_work(bench):
    writes = bench.turn("git rm -q src/a.py; git commit -qm gone")
    assert (kinds(writes.changed), writes.undone, writes.saved_as) == ({"src/a.py": "deleted"}, (), None)
    assert_on_its_branch(bench)


@pytest.mark.parametrize("name", ["café.txt", "a b.txt", 'it\'s "x".txt', "*", "-n", ":(top)x", "a\nb"])
def test_exactly_the_forbidden_edit_is_undone_among_many_allowed(bench, name):
    bench.write({name: "old"})
    boundary = Boundary(("src/",))
    before = bench.worktree.begin_turn(boundary)
    bench.write({name: "new"} | {f"src/{number}.py": "" for number in range(500)})
    writes = bench.worktree.end_turn(boundary, before, ())
    assert (kinds(writes.undone), len(writes.changed), bench.read(name)) == ({name: "modified"}, 500, "old")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses such names")
def test_a_name_that_is_not_utf8_is_escaped(bench):
    writes = bench.turn(r"touch $(printf 'caf\351')", READ_ONLY)
    assert kinds(writes.undone) == {r"caf\xe9": "added"}
    assert bench.turn("true").undone == ()


@pytest.mark.parametrize(
    "script", ["echo stolen > .env", "rm .env", "chmod 777 .env", "ln -sf README.md .env"]
)
def test_a_protected_copied_file_is_restored_outside_git(bench, script):
    writes = bench.turn(f": > .gitignore; {script}", NOT_CI)
    assert list(kinds(writes.undone)) == [".env"]
    assert bench.read(".env") == "SECRET=1\n"
    assert bench.blob(".env") not in bench.stored()
    assert ".env" not in bench.files(writes.checkpoint.tree)


@pytest.mark.parametrize("boundary", [ANYWHERE, READ_ONLY])
def test_a_copied_file_stays_out_of_git_under_another_name(bench, boundary):
    secret = bench.blob(".env")
    writes = bench.turn("mv .env .env.bak", boundary)
    assert writes.changed == ()
    assert (bench.path / ".env.bak").exists() != (bench.path / ".env").exists() == (boundary is READ_ONLY)
    assert secret not in bench.stored()


def test_protected_files_in_an_ignored_folder_are_guarded(bench):
    bench.write({"out/key.pem": "key", "out/log": "1"})
    writes = bench.turn("echo x | tee out/key.pem out/new.pem out/log", Boundary(None, ("*.pem",)))
    assert kinds(writes.undone) == {"out/key.pem": "modified", "out/new.pem": "added"}
    assert (bench.read("out/key.pem"), bench.read("out/log")) == ("key", "x\n")


@pytest.mark.parametrize(
    "script",
    [
        "git add -f .env; git commit -qm x",
        "git add -f .env; git commit -qm x; git tag t; git reset -q HEAD~",
        "git checkout -qb side; git add -f .env; git commit -qm x; git commit -q --allow-empty -m y",
        "git stash -qa",
    ],
)
def test_an_agents_commit_of_a_copied_file_never_reaches_the_repository(bench, script):
    secret = bench.blob(".env")
    bench.turn(script)
    assert secret not in bench.stored()


def test_an_agent_cannot_pop_the_users_stash(repo, bench):
    repo.write({"README.md": "mine"})
    repo.git("stash", "push", "-m", "mine")
    assert bench.turn("! git stash pop").changed == ()
    assert repo.git("stash", "list") == "stash@{0}: On main: mine"


def test_a_file_hidden_by_a_forbidden_gitignore_edit_is_found(bench):
    writes = bench.turn("echo hidden >> .gitignore; echo x > hidden", READ_ONLY)
    assert kinds(writes.undone) == {".gitignore": "modified", "hidden": "added"}


@pytest.mark.parametrize("boundary", [ANYWHERE, READ_ONLY])
def test_files_that_a_gitignore_edit_uncovers_are_left_alone(bench, boundary):
    bench.write({"out/big": "built"})
    writes = bench.turn("rm .gitignore", boundary)
    assert list(kinds(writes.changed + writes.undone)) == [".gitignore"]
    assert bench.read("out/big") == "built"
    assert bench.blob("out/big") not in bench.stored()


@pytest.mark.parametrize("then", ["true", "git add .; git commit -qm x"])
def test_files_of_a_nested_repository_are_committed_as_files(bench, then):
    writes = bench.turn(f"git init -q app; cd app; echo x > main.py; echo x > .env; {then}")
    assert (kinds(writes.changed), writes.undone) == ({"app/main.py": "added"}, ())
    assert "app/main.py" in bench.files(bench.commit_work()[1].head)


def test_rewriting_debris_is_nothing_but_editing_it_is_work(bench):
    bench.write({"report.txt": "1"})
    bench.worktree.settle_check(ANYWHERE)
    writes = bench.turn("echo 2 | tee report.txt coverage.xml", READ_ONLY)
    assert writes.changed + writes.undone == ()
    writes = bench.turn("echo 3 > report.txt", written=("report.txt", "coverage.xml", ".env", "../x"))
    assert kinds(writes.changed) == {"report.txt": "added", "coverage.xml": "added"}


@pytest.mark.slow
def test_a_turn_cut_at_any_git_command_ends_the_same_when_repeated(bench, monkeypatch):
    spawn = Git._spawn
    for cut in range(100):
        before = bench.worktree.begin_turn(NOT_CI)
        bench.sh(f"echo x | tee ci/job .env; echo {cut} > src/a.py; git commit -qam x")
        left = iter(range(cut))
        with monkeypatch.context() as patch:
            patch.setattr(Git, "_spawn", lambda *call, left=left: (spawn(*call), next(left))[0])
            try:
                bench.worktree.end_turn(NOT_CI, before, ())
                finished = True
            except (StopIteration, RuntimeError):
                finished = False
        writes = bench.worktree.end_turn(NOT_CI, before, ())
        assert kinds(writes.undone) == {"ci/job": "modified", ".env": "modified"}
        assert kinds(writes.changed) == {"src/a.py": "modified"}
        assert Path(writes.saved_as, "ci/job").read_text() == "x\n"
        assert_on_its_branch(bench)
        if finished:
            break
    assert finished and cut > 5


@pytest.mark.parametrize(
    "script",
    [
        "echo x > lib/code",
        "cd lib; echo x > code; echo x > new; git add new",
        "cd lib; echo x > code; git commit -qam x",
        "rm -rf lib",
        "cd lib; rm .git; echo x > code",
    ],
)
def test_a_submodule_comes_from_the_checkout_and_is_put_back(repo, tmp_path, script):
    library = GitRepo.create(tmp_path / "library", {"code": "code\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "lib")
    repo.git("commit", "-m", "Add a submodule")
    library.path.rename(tmp_path / "offline")
    settings = repo.read(".git/config")
    bench = Bench(repo)
    writes = bench.turn(script, READ_ONLY if script.startswith("rm") else ANYWHERE)
    assert writes.undone and writes.checkpoint == bench.start
    assert (bench.read("lib/code"), bench.git("status", "--porcelain")) == ("code\n", "")
    bench.worktree.remove(save=False)
    assert (repo.read(".git/config"), repo.git("status", "--porcelain")) == (settings, "")


def test_a_turn_begins_without_what_was_written_to_protected_files_before_it(bench):
    (bench.worktree.path / "ci/job").write_text("late\n")
    (bench.worktree.path / "src/a.py").write_text("by hand\n")
    worktree = bench.worktree
    before = worktree.begin_turn(NOT_CI)
    assert bench.read("ci/job") == "job\n"
    assert kinds(bench.worktree.changes(bench.start.tree, before.tree)) == {"src/a.py": "modified"}
    [notice] = worktree.take_notices()
    assert "changed protected files (ci/job)" in notice
    assert bench.worktree.end_turn(NOT_CI, before).undone == ()
