"""The `foundry` command, which also writes its own peak memory (in bytes) to a file.

The stopwatch's figure is that of the largest process, which may be a test runner.

Usage: python -P own_peak.py FILE ARGUMENT...
"""

import os
import resource
import sys
from pathlib import Path

from foundry.__main__ import main

if __name__ == "__main__":
    file, leave = Path(sys.argv.pop(1)), os._exit

    def record_and_leave(code: int) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        file.write_text(str(peak * (1 if sys.platform == "darwin" else 1024)))
        leave(code)

    # Foundry leaves this way, past `atexit`.
    os._exit = record_and_leave
    main()
