"""The proof of a suite of 50,000 tests, in little memory and a small log.

A generated pytest project goes through `build-test`, with a builder that adds a function and one test for it.
In a second run the builder also breaks every test, and repairs nothing. Each is compared with the same run on
50 tests, and is run once, since sizes hardly vary. Memory is the peak of Foundry's own process, without the
runner's. The sizes of events and of the log are those of `foundry dump events`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import toolchain
from benchmarks.measure import require
from benchmarks.report import Row
from benchmarks.sandbox import EXITS, FOUNDRY, REQUEST, Sandbox
from foundry.testing import Turn, envelope, write

OWN_PEAK = Path(__file__).with_name("own_peak.py")
MANY, FEW = 50_000, 50
LIMIT_MB = 150
DEFINITIONS, ROWS = 10, 5

CONFIG = 'setup = ""\n[commands]\ntest = "python -m pytest -q --tb=no -rN"\n'
TOTAL = "def total(price):\n    return price\n"
BROKEN_TOTAL = "def total(price):\n    return price + 1\n"
DISCOUNT = "\n\ndef discount(price):\n    return price // 2\n"
NEW_TEST = "import shop\n\n\ndef test_discount():\n    assert shop.discount(4) == 2\n"
# pytest formats the traceback of a failed `assert` even with --tb=no, which would take most of the time.
OLD_TEST = """

@pytest.mark.parametrize("price", range({rows}))
def test_total_of_basket_{number}(price):
    if shop.total(price) != price:
        pytest.fail(f"The total of {{price}} is wrong", pytrace=False)
"""


class Sizes(NamedTuple):
    peak_mb: float
    largest_event_kb: float
    log_kb: float


def large_suite(box: Sandbox, rounds: int) -> Iterator[Row]:
    toolchain.activate()
    for work, total, status in (("one added", TOTAL, "accepted"), ("all broken", BROKEN_TOTAL, "rejected")):
        report = envelope(commit_message="Add discount()")
        edits = write("shop.py", total + DISCOUNT), write("tests/test_discount.py", NEW_TEST)
        box.script(Turn(*edits, report), Turn(report, repeat=True))
        few, many = (_sizes(box, tests, status) for tests in (FEW, MANY))
        memory, event, log = (
            Row(
                f"{MANY:,} tests, {work}, {what}",
                f"{large:,.1f} {unit}",
                f"{FEW} tests: {small:,.1f} {unit}",
                f"{large / small:.2f} x",
            )
            for what, unit, large, small in zip(
                ("peak memory", "largest event", "whole log"), ("MB", "kB", "kB"), many, few, strict=True
            )
        )
        yield memory._replace(target=f"at most {LIMIT_MB} MB", met=many.peak_mb <= LIMIT_MB)
        yield from (event, log)


def _sizes(box: Sandbox, tests: int, status: str) -> Sizes:
    _generate(box, tests, status)
    peak = box.home / "peak"
    arguments = ("run", REQUEST, "-p", "build-test", "--json")
    run = json.loads(
        box.process(sys.executable, "-P", OWN_PEAK, peak, *arguments, exits=EXITS[status]).stdout
    )
    proof = run["proof"]
    require(proof["per_test"], "the tests were judged by exit code alone")
    if status == "accepted":
        require((proof["base_passed"], len(proof["newly_passing"])) == (tests, 1), f"the proof is {proof}")
    events = box.process(FOUNDRY, "dump", "events").stdout.encode()
    return Sizes(int(peak.read_text()) / 1e6, max(map(len, events.splitlines())) / 1e3, len(events) / 1e3)


def _generate(box: Sandbox, tests: int, name: str) -> None:
    box.repo = box.new_repo(f"{name}-{tests}")
    box.write(".foundry/config.toml", CONFIG)
    box.write("shop.py", TOTAL)
    definitions = "".join(OLD_TEST.format(rows=ROWS, number=number) for number in range(DEFINITIONS))
    for number in range(tests // (DEFINITIONS * ROWS)):
        box.write(f"tests/test_aisle_{number}.py", f"import pytest\n\nimport shop\n{definitions}")
    box.process("git", "add", ".")
    box.process("git", "commit", "-m", "Open the shop")
