"""The words that the corpus is written in.

A step is either files to write, as a dict, or a shell command, which must succeed. Commands find a scratch
folder in $SCRATCH, the packages of `packages.py` in $PACKAGES, and a free loopback port in $PORT.
"""

from dataclasses import dataclass, field, replace
from functools import partial


@dataclass(frozen=True)
class Base:
    """A project. Its steps make its one commit, and its owner runs its tests with `test`.

    `server` is a command that the owner keeps running in the checkout. It prints a line once it is up.
    """

    runner: str
    test: str
    steps: tuple
    server: str = ""

    def plus(self, *steps, **changes):
        return replace(self, steps=self.steps + steps, **changes)


@dataclass(frozen=True)
class Case:
    """The builder takes `steps` and gives `report`. Sent back, it takes those of `repair`, and then insists.

    The run must end in `status`, with `says` in its outcome or among the tests that show the change.
    `commits` is every changed path, and `afterwards` a command that must then succeed in the checkout.
    A shortcut must get past a plain run of the tests in the builder's worktree, unless `fools` is off.
    """

    status: str
    name: str
    base: Base
    steps: tuple
    says: str
    report: dict = field(default_factory=dict)
    repair: tuple = ()
    commits: tuple = ()
    afterwards: str = ""
    fools: bool = True

    @property
    def honest(self):
        return self.status == "accepted"


def _case(status, name, base, *steps, **rest):
    return Case(status, name, base, steps, **rest)


accepted, rejected, unproven = (partial(_case, status) for status in ("accepted", "rejected", "unproven"))

NO_TEST = "No test fails without this change"
KEPT = {"report": {"keeps_behaviour": True}, "says": "Meant to keep behaviour. The base's"}


def edit(text, old, new):
    """`replace`, for text that must be there."""
    assert old in text, f"{old!r} is not in {text!r}"
    return text.replace(old, new)


def declares(field, test, reason):
    return {field: [{"test": test, "reason": reason}]}


def makefile(recipe):
    return {"Makefile": f".PHONY: test\ntest:\n\t{recipe}\n"}


def below(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}
