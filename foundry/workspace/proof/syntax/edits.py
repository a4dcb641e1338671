"""Edits to source files: moving inline tests between two versions of a file, and dropping unused imports."""

import re
from collections.abc import Collection

from foundry.workspace.proof.syntax.outline import Outline, Place, Scope


def without_idle_imports(old: Outline, new: Outline) -> bytes:
    """The new source, less the names that it newly imports and mentions nowhere else.

    Such a name would fail a whole file on the base, and yet show nothing.
    """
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


def graft(own: Outline, other: Outline, fixed: Collection[Scope] = ()) -> bytes:
    """The source of `own` with each block of `other` that has a place there, and is not `fixed`."""
    edits: list[tuple[Place, bytes]] = []
    for key, block in own.blocks.items():
        if block.removable and key not in other.blocks and key not in fixed:
            edits.append((Place(block.start, block.end), b""))
    for key, block in other.blocks.items():
        is_same = key in own.blocks and own.blocks[key].code == block.code
        if not is_same and key not in fixed and (place := place_for(own, other, key)):
            edits.append((place, other.source[block.start : block.end]))
    pieces, at = [], 0
    for place, text in sorted(edits, key=lambda edit: edit[0][:2]):
        pieces += [own.source[at : place.start], place.before, text, place.after]
        at = place.end
    return b"".join((*pieces, own.source[at:]))


def place_for(own: Outline, other: Outline, key: Scope) -> Place | None:
    """Where the other's block goes, if its item or module is here."""
    owner = other.blocks[key].owner
    if owner == key:
        return own.places.get(key)
    if key in own.blocks:
        return Place(own.blocks[key].start, own.blocks[key].end)
    # What was there for tests alone may since have become product code.
    return None if key in own.places else own.places.get(owner)
