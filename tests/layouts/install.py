"""Installs the oldest git that Foundry supports, and a new one: `python -m tests.layouts.install`.

It prints a folder for each, to put on PATH. Running it again changes nothing.
"""

from tests.runners.install import CACHE, from_conda

VERSIONS = ("2.38.1", "2.56.0")


def main():
    for version in VERSIONS:
        # Only git is linked, since its package brings a perl, a curl and more.
        link = CACHE / "gits" / version / "git"
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(from_conda(f"git={version}") / "bin/git")
        print(link.parent)


if __name__ == "__main__":
    main()
