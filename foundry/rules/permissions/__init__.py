"""Answers an agent's permission requests. It reads command lines, and leaves the rest to the sandbox.

Nothing here looks at the disk, so a replay reaches the same verdict from the log alone.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from foundry.events.session import PermissionRequested
from foundry.events.spec import Agent, Place, RunSpec, Sandbox, Settings
from foundry.events.values import Action, Value, command_line
from foundry.rules.boundary import Boundary
from foundry.rules.permissions.parts import DEVICE, Part, parts_of
from foundry.rules.permissions.risks import only_reads, risk_of

Decision = Literal["allow", "ask", "deny"]
_STRICTNESS = ("allow", "ask", "deny")


class Verdict(Value, frozen=True):
    """`reason` is one sentence, for the person and the agent alike."""

    decision: Decision
    reason: str


def judge(request: PermissionRequested, agent: Agent, spec: RunSpec) -> Verdict:
    """The strictest verdict over all actions of a request, and all parts of its commands."""
    policy = _Policy(agent, spec.plan.settings, spec.place, request.real_paths, spec.id)
    verdicts = [verdict for action in request.actions for verdict in policy.action(action)]
    return max(verdicts or [policy.ordinary()], key=lambda verdict: _STRICTNESS.index(verdict.decision))


def paths_named(actions: Sequence[Action], place: Place) -> set[str]:
    """Every absolute path whose real location a verdict depends on, with `..` not yet collapsed."""
    paths = set()
    for action in actions:
        if action.kind == "write":
            paths.add(_target(action, place))
        elif action.kind == "command":
            paths.add(_cwd(action, place))
            for part in _parts(action, place):
                paths.update(part.mentions, part.writes, [part.cwd] if part.cwd else [])
                paths.update(posixpath.dirname(path) for path in part.removes)
    return {path for path in paths if "\0" not in path}


def pushes(actions: Sequence[Action], place: Place) -> bool:
    """Whether a command among them spells out a push, or a release that may make one."""
    commands = (action for action in actions if action.kind == "command")
    risks = (risk_of(words) for action in commands for part in _parts(action, place) for words in part.layers)
    return any(risk.startswith(("pushes", "publishes")) for risk in filter(None, risks))


def written_paths(request: PermissionRequested, place: Place) -> tuple[str, ...]:
    """The real absolute paths of a request's "write" actions."""
    targets = (_target(action, place) for action in request.actions if action.kind == "write")
    return tuple(_real(target, request.real_paths) for target in targets)


def describe(actions: Sequence[Action]) -> str:
    """What a person is asked to approve: each action in full, starting on a line of its own."""
    verbs = {"read": "Read", "write": "Write", "command": "Run", "other": "Use"}
    lines = []
    for action in actions:
        where = f" in {_visible(action.cwd)}" if action.cwd else ""
        rating = " (rated high risk)" if action.rated_high else ""
        subject = "\n    ".join(map(_visible, action.subject.split("\n")))
        lines.append(f"{verbs[action.kind]}{where}{rating}: {subject}")
    return "\n".join(lines) or "An action that the agent did not describe"


@dataclass(frozen=True)
class _Policy:
    agent: Agent
    settings: Settings
    place: Place
    real_paths: dict[str, str]
    run_id: str

    def action(self, action: Action) -> Iterator[Verdict]:
        if action.kind == "read":
            yield Verdict("allow", "Reading is always allowed.")
        elif action.kind == "write":
            target = _target(action, self.place)
            yield self.write(target if DEVICE.fullmatch(target) else self.real(target))
        elif action.kind == "command":
            yield from self.command(action)
        else:
            yield self.ordinary(action.rated_high)

    def ordinary(self, rated_high: bool = False) -> Verdict:
        if rated_high:
            return self.risky("is rated high risk by the agent")
        if self.settings.autonomy == "low":
            return Verdict("ask", "At low autonomy, anything not in [commands] or `allow` needs approval.")
        return Verdict("allow", f"Ordinary commands are allowed at {self.settings.autonomy} autonomy.")

    def risky(self, risk: str) -> Verdict:
        if self.settings.autonomy == "high":
            return Verdict("allow", f"The command {risk}, which high autonomy allows.")
        return Verdict("ask", f"The command {risk}, which needs approval.")

    def command(self, action: Action) -> Iterator[Verdict]:
        parts = _parts(action, self.place)
        configured = self.configured(parts) if self.is_ours(_cwd(action, self.place)) else set()
        if not parts:
            yield self.ordinary(action.rated_high)
        for index, part in enumerate(parts):
            if index in configured:
                yield Verdict("allow", "The command is in [commands].")
                continue
            yield self.part(part, action.rated_high)
            for path in part.writes:
                yield self.write(self.real(path), by_command=True)
            for folder, name in map(posixpath.split, part.removes):
                yield self.removal(posixpath.normpath(posixpath.join(self.real(folder), name)))

    def configured(self, parts: list[Part]) -> set[int]:
        """The positions of the parts that, in a row, spell out an entry of [commands]."""
        found: set[int] = set()
        given = [(part.layers, part.writes, part.removes) for part in parts]
        for command in self.settings.commands.values():
            entry = parts_of(command_line(command), self.place.worktree, self.place.home)
            wanted = [(part.layers, part.writes, part.removes) for part in entry]
            for start in range(len(parts)):
                if given[start : start + len(wanted)] == wanted:
                    found.update(range(start, start + len(wanted)))
        return found

    def part(self, part: Part, rated_high: bool) -> Verdict:
        if part.unreadable:
            return self.risky("cannot be understood without running it")
        if part.cwd and self.in_checkout(part.cwd):
            return self.risky(f"runs in the user's checkout (the run's worktree is {self.place.worktree})")
        prefixes = [
            entry.layers[0]
            for prefix in self.settings.allow
            for entry in parts_of(prefix, self.place.worktree, self.place.home)[:1]
        ]
        for words in part.layers:
            if any(prefix and words[: len(prefix)] == prefix for prefix in prefixes):
                return Verdict("allow", "The command is in `allow`.")
            if risk := risk_of(words):
                return self.risky(risk)
        if any(self.in_checkout(path) and not self.is_attached(path) for path in part.mentions):
            return self.risky(
                f"reaches into the user's checkout (the run's worktree is {self.place.worktree})"
            )
        if part.only_moves and part.cwd and self.is_ours(part.cwd):
            return Verdict("allow", "The command stays in the worktree.")
        is_plain = len(part.layers) == 1 and all(map(DEVICE.fullmatch, part.writes)) and not rated_high
        if is_plain and only_reads(part.layers[0]):
            return Verdict("allow", "Reading is always allowed.")
        return self.ordinary(rated_high)

    def write(self, path: str, *, by_command: bool = False) -> Verdict:
        if DEVICE.fullmatch(path) or self.is_temp(path):
            return Verdict("allow", "Temp files may be written.")
        if not _within(path, self.place.worktree):
            if any(_within(path, each) for each in (self.settings.sandbox or Sandbox()).writable):
                return Verdict("allow", "The path is in `writable`.")
            return self.refusal(f"{path} is outside the worktree")
        relative = posixpath.relpath(path, self.place.worktree)
        boundary = Boundary(self.agent.writes, self.settings.protected)
        # A command's target may be a folder, which patterns such as `src/` match only with its slash.
        spellings = (relative, relative + "/") if by_command else (relative,)
        if any(map(boundary.protects, spellings)):
            return self.refusal(f"{relative} is protected")
        # What a wildcard or the whole worktree stands for is left to the check after the turn.
        vague = by_command and (relative == "." or re.search(r"[*?\[{]", relative))
        if vague or any(map(boundary.allows, spellings)):
            return Verdict("allow", "The write is inside the agent's boundary.")
        return self.refusal(f"{relative} is outside the agent's boundary")

    def removal(self, path: str) -> Verdict:
        for kept in filter(
            None, (self.place.checkout, self.place.home, posixpath.dirname(self.place.worktree))
        ):
            if fnmatchcase(kept, path) or fnmatchcase(kept, path + "/*"):
                return self.refusal(f"Removing {path} would take {kept} with it")
        return self.write(path, by_command=True)

    def refusal(self, fault: str) -> Verdict:
        if self.agent.writes == ():
            leave = "this agent is read-only and may write only temp files"
        else:
            patterns = self.agent.writes or ["unprotected files"]
            # An anchored pattern would read as an absolute path.
            files = ", ".join(pattern.removeprefix("/") for pattern in patterns)
            leave = f"write only to {files} in {self.place.worktree}, or to a temp file"
        return Verdict("deny", _visible(f"{fault}; {leave}."))

    def real(self, path: str) -> str:
        return _real(path, self.real_paths)

    def is_ours(self, path: str) -> bool:
        return _within(self.real(path), self.place.worktree)

    def in_checkout(self, path: str) -> bool:
        return _within(self.real(path), self.place.checkout) and not self.is_ours(path)

    def is_attached(self, path: str) -> bool:
        """The run's attachments lie in the git folder, and an agent may have only a shell to read them."""
        return f"/foundry/runs/{self.run_id}/attachments/" in f"{self.real(path)}/"

    def is_temp(self, path: str) -> bool:
        """Whether a real path is in a temp folder, and no part of what matters that may lie there too."""
        place = self.place
        temp = max((folder for folder in place.temp_dirs if _within(path, folder)), key=len, default=None)
        if temp is None or _within(path, place.checkout) or _within(path, place.worktree):
            return False
        runs = posixpath.dirname(place.worktree)
        for kept in filter(None, (place.checkout, runs, place.home)):
            if _within(path, kept) and not _within(temp, kept):
                return False
        # The git folder lies apart from a checkout that is itself a worktree, and other repos have runs too.
        other_run = fnmatchcase(path, posixpath.join(posixpath.dirname(runs), "*-*/run_*"))
        return not other_run and not re.search(r"\.git(/|$)", path)


def _parts(action: Action, place: Place) -> list[Part]:
    return parts_of(action.subject, _cwd(action, place), place.home)


def _cwd(action: Action, place: Place) -> str:
    return _absolute(action.cwd, place.worktree, place) if action.cwd else place.worktree


def _target(action: Action, place: Place) -> str:
    return _absolute(action.subject, _cwd(action, place), place)


def _absolute(path: str, cwd: str, place: Place) -> str:
    return posixpath.join(cwd, (place.home or "~") + path[1:] if _within(path, "~") else path)


def _real(path: str, real_paths: dict[str, str]) -> str:
    return real_paths.get(path) or posixpath.normpath(path)


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _visible(text: str) -> str:
    """Spells out the characters with which a terminal could be made to hide text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
