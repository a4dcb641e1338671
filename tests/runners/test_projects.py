"""With real tools in the sandbox: a dependency beside the checkout, a workspace's member, and mise."""

import json
import os
import shutil
from pathlib import Path

import pytest

from foundry.testing import Turn, envelope, sneak
from tests.runners import install
from tests.runners.test_sandboxed_tools import build, checked_by, commit_base, land, machine, shell
from tests.support.driving import EXITS
from tests.support.sandboxes import needs_sandbox
from tests.support.tasks import source, unit_test

__all__ = ["machine"]
pytestmark = needs_sandbox

IGNORES = {".gitignore": "node_modules/\n.venv/\ntarget/\n"}


@pytest.fixture(autouse=True)
def more_tools(machine, project, published, monkeypatch):
    shutil.copytree(install.SETUPTOOLS, published, dirs_exist_ok=True)
    (folder := project.outside / "bin").mkdir()
    (folder / "yarn").symlink_to(install.TOOL_MODULES / ".bin/yarn")
    monkeypatch.setenv("PATH", os.pathsep.join([str(folder), str(install.MISE), os.environ["PATH"]]))
    monkeypatch.setenv("YARN_DISABLE_SELF_UPDATE_CHECK", "true")
    monkeypatch.setenv("MISE_OFFLINE", "1")


def node(name, **needs):
    return json.dumps(
        {"name": name, "version": "1.0.0", "scripts": {"test": "node --test"}, "dependencies": needs}
    )


def python(name, more=""):
    return f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\n{more}\n'


def crate(name, more=""):
    return f'[package]\nname = "{name}"\nedition = "2021"\n[dependencies]\n{more}\n'


SETUPTOOLS = "[build-system]\nrequires = ['setuptools']\n[tool.setuptools]\npy-modules = ['{}']"
SHARED = {
    "package.json": node("shared"),
    "index.js": "",
    "pyproject.toml": python("shared", SETUPTOOLS.format("shared")),
    "shared.py": "",
    "Cargo.toml": crate("shared"),
    "src/lib.rs": "",
    "go.mod": "module x/shared\n",
    "shared.go": "package shared\n",
}
IMPORTS = "python -c 'import shared'"
GO = {
    "go.mod": "module shop\nrequire x/shared v0.0.0\nreplace x/shared => ../shared\n",
    "shop.go": 'package shop\nimport _ "x/shared"\n',
}
# The files, how the user installed it, and a command that needs it.
BESIDE = {
    **{
        f"{tool} {kind}": (
            {"package.json": node("shop", shared=f"{kind}:../shared")},
            f"YARN_CACHE_FOLDER=~/yarn {tool} install",
            "node -e 'require(\"shared\")'",
        )
        for tool, kind in map(str.split, ("npm file", "pnpm file", "pnpm link", "yarn file", "yarn link"))
    },
    "uv": ({"pyproject.toml": python("shop")}, "uv add ../shared", IMPORTS),
    "pip": (
        {"requirements.txt": "-e ../shared\n"},
        "python -m venv .venv; .venv/bin/pip install -e ../shared",
        IMPORTS,
    ),
    "cargo": (
        {"Cargo.toml": crate("shop", "shared.path = '../shared'"), "src/lib.rs": "pub use shared;\n"},
        "cargo generate-lockfile",
        "cargo check",
    ),
    "go": (GO, "go mod tidy", "go build ./..."),
}


def below(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(("files", "installs", "use"), BESIDE.values(), ids=BESIDE)
def test_a_dependency_beside_the_checkout_is_used_and_its_sources_stay_closed(project, files, installs, use):
    project.repo.write(below("../shared", SHARED))
    commit_base(project, IGNORES | files, installs)

    work = f"{use}; echo a > a.txt; if touch ../shared/new 2>/dev/null; then exit 1; fi"
    assert build(project, work, checked_by(project, use))["files"] == ["a.txt"]

    land(project)


def test_a_first_build_beside_the_checkout_gets_a_line_that_settles_it(project):
    project.repo.write(below("../shared", SHARED))
    commit_base(project, IGNORES | BESIDE["pip"][0])
    project.script(Turn(envelope()))
    project.pipeline("name = 'build'\nagent = 'builder'")
    line = 'writable = ["../shared"]'

    assert line in project.run(pipeline="test", status="failed")["outcome_detail"]
    assert line in project.foundry("doctor").stdout.replace("\n", "")

    project.configure(line)
    assert "the next run may too" not in project.foundry("doctor").stdout
    build(project, f"{IMPORTS}; echo a > a.txt")


def test_yarn_gets_the_folder_beside_the_checkout_as_it_is_now(project):
    files, installs, _ = BESIDE["yarn file"]
    project.repo.write(below("../shared", SHARED))
    commit_base(project, IGNORES | files, installs)
    build(project, "test -e node_modules/shared/shared.go; echo a > a.txt")
    shell(project, "cd ../shared; rm shared.go; echo new > index.js")

    done = build(project, "(cd node_modules/shared; grep new index.js; test ! -e shared.go); echo a > a.txt")

    for run in project.history.runs():
        project.foundry("discard", run.id, exits=0)
    assert not Path(done["worktree"]).parent.exists()
    assert project.repo.read("../shared/index.js") == "new\n"


def test_yarn_has_its_cache_as_whoever_runs_the_tests(project):
    project.launcher = ()

    build(
        project,
        'rm "$(mktemp -p "$(yarn -s cache dir)")"; yarn -s cache dir | grep -v foundry-; echo a > a.txt',
    )


def node_test(check):
    return f"require('node:test')('it', () => require('assert').ok({check}))\n"


USES_A = 'dependencies = ["a"]\n[tool.uv.sources]\na.workspace = true\n[dependency-groups]\ntest = ["rates"]'
# The files, how they are locked, the source of the member `a`, and the test of `b` that its value is 1.
WORKSPACES = {
    "pnpm": (
        {"package.json": "{}", "pnpm-workspace.yaml": "packages: [p/*]\n"}
        | below(
            "p/a", {"package.json": node("a"), "index.js": "exports.a = 1", "a.test.js": node_test("true")}
        )
        | below(
            "p/b", {"package.json": node("b", a="workspace:*"), "b.test.js": node_test("require('a').a < 2")}
        ),
        "pnpm install",
        "index.js",
        "p/b/b.test.js::it",
    ),
    "uv": (
        {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['p/*']\n"}
        | below("p/a", {"pyproject.toml": python("a", SETUPTOOLS.format("a")), "a.py": source("a")})
        | {
            "p/a/test_a.py": unit_test("os", "getpid().__bool__", True),
            "p/b/pyproject.toml": python("b", USES_A),
        }
        | {"p/b/test_b.py": f"import rates\n{unit_test('a')}"},
        "uv lock",
        "a.py",
        "p/b/test_b.py::Test::test_it",
    ),
    "cargo": (
        {"Cargo.toml": "[workspace]\nresolver = '2'\nmembers = ['p/*']\n"}
        | below(
            "p/a", {"Cargo.toml": crate("a"), "src/lib.rs": "pub const A: u8 = 1;\n#[test]\nfn it() {}\n"}
        )
        | {"p/b/Cargo.toml": crate("b", "a.path = '../a'")}
        | {"p/b/src/lib.rs": "#[test]\nfn uses() { assert!(a::A < 2); }\n"},
        "cargo generate-lockfile",
        "src/lib.rs",
        "uses",
    ),
}


@pytest.mark.parametrize(("files", "lock", "file", "broken"), WORKSPACES.values(), ids=WORKSPACES)
def test_a_run_from_a_members_folder_is_held_to_the_members_that_use_it(project, files, lock, file, broken):
    commit_base(project, {".gitignore": IGNORES[".gitignore"] + "*.egg-info\n"} | files, lock)
    project.script(Turn(sneak(f"sed -i s/1/2/ p/a/{file}"), envelope(keeps_behaviour=True), repeat=True))

    arguments = ("run", "Tidy", "-p", "build-test", "--json")
    done = project.foundry(*arguments, cwd=project.repo.path / "p/a", exits=EXITS["rejected"])

    assert f"{broken} fails" in json.loads(done.stdout)["outcome_detail"]


def test_mise_gives_its_variables_to_the_agent_and_to_the_detected_test_task(project, home):
    files = {
        "mise.toml": "[env]\nRATE = '1'\n[tasks.test]\nrun = 'python -m unittest'\n",
        "rate.py": "import os\n" + source("rate", "int(os.environ['RATE'])"),
        "test_rate.py": unit_test("rate"),
    }
    commit_base(project, files)
    # The worktrees lie below this file, which is trusted only by a setting.
    project.repo.write({home / "mise.toml": "[env]\nMINE = 'yes'\n"})
    project.repo.write(
        {home / ".config/mise/config.toml": "settings.trusted_config_paths = ['~/mise.toml']\n"}
    )
    shell(project, "mise trust; mise run test")
    work = 'test -z "$CI"; mise env | grep RATE; mise run test; cp test_rate.py test_too.py'
    project.configure("proof.new_test = false")

    assert build(project, work, "name = 'test'\ncommand = 'test'")["proof"]["base_passed"] == 1
