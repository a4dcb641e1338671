"""What a run records, and the log that keeps it.

Every event class can be imported from here, and loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foundry.events.forge import *  # noqa: F403
    from foundry.events.phase import *  # noqa: F403
    from foundry.events.proof import *  # noqa: F403
    from foundry.events.queue import *  # noqa: F403
    from foundry.events.run import *  # noqa: F403
    from foundry.events.session import *  # noqa: F403
else:

    def __getattr__(name):
        # `from foundry.events import run` asks here first, maybe while that module is loading.
        for home in ("forge", "phase", "proof", "queue", "run", "session") if name[:1].isupper() else ():
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
