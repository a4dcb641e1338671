"""As it opens a session, OpenCode adds `$schema` to each configuration file that lacks it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STAMP = b'{\n  "$schema": "https://opencode.ai/config.json",'


@contextmanager
def stamps_undone(paths: Iterable[Path]) -> Iterator[None]:
    """Undoes that edit and no other. What cannot be undone is left to the check of the boundary."""
    contents: dict[Path, bytes] = {}
    for path in filter(Path.is_file, paths):
        with suppress(OSError):
            contents[path] = path.read_bytes()
    try:
        yield
    finally:
        for path, before in contents.items():
            with suppress(OSError):
                if path.read_bytes() == _STAMP + before.partition(b"{")[2]:
                    path.write_bytes(before)
