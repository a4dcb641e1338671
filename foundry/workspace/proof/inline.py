"""Moves the tests that live inside source files from one version of a file to another."""

from collections.abc import Collection

from foundry.workspace.proof.syntax.outline import Outline, Place, Scope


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
