"""Whether Foundry runs under continuous integration, where nobody is watching."""

from collections.abc import Mapping


def in_ci(environ: Mapping[str, str]) -> bool:
    return environ.get("CI", "").lower() not in ("", "0", "false")
