"""Commands import lazily, in many orders, and the fork server hides what depends on the order."""

import subprocess
import sys

import pytest

from tests.support.fork_server import modules

EACH_FIRST = """
import gc, importlib, os, sys
gc.disable()
for name in sys.argv[1:]:
    importlib.import_module(name)
# Only the dependencies stay loaded.
for name in [name for name in sys.modules if name.partition(".")[0] == "foundry"]:
    del sys.modules[name]
for name in sys.argv[1:]:
    if os.fork() == 0:
        importlib.import_module(name)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(f"{name} cannot be imported first.")
"""


@pytest.mark.slow
def test_every_module_can_be_the_first_that_is_imported():
    done = subprocess.run(
        [sys.executable, "-P", "-c", EACH_FIRST, *modules()], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
