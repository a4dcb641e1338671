"""Real droid under repeated SIGKILLs. `CRASH_KILLS=50 make test-agents ARGS="-k storm"` sends that many."""

import json
import os
import random
import shlex

import pytest

from tests.agents.scripted_model import envelope, shell
from tests.crashes.storm import Storm

KILLS = int(os.environ.get("CRASH_KILLS", 3))


class DroidStorm(Storm):
    def script(self, turns):
        def respond(request):
            messages = request["messages"]
            if "You are read-only" in json.dumps(messages):
                return envelope(approved=True)
            prompt = json.dumps(next(each for each in reversed(messages) if each["role"] == "user"))
            files, message = next(turn for when, turn in turns.items() if when in prompt)
            if messages[-1]["role"] == "tool":
                return envelope(commit_message=message)
            return shell("; ".join(f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items()))

        self.project.model.respond = respond


@pytest.mark.parametrize("sent", range(0, KILLS, 10))
def test_features_that_are_sigkilled_again_and_again_are_proven_and_merged(
    droid_project, sent, record_property
):
    storm = DroidStorm(droid_project, random.Random(sent))

    storm.rage(kills=min(10, KILLS - sent))

    record_property("runs", storm.finished)
    record_property("kills", dict(storm.sent))
