"""Serving the board on loopback, until a signal."""

import errno
import logging
import os
import signal
import socket
import sys
import threading
import webbrowser
import zlib
from collections.abc import Callable
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve as serve_asgi
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from foundry.api.engine import Foundry
from foundry.api.inbox import Inbox
from foundry.errors import FoundryError, UsageError
from foundry.web.actions import Actions
from foundry.web.guard import Guard, Secrets
from foundry.web.pages import Pages
from foundry.web.runs import OpenRuns

_LOOPBACK = "127.0.0.1"
# Below the ports that runs get.
_USUAL_PORTS = range(17_000, 19_000)


def serve(foundry: Foundry, port: int | None, announce: Callable[[str], None], *, opens: bool) -> None:
    """`announce` gets the address, with its secret, once that can be opened."""
    store = foundry.repository.store
    with (
        _listen(port, os.fsencode(store.root)) as listener,
        Inbox(foundry) as inbox,
        OpenRuns(foundry) as runs,
    ):
        port = listener.getsockname()[1]
        assert port
        secrets = Secrets(store.root / "web-secrets", port)
        app = Guard(_application(Pages(foundry, inbox, runs), Actions(foundry)), secrets, port)
        config = Config()
        config.bind, config.include_server_header = [f"fd://{os.dup(listener.fileno())}"], False
        config.errorlog = logging.getLogger(__name__)

        def ready() -> None:
            announce(f"http://{_LOOPBACK}:{port}/{secrets.current}/")
            if opens and _has_a_desktop():
                address = f"http://{_LOOPBACK}:{port}/{secrets.ticket()}/"
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        inbox.mark()
        trio.run(_until_a_signal, app, config, ready)


def _application(pages: Pages, actions: Actions) -> Starlette:
    routes = [
        Route("/", pages.inbox),
        Route("/spend", pages.spend),
        Route("/events", pages.events),
        Route("/runs/{run}", pages.run),
        Route("/runs/{run}/compare", pages.compare),
        Route("/runs/{run}/colours/{file:int}", pages.colours),
        Route("/do/{action}", actions.take, methods=["POST"]),
        Route("/report.css", pages.style),
        Mount("/static", StaticFiles(packages=[("foundry.web", "static")])),
    ]
    return Starlette(
        routes=routes, exception_handlers={FoundryError: pages.error, OSError: pages.error, 404: pages.error}
    )


async def _until_a_signal(app: Guard, config: Config, ready: Callable[[], None]) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            await nursery.start(serve_asgi, cast(Any, app), config)
            ready()
            await anext(signals)
            # An orderly shutdown would wait for the streams of events, which never end.
            nursery.cancel_scope.cancel()


def _listen(port: int | None, name: bytes) -> socket.socket:
    """A repository has a usual port, so that its pages and their unsent comments outlive the server."""
    try:
        return socket.create_server(
            (_LOOPBACK, _USUAL_PORTS[zlib.crc32(name) % len(_USUAL_PORTS)] if port is None else port)
        )
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return socket.create_server((_LOOPBACK, 0))
        reason = os.strerror(error.errno or 0)
        raise UsageError(
            f"Cannot listen on port {port}: {reason}. Choose another, or leave out --port."
        ) from None


def _has_a_desktop() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
