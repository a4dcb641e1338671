"""A Makefile's own way to run the tests."""

import re
from pathlib import Path

from foundry.config.project_files import read_text


def makefile(folder: Path) -> str:
    """Its text, without comments and with continued lines joined."""
    text = next(filter(None, (read_text(folder / n) for n in ("GNUmakefile", "makefile", "Makefile"))), "")
    return re.sub(r"#.*", "", text.replace("\\\n", " "))


def make_command(folder: Path, target: str) -> str | None:
    text = makefile(folder)
    if not re.search(rf"^(?:[\w./-]+ +)*{target}(?: +[\w./-]+)* *:(?!:*=)", text, re.MULTILINE):
        return None
    phony = " ".join(re.findall(r"^\.PHONY *:(.*)", text, re.MULTILINE)).split()
    # Otherwise make takes the file or folder for the target, and finds it up to date.
    return f"make -B {target}" if (folder / target).exists() and target not in phony else f"make {target}"
