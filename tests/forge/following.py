"""`pr --all --follow` in this process, on a clock that passes only when it sleeps."""

import os
import sys

from foundry import Foundry
from foundry.api import syncing
from foundry.api.planning import Flags
from foundry.api.publishing import Forges


class TimeIsUp(Exception):
    pass


class Follower:
    """For pull requests that need no repair. `now` is in seconds from the start."""

    def __init__(self, checkout, env, until=3600):
        self._foundry, self._env, self._until, self.now = Foundry(checkout, env=env), env, until, 0.0

    def __call__(self):
        """What `syncing.follow` returns, or None if it is still following at `until`."""
        driving = syncing.Driving(Flags(self._env, False), None, None, lambda *_: None, self._foundry.sweep)
        with Forges(self._foundry, self._env) as forges:
            syncs = [syncing.Sync(forges, run, driving) for run in self._foundry.published()]
            try:
                return syncing.follow(forges, syncs, lambda: self.now, self._sleep)
            except TimeIsUp:
                return None

    def _sleep(self, seconds):
        self.now += seconds
        if self.now > self._until:
            raise TimeIsUp


if __name__ == "__main__":
    if (errors := Follower(sys.argv[1], os.environ)()) is not None:
        sys.exit(f"It stopped following: {errors}")
    # The CPU time of this process and of its git.
    print(sum(os.times()[:4]))
