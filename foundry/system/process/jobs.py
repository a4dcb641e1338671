"""Telling an agent's background jobs from the processes that it needs.

Agents run each command in a session of its own, so that they can end it whole. Their own parts and
their stdio servers stay in the agent's session, or read a pipe from it. So a job is a process that the
agent detached, or an orphan, with everything below it. What a server starts is the server's business.
"""

from collections.abc import Collection
from pathlib import PurePath

from foundry.system.process import tree


class Jobs:
    """The jobs that the agent with `pid` starts from now on. These calls block.

    `engines` name the programs that run commands for an agent, where an adapter or launcher starts them.
    `mark` is given where no keeper adopts orphans.
    """

    def __init__(self, pid: int, identity: str, mark: str | None, engines: Collection[str]) -> None:
        self._pid = pid
        self._identity = identity
        self._engines = frozenset(engines)
        self._family = tree.Family(pid, identity, mark, session=pid) if mark else None
        self._older = {(process.pid, process.identity) for process in tree.living().values()}
        self._found: set[tuple[int, str]] = set()

    def end(self) -> list[int]:
        """Returns those that could not be ended."""
        return tree.end_all(lambda: self._find() or None)

    def _find(self) -> list[int]:
        table = tree.living()
        agent = table.get(self._pid)
        if not agent or agent.identity != self._identity:
            return []  # Its keeper ends the rest.
        kin = self._family.members() if self._family else tree.with_descendants({agent.parent}, table)[1:]
        members = {pid: table[pid] for pid in kin if pid in table}
        tops = {pid for pid, process in members.items() if self._is_job(process, members)}
        jobs = tree.with_descendants(tops, members)
        # A job's child that outlives it is still a job, whatever it looks like by then.
        self._found.update((pid, members[pid].identity) for pid in jobs)
        return jobs

    def _is_job(self, process: tree.Process, members: dict[int, tree.Process]) -> bool:
        if (process.pid, process.identity) in self._found:
            return True
        if (process.pid, process.identity) in self._older:
            return False
        if parent := members.get(process.parent):
            detached = process.session != parent.session
            return detached and not self._is_spoken_to(process) and self._runs_commands(parent)
        # An orphan in the agent's session may be a server's, if there is one. Otherwise a command left it.
        return process.session != self._pid or not any(
            other.session == self._pid and self._is_spoken_to(other) for other in members.values()
        )

    def _is_spoken_to(self, process: tree.Process) -> bool:
        return tree.input_pipe(process.pid) not in (None, tree.input_pipe(self._pid))

    def _runs_commands(self, process: tree.Process) -> bool:
        """The agent does, behind any wrapper that hands it our pipe, and so does an engine."""
        pipe = tree.input_pipe(process.pid)
        if process.pid == self._pid or (pipe and pipe == tree.input_pipe(self._pid)):
            return True
        return not self._engines.isdisjoint(_program_names(process.pid))


def _program_names(pid: int) -> list[str]:
    """The program's, and the script's in case that is an interpreter."""
    import psutil  # Slow to import, and only needed once something has been detached.

    try:
        words = psutil.Process(pid).cmdline()
    except psutil.Error:
        return []
    return [PurePath(word).stem for word in words if not word.startswith("-")][:2]
