"""No tree shares its dependencies or builds. tests/runners/test_installers.py has the real tools."""

from pathlib import Path

import pytest

from tests.support.environments import Run
from tests.support.projects import CRATE


def test_the_users_link_settings_are_overruled_in_any_spelling(repo):
    repo.commit({"pnpm-lock.yaml": ""})
    env = Run(repo, {"UV_LINK_MODE": "symlink", "NPM_CONFIG_PACKAGE_IMPORT_METHOD": "hardlink"}).env
    assert {
        value for name, value in env.items() if name.lower().endswith(("link_mode", "import_method"))
    } == {"copy"}


def test_an_installer_that_insists_on_links_gets_a_cache_of_its_own(repo):
    repo.commit(
        {"pdm.toml": "[install]\ncache = true\n", "pnpm-workspace.yaml": "packageImportMethod: hardlink\n"}
    )
    run = Run(repo)
    assert {Path(run.env[name]).parent for name in ("PDM_CACHE_DIR", "npm_config_store_dir")} == {run.private}


@pytest.mark.parametrize(("folder", "kept"), [("out", True), ("../common", False), ("/common", False)])
def test_a_projects_own_target_folder_is_kept_if_it_is_inside(repo, folder, kept):
    repo.commit(CRATE | {".cargo/config.toml": f'[build]\ntarget-dir = "{folder}"\n'})
    run = Run(repo)
    assert run.env.get("CARGO_TARGET_DIR") == (None if kept else f"{run.worktree}/target")
