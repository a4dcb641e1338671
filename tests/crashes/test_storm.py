"""`make test-crashes KILLS=1000` sends that many, ten to each repository."""

import os
import random

import pytest

from tests.crashes.storm import Storm

KILLS = int(os.environ.get("CRASH_KILLS", 4))
SEED = int(os.environ.get("CRASH_SEED", 1))


@pytest.mark.slow
@pytest.mark.parametrize("sent", range(0, KILLS, 10))
def test_features_that_are_sigkilled_again_and_again_are_proven_and_merged(project, sent, record_property):
    storm = Storm(project, random.Random(f"{SEED}/{sent}"))

    storm.rage(kills=min(10, KILLS - sent))

    storm.aftermath.check_spend()
    record_property("runs", storm.finished)
    record_property("kills", dict(storm.sent))
