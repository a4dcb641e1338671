"""Every test gets its own HOME, git identity and Python, so none sees or touches the developer's."""

import compileall
import gc
import os
import shlex
import signal
import venv
from itertools import groupby

import pytest
from hypothesis import settings

import foundry
from tests.support.driving import Project
from tests.support.repos import GitRepo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# A background job or nohup starts with signals ignored, and the processes under test would inherit that.
for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)

INHERITED = ("GIT_", "XDG_", "FOUNDRY_", "FACTORY_", "VIRTUAL_ENV", "CONDA_", "PYTHONPATH")
TERMINAL = (
    "CI",
    "NO_COLOR",
    "FORCE_COLOR",
    "COLUMNS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "SSH_CONNECTION",
    "DBUS_SESSION_BUS_ADDRESS",
)


def pytest_configure(config):
    # A run's processes write no bytecode, and nor may this one. Each would compile all that it imports.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(foundry.__path__[0], quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Every worker collects, and would spend a third of that looking for garbage among what stays."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The sample of a test's cases is evenly spread, and starts with the first."""
    for _, group in groupby(items, lambda item: item.nodeid.partition("[")[0]):
        cases = list(group)
        sampled, is_costly = cases[0].get_closest_marker("sampled"), cases[0].path.parent.name == "e2e"
        size = sampled.args[0] if sampled else 1 if is_costly else len(cases)
        for case in set(cases) - {cases[number * len(cases) // size] for number in range(size)}:
            case.add_marker("slow")


@pytest.fixture(scope="session")
def empty_python(tmp_path_factory):
    """A run links every package of the Python on PATH into each of its trees, which takes time."""
    folder = tmp_path_factory.mktemp("python").resolve()
    venv.create(folder / "empty", symlinks=True)
    # As a version manager's. A virtualenv on PATH would count as chosen, even for a project without Python.
    shim = f'#!/bin/sh\nexec {shlex.quote(str(folder / "empty/bin/python"))} "$@"\n'
    GitRepo(folder).write({"shims/python": shim, "shims/python3": shim})
    return folder / "shims"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, empty_python):
    home = tmp_path_factory.mktemp("home").resolve()
    for name in list(os.environ):
        if name.startswith(INHERITED) or name in TERMINAL:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(empty_python), prepend=os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return home


@pytest.fixture
def repo(tmp_path):
    """A repository on `main` with one commit, which holds README.md."""
    return GitRepo.create(tmp_path.resolve() / "repo", {"README.md": "# Sample\n"})


@pytest.fixture
def project(repo, tmp_path):
    """`repo` with the scripted agent, driven through the `foundry` command."""
    with Project(repo, tmp_path.resolve() / "outside") as project:
        yield project
