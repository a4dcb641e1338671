"""The two trees that the proof makes from the base and the work, and what syntax says of their tests.

The base form is the work's code with the base's tests, helpers, snapshots and runner settings. The new tests
are the base's code with the work's.
"""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from foundry.workspace.proof import manifests, reruns
from foundry.workspace.proof.losses import Comparison, Loss, gutted
from foundry.workspace.proof.results import name_of
from foundry.workspace.proof.roles import Read, Role, Roles, Search, is_test_code
from foundry.workspace.proof.syntax import language_of, outline_of
from foundry.workspace.proof.syntax.edits import graft, place_for, without_idle_imports
from foundry.workspace.proof.syntax.outline import Definition, Scope
from foundry.workspace.proof.trees import Tree

__all__ = ["Forms", "Loss", "Read", "forms_between", "forms_of", "gutted"]

Edits = dict[str, bytes | None]


@dataclass(frozen=True)
class Forms:
    # Edits to the work's tree and to the base's: a file's content, or None to delete it.
    base_form: Edits
    new_tests: Edits
    # The units whose base form must be run, or None for the whole suite.
    rerun: frozenset[str] | None
    # The unit and name of each test in those that the change cannot affect.
    spared: frozenset[tuple[str, str]]
    # The changed files that any test may depend on, and the code among them that is no setting.
    shared: frozenset[str]
    helpers: tuple[str, ...]
    # The names of new and edited tests.
    edited: frozenset[str]
    # False only if syntax shows that no new or edited test asserts anything.
    asserts: bool
    # A new test that asserts has no place on the base: it is inline in new code, or in a new project.
    stranded: bool
    # The ids of inline tests that were edited, and could not be put back.
    unmovable: tuple[str, ...]
    # By the name of a test that left its place, the names of those that carry it on.
    successors: dict[str, tuple[str, ...]]
    # The ids of tests that are still there, and now do nothing.
    emptied: frozenset[str]
    losses: tuple[Loss, ...]


def forms_between(old: Tree, new: Tree, command: str, units: Collection[str]) -> Forms:
    return forms_of(
        old.differences(new),
        old.read,
        new.read,
        paths=old.entries.keys() | new.entries.keys(),
        search=lambda word: old.search(word) + new.search(word),
        command=command,
        units=units,
    )


def forms_of(
    changed: Sequence[str],
    base: Read,
    work: Read,
    *,
    paths: Collection[str],
    search: Search,
    command: str,
    units: Collection[str],
) -> Forms:
    """`paths` and `search` cover both trees, and `units` are those that the runner reported on the base."""
    roles = Roles(cache(base), cache(work), cache(search), frozenset(paths), command, frozenset(units))
    change = _Change(changed, roles)
    heirs = change.tests.heirs
    successors: dict[str, tuple[str, ...]] = {}
    for test in (test for test in heirs if heirs[test] and heirs[test][0].id != test.id):
        known = (*successors.get(name_of(test.id), ()), *(name_of(each.id) for each in heirs[test]))
        successors[name_of(test.id)] = tuple(dict.fromkeys(known))
    emptied = (test for test in heirs if heirs[test] and all(each.strength.idle for each in heirs[test]))
    return Forms(
        base_form=change.base_form,
        new_tests=change.new_tests,
        rerun=(rerun := change.rerun()),
        spared=frozenset(change.spared(rerun or ())),
        shared=frozenset(change.base_form.keys() - change.old.keys()),
        helpers=tuple(filter(language_of, change.having(Role.HELPER))),
        edited=frozenset(name for test in change.edited for name in _names(test)),
        asserts=change.asserts(),
        stranded=change.stranded(),
        unmovable=tuple(change.unmovable()),
        successors=successors,
        emptied=frozenset(test.id for test in emptied if not test.strength.idle),
        losses=tuple(change.tests.losses()),
    )


class _Change:
    def __init__(self, changed: Sequence[str], roles: Roles) -> None:
        self.roles, self.base, self.work = roles, roles.base, roles.work
        self.role = {path: roles.of(path) for path in changed}
        self.files = self.having(Role.TEST)
        self.hosts = list(self._hosts())
        self.old, self.new = (
            {
                path: outline_of(path, read(path), inline=path in self.hosts)
                for path in (*self.files, *self.hosts)
            }
            for read in (self.base, self.work)
        )
        self.tests = Comparison(self.old, self.new)
        self.edited = [*self.tests.fresh, *self._edited_through_support()]
        self.carried = set(self._carried_files())
        self.fixed = self._carried_blocks()
        forms = {
            path: self._forms(path)
            for path in changed
            if self.role[path] != Role.SOURCE or path in self.hosts
        }
        self.base_form = {path: form for path, (form, _) in forms.items() if form != self.work(path)}
        self.new_tests = {path: form for path, (_, form) in forms.items() if form != self.base(path)}

    def having(self, *roles: Role) -> list[str]:
        return [path for path, role in self.role.items() if role in roles]

    def _hosts(self) -> Iterator[str]:
        """The source files that may have tests inside. A runner that runs those reports a source file."""
        languages = {language_of(unit) for unit in self.roles.units if not is_test_code(unit)} - {"", "go"}
        languages |= {"rust", "python"} if self.roles.runs_doctests() else {"rust"}
        return (path for path in self.having(Role.SOURCE) if language_of(path) in languages)

    def _forms(self, path: str) -> tuple[bytes | None, bytes | None]:
        """The file in the base form, and in the new tests."""
        old, new = self.base(path), self.work(path)
        if path in self.hosts:
            before, after = self.old[path], self.new[path]
            fixed = {key for file, key in self.fixed if file == path}
            return new and graft(after, before, fixed), old and graft(before, after, fixed)
        if self.role[path] == Role.MANIFEST:
            is_makefile = path.lower().endswith("makefile")
            sources = [each for each in self.having(Role.SOURCE) if is_makefile and self._is_one_sided(each)]
            return (
                manifests.with_runner_keys(path, new, old, command=self.roles.command, sources=sources),
                manifests.with_runner_keys(path, old, new, command=self.roles.command, sources=sources),
            )
        if path in self.carried:
            return new, old
        if new and path in self.files and self.new[path].import_lists:
            return old, without_idle_imports(self.old[path], self.new[path])
        return new if self.role[path] == Role.ADOPTED else old, new

    def _is_one_sided(self, path: str) -> bool:
        return self.base(path) is None or self.work(path) is None

    def _carried_files(self) -> Iterator[str]:
        """Both paths of each test file that moved as it was, together with the code beside it."""
        gone = [path for path in self.files if self.work(path) is None]
        added = {self.work(path): path for path in self.files if self.base(path) is None}
        for path, heir in ((path, added[self.base(path)]) for path in gone if self.base(path) in added):
            beside = (
                each
                for each in self.having(Role.SOURCE)
                if posixpath.dirname(each) == posixpath.dirname(path)
            )
            moves = (
                (each, posixpath.join(posixpath.dirname(heir), posixpath.basename(each))) for each in beside
            )
            if any(
                to in self.role and self.work(each) is None and self.base(to) is None for each, to in moves
            ):
                yield from (path, heir)

    def _carried_blocks(self) -> set[tuple[str, Scope]]:
        """The blocks that a test left or joined as it was, and the `mod tests;` of files that moved."""
        homes = {
            test: (path, key)
            for side in (self.old, self.new)
            for path in self.hosts
            for key, block in side[path].blocks.items()
            for test in block.tests
        }
        moves = ((homes.get(test), homes.get(self.tests.heirs[test][0])) for test in self.tests.kept)
        fixed = {home for old, new in moves if old and new and old[0] != new[0] for home in (old, new)}
        return fixed | {home for home in self._declarations() if self.carried}

    def _declarations(self) -> Iterator[tuple[str, Scope]]:
        """Each `mod tests;` of the work."""
        for path in self.hosts:
            yield from (
                (path, key)
                for key, block in self.new[path].blocks.items()
                if block.removable and not block.tests
            )

    def _edited_through_support(self) -> Iterator[Definition]:
        """A test is edited too when a table or helper that it names is."""
        for path, new in self.new.items():
            names = {each.name for each in reruns.changed_support(self.old[path], new)}
            yield from (test for test in new.tests if names & test.words)

    def rerun(self) -> frozenset[str] | None:
        opaque = (path for path in self.base_form if path not in self.old or not language_of(path))
        if not all(reruns.is_unread(p, self.roles.command, self.base(p), self.work(p)) for p in opaque):
            return None
        edited, units = set[str](), set[str]()
        for path in self.old.keys() - self.carried:
            old, new, unit = self.old[path], self.new[path], reruns.unit_for(path)
            if new.reaches - old.reaches:
                return None
            is_idle = path not in self.base_form or (self.base(path) is None and not path.endswith(".go"))
            if is_idle or reruns.only_adds_tests(old, new):
                continue
            if path in self.hosts or unit is None:
                return None
            edited.update([path] if self.base(path) is not None else [])
            units.update([unit] if self.base(path) is not None or unit in self.roles.units else [])
        return None if reruns.is_imported(edited, self.roles.paths, self.base) else frozenset(units)

    def spared(self, units: Collection[str]) -> Iterator[tuple[str, str]]:
        for path in self.old.keys() & set(units):
            yield from ((path, name) for name in reruns.unaffected(self.old[path], self.new[path]))

    def asserts(self) -> bool:
        data = [path for path in self.having(Role.TEST, Role.HELPER) if self.work(path)]
        if any(test.strength.assertions for test in self.edited) or not all(map(language_of, data)):
            return True
        if any(
            (new.unsure and path in self.files) or (new.tests and reruns.changed_support(self.old[path], new))
            for path, new in self.new.items()
        ):
            return True
        helpers = [path for path in data if self.role[path] == Role.HELPER]
        # Where no test is seen to change, a wrapper, a base class or a macro may make some.
        grew = any(set(new.support) - set(self.old[path].support) for path, new in self.new.items())
        return any(map(self.base, helpers)) or (bool(helpers or grew) and not self.edited)

    def stranded(self) -> bool:
        fresh = {test for test in self.tests.fresh if test.strength.assertions}
        added = (
            path
            for path in self.role
            if posixpath.basename(path) in manifests.OF_PROJECTS and self.base(path) is None
        )
        new_projects = tuple(f"{posixpath.dirname(path)}/" for path in added)
        if any(test.path.startswith(new_projects) for test in fresh):
            return True
        in_modules = any(test.path in self.files and reruns.unit_for(test.path) is None for test in fresh)
        declarations = set(self._declarations()) if in_modules else set()
        return any(
            (fresh.intersection(block.tests) or (path, key) in declarations)
            and ((path, key) in self.fixed or not place_for(self.old[path], self.new[path], key))
            for path in self.hosts
            for key, block in self.new[path].blocks.items()
        )

    def unmovable(self) -> Iterator[str]:
        for path in self.hosts:
            for key, block in self.old[path].blocks.items():
                if (path, key) in self.fixed or not place_for(self.new[path], self.old[path], key):
                    rewritten = (
                        test
                        for test in block.tests
                        if any(each.code != test.code for each in self.tests.heirs[test])
                    )
                    yield from (test.id for test in rewritten)


def _names(test: Definition) -> Iterator[str]:
    """A Python doctest's name starts with its packages, and the runner decides which those are."""
    yield name_of(test.id)
    if test.is_doctest and test.path.endswith(".py"):
        folders = test.path.removesuffix("/__init__.py").split("/")[:-1]
        yield from (".".join((*folders[at:], test.name)) for at in range(len(folders)))
