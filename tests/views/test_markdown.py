"""Whatever an agent writes stays text in a pull request."""

import re

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from foundry.events.proof import Proof
from foundry.events.spec import IssueLink
from foundry.projections.documents import PhaseSummary, RunSummary
from foundry.views.markdown import Markdown

PIECES = (
    *("@a", "@org/team", "#1", "!1", "GH-1", "gh-1", "Fixes ", "a/b#1", "https://a.b/c", "www.a.b", "a@b.c"),
    *("<img src=x>", "<!--", "-->", "![a](b)", "[a]: b", "&#64;a", "&commat;a", "`", "```", "~~~", "\\", "$"),
    *(
        "*",
        "_",
        "# ",
        "> ",
        "- ",
        "+ ",
        "1. ",
        "1)",
        "---",
        "===",
        "|",
        "\n",
        "\n\n",
        "\r",
        "    ",
        "\t",
        " ",
    ),
    *("a", "\u2028", "\x1b[1m", "\u0301", "hunter2"),
)
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
ACTIVE = re.compile(r"(?i)@\w|[#!]\d|\bGH-\d|://|\bwww\.|hunter2")
MARKDOWN = Markdown(lambda text: text.replace("hunter2", "[masked]"))
ISSUE = IssueLink(7, "https://example.invalid/o/r/issues/7", "o/r")


def rendered(text):
    """The kinds of element that it has, and the words that a reader sees."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    kinds = {re.sub("_(open|close)$", "", token.type) for token in tokens}
    return kinds - {"inline", "text", "softbreak", "paragraph"}, "".join(
        token.content or "\n" for token in tokens
    )


def summary(words, names=(), doubts=()):
    proof = Proof(newly_passing=names, already_failing=names, doubts=doubts, newly_passing_count=len(names))
    phases = (PhaseSummary("build", summary=words),)
    return RunSummary("run_1", "accepted", words, builder="build", phases=phases, proof=proof, model=words)


@given(texts)
@example("1.")
def test_prose_has_no_markup_and_nothing_that_a_forge_acts_on(text):
    kinds, seen = rendered(prose := MARKDOWN.prose(text))

    assert not kinds and not ACTIVE.search(seen) and not ACTIVE.search(prose)


def test_ordinary_words_read_as_they_were_written():
    text = "Adds `half(n)` to a_b.py, for n < 3 & n > 1.\n1. Costs $2 * 3"

    assert rendered(MARKDOWN.prose(text))[1].strip() == text


@given(texts)
def test_a_name_stays_in_its_code_span(text):
    kinds, seen = rendered(f"In {MARKDOWN.name(f'a{text}')} it is")

    assert kinds == {"code_inline"} and seen.endswith(" it is\n") and not ACTIVE.search(seen)


@given(texts, st.sampled_from([1, 300]))
def test_a_title_is_one_short_line(text, times):
    title = MARKDOWN.title(text * times)

    # A forge takes 255, and Gitea's draft has a prefix.
    assert len(title) <= 250 and len(title.splitlines()) <= 1 and not ACTIVE.search(title)


@given(texts, st.sampled_from([1, 1, 1, 300]))
@example("<img src=x>" + "\u0301" * 99, 300)
def test_a_body_has_only_its_own_markup_and_fits(text, times):
    words = f"a{text * times}"

    body = MARKDOWN.body(summary(words, (words,) * 40, (words,) * 40), ISSUE)

    kinds, seen = rendered(body)
    assert kinds <= {"heading", "strong", "bullet_list", "list_item", "code_inline"}
    assert len(body) < 63_000 and body.endswith("\n\nCloses #7")
    assert ACTIVE.findall(seen) == ["#7"]


def test_a_long_list_is_counted_and_an_issue_elsewhere_is_named_in_full():
    body = MARKDOWN.body(summary("Done", tuple(f"test_{n}" for n in range(35))), ISSUE, "other/r")

    assert "35 tests that the change makes pass:\n\n- `test_0`\n" in body and "- and 5 more" in body
    assert body.endswith("Closes o/r#7")
