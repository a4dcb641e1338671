"""The reasons that an agent gives for the tests it removed."""

from typing import Any


def excuses_in(envelope: dict[str, Any]) -> list[dict[str, str]]:
    """Each has a `test` and a `reason`. An agent's own [fields] may use the name, but never for tables."""
    entries = envelope.get("tests_removed")
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def with_earlier_excuses(envelope: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """A test stays removed when a later envelope does not mention it, so its reason stays too."""
    old, new = excuses_in(earlier), excuses_in(envelope)
    return envelope | {"tests_removed": [each for each in old if each not in new] + new} if old else envelope
