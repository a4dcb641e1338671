import os
import shlex
import sys
from pathlib import Path

import pytest

from foundry.config.detect import detect_project
from tests.support.environments import Run, write_wheel
from tests.support.projects import CALC, Virtualenv, editable_project, python_project
from tests.support.repos import GitRepo

WHERE = "python -c 'import calc; calc.main()'"
FINDER = """\
import sys
from importlib.util import spec_from_file_location
MAPPING = {mapping!r}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + "/__init__.py")
def install():
    sys.meta_path.append(Finder)
"""


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve() / "café's projects"


def test_variables_that_point_into_the_checkout_move_to_the_worktree(repo):
    link = repo.path.parent / "link"
    link.symlink_to(repo.path)
    shapes = {
        "NODE_PATH": "{0}/lib:/usr/lib",
        "DATABASE_URL": "sqlite:///{0}/ignored.db",
        "CFLAGS": "-O2 -I{0}/include",
        "NODE_OPTIONS": "--require {0}/a.js --require={0}/b.js",
        "PWD": "{0}",
    }
    others = {"SIBLING": f"{repo.path}-other/x", "LONGER": f"/mnt{repo.path}/x", "URL": "https://a.invalid/b"}
    inherited = {name: shape.format(repo.path) for name, shape in shapes.items()}
    run = Run(repo, inherited | others | {"LINKED": f"{link}/src"})
    expected = {name: shape.format(run.worktree) for name, shape in shapes.items()}
    assert run.env.items() >= (expected | others | {"LINKED": f"{run.worktree}/src"}).items()


def test_git_acts_on_the_worktree_and_opens_no_editor(repo):
    hook = {"GIT_DIR": f"{repo.path}/.git", "GIT_WORK_TREE": str(repo.path), "GIT_EDITOR": "false"}
    run = Run(repo, hook)
    assert run.output("git rev-parse --show-toplevel") == str(run.worktree)
    run.output("git commit --amend")


def test_shared_output_folders_are_dropped_and_settings_kept(repo):
    dropped = dict.fromkeys(("CARGO_TARGET_DIR", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON", "DIRENV_DIR"), "/x")
    env = Run(repo, dropped | {"npm_config_loglevel": "warn"}).env
    assert not dropped.keys() & env.keys()
    assert env["npm_config_loglevel"] == "warn"


def test_a_checkout_that_is_the_home_folder_keeps_its_tools_and_settings(root):
    repo = GitRepo.create(root, {"bin/tracked": "#!/bin/sh\necho $0\n", ".config/x": ""})
    repo.write({"bin/untracked": "#!/bin/sh\necho $0\n"})
    kept = {"HOME": str(root), "XDG_CONFIG_HOME": f"{root}/.config", "PYTHONPATH": f"{root}/elsewhere"}
    run = Run(repo, kept | {"PATH": f"{root}/bin:{os.defpath}"}, worktree=root / ".worktrees/run")
    assert run.env.items() >= kept.items()
    assert run.output("tracked; untracked") == f"{run.worktree}/bin/tracked\n{root}/bin/untracked"


def test_a_repo_without_python_gets_no_virtualenv(repo):
    assert not Run(repo, {"PATH": os.defpath}).private.exists()


@pytest.mark.parametrize(("place", "active"), [("repo/.venv", True), ("repo/.venv", False), ("env", True)])
def test_an_editable_install_is_tested_from_the_worktree(root, place, active):
    repo, virtualenv = editable_project(root / "repo", root / place)
    before = virtualenv.fingerprint()
    run = Run(repo, virtualenv.activated() if active else {})
    source, test = run.worktree / "src/calc/__init__.py", detect_project(repo.path).test
    assert run.output("calc") == str(source)
    run.output(test)

    # The same size and time, which is all that a .pyc is checked by.
    times = source.stat()
    source.write_text(CALC.replace("a + b", "a - b"))
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "-1 != 5" in run.attempt(test).stderr
    assert virtualenv.fingerprint() == before


@pytest.mark.parametrize("kind", ["path", "finder", "copy"])
def test_every_kind_of_install_of_a_nested_package_leads_to_the_worktree(root, kind):
    repo = python_project(root / "repo", "parts/calc/src/calc")
    project = repo.path / "parts/calc"
    files = {
        "path": {"easy-install.pth": f"{project}/src\n", "calc.egg-link": f"{project}/src\n../"},
        "finder": {
            "__editable__.calc.pth": "import __editable___calc_finder; __editable___calc_finder.install()",
            "__editable___calc_finder.py": FINDER.format(mapping={"calc": f"{project}/src/calc"}),
        },
        "copy": {"calc/__init__.py": CALC},
    }
    virtualenv = Virtualenv.create(root / "env")
    virtualenv.install("calc", files[kind], source=project, editable=kind != "copy")
    run = Run(repo, virtualenv.activated())
    assert run.output(WHERE) == f"{run.worktree}/parts/calc/src/calc/__init__.py"


def test_an_environment_that_must_be_asked_is_overlaid_too(tmp_path):
    repo = python_project(tmp_path.resolve() / "repo")
    virtualenv = Virtualenv.create(tmp_path.resolve() / "env", system_site_packages=True)
    virtualenv.install("tool", {"tool.py": "import sys\ndef main(): print(sys.prefix)\n"})
    virtualenv.add_script("tool", "tool")
    run = Run(repo, {"CONDA_PREFIX": str(virtualenv.path)})
    assert run.output("tool") == str(run.private / "python")


def test_without_an_environment_the_python_on_path_is_overlaid(root):
    run = Run(python_project(root / "repo"), {"PATH": str(Path(sys.executable).resolve().parent)})
    assert run.output("python -c 'import sys; print(sys.prefix)'") == str(run.private / "python")
    assert run.output(WHERE) == f"{run.worktree}/src/calc/__init__.py"


def test_pip_changes_only_the_overlay_and_a_resume_keeps_it(root):
    repo, virtualenv = editable_project(root / "repo")
    virtualenv.install("dep", {"dep.py": "print('old')\n"})
    before = virtualenv.fingerprint()
    run = Run(repo, virtualenv.activated())
    assert run.output("python -m dep") == "old"
    run.output(f"pip install --no-index {write_wheel(root, 'dep')}")

    resumed = Run(repo, virtualenv.activated())
    assert resumed.env == run.env
    assert resumed.output("python -m dep") == "new"
    assert virtualenv.fingerprint() == before


@pytest.mark.slow
def test_setup_installs_what_is_newly_declared_though_an_older_install_is_satisfied(root):
    repo, virtualenv = editable_project(root / "repo")
    write_wheel(root, "dep")
    run = Run(repo, virtualenv.activated() | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": root.as_uri()})

    # A build backend that needs no download.
    wheel = Path(shlex.split(write_wheel(root, "calc", "Requires-Dist: dep\n"))[0])
    copy = f"shutil.copy({str(wheel)!r}, to); return {wheel.name!r}"
    backend = f"import shutil\ndef build_editable(to, *_, **__): {copy}\n"
    declared = '[project]\nname = "calc"\nversion = "2.0"\ndependencies = ["dep"]\n'
    built = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    GitRepo(run.worktree).write({"pyproject.toml": declared + built, "backend.py": backend})
    run.output(detect_project(run.worktree).setup)
    assert run.output("python -m dep") == "new"

    # Now that all is satisfied, nothing is built or fetched.
    (run.worktree / "backend.py").unlink()
    run.output(detect_project(run.worktree).setup)


def test_a_virtualenv_that_setup_makes_in_the_worktree_takes_over(root):
    repo, virtualenv = editable_project(root / "repo", root / "env")
    run = Run(repo, virtualenv.activated())
    run.output("python -m venv --without-pip .venv")
    assert run.output("python -c 'import sys; print(sys.prefix)'") == str(run.worktree / ".venv")


def test_node_tools_come_from_the_worktree(repo):
    tool = {"node_modules/.bin/tool": "#!/bin/sh\necho $0\n"}
    repo.write(tool)
    run = Run(repo, {"PATH": f"{repo.path}/node_modules/.bin:{os.defpath}"})
    GitRepo(run.worktree).write(tool)
    assert run.output("tool") == f"{run.worktree}/node_modules/.bin/tool"


def test_a_wrapper_ahead_of_the_virtualenv_stays_ahead(repo, tmp_path):
    virtualenv = Virtualenv.create(tmp_path / "venv")
    virtualenv.add_script("check", "this")
    GitRepo(tmp_path).write({"wrappers/check": "#!/bin/sh\necho wrapped\n"})
    inherited = virtualenv.activated()
    inherited["PATH"] = f"{tmp_path / 'wrappers'}{os.pathsep}{inherited['PATH']}"

    assert Run(repo, inherited).output("check") == "wrapped"


def program(path, says):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {says}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(("activated", "expected"), [(False, "user"), (True, "virtualenv")])
def test_the_tool_that_the_user_gets_by_typing_its_name_is_the_runs(repo, root, activated, expected):
    repo.commit({".gitignore": ".venv\n", "setup.py": ""})
    virtualenv = Virtualenv.create(repo.path / ".venv")
    for name in ("uv", "cmake"):
        program(virtualenv.path / "bin" / name, "virtualenv")
        program(root / name, "user")
    folders = [virtualenv.path / "bin"] * activated + [root, os.environ["PATH"]]

    run = Run(repo, {"PATH": os.pathsep.join(map(str, folders))})

    assert run.output("uv && cmake").split() == [expected] * 2
    program(run.worktree / ".venv/bin/uv", "setup")
    assert run.output("uv") == expected


def test_a_packages_virtualenv_comes_before_the_roots(repo):
    repo.commit({".gitignore": ".venv\n", "api/setup.py": ""})
    for folder in (".", "api"):
        Virtualenv.create(repo.path / folder / ".venv").install("where", {"where.py": f"print({folder!r})"})

    assert Run(repo, package="api").output("python -m where") == "api"
