"""The name of a run's branch.

Every name holds the digits of the run's id. So it is never a person's branch or another run's, however long
the run waits in the queue, and whatever is created or deleted meanwhile.
"""

import re
import sys
import unicodedata

from foundry.config.validation import Where, quoted
from foundry.text import as_typed

_SLUG_CHARACTERS = 40
_SLUG_WITHOUT_WORDS = "task"
_EXAMPLE = {"run_id": "run_0123456789", "slug": "add-a-flag"}
# The rules of `git check-ref-format --branch`.
_INVALID = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|^[-./]|[./]$|^$")
# Git writes a file of this name and ".lock".
_LONGEST_PART_BYTES = 250


def branch_name(template: str | None, run_id: str, request: str = "", where: Where | None = None) -> str:
    if template is None:
        return f"foundry/{run_id}"
    from foundry.config.templates import compiled  # Jinja is slow to import.

    where, digits = where or Where(key="branch"), run_id.removeprefix("run_")
    try:
        name = compiled(template).render(run_id=run_id, slug=slug_of(request)).strip()
    except Exception as error:
        raise where.mistake(f"the template cannot be rendered: {error}") from None
    unique = name if digits in name.lower() else f"{name}-{digits}"
    parts = unique.encode(errors="replace").split(b"/")
    if _INVALID.search(name) or not name.isprintable() or max(map(len, parts)) > _LONGEST_PART_BYTES:
        raise where.mistake(
            f"{quoted(name)} is no name for a branch (see `git help check-ref-format`). "
            'Write one such as "feat/{{ slug }}-{{ run_id }}".'
        )
    return unique


def check_branch(template: str, where: Where) -> None:
    from foundry.config.templates import check_template

    check_template(template, _EXAMPLE, where, "")
    branch_name(template, _EXAMPLE["run_id"], _EXAMPLE["slug"], where)


def runs_named_in(branch: str) -> list[str]:
    """The ids of the runs whose branch this could be."""
    return [f"run_{digits}" for digits in re.findall(r"(?=([0-9a-f]{10}))", branch.lower())]


def slug_of(request: str) -> str:
    """The first words of the first line that has any, in their own script. Latin letters lose accents."""
    text = re.sub(
        r"(?<=[a-z])[\u0300-\u036f]+|['\u2019]",
        "",
        unicodedata.normalize("NFKD", as_typed(request[:2000])).casefold(),
    )
    for line in text.splitlines():
        words = "".join(each if _is_in_words(each) else " " for each in line).split()
        if slug := "-".join(
            unicodedata.normalize("NFC", word) for word in words if any(map(str.isalnum, word))
        ):
            whole_words = slug[: _SLUG_CHARACTERS + 1].rpartition("-")[0]
            return slug if len(slug) <= _SLUG_CHARACTERS else whole_words or slug[:_SLUG_CHARACTERS]
    return _SLUG_WITHOUT_WORDS


def _is_in_words(character: str) -> bool:
    # A program that embeds Foundry may be unable to pass any other character to git.
    can_be_passed = character.isascii() or sys.getfilesystemencoding() == "utf-8"
    # Many scripts write vowels as marks.
    return can_be_passed and unicodedata.category(character)[0] in "LMN"
