"""Waiting on conditions."""

import time


def wait_until(condition, timeout=60, every=0.01):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(every)
    return value
