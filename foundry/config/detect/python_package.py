"""What a Python package declares, as far as that can be read without running its build."""

import ast
import configparser
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from foundry.config.project_files import read_text, read_toml, strings, table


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
