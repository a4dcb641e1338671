"""Who may use the board: a browser on this machine that has the secret, and no other site.

The secret is the first part of every path. A cookie would also go to any other port of this host, where an
agent may have a server. Agents can read every file and command line, so neither ever holds it.
"""

import hashlib
import secrets
import time
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foundry.workspace.files import write_atomically

_TICKET_S = 30
_EARLIER_KEPT, _EARLIER_S = 3, 7 * 24 * 3600
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Secrets:
    """A new secret. The digests of the last few are kept in `file`, so that their pages outlive a restart."""

    def __init__(self, file: Path, port: int) -> None:
        self.current = secrets.token_urlsafe(24)
        self._port, now = port, int(time.time())
        rows = (line.partition(" ") for line in (file.read_text().splitlines() if file.exists() else ()))
        recent = {digest: at for digest, _, at in rows if at.isdigit() and now - int(at) < _EARLIER_S}
        kept = dict(list(recent.items())[-_EARLIER_KEPT:]) | {self._digest(self.current): str(now)}
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(file, "".join(f"{digest} {at}\n" for digest, at in kept.items()))
        self._digests = set(kept)
        self._tickets: dict[str, float] = {}

    def admits(self, secret: str) -> bool:
        return self._digest(secret) in self._digests

    def ticket(self) -> str:
        """Stands in for the secret on a browser's command line. It works once, and not for long."""
        ticket = secrets.token_urlsafe(24)
        self._tickets[self._digest(ticket)] = time.monotonic() + _TICKET_S
        return ticket

    def redeem(self, ticket: str) -> bool:
        return time.monotonic() < self._tickets.pop(self._digest(ticket), 0)

    def _digest(self, secret: str) -> str:
        return hashlib.sha256(f"{self._port} {secret}".encode(errors="replace")).hexdigest()


class Guard:
    def __init__(self, app: ASGIApp, known: Secrets, port: int) -> None:
        self._app, self._secrets = app, known
        self._hosts = {f"{name}{f':{port}' * (port != 80)}" for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        secret = scope["path"].removeprefix("/").partition("/")[0]
        app = self._instead(Headers(scope=scope), secret) or self._app
        return await app({**scope, "root_path": f"/{secret}"}, receive, with_headers)

    def _instead(self, headers: Headers, secret: str) -> Response | None:
        host = headers.get("host", "")
        # Another name is a site that has pointed itself at this address.
        if host not in self._hosts:
            return PlainTextResponse("The board answers only to 127.0.0.1 and localhost.\n", 403)
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_link = headers.get("sec-fetch-dest") == "document"
        if headers.get("origin", f"http://{host}") != f"http://{host}" or (is_foreign and not is_link):
            return PlainTextResponse("Other sites may not use the board.\n", 403)
        if self._secrets.redeem(secret):
            return RedirectResponse(f"/{self._secrets.current}/", 303)
        if not self._secrets.admits(secret):
            return PlainTextResponse("Open the whole address that `foundry web` has printed.\n", 403)
        return None
