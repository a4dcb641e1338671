"""Moves the keys that steer a test runner between two versions of a manifest, and leaves all the others.

A Makefile's lists of source files belong to the code, and all the rest to the tests.
"""

import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

import tomlkit

OF_PROJECTS = ("package.json", "Cargo.toml", "go.mod", "pyproject.toml", "setup.py")
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_VITE = re.compile(r"vite\.config\.[cm]?[jt]s")
_PYPROJECT_KEYS = (
    *(("tool", name) for name in ("pytest", "coverage", "tox", "nox", "unittest")),
    *(("tool", name, "tasks") for name in ("poe", "taskipy")),
    ("tool", "pdm", "scripts", "test"),
    ("tool", "hatch", "envs", "default", "scripts"),
)
_CARGO_KEYS = (("test",), ("package", "autotests"), ("workspace", "default-members"))
_TARGET_KEYS = ("test", "doctest", "harness")
_PACKAGE_KEYS = ("jest", "mocha", "vitest", "ava", "tap", "nyc", "c8")
_PARTS = {
    "setup.cfg": re.compile(
        r"(?m)^\[(?:tool:pytest|pytest|nosetests|coverage:|tox:|testenv).*\n?(?:(?!\[).+\n?|\n)*"
    ),
    ".npmrc": re.compile(
        r"(?m)^[ \t]*(?:script-shell|node-options|if-present|[\w-]*-scripts|shell-emulator)\b.*\n?"
    ),
}
_CALLS_SCRIPTS = re.compile(r"\b(p?npm|yarn|bun|run-[sp]|turbo|concurrently)\b|--run\b")
_BUILD_NAME = re.compile(r"(pre|post)?(build|compile|bundle|generate|codegen|clean)\b")
_BUILDER = re.compile(
    r"\s*(npx )?(tsc|tsup|webpack|rollup|esbuild|babel|swc|rimraf|\w+ build"
    r"|(p?npm|yarn|bun) (run )?(build|compile)\S*)( |$)"
)
_RUNNER = re.compile(r"\b(jest|vitest|mocha|ava|tap|test)\b(?![./-])")

_Key = tuple[str | int, ...]

_RULE = re.compile(r"(?m)^([^\s#:=][^#:=\n]*)::?(?!=)(.*(?:\n(?:[\t#].*|\r?$))*)")


def is_manifest(path: str) -> bool:
    name = posixpath.basename(path)
    return name in ("package.json", "pyproject.toml", "Cargo.toml", *_PARTS, *_MAKEFILES) or bool(
        _VITE.fullmatch(name)
    )


def decoded(source: bytes) -> str:
    return source.decode("utf-8-sig", "surrogateescape")


def with_runner_keys(
    path: str, own: bytes | None, other: bytes | None, *, command: str, sources: Collection[str]
) -> bytes | None:
    """`own`, with the runner keys of `other`. `sources` are the source files that one side lacks."""
    name = posixpath.basename(path)
    if own is None or other is None:
        if name in ("package.json", "Cargo.toml") or (name == "Makefile" and other is None):
            return own  # A project that only one side has. No test of the other side is run by it.
        if name in _MAKEFILES:
            return other
    ours, theirs = decoded(own or b""), decoded(other or b"")
    try:
        merged = _merged(name, ours, theirs, command, sources)
    except (ValueError, TypeError, AttributeError):
        # It does not parse, or has another shape than its tool reads.
        return other
    return own if merged == ours else other if merged == theirs else merged.encode(errors="surrogateescape")


def runner_text(path: str, source: bytes, command: str) -> str:
    """The part of a manifest or settings file that may name a test script or a setup file."""
    name, text = posixpath.basename(path), decoded(source)
    if name in _MAKEFILES:
        return recipes_for_tests(text, command)
    with suppress(ValueError, TypeError, AttributeError):
        if name == "package.json":
            package = json.loads(text)
            values = (_get(package, key) for key in _package_keys(package, {}, command))
            return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in values)
        if name == "pyproject.toml":
            project = tomllib.loads(text)
            return json.dumps([_get(project, key) for key in _PYPROJECT_KEYS], indent=0, default=str)
    return "".join(_PARTS[name].findall(text)) if name in _PARTS else text


def _merged(name: str, own: str, other: str, command: str, sources: Collection[str]) -> str:
    if name in _MAKEFILES:
        return with_rules_of(own, other, sources)
    if part := _PARTS.get(name):
        ours, theirs = ("".join(part.findall(text)) for text in (own, other))
        return own if ours.split() == theirs.split() else f"{part.sub('', own)}\n{theirs}"
    if name == "package.json":
        package, donor = json.loads(own), json.loads(other)
        changed = [_copy(donor, key, package, key) for key in _package_keys(donor, package, command)]
        return json.dumps(package, indent=2) + "\n" if any(changed) else own
    if name.endswith(".toml"):
        document, donor = tomlkit.parse(own), tomllib.loads(other)
        keys = (
            _cargo_keys(donor, document) if name == "Cargo.toml" else ((key, key) for key in _PYPROJECT_KEYS)
        )
        changed = [_copy(donor, origin, document, key) for origin, key in keys]
        return tomlkit.dumps(document) if any(changed) else own
    from foundry.workspace.proof.syntax.javascript import with_test_key

    return with_test_key(own, other)


def _cargo_keys(donor: Any, document: Any) -> Iterator[tuple[_Key, _Key]]:
    yield from ((key, key) for key in (*_CARGO_KEYS, *(("lib", key) for key in _TARGET_KEYS)))
    theirs = {each.get("name"): at for at, each in enumerate(donor.get("bin", ()))}
    for at, each in enumerate(document.get("bin", ())):
        yield from (
            (("bin", theirs.get(each.get("name"), "none"), key), ("bin", at, key)) for key in _TARGET_KEYS
        )


def _package_keys(donor: Any, package: Any, command: str) -> list[_Key]:
    """The runners' keys, the test scripts, and the scripts that the donor's test scripts call."""
    theirs, ours = donor.get("scripts", {}), package.get("scripts", {})
    names: list[str] = []
    lines = ["npm test", command]
    for line in lines:  # Grows by each script that is found.
        words = re.findall(r"[\w:*.-]+", line.replace("npm:", " ")) if _CALLS_SCRIPTS.search(line) else []
        patterns = [hook + word for word in words if word[0] != "*" for hook in ("", "pre", "post")]
        for name in {**theirs, **ours}:
            only_builds = (
                name in ours
                and _only_builds(name, ours[name])
                and _only_builds(name, theirs.get(name, "tsc"))
            )
            if name not in names and not only_builds and any(fnmatchcase(name, each) for each in patterns):
                names.append(name)
                lines.append(theirs.get(name, ""))
    return [*((key,) for key in _PACKAGE_KEYS), *(("scripts", name) for name in names)]


def _only_builds(name: str, script: str) -> bool:
    steps = re.split(r"&&|\|\||;", script)
    return not _RUNNER.search(script) and bool(_BUILD_NAME.match(name) or all(map(_BUILDER.match, steps)))


def _get(table: Any, key: _Key) -> Any:
    with suppress(LookupError, TypeError):
        for part in key:
            table = table[part]
        return table
    return None


def _copy(donor: Any, origin: _Key, table: Any, key: _Key) -> bool:
    """Whether that changed the table."""
    if (value := _get(donor, origin)) == _get(table, key):
        return False
    for part in key[:-1]:
        if isinstance(part, str) and part not in table:
            table[part] = {}
        table = table[part]
    if value is None:
        del table[key[-1]]
    else:
        table[key[-1]] = value
    return True


def with_rules_of(own: str, other: str, sources: Collection[str]) -> str:
    """The other side's text, but for edits that only name `sources`: files that one side lacks."""
    files = [PurePosixPath(path) for path in sources if not path.endswith((".sh", ".mk"))]
    names = {each.name for each in files} | {each.stem + ".o" for each in files}
    ours, theirs = own.splitlines(keepends=True), other.splitlines(keepends=True)
    merged: list[str] = []
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, ours, theirs, autojunk=False
    ).get_opcodes():
        left, right = ours[start:end], theirs[other_start:other_end]
        if len(left) == len(right):
            edits = list(zip(left, right, strict=True))
        elif left and right:
            edits = [("".join(left), "".join(right))]
        else:
            edits = [(line, "") for line in left] + [("", line) for line in right]
        merged += (old if _words(old, names) == _words(new, names) else new for old, new in edits)
    return "".join(
        line if line.endswith("\n") or not line else line + "\n" for line in merged[:-1]
    ) + "".join(merged[-1:])


def recipes_for_tests(makefile: str, command: str) -> str:
    """The rules for the command's targets and for `test`, and those that they lead to."""
    rules = [(set(targets.split()), rest) for targets, rest in _RULE.findall(makefile)]
    wanted, found = {"test", "check", *command.split()}, list[str]()
    while more := [rest for targets, rest in rules if targets & wanted and rest not in found]:
        found += more
        wanted.update(" ".join(more).split())
    return re.sub(r"\$[({](PYTHON\w*|SHELL|NODE)[)}]", "sh", "\n".join(found))


def _words(lines: str, names: Collection[str]) -> list[str]:
    words: list[str] = []
    for line in lines.splitlines():
        found = [] if line.startswith("#") else re.findall(r"[:+?]?=|[^\s\\:=+?]+|[:+?]", line)
        kept = [word for word in found if word.rpartition("/")[2] not in names]
        is_bare = kept != found and (kept[1:] == ["+="] or kept == [":"])
        words += [] if is_bare else kept
    return words
