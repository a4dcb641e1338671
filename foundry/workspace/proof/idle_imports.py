"""A name that is imported and never used would fail a whole file on the base, and yet show nothing."""

import re

from foundry.workspace.proof.syntax.outline import Outline


def without_idle_imports(old: Outline, new: Outline) -> bytes:
    """The new source, less the names that it newly imports and mentions nowhere else."""
    source, known = new.source, {name for name, _ in old.imports}

    def is_idle(name: str) -> bool:
        # A runner collects an imported test by its name alone.
        needed = name in known or name.lower().startswith("test")
        return not needed and len(re.findall(rb"\b%b\b" % re.escape(name.encode()), new.source)) == 1

    for statement, entries in sorted(new.import_lists, reverse=True):
        used = [source[place.start : place.end] for name, place in entries if not is_idle(name)]
        if not used:
            source = source[: statement.start] + statement.before + source[statement.end :]
        elif len(used) < len(entries):
            source = source[: entries[0][1].start] + b", ".join(used) + source[entries[-1][1].end :]
    return source
