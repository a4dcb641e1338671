"""The runs that `foundry demo` leaves beside its own, so that there is something to review."""

import re

from foundry.testing import Turn, envelope, pause, read, say, write

LEAST_TIP = "Never tip less than 12 percent"
TAX = "Add with_tax(), which rounds half a cent up"
DOLLARS = "Add dollars(), which writes cents as on a receipt"
# Each request, with the rival attempts at it.
OTHER_RUNS = {TAX: (), LEAST_TIP: (), DOLLARS: ("scripted:scripted-large", "scripted:scripted")}

FOLLOW_UP = "<follow_up>"
CANNOT_READ = "I am the demo's scripted agent, so I cannot act on what you wrote."

TAX_MODULE = '''\
"""Sales tax. Amounts are whole cents."""


def with_tax(cents, percent):
    """The bill plus tax. Half a cent is rounded up."""
    return cents + round(cents * percent / 100)
'''

TAX_TESTS = """\
import unittest

import tax


class TaxTest(unittest.TestCase):
    def test_adds_the_tax(self):
        self.assertEqual(tax.with_tax(2000, 8), 2160)

    def test_rounds_half_a_cent_up(self):
        self.assertEqual(tax.with_tax(1050, 5), 1103)
"""

MONEY = '''\
"""Amounts as people read them."""


def dollars(cents):
    """As on a receipt, such as $1,234.50.

    A refund has its sign first.
    """
    whole, rest = divmod(abs(cents), 100)
    sign = "-" if cents < 0 else ""
    return f"{sign}${whole:,}.{rest:02}"
'''

HASTY_MONEY = '''\
"""Amounts as people read them."""


def dollars(cents):
    """As on a receipt, such as $12.50."""
    return f"${cents / 100:.2f}"
'''

HASTY_MONEY_TESTS = """\
import unittest

import money


class DollarsTest(unittest.TestCase):
    def test_keeps_both_decimals(self):
        self.assertEqual(money.dollars(1250), "$12.50")
"""

MONEY_TESTS = f"""{HASTY_MONEY_TESTS}
    def test_groups_thousands(self):
        self.assertEqual(money.dollars(123450), "$1,234.50")

    def test_puts_the_sign_of_a_refund_first(self):
        self.assertEqual(money.dollars(-5), "-$0.05")
"""


def one_more_test(name: str, call: str, expected: str) -> str:
    return f"\n    def test_{name}(self):\n        self.assertEqual({call}, {expected})\n"


def follow_up(marker: str, did: str, files: dict[str, str], model: str | None = None) -> Turn:
    """The first follow-up to the run that has the file `marker` gets a change that was prepared for it."""
    return Turn(
        say(f"{CANNOT_READ} I will make a change that was prepared, to show how a repair arrives."),
        *(step for path, text in files.items() for step in (read(path), pause(0.6), write(path, text))),
        pause(0.6),
        envelope(summary=f"{CANNOT_READ} Instead I {did}.", changed_files=list(files)),
        agent="builder",
        when=FOLLOW_UP,
        if_exists=marker,
        model=model,
    )


def _build(
    request: str, summary: str, files: dict[str, str], model: str | None = None, **more: object
) -> Turn:
    message = request.partition(",")[0]
    return Turn(
        read("bill.py"),
        *(write(path, text) for path, text in files.items()),
        envelope(
            status="success", summary=summary, changed_files=list(files), commit_message=message, **more
        ),
        agent="builder",
        when=re.escape(request),
        model=model,
    )


def other_turns(module: str, tests: str) -> list[Turn]:
    """`module` and `tests` are the sample's own. No two of the runs conflict, so each can be merged."""
    floored = module.replace('nearest cent."""\n', 'nearest cent."""\n    percent = max(percent, 12)\n')
    floored = floored.replace("plus a tip,", "plus a tip of at least 12 percent,")
    floored_tests = tests.replace("1099", "1119")
    no_tip = one_more_test("tips_when_asked_not_to", "bill.with_tip(1000, 0)", "1120")
    zero = one_more_test("writes_nothing_as_zero", "money.dollars(0)", '"$0.00"')
    exact = TAX_MODULE.replace("round(cents * percent / 100)", "(cents * percent + 50) // 100")
    money = {"money.py": MONEY, "test_money.py": MONEY_TESTS}
    hasty = {"money.py": HASTY_MONEY, "test_money.py": HASTY_MONEY_TESTS}
    return [
        follow_up("tax.py", "fixed the rounding: round() takes a half to the even side", {"tax.py": exact}),
        follow_up(
            "money.py", "added a test of zero", {"test_money.py": MONEY_TESTS + zero}, "scripted-large"
        ),
        follow_up("money.py", "handled thousands and refunds", money, "scripted"),
        follow_up("CHANGELOG.md", "added a test of no tip", {"test_bill.py": floored_tests + no_tip}),
        Turn(envelope(summary=f"{CANNOT_READ} I changed nothing."), when=FOLLOW_UP, repeat=True),
        _build(
            LEAST_TIP,
            "Raised any lower tip to 12 percent",
            {
                "bill.py": floored,
                "test_bill.py": floored_tests,
                "CHANGELOG.md": "# Changes\n\n- A tip is at least 12 percent.\n",
            },
            tests_changed=[
                {"test": "test_rounds_to_a_cent", "reason": "A tip of 10 percent is now raised to 12"}
            ],
        ),
        _build(DOLLARS, "Added dollars(), with thousands and refunds", money, "scripted-large"),
        _build(DOLLARS, "Added dollars()", hasty, "scripted"),
        _build(TAX, "Added with_tax()", {"tax.py": TAX_MODULE, "test_tax.py": TAX_TESTS}),
        Turn(
            read("tax.py"),
            envelope(summary="round() should take 52.5 to 53, so I see nothing to fix"),
            agent="builder",
            when="test_rounds_half_a_cent_up",
            repeat=True,
        ),
    ]
