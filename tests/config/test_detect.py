import json

import pytest

from foundry.config.detect import Project, detect_project, other_projects
from tests.support.projects import CALC_TEST

PYTEST = "python -m pytest"
PIP = "python -m pip install"
OFFLINE = f"{PIP} --isolated --no-index -q"
PLACEHOLDER = 'echo "Error: no test specified" && exit 1'


def package(test=None, **fields):
    return json.dumps({"name": "x", "scripts": {"test": test} if test else {}, **fields})


def at(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def lay_out(root, files, **saved):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, **saved)


NODE = {"package.json": package("jest", devDependencies={"jest": "1"})}
PACKAGE = '[project]\nname = "calc"\n'
WITH_EXTRA = PACKAGE + '[project.optional-dependencies]\ntest = ["pytest"]\n'
GROUPS = (
    '[dependency-groups]\ntest = ["pytest>=8", {include-group = "a"}]\na = ["six", {include-group = "test"}]'
)
WORKSPACE = {"package.json": package(workspaces=["p/*"]), "p/a/package.json": package("jest")}
WEB = at("web", NODE | {"package-lock.json": "{}"})
PYTHON = {"pytest.ini": "[pytest]\ntestpaths = tests\n"}
GO = {"go.mod": "module x", "a_test.go": ""}
MODULE = at("x/y", GO)
CRATE = {"Cargo.toml": "[package]\n", "src/lib.rs": "#[test]\nfn a() {}\n"}
API = at("api", {"pyproject.toml": GROUPS, "tests/test_a.py": ""})

PROJECTS = {
    "empty": ({}, None, None),
    "uv": ({"pyproject.toml": WITH_EXTRA, "uv.lock": "x"}, "uv sync --locked --extra test", PYTEST),
    "poetry": ({"pyproject.toml": PACKAGE, "poetry.lock": "x"}, "poetry install --no-interaction", None),
    "pdm": ({"pyproject.toml": WITH_EXTRA, "pdm.lock": "x"}, "pdm install --check", PYTEST),
    "pipenv": ({"Pipfile": 'pytest = "*"', "Pipfile.lock": "{}"}, "pipenv install --dev --deploy", PYTEST),
    "pip": (
        {"pyproject.toml": WITH_EXTRA},
        f"({OFFLINE} calc pytest 2>/dev/null || {PIP} -e '.[test]')",
        PYTEST,
    ),
    "setup.py": ({"setup.py": "setup(name=NAME, install_requires=['six'])"}, f"{PIP} -e .", None),
    "groups": ({"pyproject.toml": GROUPS}, f"{PIP} 'pytest>=8' six", PYTEST),
    "requirements": (
        {"requirements.txt": "six\n", "requirements-dev.txt": "pytest\n"},
        f"{PIP} -r requirements.txt -r requirements-dev.txt",
        PYTEST,
    ),
    "tests have their own requirements": (
        {"requirements/dev.txt": "sphinx\npytest\n", "requirements/tests.txt": "pytest==8.1.1\n"},
        f"{PIP} -r requirements/tests.txt",
        PYTEST,
    ),
    "only dev has the runner": (
        {"requirements-dev.txt": "pytest\n", "requirements-test.txt": "pytest-lazy\n"},
        f"{PIP} -r requirements-dev.txt -r requirements-test.txt",
        PYTEST,
    ),
    "only dev includes the dependencies": (
        {"requirements/dev.txt": "-r base.txt\n", "requirements/test.txt": "pytest\n"},
        f"{PIP} -r requirements/dev.txt -r requirements/test.txt",
        PYTEST,
    ),
    "unittest": ({"tests/test_a.py": CALC_TEST}, None, "python -m unittest discover -s tests"),
    "unittest package": ({"tests/test_a.py": CALC_TEST, "tests/__init__.py": ""}, None, "python -m unittest"),
    "both test styles": ({"tests/test_a.py": CALC_TEST, "tests/test_b.py": "def test(): 1"}, None, PYTEST),
    "npm": (NODE | {"package-lock.json": "{}"}, "npm ci", "npm test"),
    "ignored lock": (
        NODE | {"package-lock.json": "{}", ".gitignore": "package-lock.json\n"},
        "npm install --no-package-lock",
        "npm test",
    ),
    "pnpm": (NODE | {"pnpm-lock.yaml": "x"}, "pnpm install --frozen-lockfile", "pnpm test"),
    "yarn": (NODE | {"yarn.lock": "# v1\n"}, "yarn install --frozen-lockfile", "yarn test"),
    "yarn workspace": (
        WORKSPACE | {"yarn.lock": "# v1\n"},
        "yarn install --frozen-lockfile && yarn check --integrity",
        "(cd ./p/a && yarn test)",
    ),
    "berry": (NODE | {"yarn.lock": "#\n__metadata:\n"}, "yarn install --immutable", "yarn test"),
    "bun": (NODE | {"bun.lock": "{}"}, "bun install --frozen-lockfile", "bun run test"),
    "placeholder": ({"package.json": package(PLACEHOLDER)}, None, None),
    "workspace": (WORKSPACE | {"package-lock.json": "{}"}, "npm ci", "npm test --workspaces --if-present"),
    "placeholder member": (
        WORKSPACE | {"package-lock.json": "{}", "p/b/package.json": package(PLACEHOLDER)},
        "npm ci",
        "(cd ./p/a && npm test)",
    ),
    "rust": ({"Cargo.toml": "[workspace]\n"}, None, "cargo test --workspace"),
    "make first": ({"go.mod": "module x", "Makefile": "lint test: all\n\ttrue\n"}, None, "make test"),
    "make variable": ({"Makefile": "test := 1\n.PHONY: test\n"}, None, None),
    "mixed": (
        NODE | {"package-lock.json": "{}", "go.mod": "module x"},
        "npm ci",
        "npm test && go test ./...",
    ),
    "subfolders": (
        {"api/pyproject.toml": WITH_EXTRA, "api/pdm.lock": "x", "my cli/go.mod": "module x"},
        "(cd ./api && pdm install --check)",
        f"(cd ./api && pdm run {PYTEST}) && (cd './my cli' && go test ./...)",
    ),
    "nested members": (
        {"package.json": package(workspaces=["p/**", "!p/old/**"]), "bun.lock": "{}"}
        | {f"p/{name}/package.json": package("jest") for name in ("a", "b/c", "old/d", "a/node_modules/e")},
        "bun install --frozen-lockfile",
        "(cd ./p/a && bun run test) && (cd ./p/b/c && bun run test)",
    ),
    "pnpm members": (
        {"package.json": package(), "pnpm-lock.yaml": "x", "p/a/b/package.json": package("jest")}
        | {"pnpm-workspace.yaml": "packages: # ours\n  - './p/**'\nother:\n  - '!p/**'\n"},
        "pnpm install --frozen-lockfile",
        "pnpm --recursive run test",
    ),
    "pnpm members in YAML's other forms": (
        {"package.json": package(), "pnpm-lock.yaml": "x", "my p#1/a/package.json": package("jest")}
        | {"pnpm-workspace.yaml": "{ours: &ours ['my p#1/*'], \"packages\": *ours}\n"},
        "pnpm install --frozen-lockfile",
        "pnpm --recursive run test",
    ),
    "go workspace": (
        {
            "go.work": 'go 1.22\nuse .\nuse (\n\t./a // one\n\t"./b/c"\n\t../outside\n)\n',
            "go.mod": "module x",
        },
        None,
        "go test ./... ./a/... ./b/c/...",
    ),
    "locked crate": (CRATE | {"Cargo.lock": "x"}, None, "cargo test --locked"),
    "lock ignored from above": (
        at("cli", CRATE | {"Cargo.lock": "x"}) | {".gitignore": "*.lock\n"},
        None,
        "(cd ./cli && cargo test)",
    ),
    "phony beside a folder": ({"Makefile": ".PHONY: a \\\n test\ntest:\n", "test/x": ""}, None, "make test"),
    "not phony beside a folder": ({"Makefile": "test:\n", "test/x": ""}, None, "make -B test"),
    "make runs a nested project": (
        {"Makefile": "test:\n\tcd web && npm test\n"} | WEB | MODULE,
        "(cd ./web && npm ci)",
        "make test",
    ),
    "unittest cannot import it": ({"tests/test-a.py": CALC_TEST}, None, PYTEST),
    "unittest has only a helper": ({"testing.py": "class Base(TestCase): pass"}, None, PYTEST),
    "setup.cfg": (
        {"setup.cfg": "[metadata]\nname = calc\n[options]\ninstall_requires =\n  six>1 # why\n  attrs\n"},
        f"({OFFLINE} calc 'six>1' attrs 2>/dev/null || {PIP} -e .)",
        None,
    ),
    "literal requirements": (
        {"setup.py": "setup(name='calc', install_requires=['six'])"},
        f"({OFFLINE} calc six 2>/dev/null || {PIP} -e .)",
        None,
    ),
    "computed requirements": (
        {"setup.py": "setup(name='calc', install_requires=read())"},
        f"({OFFLINE} --no-build-isolation -e . 2>/dev/null || {PIP} -e .)",
        None,
    ),
    "a build that writes a version file": (
        {"pyproject.toml": PACKAGE + '[tool.hatch]\nbuild.hooks.vcs.version-file = "calc/_version.py"\n'},
        f"({OFFLINE} --no-build-isolation -e . 2>/dev/null || {PIP} -e .)",
        None,
    ),
    "a build that compiles": (
        {"setup.py": "setup(name='calc', ext_modules=[fast])"},
        f"({OFFLINE} --no-build-isolation -e . 2>/dev/null || {PIP} -e .)",
        None,
    ),
    "a uv workspace whose members have the tests": (
        {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["p/*"]\n', "uv.lock": "x"} | at("p", API),
        "uv sync --locked --all-packages --group test",
        f"(cd ./p/api && uv run --no-sync {PYTEST})",
    ),
    "an extra that includes another": (
        {"pyproject.toml": PACKAGE + '[project.optional-dependencies]\ntest = ["calc[a]"]\na = ["six"]\n'},
        f"({OFFLINE} calc 'calc[a]' six 2>/dev/null || {PIP} -e '.[test]')",
        None,
    ),
    "broken": ({"package.json": "{", "pyproject.toml": "[", "Cargo.toml/x": ""}, None, None),
    "wrong shapes": (
        {
            "package.json": '{"scripts": 1, "workspaces": [1, "", "/", "a**"]}',
            "pyproject.toml": "project = 1",
        },
        None,
        None,
    ),
}


@pytest.mark.parametrize(
    "saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}], ids=["clean", "bom-crlf"]
)
@pytest.mark.parametrize(("files", "setup", "test"), PROJECTS.values(), ids=PROJECTS)
def test_commands_follow_from_project_files(tmp_path, files, setup, test, saved):
    lay_out(tmp_path, files, **saved)
    assert detect_project(tmp_path) == Project(setup=setup, test=test)


def members(script):
    return WORKSPACE | {"package.json": package(script, workspaces=["p/*"]), "yarn.lock": "# v1"}


UV_WORKSPACE = {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["a*"]\n', "uv.lock": "x"}
# The files, the folder of the change, and the setup and the test that it adds.
UNCOVERED = {
    "another language": (PYTHON | WEB, "web", "npm ci", "npm test"),
    "a nested module": (GO | MODULE, "x/y", None, "go test ./..."),
    "a module outside go.work": (GO | MODULE | {"go.work": "use ."}, "x/y", None, "GOWORK=off go test ./..."),
    "a crate outside the workspace": (
        {"Cargo.toml": '[workspace]\nmembers = ["c/*"]\nexclude = ["c/b"]\n'} | at("c/b", CRATE),
        "c/b",
        None,
        "cargo test",
    ),
    "a Makefile that names others": (
        {"Makefile": "test: # not web\n\tcheck webs apps/web\n"} | PYTHON | WEB,
        "web",
        "npm ci",
        "npm test",
    ),
    "a member that the script misses": (members("node --test test/"), "p/a", None, "yarn test"),
    "a member that is filtered out": (members("turbo run test --filter=b"), "p/a", None, "yarn test"),
    "outside testpaths": (PYTHON | API, "api", f"{PIP} 'pytest>=8' six", PYTEST),
    "a uv member": (PYTHON | UV_WORKSPACE | API, "api", None, f"uv run --no-sync {PYTEST}"),
}
COVERED = {
    "by default, one folder down": (WEB, "web"),
    "by go.work": (MODULE | {"go.work": "use ./x/y"}, "x/y"),
    "by a workspace": ({"Cargo.toml": '[workspace]\nmembers = ["c/*"]\n'} | at("c/b", CRATE), "c/b"),
    "by make": ({"Makefile": "test:\n\t$(MAKE) -C ./x/y\n"} | MODULE, "x/y"),
    "by the members' scripts": (WORKSPACE, "p/a"),
    "by the root's script": (members("yarn workspaces run test"), "p/a"),
    "by pytest": ({"pytest.ini": ""} | API, "api"),
    "a fixture": (GO | at("a/testdata/b", GO), "a/testdata/b"),
    "vendored": (GO | at("vendor/b", GO), "vendor/b"),
    "no go tests": (GO | {"b/go.mod": "module b"}, "b"),
    "no python tests": (GO | {"b/pyproject.toml": GROUPS}, "b"),
    "no node tests": (GO | {"b/package.json": package(PLACEHOLDER, dependencies={"a": "1"})}, "b"),
}


@pytest.mark.parametrize(("files", "folder", "setup", "test"), UNCOVERED.values(), ids=UNCOVERED)
def test_a_changed_project_adds_its_commands(tmp_path, files, folder, setup, test):
    lay_out(tmp_path, files)
    default = detect_project(tmp_path)

    assert other_projects(tmp_path, ["README.md"]) == ()
    assert other_projects(tmp_path, [f"{folder}/src/a", f"{folder}/b"]) == (folder,)
    assert detect_project(tmp_path, [folder, "missing"]) == Project(
        setup=f"(cd ./{folder} && {setup})" if setup else default.setup,
        test=f"{default.test} && (cd ./{folder} && {test})",
    )


@pytest.mark.parametrize(("files", "folder"), COVERED.values(), ids=COVERED)
def test_a_change_that_is_covered_or_has_no_tests_adds_nothing(tmp_path, files, folder):
    lay_out(tmp_path, files)
    assert other_projects(tmp_path, [f"{folder}/a"]) == ()


def test_a_nested_workspace_covers_its_members_once(tmp_path):
    lay_out(tmp_path, PYTHON | at("web", WORKSPACE))
    assert other_projects(tmp_path, ["web/p/a/index.js"]) == ("web",)
    assert detect_project(tmp_path, ["web/p/a", "web"]) == detect_project(tmp_path, ["web"])


def test_deleting_a_manifest_does_not_hide_its_project(tmp_path):
    lay_out(tmp_path, PYTHON)
    assert other_projects(tmp_path, ["web/package.json", "tests/sample/go.mod"]) == ("web",)


def crate(name, more=""):
    return CRATE | {"Cargo.toml": f'[package]\nname = "{name}"\n{more}'}


def library(name, *needs):
    manifest = f'[project]\nname = "{name}"\ndependencies = {json.dumps(needs)}\n'
    return {"pyproject.toml": manifest, "tests/test_a.py": ""}


def module(name, more=""):
    return GO | {"go.mod": f"module x/{name}\n{more}"}


# The package, one that uses it, one that does not, and the root.
USERS = {
    "node": (
        {"package.json": package("jest", name="@x/a")},
        {"package.json": package("jest", devDependencies={"@x/a": "workspace:*"})},
        {"package.json": package("jest", description="@x/a", dependencies={"@x/ab": "1"})},
        {"package.json": package(workspaces=["p/*"])},
    ),
    "python": (library("My_A"), library("b", "my-a[cli]>=1"), library("c", "my-ab"), {}),
    "a path alone": (library("a"), library("b") | {"requirements.txt": "-e ../a\n"}, library("c"), {}),
    "cargo": (
        crate("a"),
        crate("b", "[dependencies]\nalias.workspace = true"),
        crate("c"),
        {"Cargo.toml": '[workspace]\nmembers = ["p/*"]\ndependencies.alias = {package = "a", path = "p/a"}'},
    ),
    "go": (module("a"), module("b", "require x/a v0.0.0"), module("c", "require x/ab v1.0.0"), {}),
    "go.work": (
        module("a"),
        module("b") | {"b.go": 'import (\n\tz "x/a/inner"\n)'},
        module("c"),
        {"go.work": "use (\n./p/a\n./p/b\n./p/c\n)"},
    ),
}


@pytest.mark.parametrize(("own", "user", "other", "root"), USERS.values(), ids=USERS)
def test_a_change_in_a_package_bears_on_those_that_use_it(tmp_path, own, user, other, root):
    lay_out(tmp_path, at("p/a", own) | at("p/b", user) | at("p/c", other) | root)

    assert other_projects(tmp_path, ["p/a/x"], "p/a") == ("p/b",)
    assert other_projects(tmp_path, ["p/b/x"], "p/b") == ()


def test_use_is_followed_through_a_package_without_tests_and_up_to_the_root(tmp_path):
    between = {"b/pyproject.toml": library("b", "a")["pyproject.toml"]}
    lay_out(tmp_path, at("a", library("a")) | between | at("c", library("c", "b")))
    assert other_projects(tmp_path, ["a/x"], "a") == ("c",)

    lay_out(tmp_path, library("top", "c"))
    assert other_projects(tmp_path, ["a/x"], "a") == (".", "c")
