"""Finding the secrets that Foundry knows in a run's trees and commits.

Git does the searching, so only a file that holds one is read. What the base holds already is no secret.
"""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec import structs

from foundry.events.spec import Place
from foundry.events.values import Leak
from foundry.system import secret_confidence
from foundry.system.masking import Masker, forms, spans
from foundry.text import printable
from foundry.workspace import diffs, encryption, partial_clone
from foundry.workspace.git import Git

MAX_LEAKS = 40
_PATHS_PER_SEARCH = 500
_CONTEXT_BYTES = 200
_PLAIN_TEXT = "plain text that belongs in an encrypted file; see the `filter` in .gitattributes"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"


class Leaks:
    def __init__(self, place: Place, masker: Masker) -> None:
        self._place = place
        self._git = Git(Path(place.checkout))
        self._masker = masker
        sure = [(secret, reach) for secret in masker.found if (reach := secret_confidence.reach(secret))]
        # A value can be found in several ways, and the widest reach wins.
        sure.sort(key=lambda each: each[1] == "anywhere")
        self._sought = {form: (secret, reach) for secret, reach in sure for form in forms(secret.value)}
        self._names = Masker(secret.value for secret, _ in sure)
        self._held: dict[bytes, bool] = {}
        self._encrypts = encryption.is_used(self._git)
        self.has_secrets = bool(self._sought or self._encrypts)

    def in_tree(self, tree: str, wanted: Callable[[str], bool] = lambda path: True) -> tuple[Leak, ...]:
        """In the names and the content of the `wanted` files that differ from the base."""
        return tuple(islice(self._in_tree(tree, wanted), MAX_LEAKS)) if self.has_secrets else ()

    def in_message(self, message: str, of: str = "the commit message") -> tuple[Leak, ...]:
        data = message.encode(errors="replace")
        return tuple(Leak(of, name, _line_at(data, start)) for name, start, _ in self._find(data))

    def in_message_of(self, commit: str) -> tuple[Leak, ...]:
        if not self._sought:
            return ()
        return self.in_message(self._git.text("log", "-1", "--format=%B", commit, "--"))

    def in_commits(self, head: str) -> tuple[Leak, ...]:
        """In the run's commits up to `head`. One that a later commit took out is still in the history."""
        base = self._place.base
        if not self.has_secrets or head == base.commit:
            return ()
        known = [base.commit, *([f"refs/heads/{base.target}"] if base.target else [])]
        listing = ("log", "-z", "--format=%H %B", "--ignore-missing", head, "--not", *known, "--")
        for commit, _, message in (entry.partition(" ") for entry in self._git.fields(*listing)):
            if found := self.in_message(message, "the message") + self.in_tree(commit):
                return tuple(
                    structs.replace(leak, where=f"{leak.where} in commit {commit[:10]}") for leak in found
                )
        return ()

    def hidden_in(self, patch: str, seen: Iterable[Leak] = ()) -> str:
        """Masks only what a commit may not hold, so the patch of honest work stays as it is.

        What was `seen` during the run is hidden even if the environment no longer has it.
        """
        data = patch.encode(errors="replace")
        values = {data[start:end] for _, start, end in self._find(data)}
        for leak in seen:
            if leak.blob and self._git.lookup("cat-file", "-e", leak.blob) is not None:
                values.add(self._git.run("cat-file", "blob", leak.blob)[leak.start : leak.end])
        if not values:
            return patch
        masker = Masker(value.decode(errors="replace") for value in values)
        # Git cuts the line that it quotes in a hunk's header.
        lines = masker.text(patch).split("\n")
        return "\n".join(masker.before_cut(line) if line.startswith("@@") else line for line in lines)

    def _in_tree(self, tree: str, wanted: Callable[[str], bool]) -> Iterator[Leak]:
        changed = diffs.differences(self._git, self._place.base.commit, tree)
        files = [each for each in changed if each.kind != "deleted" and wanted(each.path)]
        if self._encrypts:
            exposed = encryption.exposed(self._git, self._place.base.commit, files)
            yield from (Leak(self._shown(path), _PLAIN_TEXT) for path in exposed)
        # What a partial clone lacks came from its remote.
        lacking = partial_clone.missing(self._git, (each.new_id for each in files))
        files = [each for each in files if each.new_id not in lacking]
        paths = [each.path for each in files if each.new_mode != diffs.SUBMODULE]
        suspects = set()
        for first in range(0, len(paths), _PATHS_PER_SEARCH):
            some = paths[first : first + _PATHS_PER_SEARCH]
            found = self._search([*self._sought, _LFS_POINTER.strip()], "-l", "-z", tree, "--", *some) or ""
            suspects |= {name.removeprefix(f"{tree}:") for name in found.split("\0")}
        for file in files:
            for name, _, _ in self._find(os.fsencode(file.path)):
                yield Leak(f"the name of {self._shown(file.path)}", name)
            # Git does not search the targets of links.
            if file.path in suspects or file.new_mode == diffs.SYMLINK:
                yield from self._in_file(file.path, file.new_id)

    def _in_file(self, path: str, blob: str) -> Iterator[Leak]:
        data, shown = self._git.run("cat-file", "blob", blob), self._shown(path)
        for name, start, end in self._find(data):
            yield Leak(shown, name, _line_at(data, start), blob, start, end)
        # A push uploads what an LFS pointer stands for.
        file = Path(self._place.worktree, path)
        if data.startswith(_LFS_POINTER) and file.is_file() and file.stat().st_size:
            with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content:
                yield from [Leak(shown, name) for name, _, _ in self._find(content)]

    def _find(self, data: bytes | mmap.mmap) -> Iterator[tuple[str, int, int]]:
        """The name of each secret in `data`, and where it first is."""
        for form, (secret, reach) in self._sought.items():
            for start, end in spans(data, form):
                before = data[max(start - _CONTEXT_BYTES, 0) : start].rpartition(b"\n")[2]
                context = (part.decode(errors="replace") for part in (before, data[end : end + 1]))
                if reach == "anywhere" or secret_confidence.is_used_as_credential(secret, *context):
                    if not self._base_holds(form):
                        yield self._shown(secret.name), start, end
                    break

    def _base_holds(self, form: bytes) -> bool:
        if form not in self._held:
            base = self._place.base.commit
            self._held[form] = self._search(
                [form], "--quiet", self._searchable_base, "--"
            ) is not None or form in (self._git.run("ls-tree", "-r", "-z", "--name-only", base))
        return self._held[form]

    @cached_property
    def _searchable_base(self) -> str:
        return diffs.searchable(self._git, self._place.base.commit)

    def _search(self, texts: list[bytes], *arguments: str) -> str | None:
        # Any user of the machine can read a process's arguments, and nobody a file without a name.
        with tempfile.TemporaryFile() as file:
            file.write(b"".join(text + b"\n" for text in texts))
            file.seek(0)
            git = replace(self._git.without_index(), pass_fds=(file.fileno(),))
            return git.lookup(
                "grep",
                "--text",
                "--fixed-strings",
                "-f",
                f"/dev/fd/{file.fileno()}",
                *arguments,
            )

    def _shown(self, text: str) -> str:
        return self._masker.text(self._names.text(printable(text)))


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1
