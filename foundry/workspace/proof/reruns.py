"""Which of the base's tests a change to test code can affect."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable

from foundry.workspace.proof.roles import Read, is_test_code
from foundry.workspace.proof.syntax import language_of
from foundry.workspace.proof.syntax.outline import Outline, Support

_LAUNCHER_FILE = re.compile(r"(^|/)((GNUm|m|M)akefile|tox\.(ini|toml)|noxfile\.py)$")
_BARE_RUNNER = re.compile(r"\s*(uv run )?((\S*python[\d.]* -m )?(pytest|unittest)|(go|cargo) test)\b[^`$]*$")
_PYTEST_SECTION = re.compile(rb"(?ms)^\[(?:pytest|coverage:).*?(?=^\[|\Z)")


def only_adds_tests(old: Outline, new: Outline) -> bool:
    """Whether every old test stands as it was, in surroundings that mean what they meant."""
    tests = [Counter((test.id, test.code, test.skips) for test in each.tests) for each in (old, new)]
    scopes = {each.scope for each in old.support} | {()}
    bound = {name for name, _ in new.imports - old.imports} | (_defined(new) - _defined(old))
    return (
        not (old.unsure or new.unsure)
        and tests[0] <= tests[1]
        and old.support == [each for each in new.support if each.scope in scopes]
        and old.imports <= new.imports
        and not bound & (old.names | {name for name, _ in old.imports})
    )


def unaffected(old: Outline, new: Outline) -> set[str]:
    """The names of the old tests that are as they were, and use nothing that is not."""
    scopes = {each.scope for each in old.support} | {()}
    changed = set(old.support) ^ {each for each in new.support if each.scope in scopes}
    kept = {(test.id, test.code, test.skips) for test in new.tests}
    edited = {test.name for test in old.tests if (test.id, test.code, test.skips) not in kept}
    names = edited | {name for name, _ in old.imports ^ new.imports} | (_defined(new) ^ _defined(old))
    while True:
        if old.unsure or new.unsure or any(each.scope or not each.only_binds for each in changed):
            return set()
        names |= {each.name for each in changed}
        if not (users := {each for each in old.support if _mentions(each.code, names)} - changed):
            break
        changed |= users
    touched = {test.name for test in old.tests if _mentions(test.code, names)}
    return {test.name for test in old.tests} - edited - touched


def is_unread(path: str, command: str, old: bytes | None, new: bytes | None) -> bool:
    """Whether it only steers a launcher, such as make or tox, that the command goes without."""
    if not _LAUNCHER_FILE.search(path) or not all(map(_BARE_RUNNER.match, re.split(r"[;&|\n]+", command))):
        return False
    return _PYTEST_SECTION.findall(old or b"") == _PYTEST_SECTION.findall(new or b"")


def changed_support(old: Outline, new: Outline) -> list[Support]:
    """The old statements that are edited or gone."""
    return list(Counter(old.support) - Counter(new.support))


def unit_for(path: str) -> str | None:
    """None for a module of a Cargo target, whose root may be anywhere."""
    folder = posixpath.dirname(path)
    if path.endswith(".rs") and posixpath.basename(folder) != "tests":
        return None
    return folder or "." if path.endswith(".go") else path


def is_imported(files: Collection[str], paths: Iterable[str], read: Read) -> bool:
    """Whether other test code imports one of these. Nothing can import a Go test."""
    stems = {file: posixpath.splitext(file)[0] for file in files if not file.endswith(".go")}
    for path in paths:
        wanted = [
            stem for file, stem in stems.items() if file != path and language_of(file) == language_of(path)
        ]
        source = read(path) or b"" if wanted and is_test_code(path) else b""
        if any(
            posixpath.basename(stem).encode() in source and _imports(path, source, stem) for stem in wanted
        ):
            return True
    return False


def _imports(path: str, source: bytes, stem: str) -> bool:
    name = re.escape(posixpath.basename(stem))
    if language_of(path) != "javascript":
        statement = r"(?m)^\W*(from|import|(pub )?mod|pytest_plugins)\b([^\n(]*|[^\n(]*\([^)]*)"
        return bool(re.search(rf"{statement}\b{name}\b".encode(), source))
    specifiers = re.findall(rf"""["'](\.[^"'\n]*{name})(?:\.[cm]?[jt]sx?)?["']""".encode(), source)
    return any(
        posixpath.normpath(posixpath.join(path, "..", each.decode(errors="replace"))) == stem
        for each in specifiers
    )


def _mentions(code: str, names: set[str]) -> bool:
    """Strings count too, since a fixture may be asked for by one."""
    return not names.isdisjoint(re.findall(r"\w+", code))


def _defined(outline: Outline) -> set[str]:
    """The names that tests and their classes take. A JavaScript title takes none."""
    return {(*test.scope, test.name)[0] for test in outline.tests if test.path.endswith(".py")}
