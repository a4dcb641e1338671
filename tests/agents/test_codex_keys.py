"""Codex with a key in the environment, and no provider of its own."""

import json
from pathlib import Path

import pytest

from foundry.events.session import SessionOpened
from tests.agents.scripted_model import envelope, shell

KEY = "sk-proj-4fT9xQ2mVb7LcR1nZs8KdW3h"


@pytest.fixture
def harness(rig):
    settings = f'openai_base_url = "{rig.model.url}"\n[features]\nplugins = false'
    (rig.home / ".codex/config.toml").write_text(settings)
    return "codex"


def test_the_key_serves_a_run_and_its_follow_up_and_is_neither_stored_nor_logged(project, rig):
    project.env["CODEX_API_KEY"] = KEY
    project.script(shell("env; touch a"), envelope(), shell("touch b"), envelope())

    project.run()
    project.json("resume", "last", "And b")

    assert [opened.reloaded for opened in project.events(SessionOpened)] == [False, True]
    assert rig.model.authorizations == {f"Bearer {KEY}"}
    assert not (rig.home / ".codex/auth.json").exists()
    files = filter(Path.is_file, project.repo.path.rglob("*"))
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


def test_a_stored_login_is_used_and_left_as_it_is(project, rig):
    login, stored = rig.home / ".codex/auth.json", json.dumps({"OPENAI_API_KEY": "sk-stored"})
    login.write_text(stored)
    project.env["OPENAI_API_KEY"] = KEY
    project.script(envelope())

    project.run(pipeline="scout")

    assert rig.model.authorizations == {"Bearer sk-stored"} and login.read_text() == stored


def test_a_proxy_that_refuses_websockets_is_no_outage(project, rig):
    project.configure('provider_wait = "0s"')
    project.env["OPENAI_API_KEY"], rig.model.websocket_status = KEY, 501
    project.script(envelope())

    project.run(pipeline="scout")

    assert len(rig.model.requests) == 1


def test_with_neither_the_run_fails_and_says_how_to_sign_in(project):
    run = project.run(pipeline="scout", status="failed")

    assert run["cause"] == "auth" and "OPENAI_API_KEY" in run["outcome_detail"]
