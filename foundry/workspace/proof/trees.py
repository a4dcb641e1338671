"""Two git trees side by side: what differs, what their files hold, and trees made from both."""

import hashlib
import re
from collections.abc import Mapping
from functools import cached_property

from foundry.workspace import diffs, encryption, partial_clone
from foundry.workspace.git import Git

_PLAIN_FILE = "100644"


class Tree:
    def __init__(self, git: Git, name: str) -> None:
        self.name = name
        self._git = git
        # The digest of each file that was read. Converting that content back may give another blob.
        self._read: dict[str, bytes] = {}

    @cached_property
    def entries(self) -> dict[str, tuple[str, str]]:
        """The mode and id of each file and link, by its path."""
        entries = self._git.tree_entries("-r", self.name)
        return {path: (each.mode, each.id) for path, each in entries.items() if each.mode != diffs.SUBMODULE}

    def read(self, path: str) -> bytes | None:
        """A file as the checkout would have it. None if there is none, or a partial clone lacks it."""
        if path not in self.entries or partial_clone.missing(self._git, [self.entries[path][1]]):
            return None
        mode, blob = self.entries[path]
        content = diffs.content(self._git, path, blob, mode)
        self._read[path] = hashlib.sha256(content).digest()
        return content

    def search(self, word: str) -> list[tuple[str, str]]:
        """Each line of a text file that has this word, after the file's path."""
        plain = ("--no-color", "--no-line-number", "--no-column", "--full-name", "-z")
        found = self._git.without_index().lookup("grep", *plain, "-IFw", "-e", word, self._searchable) or ""
        lines = re.findall(rf"(?m)^{re.escape(self._searchable)}:([^\0]*)\0(.*)", found)
        whole_word = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
        return lines + [(path, line) for path, line in self._decrypted if whole_word.search(line)]

    @cached_property
    def _searchable(self) -> str:
        return diffs.searchable(self._git, self.name)

    @cached_property
    def _decrypted(self) -> list[tuple[str, str]]:
        files = ((path, self.read(path) or b"") for path in encryption.encrypted_files(self._git))
        texts = ((path, data.decode(errors="replace")) for path, data in files if b"\0" not in data)
        return [(path, line) for path, text in texts for line in text.splitlines()]

    def differences(self, other: "Tree") -> list[str]:
        found = diffs.differences(self._git, self.name, other.name)
        return [each.path for each in found if diffs.SUBMODULE not in (each.old_mode, each.new_mode)]

    def edited(self, edits: Mapping[str, bytes | None], modes_from: "Tree") -> str:
        """The id of this tree with other content at some paths. None deletes a file."""
        entries = [
            (diffs.ABSENT, self.entries[p][1], p) for p in edits if edits[p] is None and p in self.entries
        ]
        for path, content in edits.items():
            if content is None:
                continue
            mode, blob = modes_from.entries.get(path) or self.entries.get(path) or (_PLAIN_FILE, "")
            if modes_from._read.get(path) != hashlib.sha256(content).digest():
                how = "--no-filters" if mode == diffs.SYMLINK else f"--path={path}"
                blob = self._git.run("hash-object", "-w", how, "--stdin", stdin=content).decode().strip()
            entries.append((mode, blob, path))
        return diffs.edited(self._git, self.name, entries)
