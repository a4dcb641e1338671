"""Untracked files: which are tools' byproducts, and finding others without trawling dependency folders."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase, translate
from pathlib import Path, PurePosixPath

from foundry.events.values import Change
from foundry.rules.boundary import matches


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


# Names that only tools write. Folders like `build` and `vendor` are not here, since people write those too.
_CACHES = (
    "__pycache__",
    "*.pyc",
    "*.egg-info",
    ".eggs",
    ".venv",
    ".tox",
    ".nox",
    ".hypothesis",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".import_linter_cache",
    ".ipynb_checkpoints",
    ".coverage",
    ".coverage.*.*",
    "htmlcov",
    "node_modules",
    ".eslintcache",
    ".nyc_output",
    ".parcel-cache",
    ".turbo",
    "*.tsbuildinfo",
    ".gradle",
    ".DS_Store",
)
_CACHE_NAME = _any_of(_CACHES)
# Names that test tools write, but that people give to fixtures too.
_REPORTS = (
    *("junit.xml", "junit-*.xml", "*.junit.xml", "TEST-*.xml", "nosetests.xml", "test-results.xml"),
    *("coverage.xml", "coverage.json", "coverage-final.json", "cobertura.xml", "clover.xml"),
    *("lcov.info", "*.lcov", "cover.out", "coverage.out", "*.coverprofile", "*.profraw"),
    *("test-results", "playwright-report"),
)
_REPORT_NAME = _any_of(_REPORTS)
_FIXTURES = re.compile(r"(__)?(tests?|specs?|(test[-_]?)?data|fixtures?|examples?|samples?|snapshots)(__)?")
# Source folders have these names too, so one of these files must give the tool away.
_TELLTALES = {
    "coverage": (
        *("lcov.info", "lcov-report", "coverage-final.json", "coverage-summary.json", "sorter.js"),
        *("clover.xml", "cobertura-coverage.xml", ".resultset.json"),
    ),
    "target": ("CACHEDIR.TAG", ".rustc_info.json", "../Cargo.toml", "../pom.xml"),
}
_BULKY = frozenset({"venv", "vendor", "target", "build", "dist", "Pods", ".next", ".terraform", ".git"})
_BUILT = (
    *(_BULKY - {".git"}),
    *("out", "obj", "_build", "_site", "deps", "log", "logs", "coverage", ".*cache"),
    *("*.log", "*.pid", "*.map", "*.d"),
)
_BUILT_NAME = _any_of(_BUILT)
# How ELF and Mach-O files and static libraries begin, and then Java classes and WebAssembly.
_NATIVE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n")
_COMPILED = (*_NATIVE, b"\xca\xfe\xba\xbe", b"\0asm")
# Folders in which people keep compiled files on purpose.
_KEEPS_BINARIES = re.compile(r"(?i)data|fixture|sample|resource|asset|vendor|third.party|prebuil")
# Folders that a package manager or a framework fills, and files that give such a folder away.
_MANAGED = frozenset({"Pods", ".next", ".nuxt", ".svelte-kit", ".terraform", ".dart_tool", ".pnpm-store"})
_MANAGED_TELLTALES = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "composer/installed.json")
_OUTPUT = (
    *_BUILT,
    *(".git", "tmp", "*reports", "*results", "*.out", "*.tmp", "*.lock", "*.info", "*.xml"),
    *("report.*", "*-report*"),
)
_OUTPUT_NAME = _any_of(_OUTPUT)

_MANIFEST_OF_LOCK = {
    **dict.fromkeys(("package-lock.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"), "package.json"),
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock"), "pyproject.toml"),
    "Pipfile.lock": "Pipfile",
    "Cargo.lock": "Cargo.toml",
}


def is_cache(path: str) -> bool:
    """Whether the path alone shows a tool's cache or report."""
    return any(_named_by_tools(path.split("/")))


def is_byproduct(root: Path, path: str, tracked: Collection[str]) -> bool:
    """Whether a new file is a tool's cache, report or build output.

    `tracked` are the folders that git holds files in. The project keeps those on purpose, whatever their
    name, and with them their namesakes inside, as in node_modules/a/node_modules.
    """
    names, kept = path.split("/"), set()
    for depth, (name, by_tool) in enumerate(zip(names, _named_by_tools(names), strict=True), 1):
        if not (by_tool or name in _TELLTALES):
            continue
        if (folder := "/".join(names[:depth])) in tracked:
            kept.add(name)
        elif name not in kept and (
            by_tool or any(os.path.lexists(root / folder / t) for t in _TELLTALES[name])
        ):
            return True
    return False


def cache_patterns(tracked: Iterable[str]) -> list[str]:
    """Ignore rules that keep git out of caches, but for those among the `tracked` folders."""
    patterns = list(_CACHES)
    for folder in tracked:
        if _CACHE_NAME.match(folder.rpartition("/")[2]):
            literal = re.sub(r"[][*?\\]", r"\\\g<0>", folder)
            patterns += [f"!/{literal}/", f"!/{literal}/**/{literal.rpartition('/')[2]}/"]
    return patterns


def _named_by_tools(names: list[str]) -> Iterator[bool]:
    among_fixtures = False
    for name in names:
        yield bool(_CACHE_NAME.match(name) or (_REPORT_NAME.match(name) and not among_fixtures))
        among_fixtures = among_fixtures or bool(_FIXTURES.fullmatch(name))


def is_output(path: str) -> bool:
    """A guess at caches, reports and build output, which is good only for deciding what to mention."""
    return is_cache(path) or any(_OUTPUT_NAME.match(name) for name in path.split("/"))


def is_remade(root: Path, entry: str, tracked: Collection[str]) -> bool:
    """Whether an untracked file or folder is a cache or holds dependencies, whoever ran the tool."""
    path = entry.removesuffix("/")
    return is_byproduct(root, path, tracked) or (
        entry != path
        and (
            path.rpartition("/")[2] in _MANAGED
            or any(os.path.lexists(root / path / name) for name in _MANAGED_TELLTALES)
        )
    )


def is_built(root: Path, path: str) -> bool:
    """Whether a file that a tool may have written is named like build output or a log, or is compiled."""
    if any(_BUILT_NAME.match(name) for name in path.split("/")):
        return True
    return _begins(root / path, _COMPILED)


def is_compiler_output(root: Path, path: str) -> bool:
    """Whether a new file is a program, object or library that was built here, as by `make test`."""
    return not _KEEPS_BINARIES.search(path.rpartition("/")[0]) and _begins(root / path, _NATIVE)


def _begins(file: Path, starts: tuple[bytes, ...]) -> bool:
    if file.is_symlink() or not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as content:
        return content.read(8).startswith(starts)


def find(root: Path, entries: Iterable[str], patterns: tuple[str, ...]) -> Iterator[str]:
    """The entries, or paths below them, that the patterns cover. A folder covered whole is given as one."""
    has_exceptions = any(pattern.startswith("!") for pattern in patterns)
    for path in entries:
        covered = matches(patterns, path)
        if not path.endswith("/"):
            # A pattern such as `data/` also means a symlink to a folder.
            if covered or (matches(patterns, f"{path}/") and (root / path).is_dir()):
                yield path
        elif covered and not has_exceptions:
            yield path
        elif covered or any(_may_reach(pattern, path) for pattern in patterns):
            yield from find(root, children(root, path), patterns)


def files_in(root: Path, entries: Iterable[str], skip: Callable[[str], bool] = is_cache) -> Iterator[str]:
    """Every file at or below the entries, apart from those to `skip` and git's own."""
    for path in entries:
        if skip(path) or path.endswith("/.git/"):
            continue
        yield from files_in(root, children(root, path), skip) if path.endswith("/") else (path,)


def _may_reach(pattern: str, folder: str) -> bool:
    names = folder.rstrip("/").split("/")
    steps = pattern.strip("/").split("/") if "/" in pattern.rstrip("/") else ["**"]
    for depth, (step, name) in enumerate(zip(steps, names, strict=False)):
        if step == "**":
            return not is_cache(folder) and _BULKY.isdisjoint(names[depth:])
        if not fnmatchcase(name, step):
            return False
    return len(steps) > len(names)


def children(root: Path, folder: str) -> list[str]:
    # A folder that is gone, or that a container made for another user, holds nothing of the run's.
    if not os.access(root / folder, os.R_OK | os.X_OK) or not (root / folder).is_dir():
        return []
    with os.scandir(root / folder) as entries:
        return [folder + entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]


def first_lock_files(changes: Iterable[Change]) -> list[str]:
    """Lock files of projects that did without one. People commit these too, so they are only named."""
    added = {PurePosixPath(change.path) for change in changes if change.kind == "added"}
    locks = (path for path in added if path.name in _MANIFEST_OF_LOCK)
    return sorted(str(lock) for lock in locks if lock.with_name(_MANIFEST_OF_LOCK[lock.name]) not in added)
