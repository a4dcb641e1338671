"""Plays the turn that a script has for one prompt."""

import os
import sys
from pathlib import Path

from foundry.errors import UsageError
from foundry.testing import steps
from foundry.testing.script import Answer, Prompt, PromptImage, StoredTurn, Transcript, load_script
from foundry.testing.sessions import SessionStore
from foundry.testing.stream import Interrupted, TurnStream
from foundry.testing.tools import Denied, Tools, execute_arguments


class ProviderFailed(Exception):
    """The arguments are the provider's message and droid's reason."""


class Player:
    def __init__(
        self,
        script: Path,
        store: SessionStore,
        stream: TurnStream,
        prompt: str,
        images: tuple[PromptImage, ...] = (),
    ) -> None:
        self._script = script
        self._store = store
        self._stream = stream
        self._session = stream.session
        self._prompt = prompt
        self._images = images
        self._tools = Tools(stream)
        self._agent = os.environ.get("FOUNDRY_AGENT")
        self._member = os.environ.get("FOUNDRY_SESSION", self._agent)
        self._transcript: Transcript | None = None

    def play(self) -> None:
        self._stream.begin(self._prompt)
        reason = "completed"
        try:
            self._play_turn(*self._choose_turn())
        except Interrupted:
            reason = "cancelled"
        except ProviderFailed as failure:
            message, reason = failure.args
            self._stream.error(message)
        except UsageError as error:
            reason = "error"
            self._stream.error(str(error))
        self._stream.end(reason)

    def _choose_turn(self) -> tuple[str, StoredTurn]:
        script, session = load_script(self._script), self._session
        if script.transcript:
            self._transcript = Transcript(script.transcript)
            system = session.settings.get("systemPrompt") or ""
            self._transcript.append(
                Prompt(
                    text=self._prompt,
                    agent=self._agent,
                    session=session.id,
                    system=system if isinstance(system, str) else system.get("append", ""),
                    model=session.settings["modelId"],
                    cwd=session.cwd,
                    pid=os.getpid(),
                    member=self._member,
                    images=self._images,
                )
            )
        key, turn = self._store.choose(script, session, self._prompt, self._member)
        session.last_turn = key
        session.prompts.append(self._prompt)
        self._store.save(session)
        return key, turn

    def _play_turn(self, key: str, turn: StoredTurn) -> None:
        try:
            for index, step in enumerate(turn.steps):
                self._stream.sleep(0)
                if not isinstance(step, steps.Fault):
                    self._take(step)
                elif self._strikes(key, turn, index, step):
                    self._fail(step)
            self._stream.reply()
        except Denied:
            pass  # droid ends such a turn as completed, with no reply.
        self._store.tally(key)

    def _strikes(self, key: str, turn: StoredTurn, index: int, fault: steps.Fault) -> bool:
        if fault.times is None:
            return True
        counter = f"{key}-{index}"
        left = fault.times - self._store.count(counter)
        self._store.tally(counter)
        if left == 1 and index == len(turn.steps) - 1:
            # The turn has nothing to offer beyond its fault, so the next prompt gets the next turn.
            self._store.tally(key)
            self._session.last_turn = None
            self._store.save(self._session)
        return left > 0

    def _fail(self, fault: steps.Fault) -> None:
        match fault:
            case steps.ProviderError():
                raise ProviderFailed(fault.message, fault.reason)
            case steps.Hang():
                self._stream.sleep(None)
            case steps.Die():
                self._stream.call_tool("Execute", execute_arguments(steps.Run("true")))
                print("The scripted agent died, as its script says.", file=sys.stderr, flush=True)
                os._exit(1)

    def _take(self, step: steps.Step) -> None:
        stream = self._stream
        match step:
            case steps.Say():
                stream.say(step.text)
            case steps.Write():
                self._tools.write(step)
            case steps.Read():
                self._tools.read(step)
            case steps.Run():
                self._tools.run(step)
            case steps.Ask():
                answer = self._tools.ask(step)
                if self._transcript:
                    self._transcript.append(Answer(step.question, answer, self._agent, self._session.id))
            case steps.Usage():
                stream.rate = step
            case steps.WaitFor():
                stream.wait_until(Path(self._session.cwd, step.path).exists)
            case steps.Pause():
                stream.sleep(step.seconds)
            case steps.Flood():
                for _ in range(step.frames):
                    stream.sleep(0)
                    stream.delta("word ")
            case steps.Raw():
                stream.wire.write_line(step.line)
