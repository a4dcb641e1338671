"""The projects whose history is replayed.

Each is small, ships its tests in its releases, and has a quick suite that is green on Python 3.11 or
Node.js 20. Those are the only criteria. A run of releases leaves out none that pip or npm lists; they do not
list those that were withdrawn.
"""

from itertools import pairwise
from typing import Literal, NamedTuple


class Project(NamedTuple):
    """`tests` are the files and folders that hold its tests. The steps of a `slow` one are timed."""

    name: str
    command: str
    tests: tuple[str, ...]
    releases: str
    slow: bool = False

    @property
    def label(self) -> str:
        return self.name.lstrip("@").replace("/", "-")

    @property
    def runner(self) -> Literal["pytest", "mocha", "node:test"]:
        return "pytest" if "pytest" in self.command else "mocha" if "mocha" in self.command else "node:test"

    @property
    def steps(self) -> list["Step"]:
        return [Step(self, old, new) for old, new in pairwise(self.releases.split())]


class Step(NamedTuple):
    project: Project
    old: str
    new: str

    @property
    def name(self) -> str:
        return f"{self.project.label}@{self.new}"


PYTEST = "python -m pytest"
NODE_TEST = "node --test test/*.test.js"

PROJECTS = (
    Project(
        "cachetools",
        PYTEST,
        ("tests",),
        "4.0.0 4.1.0 4.1.1 4.2.0 4.2.1 4.2.2 4.2.4 5.0.0 5.1.0 5.2.0 5.2.1 5.3.0 5.3.1 5.3.2 5.3.3 5.4.0 "
        "5.5.0 5.5.1 5.5.2 6.0.0 6.1.0 6.2.0 6.2.1 6.2.2 6.2.3 6.2.4 6.2.5 6.2.6 7.0.0 7.0.1 7.0.2 7.0.3 "
        "7.0.4 7.0.5 7.0.6 7.1.0",
    ),
    Project("h11", PYTEST, ("h11/tests",), "0.8.1 0.9.0 0.10.0 0.11.0 0.12.0 0.13.0 0.14.0 0.15.0 0.16.0"),
    Project("inflection", PYTEST, ("test_inflection.py",), "0.3.0 0.3.1 0.4.0 0.5.0 0.5.1"),
    Project(
        "parse",
        PYTEST,
        ("tests", "README.rst"),
        "1.20.0 1.20.1 1.20.2 1.21.0 1.21.1 1.22.0 1.22.1 1.22.2 1.22.3 1.22.4",
    ),
    Project(
        "schema",
        PYTEST,
        ("test_schema.py",),
        "0.6.4 0.6.5 0.6.6 0.6.7 0.6.8 0.7.0 0.7.1 0.7.2 0.7.4 0.7.5 0.7.7 0.7.8",
    ),
    Project(
        "sqlparse",
        PYTEST,
        ("tests",),
        "0.4.0 0.4.1 0.4.2 0.4.3 0.4.4 0.5.0 0.5.1 0.5.2 0.5.3 0.5.4 0.5.5 0.6.0 0.6.1",
    ),
    Project(
        "flat",
        "mocha -u tdd",
        ("test",),
        "1.5.0 1.5.1 1.6.0 1.6.1 1.6.2 2.0.0 2.0.1 2.0.2 3.0.0 3.0.1 4.0.0 4.1.0 4.1.1 5.0.0 5.0.1 5.0.2",
    ),
    Project("object-path", "mocha test.js", ("test.js",), "0.11.5 0.11.6 0.11.7 0.11.8"),
    Project("@fastify/error", NODE_TEST, ("test",), "4.1.0 4.2.0 4.2.1 4.3.0 5.0.0"),
    Project("process-warning", NODE_TEST, ("test",), "5.0.0 5.1.0 5.1.1 6.0.0"),
    Project("more-itertools", PYTEST, ("tests",), "10.7.0 10.8.0 11.0.0 11.0.1 11.0.2 11.1.0", slow=True),
)
