"""A small Python project, and a scripted builder that adds one tested function for each task."""

import json
import shlex
import sys

from foundry.system.locks import is_held
from foundry.testing import Turn, envelope, write
from tests.support.waiting import wait_until

PIPELINE = ("-p", "build-test")
UNITTEST = f"{shlex.quote(sys.executable)} -m unittest"


def source(name, value=1):
    return f"def {name}():\n    return {value}\n"


def unit_test(module, name=None, value=1):
    head = f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n"
    return f"{head}    def test_it(self):\n        self.assertEqual({module}.{name or module}(), {value})\n"


def make_library(project, settings=""):
    project.repo.commit({"old.py": source("old"), "test_old.py": unit_test("old"), "NEWS": "News\n"})
    project.configure(f"{settings}\n[commands]\ntest = {json.dumps(UNITTEST)}\n")
    return project


def feature(name, value=1):
    return write(f"{name}.py", source(name, value)), write(f"test_{name}.py", unit_test(name, value=value))


def adds(name, *steps, **report):
    """The builder's turn for the request `Add NAME`, with `steps` first."""
    report = {"commit_message": f"Add {name}"} | report
    return Turn(*steps, *feature(name), envelope(**report), when=rf"Add {name}\b")


def add(project, name, *arguments, status="accepted"):
    return project.run(*arguments, request=f"Add {name}", pipeline="build-test", status=status)


def enqueue(project, *names, options=()):
    """The ids."""
    requests = [word for name in names for word in ("-m", f"Add {name}")]
    return project.foundry("queue", *PIPELINE, *requests, *options, exits=0).stdout.split()


def statuses(project, runs):
    return [project.history.summary(run).status for run in runs]


def settle(project, runs, *expected, timeout=120):
    """Waits until the runs have these statuses, and no process of an ended one is left to start more."""
    store = project.history.repository.store

    def is_settled():
        now = statuses(project, runs)
        busy = (
            run
            for run, status in zip(runs, now, strict=True)
            if status not in ("paused", "waiting", "running")
        )
        return now == list(expected) and not any(is_held(store.lock_file(run)) for run in busy)

    try:
        wait_until(is_settled, timeout, every=0.1)
    except AssertionError:
        raise AssertionError(
            [(each.status, each.outcome_detail, each.held) for each in map(project.history.summary, runs)]
        ) from None


def told(project, agent="builder"):
    return [prompt.text for prompt in project.transcript.prompts(agent)]
