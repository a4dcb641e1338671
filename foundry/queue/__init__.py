"""The queue: runs that are only events until their turn comes. There is no daemon.

A run's own lock is its slot. Whoever changes a queued run, or starts one, holds the lock `queue` meanwhile.
"""

LOCK = "queue"


def ranking_lock(lead: str) -> str:
    """Held while the contest whose first attempt is `lead` is being ranked."""
    return f"{lead}-ranking"
