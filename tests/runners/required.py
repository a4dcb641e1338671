"""A tool that is missing fails its test, and says how to get it."""

import shutil

import pytest


def folders(*installed):
    if missing := [str(folder) for folder in installed if not folder.exists()]:
        pytest.fail(f"{', '.join(missing)} not found. Run `make test-runners`, which installs the tools.")
    return installed


def programs(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        pytest.fail(f"{', '.join(missing)} not found. Install that, then run this again.")
