"""The board, in headless Chromium.

The inbox is timed as one request to a running server. Both logs have the same ten runs that wait for a merge,
and the long one has 9,990 discarded ones before them, cloned in SQL. A third has 10,000 that all wait.

A diff of 20,000 lines of Python, in 200 files or in one, is usable when a comment box opens on its first
line. That is timed from the start of the navigation, with a server that has not read the run before.

An event's delay is from its time in the log to the page's showing it, by the browser's clock, for what a live
agent says. The idle server is measured as in `idle`, with the long log's inbox open in a visible tab.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import apsw
import httpx
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.idle import SETTLE_S, WINDOW_S
from benchmarks.measure import Unavailable, medians, require, timed
from benchmarks.reading import CLONE, make_original
from benchmarks.report import Row, duration, times
from benchmarks.sandbox import FOUNDRY, REQUEST, Sandbox
from foundry import History
from foundry.events.session import AgentSpoke
from foundry.testing import Turn, envelope, say, wait_for, write
from foundry.text import counted

BUILD = 'name = "build"\nagent = "builder"'
LINES = 20_000
SEEN_AT = """word => new Promise(done => {
  const look = () => document.body.textContent.includes(word) && done(Date.now());
  new MutationObserver(look).observe(document.body, {subtree: true, childList: true, characterData: true});
})"""


def in_a_browser(box: Sandbox, rounds: int) -> Iterator[Row]:
    if not (chromium := shutil.which("chromium")):
        raise Unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        yield from _inbox(box, page, rounds)
        box.pipeline("build", BUILD)
        for files in (200, 1):
            yield _diff(box, page, rounds, files)
        yield _event(box, page, rounds)


@contextmanager
def _served(box: Sandbox, repo: Path) -> Iterator[tuple[str, psutil.Process]]:
    box.repo, own = repo, box.repo
    with box.started("web", "--no-open", "--port", "0") as server:
        box.repo = own
        assert server.stdout
        yield server.stdout.readline().decode().strip(), psutil.Process(server.pid)


def _inbox(box: Sandbox, page: Page, rounds: int) -> Iterator[Row]:
    make_original(box)
    logs = {"few": box.new_repo("few"), "many": box.new_repo("many"), "waiting": box.new_repo("waiting")}
    waiting = box.home / "waiting.sqlite"
    with closing(apsw.Connection(str(box.history.repository.store.database))) as database:
        database.execute("VACUUM INTO ?", (str(waiting),))
    box.process(FOUNDRY, "discard", "last")
    _add(logs["many"], box.history.repository.store.database, range(10, 10_000))
    for name, count in (("few", 10), ("many", 10), ("waiting", 10_000)):
        _add(logs[name], waiting, range(count))

    def fetched(client: httpx.Client, url: str) -> float:
        seconds, reply = timed(partial(client.get, url))
        require(reply.text.count('class="run"') >= 10, "the inbox does not list the runs")
        return seconds

    with (
        _served(box, logs["few"]) as (few, _),
        _served(box, logs["many"]) as (many, server),
        _served(box, logs["waiting"]) as (all_waiting, _),
        httpx.Client(trust_env=False) as client,
    ):
        long, short, full = medians(
            5 * rounds, *(partial(fetched, client, url) for url in (many, few, all_waiting))
        )
        yield times("The inbox, 10,000 runs", long, "10 runs", short, at_most=1.2)
        yield times("The inbox, 10,000 runs that all wait (25 shown)", full, "10 runs", short)
        page.goto(many)
        time.sleep(SETTLE_S)

        def window() -> float:
            began, before = time.monotonic(), sum(server.cpu_times()[:2])
            time.sleep(WINDOW_S)
            return (sum(server.cpu_times()[:2]) - before) / (time.monotonic() - began)

        share, megabytes = median(window() for _ in range(rounds)), server.memory_info().rss / 1e6
        yield Row(
            "The idle board, with a page open", f"{share:.1%} of a core", target="under 1%", met=share < 0.01
        )
        yield Row("Its memory", f"{megabytes:.1f} MB", target="under 80 MB", met=megabytes < 80)
        page.goto("about:blank")


def _add(repo: Path, original: Path, numbers: range) -> None:
    store = History(repo).repository.store
    store.open_log().close()
    with closing(apsw.Connection(str(store.database))) as database:
        database.execute("ATTACH ? AS original", (str(original),))
        with database:
            database.executemany(CLONE, ((f"run_{number:010x}",) for number in numbers))


def _diff(box: Sandbox, page: Page, rounds: int, files: int) -> Row:
    code = "".join(
        f'def f{n}(x):\n    """Adds {n}."""\n    return x + {n}\n\n' for n in range(LINES // files // 4)
    )
    box.script(Turn(*(write(f"part{number}.py", code) for number in range(files)), envelope()))
    box.run("build")
    require(box.history.summary().diffstat.added == LINES, "the diff has another size")

    def sample() -> float:
        with _served(box, box.repo) as (url, _):
            began = time.perf_counter()
            page.goto(f"{url}runs/last", wait_until="commit")
            page.locator("#diff.commentable .line.added").first.click(position={"x": 8, "y": 8})
            page.wait_for_selector(".comment textarea")
            seconds = time.perf_counter() - began
            require(page.locator(".line.added").count() == LINES, "the page lacks some lines")
            page.goto("about:blank")
        return seconds

    (seconds,) = medians(rounds, sample)
    return Row(
        f"A diff of 20,000 lines in {counted(files, 'file')}",
        duration(seconds),
        target="within 1 s",
        met=seconds <= 1,
    )


def _event(box: Sandbox, page: Page, rounds: int) -> Row:
    words = [f"news{number}." for number in range(3 * rounds)]
    steps = [step for word in words for step in (wait_for(box.home / word), say(word))]
    box.script(Turn(*steps, wait_for(box.home / "never"), envelope()))
    run = box.process(FOUNDRY, "run", REQUEST, "-p", "build", "--detach").stdout.strip()
    delays = []
    try:
        with _served(box, box.repo) as (url, _):
            page.goto(f"{url}runs/{run}")
            time.sleep(SETTLE_S)
            for word in words:
                page.evaluate(f"word => {{ window.seen = ({SEEN_AT})(word) }}", word)
                (box.home / word).touch()
                seen = page.evaluate("window.seen")
                records = (each for each in box.history.events(run) if isinstance(each.event, AgentSpoke))
                delays.append((seen - next(each.at for each in records if word in each.event.text)) / 1000)
                # So that the events do not fall in step with the server's polling.
                time.sleep(0.3 + len(delays) * 0.013)
    finally:
        box.process(FOUNDRY, "kill", run)
    figure = f"{duration(median(delays))}, at worst {duration(max(delays))}"
    return Row("An event, until the page shows it", figure, target="within 300 ms", met=max(delays) <= 0.3)
