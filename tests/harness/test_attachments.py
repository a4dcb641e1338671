"""An image goes along with its prompt, or a warning says why not. Attached files can be read."""

import json

import pytest

from foundry.events.run import Warned
from foundry.events.session import TurnEnded
from foundry.harness.droid.oneshot import OneShotWire
from foundry.harness.protocol import Image
from tests.harness import acp_peer, droid_peer
from tests.rules.test_permissions import CHECKOUT, DENIED, FREE, ORDINARY, RISKY, row, run

IMAGES = [Image("image/png", b"png")]
SEEING = {"promptCapabilities": {"image": True}}
TEXT, BLOCK = {"type": "text", "text": "Go"}, {"type": "image", "mimeType": "image/png", "data": "cG5n"}


@pytest.mark.parametrize("blind", [False, True])
def test_droid_is_sent_an_image_if_its_model_takes_one(blind):
    peer = droid_peer.Peer()
    models = [{"id": droid_peer.CUSTOM, "noImageSupport": blind}]
    peer.respond("initialize_session", result=droid_peer.session(availableModels=models))

    warnings = peer.wire.prompt("Go", IMAGES)

    sent = peer.requests("add_user_message")[0]["params"].get("images")
    assert sent == (None if blind else [{"type": "base64", "mediaType": "image/png", "data": "cG5n"}])
    assert ['"noImageSupport": false' in warning.text for warning in warnings] == [True] * blind


@pytest.mark.parametrize(("capabilities", "sent"), [(SEEING, [TEXT, BLOCK]), (None, [TEXT])])
def test_an_acp_agent_is_sent_an_image_if_it_takes_one(capabilities, sent):
    peer = acp_peer.Peer().open(capabilities)

    warnings = peer.wire.prompt("Go", IMAGES)

    assert (peer.request["params"]["prompt"], bool(warnings)) == (sent, BLOCK not in sent)


def test_a_prompt_that_codex_turns_down_for_its_image_goes_again_without():
    peer = acp_peer.Peer("codex").open(SEEING)
    peer.wire.prompt("Go", IMAGES)
    words = "The current model does not support image input"
    peer.send(id=peer.request["id"], error={"code": -32600, "message": "Invalid request", "data": words})
    peer.answer(stopReason="end_turn")

    assert [block["type"] for block in peer.request["params"]["prompt"]] == ["text"]
    assert "Choose a model" in peer.of(Warned)[-1].text and peer.of(TurnEnded) == [TurnEnded("completed")]


@pytest.mark.parametrize(
    ("model", "warned"), [("own/plain", True), ("own/seeing", False), ("known/a", False)]
)
def test_a_custom_model_of_opencode_must_opt_in(tmp_path, model, warned):
    own = {"npm": "sdk", "models": {"plain": {}, "seeing": {"modalities": {"input": ["text", "image"]}}}}
    providers = {"own": own, "known": {"models": {"a": {}}}}
    (tmp_path / "opencode.json").write_text(json.dumps({"provider": providers}))
    peer = acp_peer.Peer("opencode", cwd=str(tmp_path))
    peer.open(SEEING, configOptions=[{"id": "model", "currentValue": model}])

    assert ['"modalities"' in warning.text for warning in peer.wire.prompt("Go", IMAGES)] == [True] * warned


def test_one_shot_droid_warns_of_an_image():
    wire = OneShotWire("droid-oneshot", None)

    assert wire.prompt("Go") == [] and "--harness droid" in wire.prompt("Go", IMAGES)[0].text


@pytest.mark.parametrize(
    ("line", "decisions"),
    [
        ("cat RUNS/run_a/attachments/spec.md", FREE),
        ("ls RUNS/run_a/attachments", FREE),
        ("pdftotext RUNS/run_a/attachments/spec.pdf -", ORDINARY),
        ("cat RUNS/run_a/attachments/../backups/.env", RISKY),
        ("cat RUNS/run_b/attachments/spec.md", RISKY),
        ("rm RUNS/run_a/attachments/spec.md", DENIED),
    ],
)
def test_a_command_may_read_the_runs_attachments_and_nothing_beside_them(line, decisions):
    assert row(run(line.replace("RUNS", f"{CHECKOUT}/.git/foundry/runs"))) == decisions
