"""The entry point of the `foundry` command, and of `python -m foundry`."""

import atexit
import gc


def main() -> None:
    # Most of a short command is importing, and what that builds is never garbage. Searching it for cycles,
    # again and again at first and once more at exit, would take a fifth of the time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from foundry import cli

    cli.main(prog_name="foundry")


if __name__ == "__main__":
    main()
