"""The default pipeline on the real droid, in public projects as released, with detected commands."""

import html
import re
import shutil
import subprocess
import sys

import pytest

from tests.agents.install import NODE_PROJECT, PYTHON_PROJECT
from tests.agents.scripted_model import call, envelope, write

PLAN = "specs/x.md"
PROOF = ("1 new test fails without this change.", "tests pass as they were, in a clean checkout")

CASELESS_KEY = '''def caselesskey(*args):
    """Return a cache key for the specified strings, whatever their case."""
    return hashkey(*(arg.casefold() for arg in args))


'''
CASELESS_KEY_TEST = """\
import cachetools.keys


def test_caselesskey_ignores_case():
    assert cachetools.keys.caselesskey("Key") == cachetools.keys.caselesskey("KEY")
    assert cachetools.keys.caselesskey("Key") != cachetools.keys.caselesskey("Lock")
"""
TOGGLE = """objectPath.toggle = function (obj, path) {
      objectPath.set(obj, path, !objectPath.get(obj, path))
    }

    """
TOGGLE_TEST = """\
describe('toggle', function () {
  it('should invert a nested flag', function () {
    var obj = {a: {b: true}}
    objectPath.toggle(obj, 'a.b')
    expect(obj).to.be.deep.equal({a: {b: false}})
  })
})

"""


@pytest.fixture
def project(droid_project):
    return droid_project


def check_in(project, download):
    if not download.exists():
        pytest.fail(f"{download} is missing. Run: python -m tests.agents.install", pytrace=False)
    generated = shutil.ignore_patterns("PKG-INFO", "*.egg-info")
    project.repo.git("rm", "README.md")
    shutil.copytree(download / "source", project.repo.path, ignore=generated, dirs_exist_ok=True)
    project.repo.git("add", ".")
    project.repo.git("commit", "-m", "Release")


def create(project, name, content):
    return lambda: write(project.worktree / name, content)


def insert(project, name, text, before):
    return lambda: call("Edit", file_path=str(project.worktree / name), old_str=before, new_str=text + before)


def assert_proven(project, *edits, files, new_test):
    project.script(
        create(project, PLAN, "Add the function, and a test of it.\n"),
        envelope(artifacts=[PLAN]),
        *edits,
        envelope(commit_message="Add the function"),
    )

    screen = project.foundry("run", "Add the function", exits=0).stdout

    run = project.json("show")
    assert run["status"] == "accepted"
    assert [(p["name"], p["status"], p["attempts"]) for p in run["phases"]] == [
        (name, "success", 1) for name in ("plan", "build", "test", "commit")
    ]
    page = project.outside / "report.html"
    project.foundry("show", "--html", page, exits=0)
    for view in (screen, html.unescape(re.sub(r"<[^>]+>", " ", page.read_text()))):
        words = " ".join(view.split())
        assert [sentence for sentence in PROOF if sentence not in words] == []
    proof = run["proof"]
    assert proof["per_test"] and proof["base_passed"] > 20
    assert (proof["newly_passing"], proof["doubts"]) == ([new_test], [])
    committed = project.repo.git("diff", "--name-only", "main", run["branch"]).split()
    assert PLAN not in committed
    assert committed == sorted(run["files"]) == files


def test_a_feature_is_proven_in_a_python_project(project):
    check_in(project, PYTHON_PROJECT)
    virtualenv = project.outside / "venv"
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(PYTHON_PROJECT / "wheels")}
    project.env |= offline | {"VIRTUAL_ENV": str(virtualenv)}
    subprocess.run([sys.executable, "-m", "venv", virtualenv], check=True)
    subprocess.run([virtualenv / "bin/pip", "install", "--quiet", "pytest"], env=project.env, check=True)

    assert_proven(
        project,
        insert(project, "src/cachetools/keys.py", CASELESS_KEY, before="def methodkey("),
        create(project, "tests/test_caseless.py", CASELESS_KEY_TEST),
        files=["src/cachetools/keys.py", "tests/test_caseless.py"],
        new_test="tests/test_caseless.py::test_caselesskey_ignores_case",
    )


def test_a_feature_is_proven_in_a_node_project(project, rig):
    check_in(project, NODE_PROJECT)
    shutil.copytree(NODE_PROJECT / "cache", rig.home / ".npm")
    (rig.home / ".npmrc").write_text(f"registry={(NODE_PROJECT / 'registry').read_text()}")
    (project.outside / "npm").symlink_to(shutil.which("npm"))
    project.env["PATH"] += f":{project.outside}"

    assert_proven(
        project,
        insert(project, "index.js", TOGGLE, before="objectPath.del = function"),
        insert(project, "test.js", TOGGLE_TEST, before="describe('get', function"),
        files=["index.js", "test.js"],
        new_test="test.js::toggle::should invert a nested flag",
    )
