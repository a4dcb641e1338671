"""Real programs that keep their state in the git folder."""

import pytest

from foundry.testing import Turn, envelope, sneak, write
from tests.runners import required
from tests.support.cycles import through_the_commands, through_the_workspace
from tests.support.layouts import Layout, encrypted, shell
from tests.support.tasks import add, adds, make_library, source, told, unit_test

GIT_CRYPT = encrypted("git-crypt init; echo '*.key filter=git-crypt diff=git-crypt' >.gitattributes")
TOKEN = "sk-ant-api03-Zk9xQ2mB7vLp4RtY8wNc1HdS6gJf3AeU"


@pytest.fixture(autouse=True)
def installed():
    required.programs("git-crypt", "git-annex")


def test_git_crypt_decrypts_in_a_run_and_encrypts_what_lands(tmp_path, monkeypatch):
    through_the_workspace(GIT_CRYPT, GIT_CRYPT.set_up(tmp_path.resolve(), monkeypatch))


def test_it_does_so_in_the_sandbox(tmp_path, monkeypatch):
    repo = GIT_CRYPT.set_up(tmp_path.resolve(), monkeypatch)
    through_the_commands(GIT_CRYPT, repo, tmp_path.resolve() / "outside")


def test_git_annex_has_its_content_in_the_sandbox_and_after_the_merge(tmp_path, monkeypatch):
    layout = Layout(
        """git annex init -q; git config annex.largefiles 'include=*.bin'; echo unlocked >a.bin; save
        seq 300000 >large.bin; git annex add -q large.bin; git commit -qm Large""",
        sees="grep -x unlocked a.bin; grep -x 300000 large.bin",
        work="echo more >b.bin",
        changes="b.bin",
        then="grep -x more b.bin",
        landed="grep -x more b.bin; git show HEAD:b.bin | grep /annex/",
    )
    repo = layout.set_up(tmp_path.resolve(), monkeypatch)
    through_the_commands(layout, repo, tmp_path.resolve() / "outside")


@pytest.fixture
def library(project):
    """Its code and its tests are all encrypted."""
    shell(project.repo.path, "git-crypt init; echo '*.py filter=git-crypt' >.gitattributes; save")
    return make_library(project)


def test_encrypted_tests_are_proven_and_never_stored_as_plain_text(library):
    more = unit_test("old") + "\n    def test_new(self):\n        self.assertEqual(old.new(), 1)\n"
    library.script(
        Turn(write("old.py", source("old") + source("new")), write("test_old.py", more), envelope())
    )

    assert add(library, "new")["proof"]["base_passed"] == 1

    shell(library.repo.path, "git cat-file --batch-all-objects --batch | fails grep -a unittest")


def test_an_encrypted_test_cannot_be_bent_to_the_code(library):
    library.script(
        Turn(
            write("test_old.py", unit_test("old", value=2)),
            write("old.py", source("old", 2)),
            envelope(),
            repeat=True,
        )
    )
    assert "test_old.py" in add(library, "cart", status="rejected")["evidence"]


@pytest.mark.parametrize(
    "exposes",
    ["cp old.py old.txt", ": >.gitattributes", f"echo {TOKEN} >notes"],
    ids=["copy", "rule", "value"],
)
def test_what_was_encrypted_is_not_committed_as_plain_text(library, exposes):
    shell(library.repo.path, "echo '.env filter=git-crypt' >>.gitattributes")
    library.repo.commit({".env": f"API_KEY={TOKEN}\n", ".gitattributes": library.repo.read(".gitattributes")})
    library.script(adds("cart", sneak(exposes)), Turn(envelope(), repeat=True))

    run = add(library, "cart", status="rejected")

    assert "holds a secret" in told(library)[1] and library.repo.git("log", f"main..{run['branch']}") == ""


def test_a_locked_repository_gets_no_plain_file_where_it_wants_an_encrypted_one(project):
    shell(
        project.repo.path,
        "git-crypt init; echo '*.key filter=git-crypt' >.gitattributes; echo a >a.key; save",
    )
    shell(project.repo.path, "git-crypt lock")
    project.pipeline('name = "make"\nrun = "echo plain >b.key; mv a.key c.key"')
    evidence = project.run(status="rejected")["evidence"]
    assert "b.key holds a secret" in evidence and "c.key" not in evidence
