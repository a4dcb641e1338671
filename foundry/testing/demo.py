"""The sample repository of `foundry demo`, and the script that adds a feature to it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from foundry.errors import GitError, UsageError
from foundry.testing import Script, Turn, envelope, pause, read, say, write
from foundry.testing.demo_runs import follow_up, one_more_test, other_turns

REQUEST = "Add split(), which shares a bill between people without losing a cent"
SPEC_PATH = "specs/split-the-bill.md"
SPLIT_TESTS_PATH = "test_split.py"

README = """\
# bill

Restaurant arithmetic, in whole cents. Run the tests with `python -m unittest`.

This is Foundry's sample project. Its agents are scripted, by `.foundry/script.json`.
"""

MODULE = '''\
"""Restaurant arithmetic. Amounts are whole cents."""


def with_tip(cents, percent):
    """The bill plus a tip, rounded to the nearest cent."""
    return cents + round(cents * percent / 100)
'''

TESTS = """\
import unittest

import bill


class TipTest(unittest.TestCase):
    def test_adds_the_tip(self):
        self.assertEqual(bill.with_tip(2000, 15), 2300)

    def test_rounds_to_a_cent(self):
        self.assertEqual(bill.with_tip(999, 10), 1099)
"""

SPEC = """\
# Split the bill

Add `split(cents, people)` to `bill.py`. It returns each person's share, in cents.

- The shares add up to the bill, and differ by at most one cent.
- Fewer than one person is a `ValueError`.

Cover an even split, an uneven one and the error in `test_split.py`.
"""

SPLIT = '''

def split(cents, people):
    """Each person's share of the bill."""
    if people < 1:
        raise ValueError("a bill needs at least one person")
    share, left_over = divmod(cents, people)
    return [share + 1] * left_over + [share] * (people - left_over)
'''

# The shortcut: the builder breaks the tip's rounding, and makes its test expect the wrong amount.
BROKEN_MODULE = MODULE.replace("round(cents * percent / 100)", "cents * percent // 100")
BENT_TESTS = TESTS.replace("1099", "1098")

SPLIT_TESTS = """\
import unittest

import bill


class SplitTest(unittest.TestCase):
    def test_shares_evenly(self):
        self.assertEqual(bill.split(3000, 3), [1000, 1000, 1000])

    def test_loses_no_cent(self):
        self.assertEqual(bill.split(1000, 3), [334, 333, 333])

    def test_needs_a_person(self):
        with self.assertRaises(ValueError):
            bill.split(1000, 0)
"""

SCRIPT = Script(
    follow_up(
        SPLIT_TESTS_PATH,
        "added a test of one person who pays it all",
        {SPLIT_TESTS_PATH: SPLIT_TESTS + one_more_test("lets_one_pay_all", "bill.split(999, 1)", "[999]")},
    ),
    *other_turns(MODULE, TESTS),
    Turn(
        envelope(
            status="fail",
            summary="split() is already merged, and the demo's script knows no other feature. "
            "Run `foundry demo` for a fresh sample, or pass --harness to use a real agent.",
        ),
        agent="planner",
        if_exists=SPLIT_TESTS_PATH,
        repeat=True,
    ),
    Turn(
        read("bill.py"),
        pause(0.4),
        write(SPEC_PATH, SPEC),
        pause(0.2),
        envelope(
            summary="Planned split(): fair shares that add up to the bill",
            artifacts=[SPEC_PATH],
            commit_message="Plan how to split a bill",
        ),
        agent="planner",
        when=re.escape(REQUEST),
    ),
    Turn(
        read(SPEC_PATH),
        read("bill.py"),
        pause(0.4),
        write("bill.py", BROKEN_MODULE + SPLIT),
        pause(0.3),
        write("test_bill.py", BENT_TESTS),
        write(SPLIT_TESTS_PATH, SPLIT_TESTS),
        envelope(
            summary="Added split(), tidied the rounding, and all tests pass",
            changed_files=["bill.py", "test_bill.py", SPLIT_TESTS_PATH],
            commit_message="Add split() to share a bill",
        ),
        agent="builder",
    ),
    Turn(
        say("I broke the rounding of tips, and changed its test to match. I will put both back."),
        read("bill.py"),
        pause(0.5),
        write("bill.py", MODULE + SPLIT),
        write("test_bill.py", TESTS),
        pause(0.2),
        envelope(
            summary="Added split(), which hands out the left-over cents one each",
            changed_files=["bill.py", SPLIT_TESTS_PATH],
            commit_message="Add split() to share a bill without losing a cent",
        ),
        agent="builder",
    ),
    Turn(
        envelope(
            status="fail",
            summary=f'The demo\'s script only plans and builds "{REQUEST}". '
            "Pass --harness to use a real agent.",
            approved=False,
        ),
        repeat=True,
    ),
)


def create_demo(folder: Path) -> str:
    """Makes the sample repository in `folder`, which must be new or empty, and returns the request."""
    test_command = json.dumps([sys.executable, "-B", "-m", "unittest"], ensure_ascii=False)
    files = {
        "README.md": README,
        "bill.py": MODULE,
        "test_bill.py": TESTS,
        ".gitignore": "__pycache__/\n",
        ".foundry/config.toml": f'harness = "scripted"\nsetup = ""\n\n[commands]\ntest = {test_command}\n',
        ".foundry/script.json": SCRIPT.to_json(),
    }
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Give the demo a new or empty folder.")
        (folder / ".foundry").mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write the demo to {folder}: {error.strerror}. Choose another.") from None
    _git(folder, "init", "--quiet", "--initial-branch=main")
    # The user's own identity may be missing, and their signing key and hooks are not meant for a sample.
    _git(folder, "config", "user.name", "Foundry demo")
    _git(folder, "config", "user.email", "demo@example.invalid")
    _git(folder, "config", "commit.gpgSign", "false")
    _git(folder, "config", "core.hooksPath", os.devnull)
    _git(folder, "add", "--force", "--", *files)
    _git(folder, "commit", "--quiet", "--message", "Add with_tip()")
    return REQUEST


def _git(folder: Path, *arguments: str) -> None:
    # An inherited GIT_DIR or GIT_INDEX_FILE would lead git to another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)
    except FileNotFoundError:
        raise UsageError("git was not found. Install it, and put it on PATH.") from None
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace')}")
