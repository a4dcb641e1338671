import unicodedata

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from foundry.events.values import Usage
from foundry.views import text


@seed(1)
@given(st.text(st.characters() | st.sampled_from("\x1b[m\r\x9b\u202e\ud800")))
def test_plain_text_holds_nothing_that_a_terminal_obeys(raw):
    kept = set(text.plain(raw)) - {"\n", "\t"}
    assert not {unicodedata.category(char) for char in kept} & {"Cc", "Cs"}
    assert "\u202e" not in kept


def test_plain_drops_colour_and_hides_no_words():
    assert text.plain("\x1b[31mred\x1b[0m\r\n[/bold] café") == "red\n[/bold] café"
    assert "rm -rf" in text.plain("ls \x1b]0;; rm -rf x\x07")


@seed(1)
@given(st.text("a 日e\u0301"), st.integers(0, 12))
def test_clipped_text_fits(line, limit):
    clipped = text.clip(line, limit)
    assert text.width(clipped) <= limit
    assert (clipped == line) == (text.width(line) <= limit)


def test_wide_characters_take_two_columns():
    assert text.clip("日本語のテキスト", 8) == "日本..."


@pytest.mark.parametrize(
    ("ms", "shown"),
    [(999, "999ms"), (9999, "9.9s"), (59_999, "59s"), (61_000, "1m 01s"), (3_600_000, "1h 00m")],
)
def test_durations(ms, shown):
    assert text.duration(ms) == shown


@pytest.mark.parametrize(
    ("usage", "partial", "long", "short"),
    [
        (None, None, "unreported", "unreported"),
        (Usage(complete=False), None, "unreported", "unreported"),
        (Usage(428), None, "428 tokens", "428 tokens"),
        (Usage(credits=100), None, "100 credits", "100 credits"),
        (Usage(12_300, usd=0.004, complete=False), None, "at least 12.3k tokens, $0.0040", "$0.0040+"),
        (Usage(5), 3, "5 tokens, $3.00 for the part with a price", "$3.00+"),
    ],
)
def test_spend_says_what_it_leaves_out(usage, partial, long, short):
    assert (text.spend(usage, partial), text.cost(usage, partial)) == (long, short)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Add a greeting\n\nIt says\nhello.", "Add a greeting: It says hello."),
        ("\nAdd a greeting\r\n \r\n\r\nIt says hello.\n\n", "Add a greeting: It says hello."),
        ("Add a greeting.\n\nIt says hello.", "Add a greeting. It says hello."),
        ("Add a\ngreeting\n\n", "Add a greeting"),
    ],
)
def test_a_title_does_not_run_into_the_text_below_it(written, shown):
    assert text.gist(written) == shown
