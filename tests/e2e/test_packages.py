"""Runs that are started in a package's folder of a larger repository."""

import json
import tomllib

import pytest

from foundry.events import proof
from foundry.testing import Turn, envelope, sneak, write
from tests.support.driving import EXITS
from tests.support.tasks import source, told, unit_test

API = "services/api"
FEATURE = write(f"{API}/new.py", source("new")), write(f"{API}/test_new.py", unit_test("new"))


def library(folder, name):
    files = {"setup.cfg": "[metadata]\n", f"{name}.py": source(name), f"test_{name}.py": unit_test(name)}
    return {f"{folder}/{path}".lstrip("/"): text for path, text in files.items()}


@pytest.fixture
def monorepo(project):
    project.repo.commit(library("", "top") | library(API, "api") | {f"{API}/docs/notes.md": "Notes\n"})
    return project


def builds(project, *more):
    project.script(Turn(*FEATURE, *more, envelope(), repeat=True))


def run_from(project, folder, pipeline="build-test", status="accepted"):
    arguments = ("run", "Add new", "-p", pipeline, "--json")
    return json.loads(project.foundry(*arguments, cwd=project.repo.path / folder, exits=EXITS[status]).stdout)


def test_a_package_is_judged_by_its_own_tests_and_the_agent_hears_where_it_was_started(monorepo):
    builds(monorepo)

    run = run_from(monorepo, f"{API}/docs")

    assert run["package"] == API
    assert run["proof"]["newly_passing"] == [f"{API}/test_new.py::Test::test_it"]
    assert run["proof"]["base_passed"] == 1
    assert {each.command for each in monorepo.events(proof.TestsRun)} == {
        f"(cd ./{API} && python -m unittest)"
    }
    assert f"in the folder {API}/docs/" in told(monorepo)[0] and f"package in {API}/" in told(monorepo)[0]
    monorepo.foundry("merge", "last", exits=0)
    assert monorepo.repo.read(f"{API}/new.py") == source("new")


@pytest.mark.parametrize("configured", [False, True])
def test_a_change_that_reaches_outside_the_package_must_pass_the_roots_tests(monorepo, configured):
    if configured:
        test = '[commands]\ntest = "python -B -m unittest"\n'
        monorepo.repo.write({".foundry/config.toml": test, f"{API}/.foundry/config.toml": test})
    builds(monorepo, write("top.py", source("top", 2)))

    run = run_from(monorepo, API, status="rejected")

    assert "test_top.py::Test::test_it" in run["outcome_detail"] + run["evidence"]


@pytest.mark.parametrize("configured", [False, True])
def test_a_change_that_breaks_a_package_which_uses_this_one_is_rejected(monorepo, configured):
    imports = "import sys; sys.path.append('../services/api')\n"
    files = {
        "shop/setup.cfg": "[metadata]\n",
        "shop/ci-requirements.txt": "-e ../services/api\n",
        "shop/test_shop.py": imports + unit_test("rate"),
        f"{API}/rate.py": source("rate"),
    }
    if configured:
        files["shop/test_shop.py"] = unit_test("rate")
        files["shop/.foundry/config.toml"] = 'commands.test = "sh check"\n'
        files["shop/check"] = f"PYTHONPATH=../{API}:$PYTHONPATH python -m unittest\n"
    monorepo.repo.commit(files)
    builds(monorepo, write(f"{API}/rate.py", source("rate", 2)))

    run = run_from(monorepo, API, status="rejected")

    assert "shop/test_shop.py::Test::test_it fails" in run["outcome_detail"]


def test_a_packages_configuration_lies_over_the_roots_and_runs_in_its_folder(monorepo):
    seen = monorepo.outside / "seen"

    def note(name):
        return json.dumps(f'echo {name} "$(git rev-parse --show-prefix)" >> {seen} # Where it ran')

    phases = (
        'name = "build"\nagent = "builder"',
        f'name = "own"\nrun = {note("run")}',
        'name = "lint"\ncommand = "lint"',
        'name = "spell"\ncommand = "spell"',
        'name = "test"\ncommand = "test"',
    )
    monorepo.configure(f'protected = ["ci/"]\n[commands]\nspell = {note("spell")}\ntest = "false"\n')
    monorepo.repo.commit({".gitignore": ".env\n"})
    monorepo.repo.write(
        {
            ".env": "",
            f"{API}/.env": "",
            f"{API}/.foundry/pipelines/own.toml": "".join(f"[[phase]]\n{each}\n" for each in phases),
            f"{API}/.foundry/config.toml": (
                f'setup = {note("setup")}\nprotected = ["docs/"]\ncopy = [".env"]\n[commands]\n'
                f"lint = {note('lint')}\n"
                'test = ["sh", "-c", "test -e .env && ! test -e ../../.env && python -m unittest"]\n'
            ),
        }
    )
    monorepo.script(
        Turn(sneak(f"mkdir ci; touch ci/job {API}/docs/held"), *FEATURE, envelope()),
        Turn(envelope(), repeat=True),
    )

    run = run_from(monorepo, API, "own")

    assert set(seen.read_text().splitlines()) == {f"setup {API}/", f"run {API}/", f"lint {API}/", "spell "}
    assert run["files"] == [f"{API}/new.py", f"{API}/test_new.py"]
    assert not any("Uncommitted" in warning for warning in run["warnings"])


def test_init_in_a_package_writes_its_commands_as_they_are_typed_there(monorepo):
    monorepo.foundry("init", cwd=monorepo.repo.path / API, exits=0)

    written = tomllib.loads(monorepo.repo.read(f"{API}/.foundry/config.toml"))
    assert written["commands"] == {"test": "python -m unittest"}
    assert not (monorepo.repo.path / ".foundry").exists()


def test_a_package_that_the_base_lacks_is_refused_before_anything_starts(monorepo):
    monorepo.repo.write(library("draft", "draft"))

    done = monorepo.foundry("run", "Add new", cwd=monorepo.repo.path / "draft", exits=2)

    assert "the package draft, but main has no such folder" in done.stderr
    assert monorepo.history.count() == 0
