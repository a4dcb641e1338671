"""Setup and test commands of a Python project.

In a run, `python` is a private virtualenv, or the worktree's .venv once a tool has made one.
"""

import re
import shlex
from itertools import chain, islice
from pathlib import Path
from typing import Any

from foundry.config.project_files import has_lock, read_text, read_toml, strings, table

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "tox.ini", "pytest.ini")
_SPELLINGS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
_DEV_REQUIREMENTS = tuple(name.format("dev") for name in _SPELLINGS)
_TEST_REQUIREMENTS = tuple(name.format(purpose) for purpose in ("test", "tests") for name in _SPELLINGS)
_REQUIREMENTS = ("requirements.txt", *_DEV_REQUIREMENTS, *_TEST_REQUIREMENTS)
_FOR_TESTS = ("test", "tests", "testing", "dev")
_PIP_INSTALL = ("python", "-m", "pip", "install")


def uses_python(folder: Path) -> bool:
    """True wherever a command detected here could say `python`."""
    names = (*_PROJECT_FILES, *_REQUIREMENTS, "*.py")
    patterns = (*names, *(f"[!.]*/{name}" for name in (*_PROJECT_FILES, "requirements*", "*.py")))
    return any(any(folder.glob(pattern)) for pattern in patterns) or bool(_test_files(folder))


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


def python_commands(folder: Path, *, nested: bool) -> tuple[str | None, str | None]:
    if nested and not any(read_text(folder / name) for name in (*_PROJECT_FILES, *_REQUIREMENTS)):
        return None, None
    pyproject = read_toml(folder / "pyproject.toml")
    test = _test(folder)
    if managed := _managed_setup(folder, pyproject):
        setup, runner = managed
        # Only the root's .venv is on PATH.
        return setup, f"{runner} {test}" if test and nested else test
    return _pip_setup(folder, pyproject), test


def _managed_setup(folder: Path, pyproject: dict[str, Any]) -> tuple[str, str] | None:
    """How a project manager installs from its lock file, and how it runs a command."""
    extra = _for_tests(table(pyproject, "project", "optional-dependencies"))
    group = _for_tests(table(pyproject, "dependency-groups"))
    if has_lock(folder, "uv.lock"):
        options = " --all-packages" if "workspace" in table(pyproject, "tool", "uv") else ""
        options += f" --extra {extra}" if extra else ""
        options += f" --group {group}" if group and group != "dev" else ""
        return f"uv sync --frozen{options}", "uv run --no-sync"
    poetry = table(pyproject, "tool", "poetry")
    if has_lock(folder, "poetry.lock") or (poetry and "project" not in pyproject):
        extra = extra or _for_tests(table(poetry, "extras"))
        return "poetry install --no-interaction" + (f" --extras {extra}" if extra else ""), "poetry run"
    if has_lock(folder, "pdm.lock"):
        return "pdm sync", "pdm run"
    if has_lock(folder, "Pipfile.lock"):
        return "pipenv sync --dev", "pipenv run"
    if read_text(folder / "Pipfile"):
        return "pipenv install --dev --skip-lock", "pipenv run"
    return None


def _pip_setup(folder: Path, pyproject: dict[str, Any]) -> str | None:
    """Needs no network where the user's environment already has everything."""
    groups = table(pyproject, "dependency-groups")
    wanted = [word for name in _requirements(folder) for word in ("-r", name)]
    wanted += _group(groups, _for_tests(groups))
    steps = [shlex.join([*_PIP_INSTALL, *wanted])] if wanted else []

    project = table(pyproject, "project")
    legacy = read_text(folder / "setup.py") + read_text(folder / "setup.cfg")
    extra = _for_tests(table(project, "optional-dependencies")) or _for_tests(
        dict.fromkeys(re.findall(r"""(\w+)['"]?\s*[:=]""", legacy.partition("extras_require")[2]))
    )
    # A package with none of these is importable from its source folder alone.
    declared = any(project.get(key) for key in ("dependencies", "dynamic", "scripts", "entry-points"))
    if extra or declared or re.search("install_requires|entry_points|ext_modules", legacy):
        extras = f"[{extra}]" if extra else ""
        install = shlex.join([*_PIP_INSTALL, "-e", f".{extras}"])
        if name := package_name(folder):
            satisfied = shlex.join([*_PIP_INSTALL, "--isolated", "--no-index", "-q", name + extras])
            install = f"({satisfied} 2>/dev/null || {install})"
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
        return "python -m pytest"
    if "django" in read_text(folder / "manage.py"):
        return "python manage.py test"
    if not files:
        return None
    # pytest runs unittest's tests too, while unittest passes over pytest's in silence.
    start = files[0].parent
    if not all(file.parent == start and _is_unittest(file) for file in files):
        return "python -m pytest"
    if start == folder or (start.parent == folder and (start / "__init__.py").exists()):
        return "python -m unittest"
    return f"python -m unittest discover -s {shlex.quote(str(start.relative_to(folder)))}"


def _is_unittest(file: Path) -> bool:
    text = read_text(file)
    plain = re.search(r"^(async )?def test|pytest", text, re.MULTILINE)
    return file.name.startswith("test") and "TestCase" in text and not plain


def _test_files(folder: Path) -> list[Path]:
    patterns = (
        f"{place}{name}"
        for place in ("", "tests/", "tests/*/", "test/", "test/*/")
        for name in ("test*.py", "*_test.py")
    )
    return list(islice(chain.from_iterable(map(folder.glob, patterns)), 200))
