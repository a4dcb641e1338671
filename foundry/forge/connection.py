"""A checkout's way to its forge: which remotes, which repositories there, and git's traffic with them."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from foundry.config.schema import ForgeSettings
from foundry.errors import ForgeError, GitError, UsageError
from foundry.forge.protocol import Forge, Project
from foundry.forge.remotes import address_of, site_of
from foundry.workspace.git import Git

_TOKEN = "FOUNDRY_FORGE_TOKEN"
_HELPER = f'!f() {{ test "$1" != get || printf "username=x-access-token\\npassword=%s\\n" "${_TOKEN}"; }}; f'
_STALLED = ("http.lowSpeedLimit=1", "http.lowSpeedTime=120")
# As curl and ssh word a failure that may pass.
_OUTAGE = re.compile(
    r"(?i)(HTTP|returned error:) (5\d\d|429)|could(n't| not) (resolve|connect)|failed to connect"
    r"|connection (refused|reset|timed out)|empty reply|operation too slow"
)
# Access that is taken away must stop counting while a pull request is followed.
_ACCESS_KNOWN_S = 600


class Connection:
    """`remote` has the base and the pull requests. Branches go to `push_remote`, which may be a fork."""

    def __init__(
        self, checkout: Path, target: str | None, settings: ForgeSettings, env: Mapping[str, str]
    ) -> None:
        self._git = git = Git(checkout)
        self._remotes = git.lines("remote")
        if not self._remotes:
            raise UsageError(
                "This repository has no remote. Add the forge's with `git remote add origin URL`."
            )
        tracked = self._configured(f"branch.{target}.remote")
        usual = "origin" if "origin" in self._remotes else self._remotes[0]
        first = settings.remote or tracked or usual
        self._site = site_of(address_of(git, first), settings, env)
        self.rest, self._project = self._site.rest, cache(self._find_project)
        self._access: dict[str, tuple[float, bool | None]] = {}
        try:
            self.remote = settings.remote or self._parent_of(first) or first
            chosen = self._configured(f"branch.{target}.pushRemote") or self._configured("remote.pushDefault")
            forks = (
                each
                for each in (first, usual)
                if each != self.remote and self._parent_of(each) == self.remote
            )
            self.push_remote = chosen or next(forks, self.remote)
            self.forge: Forge = self._site.repository(self.name_of(self.remote))
        except BaseException:
            self.close()
            raise
        upstream = git.lookup("config", f"branch.{target}.merge") if tracked else None
        self.base = upstream.removeprefix("refs/heads/") if upstream else target

    def close(self) -> None:
        self.rest.close()

    def name_of(self, remote: str) -> str:
        return self._project(remote).name

    def can_write(self, user: str) -> bool | None:
        since, known = self._access.get(user, (None, None))
        if since is None or time.monotonic() - since > _ACCESS_KNOWN_S:
            self._access[user] = time.monotonic(), (known := self.forge.can_write(user))
        return known

    def fetch(self, remote: str, ref: str) -> str | None:
        """The commit of a remote's ref, or None. No local ref is moved, so any number may do this at once."""
        git = self._signed_in()
        only = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        try:
            listed = (line.split("\t") for line in git.lines("ls-remote", "--", remote, ref))
            if (commit := next((each for each, name in listed if name == ref), None)) and not git.commit_of(
                commit
            ):
                git.run("fetch", "--quiet", *only, "--", remote, ref)
        except GitError as error:
            raise ForgeError(f"Cannot fetch from {remote}: {self._said(error)}", wait_s=0) from None
        return commit

    def push(self, remote: str, commit: str, branch: str, expected: str | None) -> None:
        """Moves the branch only if it is still at `expected`."""
        git, ref = self._signed_in(), f"refs/heads/{branch}"
        only = (
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
            f"--force-with-lease={ref}:{expected or ''}",
        )
        try:
            # Its hook would upload the large files, and Foundry's git runs no hook.
            if git.lookup("config", "filter.lfs.clean") and self._has_large_files(commit):
                git.run("lfs", "push", remote, commit)
            git.run("push", "--quiet", *only, "--", remote, f"{commit}:{ref}")
        except GitError as error:
            said = self._said(error)
            if "stale info" in said:
                raise ForgeError(
                    f"Someone pushed to {branch} just now, so nothing was pushed. Try again.", wait_s=0
                ) from None
            if _OUTAGE.search(said):
                raise ForgeError(f"Cannot push to {remote} now. Try again later.\n{said}", wait_s=0) from None
            advice = (
                "Have the forge allow pushes to it, or set `branch` to another name for new runs."
                if "protected" in said.lower() or "rule violation" in said.lower()
                else f"Check that the token from {self.rest.token.source}, or your ssh key, may push there. "
                "To push to a fork, set `git config remote.pushDefault REMOTE`."
            )
            raise ForgeError(f"{remote} did not take the branch {branch}. {advice}\n{said}") from None

    def _has_large_files(self, commit: str) -> bool:
        search = (
            "--no-literal-pathspecs",
            "grep",
            "-q",
            "filter=lfs",
            commit,
            "--",
            ":(glob)**/.gitattributes",
        )
        return self._git.lookup(*search) is not None

    def _signed_in(self) -> Git:
        """The token is offered to the forge's own address alone. The user's helpers would store it."""
        helper = f"credential.{self._site.url}.helper"
        git = self._git.configured(f"{helper}=", f"{helper}={_HELPER}", *_STALLED)
        return replace(git, variables=((_TOKEN, self.rest.token.value),))

    def _said(self, error: GitError) -> str:
        return str(error).split(f"{self._git.folder}: ")[-1].replace(self.rest.token.value, "the token")

    def _configured(self, key: str) -> str | None:
        remote = self._git.lookup("config", key)
        return remote if remote in self._remotes else None

    def _find_project(self, remote: str) -> Project:
        return self._site.repository(address_of(self._git, remote).name).project()

    def _parent_of(self, remote: str) -> str | None:
        """The remote that this one was forked from."""
        own = address_of(self._git, remote)
        others = {each: address_of(self._git, each) for each in self._remotes if each != remote}
        beside = {
            each.name.lower(): name for name, each in others.items() if _host(each.site) == _host(own.site)
        }
        return beside.get((self._project(remote).parent or "").lower()) if beside else None


def _host(site: str | None) -> str:
    return (site or "").partition("://")[2].partition("/")[0].partition(":")[0]
