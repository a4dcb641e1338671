import json

import pytest

from foundry.config.detect import Project, detect_project
from tests.support.projects import CALC_TEST

PYTEST = "python -m pytest"
PIP = "python -m pip install"
PLACEHOLDER = 'echo "Error: no test specified" && exit 1'


def package(test=None, **fields):
    return json.dumps({"name": "x", "scripts": {"test": test} if test else {}, **fields})


NODE = {"package.json": package("jest", devDependencies={"jest": "1"})}
PACKAGE = '[project]\nname = "calc"\n'
WITH_EXTRA = PACKAGE + '[project.optional-dependencies]\ntest = ["pytest"]\n'
GROUPS = (
    '[dependency-groups]\ntest = ["pytest>=8", {include-group = "a"}]\na = ["six", {include-group = "test"}]'
)
WORKSPACE = {"package.json": package(workspaces=["p/*"]), "p/a/package.json": package("jest")}

PROJECTS = {
    "empty": ({}, None, None),
    "uv": ({"pyproject.toml": WITH_EXTRA, "uv.lock": "x"}, "uv sync --frozen --extra test", PYTEST),
    "poetry": ({"pyproject.toml": PACKAGE, "poetry.lock": "x"}, "poetry install --no-interaction", None),
    "pdm": ({"pyproject.toml": WITH_EXTRA, "pdm.lock": "x"}, "pdm sync", PYTEST),
    "pipenv": ({"Pipfile": 'pytest = "*"', "Pipfile.lock": "{}"}, "pipenv sync --dev", PYTEST),
    "pip": (
        {"pyproject.toml": WITH_EXTRA},
        f"({PIP} --isolated --no-index -q 'calc[test]' 2>/dev/null || {PIP} -e '.[test]')",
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
        "(cd ./api && pdm sync)",
        f"(cd ./api && pdm run {PYTEST}) && (cd './my cli' && go test ./...)",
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
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, **saved)
    assert detect_project(tmp_path) == Project(setup=setup, test=test)
