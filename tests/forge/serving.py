"""A web server on loopback, in this process."""

import threading
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


class Server:
    """`answer` gives a request's status, headers and body, or None to hang up. `heard` has every request."""

    def __init__(self, answer):
        self.heard = heard = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def do_GET(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
                heard.append(
                    asked := Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
                )
                if (reply := answer(asked)) is None:
                    self.close_connection = True
                    return
                status, headers, content = reply
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
