import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.events.spec import Agent, Harness
from foundry.rules.envelopes import EnvelopeFault, parse_envelope

DRAFT = '{"status": "success", "summary": "draft"}'
FINAL = '{"status": "fail", "summary": "final"}'
PIECES = st.sampled_from([*'{}[]":,\\\n x', "```", '"status"', '{"a":', DRAFT, "\ud800", "NaN"])
HOSTILE = st.lists(PIECES).map("".join)


def parse(reply, kind="generic", **fields):
    return parse_envelope(reply, Agent("a", kind, Harness("h", "acp", ("h",)), fields=fields))


@pytest.mark.parametrize(
    "reply",
    [
        f'A 5" disk and a stray }} here.\n{FINAL}\nDone " }}',
        f'Use "{{" to open a block. {FINAL}',
        f'```json\n{{"port": 80, "a": {{"b": 1}}}}\n```\n{FINAL}',
        f'{FINAL}\nThe config is {{"port": 80}}.',
        f"```json\n{DRAFT}\n```\nOn second thought:\n{FINAL}",
        f'```json\n{{"status": "success", "summary": \n```\n```json\n{FINAL}\n```',
        f'{{"status": "success", "summary": "cut\n{FINAL}',
        f"It has {{ port: 80 and so on. Result: {FINAL}",
        f'{{"status": "fail", "summary": "final", "earlier": [\n{DRAFT}]}}',
        '{\r\n  "summary": "final",\r\n\r\n  "notes": null,\r\n  "status": "fail"\r\n}',
    ],
)
def test_the_last_envelope_is_found(reply):
    assert parse(reply) == {"status": "fail", "summary": "final", "artifacts": [], "notes": ""}


@pytest.mark.parametrize(
    ("final", "fault"),
    [
        ('{"status": "fail", "summary": "x",}', "trailing comma at line 1"),
        ('{"status": "fail", "summary": "x", "artifacts": ["a",]}', "trailing comma"),
        ('{"status": "fail", "summary": "x', "cut off"),
        ("{'status': 'fail', 'summary': 'x'}", "double quotes"),
        ('{status: "fail", summary: "x"}', "double quotes"),
        ('{ // sorry\n"status": "fail", "summary": "x"}', "double quotes"),
        ('"status": "fail", "summary": "x"}', "outside any object"),
        ('{"status" "fail"}', "':' delimiter"),
        (f'{{"status": "fail", "summary": "I had {DRAFT} once"}}', "delimiter"),
        (f'{{"status": "fail", "summary": "I had\n{DRAFT}\n"}}', "control character"),
        (f'{{"envelope": {FINAL}}}', "missing required field `status`"),
        ('{"status": "done", "summary": "x"}', '"success" or "fail"'),
        ('{"status": "fail"}', "missing required field `summary`"),
        ('{"status": "fail", "summary": " "}', "`summary` is empty"),
        ('{"status": "fail", "summary": "x", "artifacts": "a"}', r"\$.artifacts"),
        ('{"status": "fail", "summary": "x", "n": NaN}', "NaN"),
        ('{"status": "fail", "summary": "x", "n": 1e999}', "too large"),
        pytest.param('{"status": "fail", "n": ' + "9" * 5000 + "}", "too large", id="huge"),
        # How deep a parser can go depends on the Python and its stack, but none goes this far.
        pytest.param('{"status": ' + "[" * 500_000 + "]" * 500_000 + "}", "too deeply", id="deep"),
    ],
)
def test_a_broken_envelope_is_named_and_never_replaced_by_a_draft(final, fault):
    with pytest.raises(EnvelopeFault, match=fault):
        parse(f"```json\n{DRAFT}\n```\nActually:\n{final}")


def test_defaults_are_filled_in_and_unknown_fields_dropped():
    assert parse('{"status": "success", "summary": "a\\ud83d", "mood": 1}', "build") == {
        "status": "success",
        "summary": "a?",
        "artifacts": [],
        "notes": "",
        "commit_message": "a?",
        "changed_files": [],
        "tests_changed": [],
        "tests_removed": [],
        "keeps_behaviour": False,
        "untested": "",
    }


def test_a_review_needs_a_verdict():
    with pytest.raises(EnvelopeFault, match="approved"):
        parse(DRAFT, "review")


def test_extra_fields_are_required_and_typed():
    assert parse(DRAFT[:-1] + ', "risk": [3]}', risk="list[int]")["risk"] == [3]
    for extra in ("", ', "risk": "3"', f', "risk": {2**64}'):
        with pytest.raises(EnvelopeFault, match="risk"):
            parse(DRAFT[:-1] + extra + "}", risk="int")


@pytest.mark.parametrize(
    "piece", ["{", '{"a":', '{"a": x ', '{"a":1}', '{"status": x\n', '\\"', " ", "{ ", ","]
)
def test_long_hostile_text_is_read_in_one_pass(piece):
    """A quadratic scan would not end within the suite's timeout."""
    assert parse(f"{piece * 60_000}\n```\n{FINAL}")["summary"] == "final"


@given(
    prose=HOSTILE, summary=HOSTILE.map(lambda text: "x" + text.replace("\ud800", "")), indent=st.booleans()
)
def test_a_fenced_final_envelope_is_found_whatever_it_holds_or_follows(prose, summary, indent):
    final = json.dumps({"summary": summary, "status": "fail"}, indent=2 if indent else None)
    assert parse(f"{prose}\n```json\n{final}\n```")["summary"] == summary


@given(keys=st.permutations(["status", "summary", "notes", "artifacts"]), data=st.data())
def test_an_envelope_cut_anywhere_is_refused(keys, data):
    values = {"status": "fail", "summary": "a } b", "notes": DRAFT, "artifacts": ["{"]}
    final = json.dumps({key: values[key] for key in keys}, indent=data.draw(st.sampled_from([None, 0, 2])))
    with pytest.raises(EnvelopeFault):
        parse(f"{DRAFT}\n{final[: data.draw(st.integers(1, len(final) - 1))]}")


@given(HOSTILE)
def test_any_reply_gives_something_that_the_log_can_store(reply):
    try:
        outcome = parse(reply)
    except EnvelopeFault as fault:
        outcome = str(fault)
    assert msgspec.json.decode(msgspec.json.encode(outcome)) == outcome
