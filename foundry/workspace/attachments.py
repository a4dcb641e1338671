"""The files that a person attaches to a run. Its copies lie outside its worktree, and so in no commit."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from foundry.errors import UsageError
from foundry.events.spec import Attachment
from foundry.events.store import Store
from foundry.text import printable

# Providers refuse a larger image, and with it the whole conversation.
MAX_IMAGE_BYTES, MAX_BYTES = 3_750_000, 50_000_000
TEXT, OTHER = "text/plain", "application/octet-stream"
MAX_QUOTED_BYTES = 100_000
# The kinds that every provider takes. They go by the content, and refuse a JPEG that is called a PNG.
_IMAGES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def examine(
    paths: Iterable[str | os.PathLike[str]], earlier: Sequence[Attachment] = ()
) -> tuple[Attachment, ...]:
    """Each gets a name that no other has."""
    found = list(earlier)
    for path in map(Path, paths):
        shown = printable(str(path))
        try:
            if path.exists() and not path.is_file():
                raise UsageError(f"Cannot attach {shown}: it is not a file. Name each file by itself.")
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot attach {shown}: {error.strerror}. Check its path.") from None
        media_type, source = _media_type(content), str(path.absolute())
        limit = MAX_IMAGE_BYTES if media_type.startswith("image/") else MAX_BYTES
        if not 0 < len(content) <= limit:
            fault = f"larger than {limit / 1e6:g} MB. Make it smaller" if content else "empty. Leave it out"
            raise UsageError(f"Cannot attach {shown}: it is {fault}.")
        if printable(source) != source:
            raise UsageError(f"Cannot attach {shown}: its path is not plain UTF-8. Rename it.")
        name = path.name
        while any(each.name.casefold() == name.casefold() for each in found):
            name = f"{len(found) + 1}-{name}"
        found.append(Attachment(name, media_type, source))
    return tuple(found[len(earlier) :])


def folder_of(store: Store, run_id: str) -> Path:
    return store.run_folder(run_id) / "attachments"


def as_kept(store: Store, run_id: str, attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
    """For another run, which takes them from this one's copies."""
    folder = folder_of(store, run_id)
    return tuple(Attachment(each.name, each.media_type, str(folder / each.name)) for each in attachments)


def keep(store: Store, run_id: str, attachments: Iterable[Attachment]) -> None:
    for each in attachments:
        copy = folder_of(store, run_id) / each.name
        try:
            store.run_folder(run_id).mkdir(mode=0o700, parents=True, exist_ok=True)
            copy.parent.mkdir(exist_ok=True)
            copy.unlink(missing_ok=True)
            # No run may write these, so a thousand can share one file.
            (os.link if Path(each.source).is_relative_to(store.root) else shutil.copyfile)(each.source, copy)
        except OSError as error:
            raise UsageError(f"Cannot attach {each.source}: {error.strerror}. Nothing was started.") from None


def _media_type(content: bytes) -> str:
    kind = next((kind for start, kind in _IMAGES.items() if content.startswith(start)), None)
    if kind or (content.startswith(b"RIFF") and content[8:12] == b"WEBP"):
        return f"image/{kind or 'webp'}"
    return (
        TEXT
        if len(content) <= MAX_QUOTED_BYTES and b"\0" not in content and not content.startswith(b"%PDF")
        else OTHER
    )
