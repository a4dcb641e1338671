"""No tree shares its dependencies or builds. The real tools are used where they are installed."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support.repos import GitRepo
from tests.workspace.test_environment import Run, write_wheel

CRATE = {
    "Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\n',
    "src/main.rs": 'fn main() { print!("hi") }\n',
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def is_own(file, run):
    return file.stat().st_nlink == 1 and file.resolve().is_relative_to(run.worktree)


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


@needs("uv")
@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_uv_copies(repo, tmp_path, mode):
    repo.commit({"uv.toml": f'link-mode = "{mode}"\n'})
    run = Run(repo, {"UV_LINK_MODE": mode, "UV_CACHE_DIR": str(tmp_path / "cache"), "UV_OFFLINE": "1"})
    run.output(f"uv venv && uv pip install {write_wheel(tmp_path, 'dep')}")
    [installed] = run.worktree.glob(".venv/lib/*/site-packages/dep.py")
    assert is_own(installed, run)


@pytest.mark.parametrize("tool", [pytest.param(tool, marks=needs(tool)) for tool in ("pnpm", "bun")])
def test_node_installers_copy(repo, tmp_path, tool):
    GitRepo(tmp_path).write(
        {"package/package.json": '{"name": "dep", "version": "1.0.0"}', "package/index.js": "1"}
    )
    with tarfile.open(tmp_path / "dep.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    repo.commit({"package.json": json.dumps({"dependencies": {"dep": f"file:{tmp_path}/dep.tgz"}})})
    run = Run(
        repo,
        {
            "npm_config_package_import_method": "hardlink",
            "pnpm_config_update_notifier": "false",
            "CI": "true",
        },
    )
    run.output(f"{tool} install")
    assert is_own(run.worktree / "node_modules/dep/index.js", run)


@needs("cargo")
@pytest.mark.parametrize("folder", [".", "cli"])
def test_cargo_builds_in_the_tree(repo, tmp_path, folder):
    shared = tmp_path / "shared"
    GitRepo(tmp_path).write(
        {"cargo/config.toml": f'[build]\ntarget-dir = "{shared}"\nbuild-dir = "{shared}"\n'}
    )
    repo.commit({f"{folder}/{name}": text for name, text in CRATE.items()})
    run = Run(repo, {"CARGO_HOME": str(tmp_path / "cargo"), "CARGO_BUILD_BUILD_DIR": str(shared)})
    if run.attempt("cargo --version").returncode:
        pytest.skip("rustup finds no toolchain without the real home folder")
    assert run.output(f"cd {folder} && cargo build --offline && ./target/debug/x") == "hi"
    assert not shared.exists()
