import sys
from types import SimpleNamespace

import pytest

from foundry.cli.output import can_draw


@pytest.mark.parametrize(("ci", "draws"), [("", True), ("0", True), ("False", True), ("true", False)])
def test_only_a_true_ci_variable_takes_the_live_view_away(monkeypatch, ci, draws):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("CI", ci)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", SimpleNamespace(isatty=lambda: True, encoding="utf-8"))
        assert can_draw() == draws
