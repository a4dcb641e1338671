"""A partial clone lacks blobs, which git would fetch as soon as it reads them. This tells which."""

from collections.abc import Iterable

from foundry.workspace.git import Git, common_dir_of, git_dir_of


def is_partial(git: Git) -> bool:
    common = common_dir_of(git.git_dir or git_dir_of(git.folder))
    return any(common.glob("objects/pack/*.promisor"))


def missing(git: Git, blobs: Iterable[str]) -> set[str]:
    """Fetches nothing. In a whole repository it does not look, and finds none."""
    names = set(blobs)
    if not (names and is_partial(git)):
        return set()
    listing = (
        "rev-list",
        "--objects",
        "--no-object-names",
        "--ignore-missing",
        "--missing=allow-any",
        "--stdin",
    )
    found = git.run(*listing, stdin="".join(f"{name}\n" for name in names).encode())
    return names.difference(found.decode().split())
