"""A forge's REST API: pages, unchanged replies, rate limits, outages, and errors in a person's words."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import NamedTuple, Protocol, TypeVar

import httpx
import msgspec

from foundry.errors import ForgeError
from foundry.text import counted, shortened


class _Identified(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T")
Item = TypeVar("Item", bound=_Identified)

_TIMEOUT_S = 30
_RETRY_AFTER_S = (0.5, 2, 5)
# A command waits this long for a rate limit. `--follow` waits out a longer one.
_PATIENCE_S = 60
_PAGE_SIZE = 100
_LOG_TAIL_BYTES = 256 * 1024


class Token(NamedTuple):
    """`source` is where it came from, as a person would name that."""

    value: str
    source: str

    def __repr__(self) -> str:
        return f"Token(from {self.source})"


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: list[object] | None = None


class Rest:
    """`counted` is the number of requests so far that have used up some of a rate limit."""

    def __init__(self, url: str, token: Token, headers: Mapping[str, str]) -> None:
        self.url, self.token, self.counted = url, token, 0
        own = {"Authorization": f"Bearer {token.value}", "User-Agent": "foundry"}
        # httpx drops the token when a redirect leaves the origin, as one to a job's log does.
        self._client = httpx.Client(headers={**headers, **own}, timeout=_TIMEOUT_S, follow_redirects=True)
        self._unchanged: dict[str, httpx.Response] = {}

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, shape: type[T], **query: str | int) -> T:
        return self._decoded(self._get(path, query), shape)

    def send(self, method: str, path: str, shape: type[T], body: object) -> T:
        """One that fails on the way may have taken effect, so only a rate limit has it sent again."""
        return self._decoded(
            self._exchange(self._client.build_request(method, self._at(path), json=body)), shape
        )

    def pages(
        self, path: str, shape: type[T], items: Callable[[T], list[Item]], *, linked: bool, **query: str
    ) -> Iterator[Item]:
        """Unless the forge has `linked` its pages, only one with nothing new shows where they end."""
        seen: set[int] = set()
        for page in count(1):
            reply = self._get(path, {**query, "per_page" if linked else "limit": _PAGE_SIZE, "page": page})
            # Go writes an empty list as null.
            listed = [] if reply.content.strip() == b"null" else items(self._decoded(reply, shape))
            new = [each for each in listed if each.id not in seen]
            seen.update(each.id for each in new)
            yield from new
            # A full page that is unchanged may have gained a successor.
            if not new or (linked and "next" not in reply.links and len(new) < _PAGE_SIZE):
                return

    def tail(self, path: str) -> str:
        """The end of a log. One that has expired, or that the token may not read, is empty.

        A rate limit is raised, since the log can be had after it.
        """
        end = b""
        with suppress(httpx.HTTPError), self._client.stream("GET", self._at(path)) as reply:
            self.counted += 1
            if reply.is_error and reply.read() and (error := self._refusal(reply.request, reply)).wait_s:
                raise error
            for chunk in reply.iter_bytes() if reply.is_success else ():
                end = (end + chunk)[-_LOG_TAIL_BYTES:]
        return end.decode("utf-8-sig", errors="replace")

    def _at(self, path: str) -> str:
        return self.url + path if path.startswith("/") else path

    def _get(self, path: str, query: Mapping[str, str | int]) -> httpx.Response:
        request = self._client.build_request("GET", self._at(path), params=query or None)
        if known := self._unchanged.get(str(request.url)):
            request.headers["If-None-Match"] = known.headers["ETag"]
        reply = self._exchange(request)
        if known and reply.status_code == httpx.codes.NOT_MODIFIED:
            return known
        if "ETag" in reply.headers:
            self._unchanged[str(request.url)] = reply
        return reply

    def _exchange(self, request: httpx.Request) -> httpx.Response:
        for pause_s in _RETRY_AFTER_S:
            try:
                return self._once(request)
            except ForgeError as error:
                is_limit = error.status in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS)
                may_repeat = is_limit or request.method == "GET"
                if error.wait_s is None or error.wait_s > _PATIENCE_S or not may_repeat:
                    raise
                time.sleep(max(error.wait_s, pause_s))
        return self._once(request)

    def _once(self, request: httpx.Request) -> httpx.Response:
        host = request.url.netloc.decode()
        try:
            reply = self._client.send(request)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise ForgeError(
                f"Cannot reach {host}: {cause}. Check the network, then try again.", wait_s=0
            ) from None
        if reply.status_code == httpx.codes.NOT_MODIFIED:
            return reply
        self.counted += "X-RateLimit-Limit" in reply.headers
        if reply.is_success:
            return reply
        raise self._refusal(request, reply)

    def _refusal(self, request: httpx.Request, reply: httpx.Response) -> ForgeError:
        host = request.url.netloc.decode()
        status, said, source = reply.status_code, self._complaint(reply), self.token.source
        if (wait_s := _rate_limit(reply, said)) is not None:
            minutes = counted(max(round(wait_s / 60), 1), "minute")
            return ForgeError(f"The rate limit of {host} is spent. Try again in {minutes}.", status, wait_s)
        if reply.is_server_error:
            return ForgeError(f"{host} is failing ({status}: {said}). Try again later.", status, 0)
        advice = {
            401: f"The token from {source} is wrong, expired or revoked. Get a new one.",
            403: f"The token from {source} lacks a permission for that.",
            404: f"It does not exist, or the token from {source} may not see it.",
        }
        asked = f"{request.method} {request.url.path}"
        return ForgeError(
            f"{host} refused {asked} ({status}: {said}). {advice.get(status, '')}".strip(), status
        )

    def _complaint(self, reply: httpx.Response) -> str:
        try:
            complaint = msgspec.json.decode(reply.content, type=_Complaint)
        except msgspec.DecodeError:
            return reply.reason_phrase
        details = (
            each.get("message", each) if isinstance(each, dict) else each for each in complaint.errors or ()
        )
        said = "; ".join(map(str, [complaint.message or reply.reason_phrase, *details]))
        return shortened(said.replace(self.token.value, "the token"), 500, lambda _: "...")

    def _decoded(self, reply: httpx.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(reply.content, type=shape)
        except msgspec.DecodeError as error:
            raise ForgeError(
                f"The reply from {reply.url.copy_with(query=None)} is not what that forge sends ({error}). "
                "Check `kind` and `url` under [forge]."
            ) from None


def _rate_limit(reply: httpx.Response, said: str) -> float | None:
    """The seconds to wait. For a secondary limit that names none, GitHub asks for a minute."""
    headers = reply.headers
    if reply.status_code not in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS):
        return None
    if headers.get("Retry-After", "").isdigit():
        return int(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdigit():
        return max(int(headers["X-RateLimit-Reset"]) - time.time(), 0)
    return 60 if reply.status_code == httpx.codes.TOO_MANY_REQUESTS or "rate limit" in said.lower() else None
