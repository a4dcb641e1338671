"""Installs Temporal's CLI: `python -m tests.fleet.install`.

It goes into FOUNDRY_FLEET_CACHE, by default .cache/fleet. Running it again changes nothing.
"""

import os
from pathlib import Path

from tests.support import conda

CACHE = Path(os.environ.get("FOUNDRY_FLEET_CACHE") or Path(__file__).parents[2] / ".cache/fleet").resolve()
PACKAGE = "temporalio-cli=1.7.0"
TEMPORAL = conda.prefix_of(CACHE, PACKAGE) / "bin/temporal"

if __name__ == "__main__":
    print(f"{PACKAGE}: {conda.install(CACHE, PACKAGE)}")
