"""The time of day, as the log records it, and a clock for long waits."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def uptime_ms() -> int:
    """Nobody can set this one, and it goes on while the machine sleeps. On macOS the monotonic clock does."""
    return time.clock_gettime_ns(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) // 1_000_000
