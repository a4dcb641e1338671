"""The reasons that an agent gives for the tests it changed or removed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

EXCUSE_FIELDS = ("tests_changed", "tests_removed")

_SEPARATOR = re.compile(r"::| > |[][./ ]")


def excuses_in(envelope: dict[str, Any], field: str = "tests_removed") -> list[dict[str, str]]:
    """Each has a `test` and a `reason`. An agent's own [fields] may use the name, but never for tables."""
    entries = envelope.get(field)
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def with_earlier_claims(envelope: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """Reasons stay when a later report leaves them out, and only the first report says `keeps_behaviour`."""
    kept: dict[str, Any] = {}
    for field in EXCUSE_FIELDS:
        if old := excuses_in(earlier, field):
            new = excuses_in(envelope, field)
            kept[field] = [each for each in old if each not in new] + new
    if {"tests_changed", "keeps_behaviour"} <= earlier.keys():
        kept["keeps_behaviour"] = earlier.get("keeps_behaviour")
        kept["untested"] = envelope.get("untested") or earlier.get("untested")
    return envelope | kept


def without_first_claims(envelope: dict[str, Any]) -> dict[str, Any]:
    """So that the next report counts as a first one."""
    return {key: value for key, value in envelope.items() if key not in ("keeps_behaviour", "untested")}


def excused(tests: Iterable[str], excuses: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The reason for each of these ids that an excuse, a name and a reason, covers. The last reason holds.

    A name is an id, its start (a folder, a file, a class, a test without its row), or a shorter name that
    fits only one definition, with any usual separator.
    """
    reasons = {name.strip().rstrip("/"): why.strip() for name, why in excuses if name.strip() and why.strip()}
    short = {_parts(name): name for name in reasons}
    endings = {parts[-1] for parts in short}
    covered: dict[str, list[str]] = defaultdict(list)
    fitting: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for test in tests:
        for start in _starts(test):
            if start in reasons:
                covered[start].append(test)
            elif _parts(start.rpartition("::")[2])[-1] in endings:
                for parts in short.keys() & _short_names(start):
                    fitting[short[parts]][start].append(test)
    for name, definitions in fitting.items():
        if name not in covered and len(definitions) == 1:
            [covered[name]] = definitions.values()
    return {test: reason for name, reason in reasons.items() for test in covered.get(name, ())}


def _starts(test: str) -> Iterator[str]:
    """Each folder, the unit, each scope, the definition, and the row if there is one."""
    unit, separator, rest = test.partition("::")
    definition = unit + separator + (rest.partition("[")[0] if rest.endswith("]") else rest)
    yield from (unit[: found.start()] for found in re.finditer("/", unit))
    yield from (definition[: found.start()] for found in re.finditer("::|$", definition))
    if definition != test:
        yield test


def _short_names(start: str) -> Iterator[tuple[str, ...]]:
    """Outer folders and scopes may be left out, and so may the file's extension, but no word of a title."""
    unit, *names = start.split("::")
    folders = unit.split("/")
    files = ["/".join(folders[at:]) for at in range(len(folders))]
    for file in ("", *files, *(each.rpartition(".")[0] for each in files)):
        for at in range(len(names) or 1):
            yield _parts(" ".join((file, *names[at:])))


def _parts(name: str) -> tuple[str, ...]:
    return tuple(filter(None, _SEPARATOR.split(name))) or (name,)
