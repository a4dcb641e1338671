"""Runs a command, and writes its wall time and peak memory (in bytes) to a file.

This is a small program of its own, since Linux counts a parent's memory at the fork toward a child's peak.
The peak is that of the largest single process among the command and the descendants that it waited for.

Usage: python -I -S stopwatch.py FILE COMMAND...
"""

import os
import sys
import time

if __name__ == "__main__":
    file, *command = sys.argv[1:]
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - began
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    os.write(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), f"{seconds} {peak}".encode())
    sys.exit(os.waitstatus_to_exitcode(status))
