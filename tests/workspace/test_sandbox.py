"""The parts of the sandbox that need no run."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.system.process.confinement import under_seatbelt
from foundry.workspace.git_config import config_file
from foundry.workspace.repository import Repository
from foundry.workspace.sandbox.refusals import refusal_in
from foundry.workspace.sandbox.writable import Grants


@pytest.mark.parametrize(
    ("output", "path", "entry"),
    [
        ("/bin/sh: 1: cannot create ~/data/a: Permission denied", "data/a", "data"),
        ("PermissionError: [Errno 13] Permission denied: '~/my data/a b'", "my data/a b", "my data"),
        ("Error: EACCES: permission denied, mkdir '~/new/deep'", "new/deep", "new"),
        ("mkdir: cannot create directory \u2018~/.tool\u2019: Permission denied", ".tool", ".tool"),
        ("go: open ~/data/go.sum: permission denied", "data/go.sum", "data"),
        ("sh: ~/my data/a: Permission denied", "my data/a", "my data"),
        (
            "error: failed to open `~/data/a`\n\nCaused by:\n  Permission denied (os error 13)",
            "data/a",
            "data",
        ),
        ("touch: cannot touch '~/a.txt': Permission denied", "a.txt", "a.txt"),
    ],
)
def test_a_refusal_names_its_path_and_the_least_that_would_do(home, output, path, entry):
    for name in ("data", "my data"):
        (home / name).mkdir()

    refusal = refusal_in(output.replace("~", str(home)), [], [home], str(home))

    assert refusal.path == f"{home}/{path}" and f'`writable = ["~/{entry}"]`' in refusal.advice


def test_a_refusal_is_read_from_the_rows_of_a_terminal(home):
    path = f"{home}/".ljust(166, "a")
    line = f"sh: {path}: Permission denied"
    rows = (line[start : start + 80].ljust(80) for start in range(0, len(line), 80))

    assert refusal_in("\n".join(rows), [], [home], str(home)).path == path


@pytest.mark.parametrize(
    "output",
    [
        "sh: 1: ~/granted/script.sh: Permission denied",
        "/bin/sh: 1: ./script.sh: Permission denied",
        "git@host: Permission denied (publickey).",
        "wrote ~/a.txt\nPermission denied",
        "https://host/a/b: permission denied",
    ],
)
def test_other_denials_are_not_blamed_on_the_sandbox(home, output):
    assert refusal_in(output.replace("~", str(home)), [f"{home}/granted"], [home], str(home)) is None


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "PIP_CACHE_DIR", "TMPDIR"])
@pytest.mark.parametrize("place", ["home", "above the checkout", "the worktrees"])
def test_no_default_opens_what_must_be_kept(repo, home, variable, place):
    value = {"home": home, "above the checkout": repo.path.parent, "the worktrees": home / "trees"}[place]
    repository = Repository.discover(repo.path)
    where = repository.place("run_1", None, "~/trees", "foundry/run_1")
    value.mkdir(exist_ok=True)
    grants = Grants("run_1", where, repository.store, {"HOME": str(home), variable: str(value)})

    granted = grants.shared([])
    grants.remove_temp()

    for kept in (home, repo.path, Path(where.worktree).parent):
        assert not any(kept.is_relative_to(path) for path in granted)


def test_caches_are_made_only_for_programs_that_are_installed(repo, home):
    repository = Repository.discover(repo.path)
    repo.write({"bin/go": "#!/bin/sh\n"})
    environ = {"HOME": str(home), "PATH": str(repo.path / "bin")}
    grants = Grants(
        "run_2", repository.place("run_2", None, "~/trees", "foundry/run_2"), repository.store, environ
    )

    assert str(home / "go/pkg") in grants.shared([])
    grants.remove_temp()
    assert (home / "go/pkg").is_dir() and not (home / ".cargo").exists()


texts = st.text(st.sampled_from('a.B "\\#;=]\t\u00e9'), max_size=8)


@given(texts, st.none() | texts | st.just("two\nlines "))
def test_git_reads_back_the_settings_that_were_written(subsection, value):
    key = f"url.{subsection}.name"
    command = ["git", "config", "--file=-", "--list", "-z"]

    read = subprocess.run(command, input=config_file([(key, value)]), capture_output=True).stdout.decode()

    assert read == key + ("" if value is None else f"\n{value}") + "\0"


def test_no_path_becomes_part_of_the_macos_profile():
    _, _, profile, parameter, *argv = under_seatbelt(["make", "test"], ['/a") (allow default'])

    assert profile.endswith('(subpath (param "P0")))') and '/a"' not in profile
    assert (parameter, argv) == ('-DP0=/a") (allow default', ["make", "test"])
