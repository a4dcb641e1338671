"""Real installers and builds give each tree dependencies of its own."""

import json
import tarfile
from pathlib import Path

import pytest

from foundry.config.detect import detect_project
from tests.e2e.test_real_projects import BUILD, TEST, builds, changed
from tests.runners import install, required
from tests.support.driving import Project
from tests.support.environments import Run, write_wheel
from tests.support.projects import CRATE, node_workspace
from tests.support.recording import environment
from tests.support.repos import GitRepo


@pytest.fixture(autouse=True)
def installers(toolchains, monkeypatch):
    tools = (install.TOOL_MODULES / ".bin", install.MORE_MODULES / ".bin", install.UV / "bin")
    monkeypatch.setenv("PATH", environment(*required.folders(*tools))["PATH"])
    monkeypatch.delenv("CI")


def is_own(file, run):
    return file.stat().st_nlink == 1 and file.resolve().is_relative_to(run.worktree)


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_uv_copies(repo, tmp_path, mode):
    repo.commit({"uv.toml": f'link-mode = "{mode}"\n'})
    run = Run(repo, {"UV_LINK_MODE": mode, "UV_CACHE_DIR": str(tmp_path / "cache"), "UV_OFFLINE": "1"})
    run.output(f"uv venv && uv pip install {write_wheel(tmp_path, 'dep')}")
    [installed] = run.worktree.glob(".venv/lib/*/site-packages/dep.py")
    assert is_own(installed, run)


@pytest.mark.parametrize("tool", ["pnpm", "bun"])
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


@pytest.mark.parametrize("folder", [".", "cli"])
def test_cargo_builds_in_the_tree(repo, tmp_path, folder):
    shared = tmp_path / "shared"
    GitRepo(tmp_path).write(
        {"cargo/config.toml": f'[build]\ntarget-dir = "{shared}"\nbuild-dir = "{shared}"\n'}
    )
    repo.commit({f"{folder}/{name}": text for name, text in CRATE.items()})
    run = Run(repo, {"CARGO_HOME": str(tmp_path / "cargo"), "CARGO_BUILD_BUILD_DIR": str(shared)})
    assert run.output(f"cd {folder} && cargo build --offline && ./target/debug/x") == "hi"
    assert not shared.exists()


def test_a_node_workspace_gets_its_own_dependencies(tmp_path):
    repo = node_workspace(tmp_path.resolve() / "café's projects/repo")
    run, project = Run(repo), detect_project(repo.path)
    run.output(f"{project.setup} && {project.test}")
    assert run.output("git status --porcelain") == ""
    (run.worktree / "packages/calc/index.js").write_text("exports.add = () => 0;\n")
    assert "AssertionError" in run.attempt(project.test).stderr
    assert not (repo.path / "node_modules").exists()


def test_a_node_workspace_gets_its_own_dependencies_in_a_run_without_configuration(tmp_path):
    repo = node_workspace(tmp_path.resolve() / "shop")
    with Project(repo, tmp_path / "outside") as project:
        project.pipeline(BUILD, TEST)
        builds(project, "packages/calc/index.js", "exports.add = (a, b) => b + a;\n")

        run = project.run()

        worktree = Path(run["worktree"])
        assert (worktree / "node_modules/calc").resolve() == worktree / "packages/calc"
        assert changed(project, run) == ["packages/calc/index.js"]
    assert not (repo.path / "node_modules").exists()
