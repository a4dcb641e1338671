"""The connection to a process that serves one turn."""

from foundry.events.session import TurnEnded
from foundry.harness.agent_output import bounded
from foundry.harness.protocol import SingleTurn, Wire
from foundry.host.connection import STDERR_QUOTED, Connection
from foundry.host.processes import Processes
from foundry.system.process.children import Child
from foundry.system.process.output_file import OutputFile

# Such a process is silent while it works, so its whole turn gets this many idle timeouts.
PATIENCE = 3


class SingleTurnConnection(Connection):
    def __init__(
        self,
        wire: Wire,
        child: Child,
        processes: Processes,
        stderr: OutputFile,
        idle_s: float,
        turn: SingleTurn,
    ) -> None:
        super().__init__(wire, child, processes, stderr, PATIENCE * idle_s)
        self._preamble = turn.preamble
        for event in turn.opening:
            self._note(event)

    def prompt(self, text: str) -> str:
        sent = super().prompt(self._preamble + text)
        self._outbox.close()
        return sent

    def _is_last(self, ended: TurnEnded) -> bool:
        return True

    def _silence(self) -> TurnEnded:
        detail = (
            f"the agent gave no result in {self._idle_s:g} s, which is {PATIENCE} times `idle_timeout`. "
            "If it needs longer, raise that."
        )
        return TurnEnded("silent", detail=detail)

    def _death(self, exit_code: int | None) -> TurnEnded:
        words = self._stderr.excerpt().strip()
        if exit_code != 1 or not words:
            return super()._death(exit_code)
        # This is how it turns down a model or an option, which a second try would not change.
        return TurnEnded("error", detail=f"the agent gave no result: {bounded(words, STDERR_QUOTED)}")
