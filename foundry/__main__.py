"""The entry point of the `foundry` command, and of `python -m foundry`."""

import gc
import os
import sys

from foundry.system import utf8_mode


def main() -> None:
    utf8_mode.enter()
    # Most of a short command is importing, and what that builds is never garbage. Searching it for cycles
    # again and again, and taking it apart at exit, would take a fifth of the time.
    gc.set_threshold(200_000)

    from foundry import cli

    try:
        cli.main(prog_name="foundry")
    except SystemExit as done:
        if not isinstance(done.code, int):
            raise
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(done.code)


if __name__ == "__main__":
    main()
