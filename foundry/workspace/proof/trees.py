"""Two git trees side by side: what differs, what their files hold, and trees made from both."""

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from foundry.workspace import diffs
from foundry.workspace.git import Git

_PLAIN_FILE = "100644"


class Tree:
    def __init__(self, git: Git, name: str) -> None:
        self.name = name
        self._git = git

    @cached_property
    def entries(self) -> dict[str, tuple[str, str]]:
        """The mode and id of each file and link, by its path."""
        rows = (
            row.split("\t", 1) for row in self._git.fields("ls-tree", "-r", "-z", "--full-tree", self.name)
        )
        headers = ((path, *header.split()) for header, path in rows)
        return {path: (mode, blob) for path, mode, kind, blob in headers if kind == "blob"}

    def read(self, path: str) -> bytes | None:
        return self._git.run("cat-file", "blob", self.entries[path][1]) if path in self.entries else None

    def search(self, word: str) -> list[tuple[str, str]]:
        """Each line of a text file that has this word, after the file's path."""
        plain = ("--no-color", "--no-line-number", "--no-column", "--full-name", "-z")
        found = self._git.lookup("grep", *plain, "-IFw", "-e", word, self.name) or ""
        return re.findall(rf"(?m)^{re.escape(self.name)}:([^\0]*)\0(.*)", found)

    def differences(self, other: "Tree") -> list[str]:
        found = diffs.differences(self._git, self.name, other.name)
        return [each.path for each in found if diffs.SUBMODULE not in (each.old_mode, each.new_mode)]

    def edited(self, edits: Mapping[str, bytes | None], modes_from: "Tree") -> str:
        """The id of this tree with other content at some paths. None deletes a file."""
        with tempfile.TemporaryDirectory(prefix="foundry-tree-") as folder:
            written = [(path, content) for path, content in edits.items() if content is not None]
            files = [Path(folder, str(number)) for number in range(len(written))]
            for file, (_, content) in zip(files, written, strict=True):
                file.write_bytes(content)
            names = b"".join(os.fsencode(file) + b"\n" for file in files)
            blobs = self._git.run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).split()
            records = [
                f"0 {self.entries[p][1]}\t{p}" for p in edits if edits[p] is None and p in self.entries
            ]
            for (path, _), blob in zip(written, blobs, strict=True):
                mode, _ = modes_from.entries.get(path) or self.entries.get(path) or (_PLAIN_FILE, "")
                records.append(f"{mode} {blob.decode()}\t{path}")
            git = replace(self._git, index=Path(folder, "index"))
            git.run("read-tree", self.name)
            git.feed(records, "update-index", "--add", "--replace", "-z", "--index-info")
            return git.text("write-tree")
