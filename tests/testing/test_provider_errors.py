"""The scripted agent's errors and images, through the wire that reads the real droid."""

import re
from pathlib import Path

import pytest

from foundry.events.session import SessionOpened, TurnEnded
from foundry.events.values import Refusal
from foundry.harness.droid.wire import DroidWire
from foundry.harness.protocol import Image, SessionSetup
from foundry.testing import Transcript, Turn, provider_error, say

DOCS = (Path(__file__).parents[2] / "docs/reference/scripted-agent.md").read_text()


def play(agent, text="go", images=()):
    wire = DroidWire("scripted", SessionSetup(str(agent.cwd)))
    while True:
        agent.process.stdin.write(wire.outgoing())
        agent.process.stdin.flush()
        for event in wire.receive(agent.process.stdout.readline() or pytest.fail("The agent exited")):
            if isinstance(event, SessionOpened):
                assert wire.prompt(text, images) == []
            elif isinstance(event, TurnEnded):
                return event


@pytest.mark.parametrize("cause", ["rate_limit", "outage", "quota", "billing", "auth", "conversation", None])
def test_each_documented_step_gives_its_cause(launch, cause):
    [arguments] = re.findall(rf"^\| `?{cause}`? \| `provider_error\((.*)\)` \|$", DOCS, re.MULTILINE)

    ended = play(launch(Turn(provider_error(*re.findall(r'"(.*?)"', arguments)))))

    assert (ended.ending, ended.refusal) == ("error", cause and Refusal(cause))


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        ("Retry after 90s", Refusal("quota", retry_after_s=90)),
        ("Resets at 2030-01-01T09:00:00Z", Refusal("quota", resets_at=1_893_488_400_000)),
    ],
)
def test_a_spent_quota_states_its_reset(launch, words, refusal):
    step = provider_error(f"402 Usage limit reached. {words}", "model_usage_exhausted")

    assert play(launch(Turn(step))).refusal == refusal


def test_a_prompt_that_an_error_quotes_is_no_refusal(launch):
    ended = play(launch(Turn(say("hi"), when="never")), "Handle status 429, and a prompt that is too long")

    assert "status 429" in ended.detail and ended.refusal is None


def test_the_transcript_has_a_prompts_images(launch, tmp_path):
    play(launch(Turn(say("A cat")), transcript=tmp_path / "told"), images=[Image("image/png", b"\x89PNG")])

    [image] = Transcript(tmp_path / "told").prompts()[0].images
    assert (image.media_type, image.data) == ("image/png", b"\x89PNG")
