"""Following 50 pull requests for an hour, on the tests' mock of GitHub.

The follower is a process of its own, whose clock passes only when it sleeps. Its CPU time is that of its
whole life, with its imports and its git, over the hour. The mock counts requests as GitHub does: all but
those that it answers with 304. In the busy hour, every reply has changed each time that it is asked for, and
none calls for a repair. Each figure is from one hour, whatever the number of rounds.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.measure import PATIENCE_S, Unavailable, require
from benchmarks.report import Row
from benchmarks.sandbox import FOUNDRY, Sandbox
from foundry.testing import Turn, envelope, write
from tests.forge import install
from tests.forge.github import HOURLY_LIMIT, GitHub

PULLS, HOUR_S = 50, 3600
ROOT = Path(__file__).parents[1]


def following(box: Sandbox, rounds: int) -> Iterator[Row]:
    if not install.OPENAPI.exists():
        raise Unavailable("GitHub's description of its API is missing. Run `python -m tests.forge.install`.")
    with closing(GitHub(box.home / "github")) as github:
        _open_pull_requests(box, github)
        yield from _hour(box, github, "all quiet")
        github.before = lambda operation: operation == "pulls/get" and github.stir()
        yield from _hour(box, github, "every reply changing")


def _open_pull_requests(box: Sandbox, github: GitHub) -> None:
    os.environ["GITHUB_TOKEN"] = token = github.tokens["writer"]
    remote = f"{github.url}/{github.name}.git"
    box.process("git", "remote", "add", "origin", remote)
    box.process("git", "push", remote.replace("://", f"://writer:{token}@"), "main")
    box.pipeline("task", 'name = "build"\nagent = "builder"', 'name = "commit"\ncommit = "Add a file"')
    box.script(Turn(write("added", "A line\n"), envelope(), repeat=True))
    box.process(FOUNDRY, "queue", "-p", "task", "--pr", *(f"-mTask {number}" for number in range(PULLS)))
    deadline = time.monotonic() + 10 * PATIENCE_S
    while sum(bool(run.pull_request) for run in box.history.runs(None)) < PULLS:
        require(time.monotonic() < deadline, f"only {len(github.pulls())} pull requests were opened")
        time.sleep(2)
    for pull in github.pulls():
        github.check_run(pull["head"], "job", "success")


def _hour(box: Sandbox, github: GitHub, how: str) -> Iterator[Row]:
    counted, heard = github.counted, len(github.operations)
    cpu_s = float(box.process(sys.executable, "-m", "tests.forge.following", box.repo, cwd=ROOT).stdout)
    counted, looks = github.counted - counted, github.operations[heard:].count("pulls/get")
    require(not github.violations, "".join(github.violations[:1]))
    require(looks >= PULLS, f"it took only {looks} looks")
    work, share, most = (
        f"Following {PULLS} pull requests for an hour, {how}",
        cpu_s / HOUR_S,
        HOURLY_LIMIT // 10,
    )
    yield Row(
        work, f"{counted} counted requests in {looks} looks", target=f"under {most}", met=counted < most
    )
    yield Row("The same, its CPU time", f"{share:.2%} of a core", target="under 1%", met=share < 0.01)
