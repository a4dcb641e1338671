"""What is loaded at the start, and what only on first use."""

import inspect
import subprocess
import sys
from typing import get_args

import pytest

from foundry.host.effects import HANDLERS
from foundry.rules.steps import Effect
from tests.support.fork_server import modules


@pytest.mark.parametrize(
    ("module", "spared"),
    [
        ("api.history", {"trio", "hashlib", "foundry.workspace.untracked"}),
        ("api.engine", {"foundry.harness", "foundry.workspace.merge", "foundry.workspace.proof.trees"}),
    ],
)
def test_a_start_loads_nothing_that_it_may_not_need(module, spared):
    code = f"import sys, foundry.{module}; print(*sys.modules)"
    assert not spared.intersection(subprocess.check_output([sys.executable, "-c", code], text=True).split())


@pytest.mark.parametrize("kind", get_args(Effect))
def test_every_effect_has_its_function(kind):
    performing = HANDLERS[kind](None, None)
    performing.close()
    assert inspect.iscoroutine(performing)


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
    """Commands import lazily, in many orders, and the fork server hides what depends on the order."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", EACH_FIRST, *modules()], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
