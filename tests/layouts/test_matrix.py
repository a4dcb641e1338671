"""If git works in the user's checkout, it works in a run. `make test-gits` repeats these on other gits."""

import pytest

from tests.support.cycles import through_the_commands, through_the_workspace
from tests.support.layouts import LAYOUTS


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_run_is_made_checked_forked_rebuilt_repaired_and_merged(name, tmp_path, monkeypatch):
    through_the_workspace(LAYOUTS[name], LAYOUTS[name].set_up(tmp_path.resolve(), monkeypatch))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["GIT_DIR", "includeIf-onbranch", "filter-ignored", "sparse-offline"])
def test_the_commands_do_so_with_the_proof_and_the_sandbox(name, tmp_path, monkeypatch):
    repo = LAYOUTS[name].set_up(tmp_path.resolve(), monkeypatch)
    through_the_commands(LAYOUTS[name], repo, tmp_path.resolve() / "outside")
