"""Attachments and follow-ups on each real agent."""

import struct
from base64 import b64decode

from foundry.events.session import SessionOpened
from tests.agents.scripted_model import envelope, read, write
from tests.support.stopping import assert_ended

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def test_an_image_reaches_the_model_and_a_follow_up_with_a_document_the_same_session(project):
    project.configure('autonomy = "low"')
    (project.outside / "pic.png").write_bytes(PIXEL)
    (project.outside / "spec.md").write_text("kumquat\n")
    project.script(lambda: write(project.worktree / "a.txt", "a\n"), envelope("Drew a tangerine"))

    run = project.run("--no-input", "--attach", project.outside / "pic.png")

    assert [struct.unpack(">II", image[16:24]) for image in project.model.images(0)] == [(1, 1)]

    kept = project.repo.path / ".git/foundry/runs" / run["id"] / "attachments/spec.md"
    project.script(read(kept), lambda: write(project.worktree / "b.txt", "b\n"), envelope())

    run = project.json("resume", "last", "Add a lime", "--no-input", "--attach", project.outside / "spec.md")

    assert_ended(project, "accepted")
    first, second = project.events(SessionOpened)
    assert second.reloaded and second.session_id == first.session_id
    assert "Drew a tangerine" in project.conversation(2) and "Add a lime" in project.conversation(2)
    # The prompt quotes the document too.
    assert project.conversation(3).count("kumquat") > project.conversation(2).count("kumquat")
    assert run["warnings"] == []
