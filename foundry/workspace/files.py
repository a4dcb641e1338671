"""File operations that never follow a symlink out of their folder, and that read-only modes do not stop."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

Stamp = list[int]


def stamp(path: Path | str) -> Stamp | None:
    """Differs after any write to the path. None if nothing is there."""
    try:
        info = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [info.st_ctime_ns, info.st_mtime_ns, info.st_size, info.st_ino, info.st_mode]


def digest(path: Path) -> str:
    import hashlib  # Loading OpenSSL would slow down the commands that only read.

    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def folders_above(path: str) -> list[str]:
    """`a/b/c` gives `a/` and `a/b/`."""
    return [path[: end + 1] for end, character in enumerate(path[:-1]) if character == "/"]


def obstacle(root: Path, path: str) -> str | None:
    """The file or symlink that stands where one of the path's folders should be."""
    for folder in folders_above(path):
        if not is_folder(root / folder):
            return folder[:-1] if os.path.lexists(root / folder) else None
    return None


def write_atomically(path: Path, content: str | bytes) -> None:
    """A file that has this content already is left alone, since replacing one can wait for the disk."""
    content = os.fsencode(content)
    with suppress(OSError):
        if path.read_bytes() == content:
            return
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(content)
    draft.replace(path)


def overwrite(path: Path, content: bytes) -> None:
    """Writes in place, which never waits for the disk. For a file whose readers ignore empty last lines.

    What is there must be a plain file with no other name, or this raises OSError.
    """
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    with os.fdopen(descriptor, "wb") as file:
        info = os.fstat(descriptor)
        if info.st_nlink > 1 or not stat.S_ISREG(info.st_mode):
            raise OSError(errno.EINVAL, "It is not a plain file with one name", str(path))
        # Padded, so that a crash before the cut leaves nothing of the old content.
        file.write(content.ljust(info.st_size, b"\n"))
        file.truncate(len(content))


def delete(path: Path) -> None:
    while is_folder(path):
        # `git worktree prune` may be deleting it too.
        with suppress(FileNotFoundError):
            try:
                shutil.rmtree(path)
            except PermissionError:
                _open_up(path)
                for parent, folders, _ in os.walk(path):
                    for name in folders:
                        _open_up(Path(parent, name))
                shutil.rmtree(path)
    path.unlink(missing_ok=True)


def move_out(root: Path, path: str, keep: Path, name: str | None = None) -> None:
    """Clears a path, and the way to it, by moving what is there into `keep`. Overwrites nothing.

    It has the same path in `keep`, unless it is given another `name`.
    """
    path = obstacle(root, path) or path
    for folder in folders_above(path):
        _open_up(root / folder)
    if not os.path.lexists(root / path):
        return
    name = name or path
    while obstacle(keep, name) or os.path.lexists(keep / name):
        keep = keep / "again~"
    (keep / name).parent.mkdir(parents=True, exist_ok=True)
    _open_up(root / path)
    _move(root / path, keep / name)


def _move(source: Path, target: Path) -> None:
    """Between file systems too, the target is whole as soon as it exists."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft = target.with_name(".foundry-partial~")
        delete(draft)
        if is_folder(source):
            shutil.copytree(source, draft, symlinks=True, ignore=_special_files)
        else:
            shutil.copy2(source, draft, follow_symlinks=False)
        draft.rename(target)
        delete(source)


def drop_empty_folders(root: Path, path: str) -> None:
    with suppress(OSError):
        for folder in reversed(folders_above(path)):
            (root / folder).rmdir()


def copy_in(source: Path, root: Path, path: str) -> None:
    """Copies a file or folder. A symlink is read through, so that no write reaches the original."""
    if obstacle(root, path) or not (source.is_dir() or source.is_file()):
        return
    target = root / path
    delete(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=_special_files)
    else:
        shutil.copy2(source, target)


def is_special(path: Path) -> bool:
    """A socket, pipe or device, which has no content to keep."""
    return path.exists() and not (path.is_symlink() or path.is_file() or path.is_dir())


def _special_files(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if is_special(Path(folder, name))]


def _open_up(folder: Path) -> None:
    if is_folder(folder) and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
