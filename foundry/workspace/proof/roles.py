"""What a file is to the test suite."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import PurePosixPath

from foundry.workspace.proof import manifests
from foundry.workspace.proof.syntax import language_of, outline_of

Read = Callable[[str], bytes | None]
# The lines that have a word, each after its file's path.
Search = Callable[[str], Sequence[tuple[str, str]]]


class Role(Enum):
    SOURCE = auto()
    TEST = auto()
    HELPER = auto()
    SETTINGS = auto()
    MANIFEST = auto()
    # A script or setup file that only the work's settings name. Product code may need it too.
    ADOPTED = auto()


_TEST = re.compile(
    r"(^|/)(?![_.])[^/]*_test\.go$|\.(test|spec|cy|e2e-spec|test-d)\.[cm]?[jt]sx?$|\.(bats|t|feature|phpt)$"
    r"|^(?!(.*/)?src/main/).*[a-z0-9]Tests?\.(java|kt|scala|groovy|cs|fs|php|swift)$"
    r"|(^|/)tests\.rs$|^tests?\.(py|[cm]?[jt]s)$"
    r"|(^|/)(tests?|test[_-][^/]*|[^/]*[_.-](test|spec|unittest))\.(sh|rb|exs|lua|dart|c|cc|cpp|php|pl|R)$"
)
# Product code has such names too, so these need a test inside.
_MAYBE_TEST = re.compile(
    r"(^|/)(test[^/]*|[^/]*_test)\.py$|((^|[/._-])(tests?|spec)|(^|/)(test[._-][^/]*|specs/.*))\.[cm]?[jt]sx?$"
)
# In Go, Python and Rust, `spec` is a common name for a package of the product.
_FOLDER = re.compile(
    r"(^|/)(([Tt]ests?|e2e|testdata|__(tests|snapshots|mocks|fixtures)__)/|spec/(?!.*\.(go|py|rs)$))"
)
# A folder or module that may serve the tests or the product.
_TESTLIKE = re.compile(
    r"(?i)(.*[._-])?tests|tests[._-].*|((unit|integration|functional|system)[._-]?)?tests?|e2e|testing|specs?"
    r"|fixtures?|goldens?|mocks|.*\.(mock|fixture)s?|test(s|ing)?[._-]?(util|helper|lib|support|data)s?"
    r"|test[._-](base|common|case|file|fixture|asset|resource)s?"
)
_USUAL_FOLDER = re.compile(r"[Tt]ests?|e2e|spec")
_IMPORT = r"""^\s*(from|import|(pub\S* )?(mod|use))\b.*\b{0}\b|["'`][^"'`\s]*(/{0}\b|\b{0}/)"""
_HELPER = re.compile(
    r"(^|/)((conftest|sitecustomize|usercustomize)\.py|(setupTests|(jest|vitest|test)[.-]setup)\.[^/]*)$"
    r"|(^|/)(testdata|__(tests|snapshots|mocks|fixtures)__)/"
    r"|\.(snap|snapshot|ambr|golden|(expected|approved)(\.\w+)?)$|^(_?pytest|unittest|doctest)(\.py$|/)"
)
_SETTINGS = re.compile(
    r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.rspec|phpunit\.xml(\.dist)?"
    r"|(jest|vitest|playwright|cypress|ava|nyc|karma)(\.[\w-]+)*\.(config|conf|workspace|projects)(\.\w+)+"
    r"|\.(mocha|nyc|c8|tap)rc(\.\w+)?|\.cargo/config(\.toml)?|\.config/nextest\.toml)$"
)
_PYTEST_SETTINGS = re.compile(r"(^|/)(pyproject\.toml|setup\.cfg|tox\.ini|\.?pytest\.\w+)$")
_SETUP_KEY = re.compile(
    r"\b(?:setupFiles\w*|global(?:Setup|Teardown)|test(?:Environment|Runner|ResultsProcessor|Sequencer)"
    r"""|reporters?|snapshotSerializers|require|import)["']?\s*:\s*(\[[^\]]*|(?:\s*- .*)+|[^,\n]*)"""
)
_SETUP_FLAG = re.compile(r"\s(?:--(?:require|import|file|config|setupFiles\w*|loader)|-r)[ =]([\w./-]+)")
_PLUGIN_FLAG = re.compile(r"(?<!mkdir )(?<![\w-])-p ?([\w.]+)")
# The word in a command's place, after any variables, options and `"$HERE/`.
_RUN = re.compile(
    r"(?m)(?:^|[;&|(]|\b(?:then|do|exec|source|(?:ba|z|da)?sh|python[\d.]*|node|tsx|ruby|perl|run)\s)"
    r"""(?=[\s@]*(?:(?:\w+=\S*|-[\w-]+|\.)\s+)*-?(?:\S*[)}]"?/|"?\$\w+"?/)?([\w./-]+))"""
)
_SCRIPT = re.compile(r"(.*/)?[^./]+(\.(sh|bash|py|[cm]?[jt]s|rb|pl))?")
# A test rule may also run the product, or a script that builds it.
_FOR_TESTS = re.compile(
    r"(\b|_|run)(tests?|checks?|verify|suite|ci|smoke|sanity|e2e|integration|acceptance|regression)(\b|_)"
    r"|(^|/)(scripts?|tools|hack)/"
)
_FOR_PRODUCT = re.compile(r"(^|/)((src|lib)/|(build|compile|bundle|gen|codegen|install|migrate)[^/]*$)")


def is_named_as_test(path: str) -> bool:
    """Whether a runner may collect it, by its path alone."""
    if path.endswith(".go"):
        return bool(_TEST.search(path)) and not re.search(r"(^|/)([_.][^/]*|testdata)/", path)
    return _is_named_as_test_file(path) or bool(_FOLDER.search(path) and not path.endswith(".py"))


def is_test_code(path: str) -> bool:
    return bool(is_named_as_test(path) or _FOLDER.search(path) or _HELPER.search(path))


@dataclass(frozen=True)
class Roles:
    base: Read
    work: Read
    search: Search
    paths: Collection[str]
    command: str
    units: Collection[str]
    _run: dict[tuple[str, Read], set[str]] = field(default_factory=dict)

    def of(self, path: str) -> Role:
        if manifests.is_manifest(path) and not _FOLDER.search(path):
            return Role.MANIFEST
        if _SETTINGS.search(path):
            return Role.SETTINGS
        if self._is_test(path):
            return Role.TEST
        if _HELPER.search(path) or any(self._serves_tests(path, *place) for place in _testlike_parts(path)):
            return Role.HELPER
        if self._is_run(path, self.base):
            return Role.SETTINGS
        return Role.ADOPTED if self._is_run(path, self.work) else Role.SOURCE

    def runs_doctests(self) -> bool:
        """For a base that has none, and so reported none."""
        files = (path for paths in self._settings.values() for path in paths if _PYTEST_SETTINGS.search(path))
        return "--doctest-modules" in self.command or any(
            b"--doctest-modules" in (self.work(p) or b"") for p in files
        )

    def _is_test(self, path: str) -> bool:
        if _TEST.search(path):
            return not path.endswith(".go") or is_named_as_test(path)
        if not language_of(path):
            return path in self.units
        if is_named_as_test(path):
            return path in self.units or self._defines_tests(path)
        if path not in self.units or path.endswith(".rs"):
            return False
        source = self.base(path) or b""
        return b">>> " not in source and b"import.meta.vitest" not in source and self._defines_tests(path)

    def _defines_tests(self, path: str) -> bool:
        # Product code does not become a test by gaining one.
        has_base = self.base(path) is not None and not _FOLDER.search(path)
        return any(
            outline_of(path, read(path)).tests
            for read in ([self.base] if has_base else [self.base, self.work])
        )

    def _serves_tests(self, path: str, parent: str, name: str, is_folder: bool) -> bool:
        """Whether a folder on the way to `path`, or the module itself, is what its test-like name says."""
        folder = f"{parent}{name}/" if is_folder else parent
        homes = self._test_folders
        has_tests = any(home.startswith(folder) for home in homes) if is_folder else folder in homes
        if _USUAL_FOLDER.fullmatch(name) and _FOLDER.search(path) and (has_tests or not parent):
            return True
        if is_folder and any(folder + file in self.paths for file in manifests.OF_PROJECTS):
            return False  # A project of its own, such as packages/test-utils.
        is_shipped = path.endswith(".py") and f"{parent}__init__.py" in self.paths
        if not has_tests and (is_shipped or re.fullmatch("testing|specs?", name)):
            return False
        mention = re.compile(_IMPORT.format(re.escape(name)))
        return not any(mention.search(line) and _is_product(file) for file, line in self.search(name))

    @cached_property
    def _test_folders(self) -> set[str]:
        """Those that hold a test, each with a slash at its end."""
        reported = [unit for unit in self.units if is_named_as_test(unit)]
        named = filter(_TEST.search if reported else _is_named_as_test_file, self.paths)
        return {_parents(path)[-1] for path in (*reported, *named)}

    def _is_run(self, path: str, read: Read) -> bool:
        """Whether it is a script of the test command, or a setup file of a runner."""
        names = {path, posixpath.splitext(path)[0]} if language_of(path) == "javascript" else {path}
        folders = (
            map(str, PurePosixPath(path).parents) if language_of(path) or _SCRIPT.fullmatch(path) else ()
        )
        return any(names & self._run_from(folder, read) for folder in folders)

    def _run_from(self, folder: str, read: Read) -> set[str]:
        if (folder, read) not in self._run:
            files = self._settings.get(folder, ())
            texts = [manifests.runner_text(each, read(each) or b"", self.command) for each in files]
            texts.append(self.command)
            scripts = self._scripts(folder, texts, read)
            said = "\n".join(texts).replace("<rootDir>", ".")
            values = " ".join(_SETUP_KEY.findall(said) + _SETUP_FLAG.findall(said))
            # A bare word, such as "json", names a package.
            setups = re.findall(r"[\w-]*[./][\w./-]+", values)
            plugins = (word.replace(".", "/") + ".py" for word in _PLUGIN_FLAG.findall(said))
            self._run[folder, read] = scripts | {_inside(folder, word) for word in (*setups, *plugins)}
        return self._run[folder, read]

    def _scripts(self, folder: str, texts: list[str], read: Read) -> set[str]:
        """Those that the texts run. The text of each shell script is appended, and so followed too."""
        scripts: set[str] = set()
        for text in texts:
            for script in {_inside(folder, word) for word in _RUN.findall(text)} - scripts:
                is_shell = not language_of(script)
                is_for_tests = _FOR_TESTS.search(script) or (is_shell and text == self.command)
                is_script = script in self.paths and _SCRIPT.fullmatch(script)
                if is_script and is_for_tests and not _FOR_PRODUCT.search(script):
                    scripts.add(script)
                    texts += [manifests.decoded(read(script) or b"")] if is_shell else []
        return scripts

    @cached_property
    def _settings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.paths:
            if _SETTINGS.search(path) or (manifests.is_manifest(path) and not path.endswith("Cargo.toml")):
                found[posixpath.dirname(path) or "."].append(path)
        return found


def _is_named_as_test_file(path: str) -> bool:
    return bool(_TEST.search(path) or _MAYBE_TEST.search(path))


def _parents(path: str) -> list[str]:
    return [path[: found.end()] for found in re.finditer("^|/", path)]


def _testlike_parts(path: str) -> list[tuple[str, str, bool]]:
    """The parent and name of each, and whether it is a folder. A compiler needs a module of any name."""
    *folders, file = path.split("/")
    module, _ = posixpath.splitext(file)
    is_module = language_of(path) in ("python", "javascript") and not _USUAL_FOLDER.fullmatch(module)
    parts = zip(_parents(path), (*folders, module * is_module), strict=True)
    return [
        (parent, name, at < len(folders))
        for at, (parent, name) in enumerate(parts)
        if _TESTLIKE.fullmatch(name)
    ]


def _is_product(path: str) -> bool:
    is_tooling = _SETTINGS.search(path) or manifests.is_manifest(path) or _FOR_TESTS.search(path)
    return bool(language_of(path)) and not (is_tooling or is_test_code(path) or _testlike_parts(path))


def _inside(folder: str, word: str) -> str:
    return posixpath.normpath(posixpath.join(folder, word))
