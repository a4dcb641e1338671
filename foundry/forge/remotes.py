"""Finding the forge behind a git remote, and the token for it."""

import ipaddress
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx

from foundry.config.schema import ForgeKind, ForgeSettings
from foundry.errors import ForgeError, UsageError
from foundry.forge import gitea, github
from foundry.forge.protocol import Forge
from foundry.forge.rest import Rest, Token
from foundry.system import tokens
from foundry.workspace.git import Git

_SCP = re.compile(r"(?:[^@/]+@)?(\[[^]/]+]|[^:/]+):(?!//)(.*)")
_KNOWN: dict[str, ForgeKind] = {"github.com": "github", "codeberg.org": "gitea", "gitea.com": "gitea"}
_PROBES: dict[ForgeKind, str] = {"gitea": "/api/v1/version", "github": "/api/v3/meta"}
_PROBE_TIMEOUT_S = 10
_SAMPLE = '[forge]\nkind = "gitea"  # or "github"\nurl = "https://git.example.com"'


class Address(NamedTuple):
    """`site` is the web address that the forge would have. A remote on this disk has none."""

    site: str | None
    name: str
    is_web: bool


class Site:
    """One forge, with the token that goes to it and to no other host."""

    def __init__(self, kind: ForgeKind, url: str, env: Mapping[str, str], *, is_users: bool) -> None:
        self._kind, self.url = kind, url
        api, headers = (
            (_github_api(url), github.HEADERS) if kind == "github" else (f"{url}/api/v1", gitea.HEADERS)
        )
        self.rest = Rest(api, _token(kind, url, env, is_users), headers)

    def repository(self, name: str) -> Forge:
        return github.GitHub(self.rest, name) if self._kind == "github" else gitea.Gitea(self.rest, name)


def address_of(git: Git, remote: str) -> Address:
    """`insteadOf` may lead from a short name to the forge, or from the forge to a mirror on disk."""
    written = git.lookup("config", f"remote.{remote}.url")
    if written is None:
        raise UsageError(f"There is no remote called {remote}. Add it with `git remote add {remote} URL`.")
    used = parse_address(git.text("remote", "get-url", "--", remote))
    return used if used.site or not parse_address(written).site else parse_address(written)


def parse_address(url: str) -> Address:
    parts, scp = urlsplit(url), _SCP.fullmatch(url)
    path = scp[2] if scp else parts.path
    *folders, repository = path.strip("/").removesuffix("/.git").removesuffix(".git").split("/")
    name = "/".join([*folders[-1:], repository])
    host = (scp[1] if scp else parts.netloc.rpartition("@")[2]).lower()
    if parts.scheme in ("http", "https"):
        return Address("/".join([f"{parts.scheme}://{host}", *folders[:-1]]), name, is_web=True)
    host = re.sub(r":\d*$", "", host).replace("ssh.github.com", "github.com")
    return Address(f"https://{host}" if host and parts.scheme != "file" else None, name, is_web=False)


def site_of(address: Address, settings: ForgeSettings, env: Mapping[str, str]) -> Site:
    # The user's own forge is not meant for their clones from a public one.
    if settings.is_users and address.site and httpx.URL(address.site).host in _KNOWN:
        settings = ForgeSettings()
    url = _web_address(settings.url) if settings.url else address.site
    if url is None:
        raise UsageError(
            f"The remote is a folder, so its forge is unknown. Name it in your own config.toml:\n\n{_SAMPLE}"
        )
    if settings.url and not (settings.is_users or _is_same_forge(url, address)):
        raise UsageError(
            f"The repository's configuration names the forge {url}, but its remote is not there, so your "
            "token is not sent. If that address is right, set `url` under [forge] in your own config.toml."
        )
    return Site(settings.kind or _kind_of(url), url, env, is_users=settings.is_users)


def _web_address(url: str) -> str:
    """People also write the address of the API."""
    web = re.sub(r"/api/v[13]$", "", url.rstrip("/"))
    return re.sub(r"^https://api\.(github\.com|[\w-]+\.ghe\.com)$", r"https://\1", web)


def _is_same_forge(url: str, address: Address) -> bool:
    """Another port is another service. Only where the remote is reached by ssh is the web's port unknown."""
    if address.site is None:
        return False
    named, remote = httpx.URL(url), httpx.URL(address.site)
    if address.is_web:
        return (named.scheme, named.host, named.port) == (remote.scheme, remote.host, remote.port)
    return named.host == remote.host and (named.scheme == "https" or _is_loopback(named.host))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _kind_of(url: str) -> ForgeKind:
    host = httpx.URL(url).host
    if host in _KNOWN or host.endswith(".ghe.com"):
        return _KNOWN.get(host, "github")
    for kind, path in _PROBES.items():
        try:
            reply = httpx.get(url + path, timeout=_PROBE_TIMEOUT_S)
        except httpx.HTTPError as error:
            raise ForgeError(
                f"Cannot reach {url}: {error or type(error).__name__}. "
                f"If the forge is elsewhere, name it in your own config.toml:\n\n{_SAMPLE}",
                wait_s=0,
            ) from None
        # One that is for members only refuses, but still in JSON.
        if reply.status_code in (200, 401, 403) and "json" in reply.headers.get("Content-Type", ""):
            return kind
    raise UsageError(f"{url} answers as neither GitHub nor Gitea. If it is one, say which:\n\n{_SAMPLE}")


def _github_api(url: str) -> str:
    host = httpx.URL(url).host
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{url}/api/v3"


def _github_variables(url: str, env: Mapping[str, str], is_users: bool) -> tuple[str, ...]:
    """GITHUB_TOKEN is usually github.com's, and any host can answer as an Enterprise server."""
    if not _github_api(url).startswith(url):
        return tokens.GITHUB
    site = httpx.URL(url)
    is_named = is_users or env.get("GH_HOST") == site.netloc.decode() or env.get("GITHUB_SERVER_URL") == url
    return tokens.GITHUB_ENTERPRISE + (tokens.GITHUB if is_named or _is_loopback(site.host) else ())


def _token(kind: ForgeKind, url: str, env: Mapping[str, str], is_users: bool) -> Token:
    host = httpx.URL(url).netloc.decode()
    names = _github_variables(url, env, is_users) if kind == "github" else tokens.GITEA
    token = next((Token(value, name) for name in names if (value := env.get(name, "").strip())), None)
    if token is None and kind == "github":
        with suppress(OSError, subprocess.SubprocessError):
            asked = ("gh", "auth", "token", "--hostname", host)
            done = subprocess.run(asked, env=env, capture_output=True, text=True, timeout=30, check=True)
            token = Token(done.stdout.strip(), "`gh auth token`")
    if token is None or not token.value:
        name = "GITHUB_TOKEN" if "GITHUB_TOKEN" in names else names[0]
        login = ", or run `gh auth login`" * (kind == "github")
        raise UsageError(f"There is no token for {host}. Set {name}{login}.")
    if not (token.value.isascii() and token.value.isprintable()):
        raise UsageError(f"The token from {token.source} holds characters that no token has. Copy it again.")
    return token
