"""What is loaded at the start, and what only on first use."""

import inspect
import subprocess
import sys
from typing import get_args

import pytest

from foundry.host.effects import HANDLERS
from foundry.rules.steps import Effect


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
