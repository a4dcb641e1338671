"""The `foundry` command, which sends itself SIGKILL at one point of the log.

Usage: python cut.py POINT ARGUMENT...

POINT is the number of the last event to store, or `before:TYPE` or `after:TYPE` for its first of that type.
"""

import os
import signal
import sys

from foundry.cli import main
from foundry.events.log import Log
from foundry.events.record import tag_of

side, _, point = sys.argv.pop(1).rpartition(":")
append = Log.append


def append_then_die(log, records):
    if side:
        hits = (record.seq - (side == "before") for record in records if tag_of(record.event) == point)
        last = next(hits, sys.maxsize)
    else:
        last = int(point)
    append(log, [record for record in records if record.seq <= last])
    if records[-1].seq >= last:
        os.kill(os.getpid(), signal.SIGKILL)


Log.append = append_then_die
main()
