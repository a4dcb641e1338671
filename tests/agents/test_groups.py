"""Lint, types, tests and two reviewers as one group, on each real agent."""

import json
import threading

import pytest

from foundry.events.phase import FeedbackSent
from foundry.events.session import SessionOpened
from tests.agents.driving import AgentProject
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import INPUT_TOKENS, envelope, write
from tests.support.driving import phase

MEMBER = 'group = "checks"\nfeedback_to = "build"'


@pytest.fixture(params=MODELS)
def project(request, rig, repo, tmp_path):
    with AgentProject(
        repo, tmp_path.resolve() / "outside", rig, request.param, MODELS[request.param]
    ) as project:
        yield project


def test_a_group_sends_one_feedback_and_each_member_is_billed_for_its_own_calls(project):
    project.configure(
        "[commands]\nlint = 'grep -q good answer.txt || { echo ugly line; exit 1; }'\n"
        "types = 'true'\ntest = 'true'"
    )
    project.pipeline(
        'name = "build"\nagent = "builder"',
        *(f'name = "{name}"\ncommand = "{name}"\n{MEMBER}' for name in ("lint", "types", "test")),
        *(f'name = "{name}"\nagent = "reviewer"\n{MEMBER}' for name in ("one", "two")),
    )
    # The model answers neither reviewer before it has heard from both.
    both = threading.Barrier(2, timeout=120)

    def review(step):
        return lambda: (both.wait(), step)[1]

    def answer(content):
        return lambda: write(project.worktree / "answer.txt", content)

    built, approved = envelope(keeps_behaviour=True), envelope(approved=True)
    objection = envelope(approved=False, blocking=["unsafe word"])
    project.script(answer("bad\n"), built, review(approved), review(objection))
    project.script(answer("good\n"), built, review(approved), review(approved))

    run = project.run("--no-input")

    [feedback] = project.events(FeedbackSent)
    assert feedback.phase == "lint" and feedback.also in (("one",), ("two",))
    assert "ugly line" in project.conversation(4) and "unsafe word" in project.conversation(4)
    assert len({each.session_id for each in project.events(SessionOpened)}) == 3
    # In the second round, each reviewer remembers its own verdict and not the other's.
    assert sum("unsafe word" in json.dumps(request) for request in project.model.requests[6:]) == 1
    assert [phase(run, name)["usage"]["input_tokens"] for name in ("one", "two")] == [2 * INPUT_TOKENS] * 2
    assert project.repo.git("show", f"{run['branch']}:answer.txt") == "good"
    assert run["warnings"] == []
