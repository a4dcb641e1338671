"""The `foundry` command, which sends itself SIGKILL right after it has stored event number N.

Usage: python cut.py N ARGUMENT...
"""

import os
import signal
import sys

from foundry.cli import main
from foundry.events.log import Log

last = int(sys.argv.pop(1))
append = Log.append


def append_then_die(log, records):
    append(log, [record for record in records if record.seq <= last])
    if records[-1].seq >= last:
        os.kill(os.getpid(), signal.SIGKILL)


Log.append = append_then_die
main()
