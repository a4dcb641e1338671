"""Setup and test commands of a Python project, read from its files without running its build.

In a run, `python` is a private virtualenv, or the worktree's .venv once a tool has made one.
"""

import ast
import configparser
import re
import shlex
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from foundry.config.detect.part import Part, above, all_of, inside
from foundry.config.project_files import (
    files_below,
    has_lock,
    is_member,
    read_text,
    read_toml,
    strings,
    table,
)

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
_PROJECT_FILES = (*MANIFESTS, "tox.ini", "pytest.ini")
_SPELLINGS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
_DEV_REQUIREMENTS = tuple(name.format("dev") for name in _SPELLINGS)
_TEST_REQUIREMENTS = tuple(name.format(purpose) for purpose in ("test", "tests") for name in _SPELLINGS)
_REQUIREMENTS = ("requirements.txt", *_DEV_REQUIREMENTS, *_TEST_REQUIREMENTS)
_FOR_TESTS = ("test", "tests", "testing", "dev")
_PIP = "python -m pip install"
_PYTEST = "python -m pytest"
# A build that writes into the source folder: a version file, a compiled extension, or a hook's output.
_GENERATES = re.compile(
    r"version[-_]file|write_to\b|(ext|cffi)[-_]modules|rust_extensions|cmdclass|hatch\.build\S*\.hooks"
    r"|build\.hooks|maturin|scikit.build|mesonpy"
)


def uses_python(folder: Path) -> bool:
    """True wherever a command detected here could say `python`."""
    names = (*_PROJECT_FILES, *_REQUIREMENTS, "*.py")
    patterns = (*names, *(f"[!.]*/{name}" for name in (*_PROJECT_FILES, "requirements*", "*.py")))
    return any(any(folder.glob(pattern)) for pattern in patterns) or bool(_test_files(folder))


def part(root: Path, folder: Path) -> Part:
    nested = folder != root
    if nested and not any(read_text(folder / name) for name in (*_PROJECT_FILES, *_REQUIREMENTS)):
        return Part()
    test = _test(folder)
    collects = partial(_collects, folder, test)
    # A member of a uv workspace is installed with it.
    home = next((parent for parent in above(root, folder) if _has_member(parent, folder)), folder)
    if managed := _managed_setup(root, home):
        setup, runner = managed
        if not test and (members := [each for each in _members(folder) if has_tests(each)]):
            tests = (inside(folder, each, part(root, each).test) for each in members)
            return Part(setup, all_of(tests), members.__contains__, home)
        # Only the root's .venv is on PATH.
        return Part(setup, f"{runner} {test}" if test and nested else test, collects, home)
    # The root's .venv has no pip if uv made it.
    return Part(_pip_setup(folder, uv=has_lock(root, root / "uv.lock")), test, collects)


def has_tests(folder: Path) -> bool:
    return any(files_below(folder, "test*.py", "*_test.py"))


def published_as(folder: Path) -> str | None:
    return _normalized(package_name(folder) or "") or None


def depends_on(root: Path, folder: Path) -> set[str]:
    pyproject = read_toml(folder / "pyproject.toml")
    poetry = table(pyproject, "tool", "poetry")
    lists = table(pyproject, "project", "optional-dependencies") | table(pyproject, "dependency-groups")
    requirements = [
        *(dependencies(folder, None) or ()),
        *chain.from_iterable(map(strings, lists.values())),
        *table(pyproject, "tool", "uv", "sources"),
        *(key for each in (poetry, *table(poetry, "group").values()) for key in table(each, "dependencies")),
    ]
    return set(map(_normalized, requirements))


def _normalized(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _members(folder: Path) -> list[Path]:
    workspace = table(read_toml(folder / "pyproject.toml"), "tool", "uv", "workspace")
    found = (file.parent for file in files_below(folder, "pyproject.toml")) if workspace else ()
    return sorted(each for each in found if each != folder and is_member(workspace, folder, each))


def _has_member(folder: Path, member: Path) -> bool:
    return is_member(table(read_toml(folder / "pyproject.toml"), "tool", "uv", "workspace"), folder, member)


def _collects(folder: Path, test: str | None, other: Path) -> bool:
    """pytest goes into every folder, unless its settings say where to look."""
    settings = "".join(read_text(folder / name) for name in (*_PROJECT_FILES, "conftest.py"))
    narrowed = re.search("testpaths|norecursedirs|--ignore|collect_ignore", settings)
    return test == _PYTEST and not narrowed


def _managed_setup(root: Path, folder: Path) -> tuple[str, str] | None:
    """How a project manager installs from its lock file, and how it runs a command."""
    pyproject = read_toml(folder / "pyproject.toml")
    extra = _for_tests(table(pyproject, "project", "optional-dependencies"))
    if has_lock(root, folder / "uv.lock"):
        options = " --all-packages" if "workspace" in table(pyproject, "tool", "uv") else ""
        projects = [pyproject, *(read_toml(each / "pyproject.toml") for each in _members(folder))]
        extras = {_for_tests(table(each, "project", "optional-dependencies")) for each in projects}
        groups = {_for_tests(table(each, "dependency-groups")) for each in projects} - {"dev"}
        options += "".join(f" --extra {each}" for each in _FOR_TESTS if each in extras)
        options += "".join(f" --group {each}" for each in _FOR_TESTS if each in groups)
        return f"uv sync --locked{options}", "uv run --no-sync"
    poetry = table(pyproject, "tool", "poetry")
    if has_lock(root, folder / "poetry.lock") or (poetry and "project" not in pyproject):
        extra = extra or _for_tests(table(poetry, "extras"))
        return "poetry install --no-interaction" + (f" --extras {extra}" if extra else ""), "poetry run"
    if has_lock(root, folder / "pdm.lock"):
        return "pdm install --check", "pdm run"
    if has_lock(root, folder / "Pipfile.lock"):
        return "pipenv install --dev --deploy", "pipenv run"
    if read_text(folder / "Pipfile"):
        return "pipenv install --dev --skip-lock", "pipenv run"
    return None


def _pip_setup(folder: Path, *, uv: bool) -> str | None:
    """Needs no network where the user's environment already has everything."""
    pyproject, pip = read_toml(folder / "pyproject.toml"), "uv pip install" if uv else _PIP
    groups = table(pyproject, "dependency-groups")
    wanted = [word for name in _requirements(folder) for word in ("-r", name)]
    wanted += _group(groups, _for_tests(groups))
    steps = [f"{pip} {shlex.join(wanted)}"] if wanted else []

    project = table(pyproject, "project")
    legacy = read_text(folder / "setup.py") + read_text(folder / "setup.cfg")
    extra = _for_tests(table(project, "optional-dependencies")) or _for_tests(
        dict.fromkeys(re.findall(r"""(\w+)['"]?\s*[:=]""", legacy.partition("extras_require")[2]))
    )
    # A package with none of these is importable from its source folder alone.
    declared = any(project.get(key) for key in ("dependencies", "dynamic", "scripts", "entry-points"))
    generates = _GENERATES.search(legacy + read_text(folder / "pyproject.toml"))
    if extra or declared or generates or re.search("install_requires|entry_points", legacy):
        extras = f"[{extra}]" if extra else ""
        install = f"{pip} -e {shlex.quote(f'.{extras}')}"
        if not uv and (name := package_name(folder)):
            # An installed copy may be older than this tree, so its metadata cannot say what is needed.
            listed = None if generates else dependencies(folder, extra)
            offline = ["--no-build-isolation", "-e", f".{extras}"] if listed is None else [name, *listed]
            install = f"({pip} --isolated --no-index -q {shlex.join(offline)} 2>/dev/null || {install})"
        steps.append(install)
    return " && ".join(steps) or None


def _requirements(folder: Path) -> list[str]:
    """The dev files bring documentation and release tools, so they are left out if the tests' own will do."""
    texts = {name: text for name in _REQUIREMENTS if (text := read_text(folder / name))}
    for_tests = "\n".join(texts.get(name, "") for name in _TEST_REQUIREMENTS)
    has_runner = re.search(r"^pytest(?![\w-])", for_tests, re.MULTILINE)
    # A dev file may be the only one to include the project's own dependencies.
    includes = re.compile(r"^(-r|--requirement|-e|--editable)(?!.*test)", re.MULTILINE)
    return [
        name
        for name, text in texts.items()
        if not (has_runner and name in _DEV_REQUIREMENTS and not includes.search(text))
    ]


def _for_tests(choices: dict[str, Any]) -> str | None:
    return next((name for name in _FOR_TESTS if name in choices), None)


def _group(groups: dict[str, Any], name: str | None) -> list[str]:
    """A dependency group spelled out, since only a recent pip has --group."""
    entries = groups.get(name or "")
    if not isinstance(entries, list):
        return []
    others = {key: value for key, value in groups.items() if key != name}
    included = (_group(others, str(table(entry).get("include-group"))) for entry in entries)
    return [*strings(entries), *chain.from_iterable(included)]


def _test(folder: Path) -> str | None:
    files = _test_files(folder)
    settings = "".join(read_text(folder / name) for name in (*_PROJECT_FILES, *_REQUIREMENTS))
    markers = ("pytest.ini", "conftest.py", "tests/conftest.py")
    if "pytest" in settings or any(any(folder.glob(name)) for name in markers):
        return _PYTEST
    if "django" in read_text(folder / "manage.py"):
        return "python manage.py test"
    if not files:
        return None
    # pytest runs unittest's tests too, while unittest passes over pytest's in silence.
    start = files[0].parent
    has_methods = any(re.search(r"^[ \t]+(async )?def test", read_text(file), re.MULTILINE) for file in files)
    if not has_methods or not all(file.parent == start and _is_unittest(file) for file in files):
        return _PYTEST
    if start == folder or (start.parent == folder and (start / "__init__.py").exists()):
        return "python -m unittest"
    return f"python -m unittest discover -s {shlex.quote(str(start.relative_to(folder)))}"


def _is_unittest(file: Path) -> bool:
    text = read_text(file)
    plain = re.search(r"^(async )?def test|pytest", text, re.MULTILINE)
    has_case = re.search(r"^[^#\n]*TestCase", text, re.MULTILINE)
    return file.name.startswith("test") and file.stem.isidentifier() and bool(has_case) and not plain


def _test_files(folder: Path) -> list[Path]:
    patterns = (
        f"{place}{name}"
        for place in ("", "tests/", "tests/*/", "test/", "test/*/")
        for name in ("test*.py", "*_test.py")
    )
    return list(islice(chain.from_iterable(map(folder.glob, patterns)), 200))


def package_name(folder: Path) -> str | None:
    """The name that the project in `folder` is installed under, if it is a package."""
    pyproject = read_toml(folder / "pyproject.toml")
    name = table(pyproject, "project").get("name") or table(pyproject, "tool", "poetry").get("name")
    if isinstance(name, str):
        return name
    found = re.search(r"""\bname\s*=\s*['"]([\w.-]+)['"]""", read_text(folder / "setup.py")) or re.search(
        r"^name\s*=\s*([\w.-]+)", read_text(folder / "setup.cfg"), re.MULTILINE
    )
    return found[1] if found else None


def dependencies(folder: Path, extra: str | None) -> list[str] | None:
    """The package's requirements and those of one extra, or None if its build computes them."""
    project = table(read_toml(folder / "pyproject.toml"), "project")
    if not {"dependencies", "optional-dependencies"}.isdisjoint(strings(project.get("dynamic"))):
        return None
    try:
        needs, extras = (
            (project.get("dependencies"), project.get("optional-dependencies"))
            if project
            else _of_setuptools(folder)
        )
    except (SyntaxError, ValueError, TypeError, configparser.Error):
        return None
    wanted, unread = strings(needs), dict(table(extras))
    wanted += strings(unread.pop(extra or "", None))
    # An extra may bring in others, as `calc[cli]`. The list grows while it is read.
    for requirement in wanted:
        if own := re.match(rf"{re.escape(package_name(folder) or '')} *\[(.*?)]", requirement, re.IGNORECASE):
            wanted.extend(
                item for name in own[1].split(",") for item in strings(unread.pop(name.strip(), None))
            )
    return wanted


def _of_setuptools(folder: Path) -> tuple[object, object]:
    config = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
    config.read_string(read_text(folder / "setup.cfg"))
    extras: dict[str, Any] = {}
    with suppress(KeyError):
        extras = {name: _lines(text) for name, text in config["options.extras_require"].items()}
    found: dict[str, object] = {
        "install_requires": _lines(config.get("options", "install_requires", fallback="")),
        "extras_require": extras,
    }
    source = read_text(folder / "setup.py")
    given = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.keyword)]
    for name in found:
        if name in source:
            (value,) = (ast.literal_eval(keyword.value) for keyword in given if keyword.arg == name)
            if not isinstance(value, list | dict):
                raise TypeError(name)
            found[name] = value
    return found["install_requires"], found["extras_require"]


def _lines(text: str) -> list[str]:
    if text.startswith("file:"):
        raise ValueError(text)
    return [line for line in text.splitlines() if line]
