"""Under a locale or on a terminal that is not UTF-8, every output is still valid."""

import json
import os
import subprocess

import pytest

from foundry.testing import Turn, envelope, write
from tests.support.driving import FOUNDRY
from tests.support.projects import Virtualenv
from tests.support.tasks import PIPELINE, feature, make_library, settle
from tests.support.terminal import Terminal

REQUEST, NAME, MESSAGE = "Add café", "日本語 é.txt", "Ajouté 日本語 \U00020bb7"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def raw(project, *arguments):
    done = subprocess.run(
        [*FOUNDRY, *arguments], cwd=project.repo.path, env=os.environ | project.env, capture_output=True
    )
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def library(project, tmp_path):
    project.repo.path = project.repo.path.rename(tmp_path / "dépôt")
    make_library(project)
    # The run's Python is laid over this one, whose path is not ASCII.
    Virtualenv.create(project.repo.path / ".venv")
    project.configure('branch = "feat/{{ slug }}-é"\n[commands]\ntest = "python -m unittest"')
    report = envelope(summary=MESSAGE, commit_message=MESSAGE)
    project.script(Turn(*feature("cafe"), write(NAME, "ü 日本\n"), report))
    return project


def check_a_run(library, typed, shown):
    """`typed` and `shown` are encodings."""
    page = library.outside / "rapport é.html"

    run = json.loads(raw(library, "run", REQUEST.encode(typed), *PIPELINE, "--json").decode("ascii"))

    assert (run["request"], run["status"]) == (REQUEST, "accepted")
    assert run["phases"][0]["summary"] == MESSAGE
    assert REQUEST.encode(shown, "backslashreplace") in raw(library, "show")
    assert NAME in raw(library, "dump", "events").decode()
    raw(library, "show", "--html", page)
    assert MESSAGE in page.read_text("utf-8")
    patch = raw(library, "show", "--diff")
    assert NAME.encode() in patch and "+ü 日本".encode() in patch
    library.repo.git("config", "i18n.commitEncoding", "ISO-8859-1")
    library.repo.commit({"moved.txt": ""})
    raw(library, "merge", "last")
    assert library.repo.read(NAME) == "ü 日本\n"
    subjects = library.repo.git("log", "--encoding=UTF-8", "--format=%s").split("\n")
    assert MESSAGE in subjects and f"Merge branch '{run['branch']}' into main" in subjects


@pytest.mark.parametrize("env", [ASCII, {"PYTHONIOENCODING": "ascii"}], ids=["C", "ascii streams"])
def test_a_run_with_text_and_paths_that_the_locale_lacks(library, env):
    library.env |= env

    check_a_run(library, "utf-8", "ascii")


def test_a_queued_run_has_the_same_paths(library):
    library.env |= ASCII

    run = raw(library, "queue", "-m", REQUEST, *PIPELINE).decode().strip()

    settle(library, [run], "accepted")
    assert library.repo.git("show", f"{library.history.summary(run).branch}:{NAME}") == "ü 日本"


def test_an_ascii_terminal_gets_only_ascii(library):
    with Terminal([*FOUNDRY, "run", REQUEST, *PIPELINE], library.repo.path, library.env | ASCII) as terminal:
        assert terminal.wait() == 0, terminal.screen
        assert terminal.raw.isascii() and "Ajout\\xe9" in terminal.screen
