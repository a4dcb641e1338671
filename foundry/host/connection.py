"""The pipes between a wire protocol and an agent's process."""

import contextlib
import math
from collections.abc import Sequence

import trio
from msgspec.structs import replace

from foundry.events.record import AnyEvent
from foundry.events.session import (
    AgentSpoke,
    RequestDecided,
    SessionOpened,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    UsageReported,
)
from foundry.harness.agent_output import bounded
from foundry.harness.jsonrpc import FrameTooLarge, LineBuffer, Refused
from foundry.harness.protocol import Image, Launch
from foundry.harness.refusals import PATIENCE_S
from foundry.host.processes import DRAIN_S, Processes
from foundry.system.process.children import Child
from foundry.system.process.jobs import Jobs
from foundry.system.process.output_file import OutputFile
from foundry.system.threads import in_thread

# Streamed text is joined for this long, so that a flood makes few events.
SPEECH_WINDOW_S = 0.5
GOODBYE_S = 0.5
CATCH_UP_S = 0.02
OPENING_S = 120
# A process that serves one turn is silent while it works, so its whole turn gets this many idle timeouts.
PATIENCE = 3
# A quiet build cannot be told from a call that hangs, so an open tool call gets this many idle timeouts.
CALL_PATIENCE = 10
STDERR_QUOTED = 1000
# Of a longer line of stderr, the wire may hear only the two ends.
STDERR_LINE = 16_384
# Past this, an agent that floods while a person is being asked is left to fill its pipe.
MOST_OVERHEARD = 10_000
# The programs that run an agent's commands. Its own process may be only an adapter or a launcher.
ENGINES = ("claude", "codex", "droid", "gemini", "opencode")


class Connection:
    """News that was read stays here until it is handed over, so a cancelled effect loses none.

    `address` is the round and turn of the latest prompt, to which the agent's spend belongs, however late.
    """

    def __init__(
        self, launch: Launch, child: Child, processes: Processes, stderr: OutputFile, idle_s: float
    ) -> None:
        self.address = (0, 0)
        self._wire = launch.wire
        self._child = child
        self._processes = processes
        self._stderr = stderr
        self._idle_s = idle_s
        self._opening_s = min(OPENING_S, idle_s)
        self._silent_at = trio.current_time() + self._opening_s
        # The open tool calls' titles by id. Their output does not put off `_overdue_at`, or a server would.
        self._calls: dict[str, str] = {}
        self._overdue_at = math.inf
        self._stall: Refused | None = None
        self._stalled_at = math.inf
        self._reading = trio.CancelScope()
        self._lines = LineBuffer()
        self._news: list[AnyEvent] = []
        self._speech: list[str] = []
        self._outbox, self._unsent = trio.open_memory_channel[bytes](math.inf)
        self._stderr_drained = trio.Event()
        self._opened = False
        self._gone = False
        self._jobs: Jobs | None = None
        self._flush()

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            for task in (self._write, self._drain_stderr, self._end_leftovers):
                nursery.start_soon(task)

    def prompt(self, text: str, images: Sequence[Image] = ()) -> str:
        """Returns the words as they were sent. A warning about the images is left for `listen`."""
        for warning in self._wire.prompt(text, images):
            self._note(warning)
        self._flush()
        return text

    async def watch_jobs(self) -> None:
        """For before a prompt. What the agent has started ahead of its first is its own."""
        self._jobs = self._jobs or await self._child.watch_jobs(ENGINES)

    async def end_jobs(self) -> list[int]:
        """Ends what the agent's commands left running. Returns the processes that could not be ended."""
        return await in_thread(self._jobs.end) if self._jobs else []

    def reply(self, decision: RequestDecided) -> None:
        self._wire.reply(decision)
        self._note_progress()
        self._flush()

    async def listen(self) -> list[AnyEvent]:
        """The next batch of news. If it ends the turn badly, the agent's processes are gone by then."""
        self._note_life()
        with trio.CancelScope() as window:
            while not self._news:
                if self._speech and window.deadline == math.inf:
                    window.relative_deadline = SPEECH_WINDOW_S
                await self._read()
        if any(isinstance(event, TurnEnded) and self._is_last(event) for event in self._news):
            await self.say_goodbye()
            await self._processes.end(self._child)
        self._keep_speech()
        news, self._news = self._news, []
        return news

    async def overhear_spend(self) -> list[AnyEvent]:
        """Waits for spend, however long. All other news, and a death, are left for `listen`."""
        while not (spend := self.take_unreported_spend()):
            full = self._gone or len(self._news) + len(self._speech) > MOST_OVERHEARD
            if full or not (chunk := await self._child.stdout.receive_some()):
                await trio.sleep_forever()
            self._fold(bytes(chunk))
        return spend

    async def catch_up(self) -> None:
        """Reads what the agent has said since its turn. A death is left for `listen`."""
        with trio.move_on_after(CATCH_UP_S):
            while not self._gone and (chunk := await self._child.stdout.receive_some()):
                self._fold(bytes(chunk))

    async def say_goodbye(self) -> None:
        """Gives the agent a moment to stop by itself, in which it may still report its spend."""
        if self._gone:
            return
        self._wire.close()
        self._flush()
        self._outbox.close()
        self._gone = True
        with trio.move_on_after(GOODBYE_S), contextlib.suppress(FrameTooLarge):
            async for chunk in self._child.stdout:
                for line in self._lines.feed(bytes(chunk)):
                    self._news += [e for e in self._wire.receive(line) if isinstance(e, UsageReported)]
                if self._wire.closed:
                    # Offline, droid takes five seconds more to exit, and does not hurry for SIGTERM.
                    await self._child.end()
                    return

    def take_unreported_spend(self) -> list[AnyEvent]:
        news, self._news = self._news, [e for e in self._news if not isinstance(e, UsageReported)]
        round, turn = self.address
        return [replace(event, round=round, turn=turn) for event in news if isinstance(event, UsageReported)]

    async def _read(self) -> None:
        chunk = None
        is_working = self._calls and not self._stall
        with (
            trio.move_on_at(
                self._overdue_at if is_working else min(self._silent_at, self._stalled_at)
            ) as timer,
            trio.CancelScope() as self._reading,
        ):
            chunk = await self._child.stdout.receive_some()
        if chunk:
            self._fold(bytes(chunk))
        elif chunk is not None:
            self._note(self._death(await self._exit_code()))
        elif timer.cancelled_caught and self._stall:
            self._take(self._wire.give_up())
            self._flush()
        elif timer.cancelled_caught and not self._news:
            self._note(self._silence() if self._opened else await self._no_session())

    def _note_life(self) -> None:
        """Only frames count, so an agent that prints "waiting for login" for ever is still found silent."""
        if self._opened:
            self._silent_at = trio.current_time() + self._idle_s

    def _note_progress(self) -> None:
        self._overdue_at = trio.current_time() + CALL_PATIENCE * self._idle_s

    def _is_last(self, ended: TurnEnded) -> bool:
        return ended.ending != "completed"

    def _silence(self) -> TurnEnded:
        if self._calls:
            detail = (
                f"a tool call did not return in {CALL_PATIENCE * self._idle_s:g} s, which is {CALL_PATIENCE} "
                f"times `idle_timeout`. If it needs longer, raise that.\n{[*self._calls.values()][-1]}"
            )
            return TurnEnded("silent", detail=detail)
        detail = f"the agent was silent for {self._idle_s:g} s. If it needs longer, raise `idle_timeout`."
        return TurnEnded("silent", detail=detail)

    async def _no_session(self) -> TurnEnded:
        await self._exit_code()  # Only then is its stderr whole.
        detail = f"no session opened in {self._opening_s:g} s. Check the harness's `protocol` and `command`."
        return TurnEnded("died", detail=self._with_stderr(detail), protocol_fault=True)

    def _death(self, exit_code: int | None) -> TurnEnded:
        how = f"on signal {-exit_code}" if exit_code and exit_code < 0 else f"with code {exit_code}"
        detail = self._with_stderr(f"the agent exited {how} before its turn was over")
        return TurnEnded("died", detail=detail, protocol_fault=not self._opened)

    def _with_stderr(self, detail: str) -> str:
        return f"{detail}\n{self._stderr.excerpt().strip()[-STDERR_QUOTED:]}".rstrip()

    def _fold(self, chunk: bytes) -> None:
        try:
            lines = self._lines.feed(chunk)
        except FrameTooLarge as error:
            self._gone = True
            self._note(TurnEnded("error", detail=str(error)))
            return
        for line in lines:
            if line.lstrip().startswith(b"{"):
                self._note_life()
            self._take(self._wire.receive(line))
        self._flush()

    def _take(self, events: list[AnyEvent]) -> None:
        for event in events:
            # The process is still talking, so what died is the understanding between the two.
            garbled = isinstance(event, TurnEnded) and event.ending == "died"
            self._note(replace(event, protocol_fault=True) if garbled else event)
        if (stall := self._wire.stall) is not self._stall:
            self._stall = stall
            self._stalled_at = trio.current_time() + PATIENCE_S if stall else math.inf

    def _overhear(self, line: bytes) -> None:
        stall, events = self._stall, self._wire.overhear(line)
        self._take(events)
        if events or stall is not self._stall:
            self._flush()
            self._reading.cancel()

    def _note(self, event: AnyEvent) -> None:
        self._opened |= isinstance(event, SessionOpened)
        if isinstance(event, ToolStarted):
            self._calls[event.id] = event.title or event.name
        elif isinstance(event, ToolFinished):
            self._calls.pop(event.id, None)
        elif isinstance(event, TurnEnded):
            self._calls.clear()
        if isinstance(event, ToolStarted | ToolFinished | AgentSpoke):
            self._note_progress()
        if isinstance(event, AgentSpoke):
            self._speech.append(event.text)
        else:
            self._keep_speech()
            self._news.append(event)

    def _keep_speech(self) -> None:
        if self._speech:
            self._news.append(AgentSpoke("".join(self._speech)))
            self._speech = []

    async def _exit_code(self) -> int | None:
        self._gone = True
        with trio.move_on_after(GOODBYE_S):
            await self._child.wait()
        exit_code = await self._child.end()
        with trio.move_on_after(DRAIN_S):
            await self._stderr_drained.wait()
        return exit_code

    def _flush(self) -> None:
        if not self._gone and (frames := self._wire.outgoing()):
            self._outbox.send_nowait(frames)

    async def _write(self) -> None:
        # A task of its own, since an agent may be blocked writing while a long prompt is being sent.
        # If the pipe breaks, the reader finds out why.
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for frames in self._unsent:
                await self._child.stdin.send_all(frames)
            await self._child.stdin.aclose()

    async def _drain_stderr(self) -> None:
        rest = b""
        with contextlib.closing(self._stderr), contextlib.suppress(trio.ClosedResourceError):
            async for chunk in self._child.stderr:
                self._stderr.write(bytes(chunk))
                *lines, rest = (rest[:STDERR_LINE] + chunk).split(b"\n")
                for line in lines:
                    self._overhear(line)
        self._stderr_drained.set()

    async def _end_leftovers(self) -> None:
        """A dead agent's children may hold its stdout, and then the reader would see no EOF."""
        await self._child.wait()
        await self._child.end()


class SingleTurnConnection(Connection):
    """To a process that serves one turn."""

    def __init__(
        self, launch: Launch, child: Child, processes: Processes, stderr: OutputFile, idle_s: float
    ) -> None:
        super().__init__(launch, child, processes, stderr, PATIENCE * idle_s)
        assert launch.single_turn
        self._preamble = launch.single_turn.preamble
        for event in launch.single_turn.opening:
            self._note(event)

    def prompt(self, text: str, images: Sequence[Image] = ()) -> str:
        sent = super().prompt(self._preamble + text, images)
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
