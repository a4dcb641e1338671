"""The commands that only read, with a long history.

One real `plan-build-test` run of the scripted agent is cloned in SQL, event by event under new ids, into
a log of 10 runs and one of 10,000. Private run folders and git refs are not cloned. The figure is the wall
time of the whole process, with its output piped and the log in the page cache. `list` shows up to 20 runs,
so it has twice as many to summarise with the long history.
"""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import apsw

from benchmarks.measure import medians, require
from benchmarks.report import Row, times
from benchmarks.sandbox import FOUNDRY, Sandbox
from foundry import History
from foundry.testing import Turn, envelope, read, run, say, write

CLONE = """
INSERT INTO events (run, seq, at, actor, type, payload)
SELECT ?1, seq, at, actor, type, replace(payload, run, ?1) FROM original.events ORDER BY seq
"""


def commands(box: Sandbox, rounds: int) -> Iterator[Row]:
    make_original(box)
    few, many = _cloned(box, 10), _cloned(box, 10_000)
    for command in ("list", "show", "--help"):
        sides = (partial(_read, box, repo, command) for repo in (many, few))
        long, short, imports = medians(rounds, *sides, lambda: box.imports().seconds)
        yield times(f"`{command}`, 10,000 runs", long, "imports", imports, at_most=0.7)
        yield times(f"`{command}`, 10,000 runs", long, "10 runs", short, at_most=1.2)


def _read(box: Sandbox, repo: Path, command: str) -> float:
    expected = ("usage:",) if command == "--help" else (History(repo).find("last"), "accepted")
    process = box.process(FOUNDRY, command, cwd=repo)
    require(
        all(word in process.stdout.lower() for word in expected), f"`{command}` printed:\n{process.stdout}"
    )
    return process.seconds


def make_original(box: Sandbox) -> None:
    looking = [say("I will read the project first."), *[read("README.md")] * 5]
    plan = write("specs/plan.md", "Add a module, and check it.\n" * 20)
    edits = [write(f"src/part{number}.py", "VALUE = 1\n" * 30) for number in range(4)]
    box.write(".foundry/config.toml", '[commands]\ntest = "ls src"\n')
    box.script(
        Turn(*looking, plan, envelope(artifacts=["specs/plan.md"]), agent="planner"),
        Turn(*looking, *edits, run("ls src"), envelope(summary="Add the parts"), agent="builder"),
    )
    box.run("plan-build-test", phases=4)


def _cloned(box: Sandbox, count: int) -> Path:
    repo = box.new_repo(f"runs-{count}")
    store = History(repo).repository.store
    store.open_log().close()
    with closing(apsw.Connection(str(store.database))) as database:
        database.execute("ATTACH ? AS original", (str(box.history.repository.store.database),))
        with database:
            # An odd factor scatters the ids, as real ones are, and repeats none.
            ids = ((f"run_{number * 0x9E3779B97F % 16**10:010x}",) for number in range(1, count + 1))
            database.executemany(CLONE, ids)
    require(History(repo).count() == count, f"the log does not hold {count} runs")
    return repo
