"""Programs from conda-forge, for the suites that need more than Python and git."""

import shutil
import subprocess
import sys


def prefix_of(cache, *packages):
    return cache / "_".join(packages).replace("=", "-")


def install(cache, *packages):
    """Returns their prefix. Running it again changes nothing."""
    prefix, named = prefix_of(cache, *packages), ", ".join(packages)
    if not (prefix / "whole").exists():
        if not shutil.which("micromamba"):
            sys.exit(f"These tests need micromamba on PATH, to fetch {named} from conda-forge.")
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"]
        if subprocess.run([*create, "--override-channels", *packages], stdout=sys.stderr).returncode:
            sys.exit(f"micromamba could not install {named}.")
        (prefix / "whole").touch()
    return prefix
