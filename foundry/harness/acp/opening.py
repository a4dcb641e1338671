"""The ACP handshake, which ends in a session that runs the right model and asks before it acts.

Each step yields a request, as its method and params, and is sent the response.
"""

from collections.abc import Generator, Sequence
from importlib.metadata import version
from typing import Any, TypeVar

from msgspec import convert

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.harness.acp import frames
from foundry.harness.acp.dialects import SIGN_IN_CODES, UNKNOWN, Dialect, dialect_of, explain
from foundry.harness.acp.failures import refusal_of
from foundry.harness.acp.sign_in import SignIn
from foundry.harness.agent_output import bounded
from foundry.harness.jsonrpc import Json, Refused
from foundry.harness.protocol import Image, SessionSetup

PROTOCOL_VERSION = 1
# With `notices`, an agent keeps its own remarks out of the model's reply.
_CAPABILITIES = {
    "fs": {"readTextFile": False, "writeTextFile": False},
    "terminal": False,
    "session": {"notices": {}},
}

T = TypeVar("T")
Request = tuple[str, Json]
Steps = Generator[Request, Json, T]


class Opening:
    """Once `steps` has run out, the attributes describe the session."""

    def __init__(
        self, name: str, dialect: Dialect, setup: SessionSetup, writable: list[str], sign_in: SignIn
    ) -> None:
        self.dialect = dialect
        self.session_id = ""
        self.reloaded = False
        self.takes_images = False
        self.model: str | None = None
        # Set where only a turn can show that the chosen model runs.
        self.expected_model: str | None = None
        self.mode: str | None = None
        # The system prompt, if the first prompt has to carry it.
        self.preamble = ""
        self.warnings: list[AnyEvent] = []
        self._name = name
        self._setup = setup
        self._writable = writable
        self._sign_in = sign_in
        self._session = frames.Session()

    def steps(self) -> Steps[None]:
        capabilities = yield from self._initialize()
        self.takes_images = frames.dig(capabilities, "promptCapabilities", "image") is True
        yield from self._open(capabilities)
        # The efforts and modes on offer depend on the model.
        yield from self._choose_model()
        yield from self._choose_effort()
        yield from self._choose_mode()
        if self.reloaded and self._setup.counted.usd and self.dialect.cost_command:
            yield self.prompt_request(self.dialect.cost_command)

    def prompt_request(self, text: str, images: Sequence[Image] = ()) -> Request:
        blocks = [{"type": "image", "mimeType": image.media_type, "data": image.base64} for image in images]
        prompt = [{"type": "text", "text": text}, *blocks]
        return "session/prompt", {"sessionId": self.session_id, "prompt": prompt}

    def mode_request(self) -> Request:
        if (option := self._option("mode")) and not self._session.modes:
            return self._option_request(option, self.mode)
        return "session/set_mode", {"sessionId": self.session_id, "modeId": self.mode}

    def sign_in_request(self, response: Json) -> Request | None:
        return self._sign_in.next_request(response, self.dialect)

    def _signed_in(self, method: str, params: Json) -> Steps[Json]:
        """The response to a request, which is made again if the agent wants a sign-in and can have one."""
        response = yield method, params
        while request := self.sign_in_request(response):
            if not _failure((yield request)):
                response = yield method, params
        return response

    def _initialize(self) -> Steps[Json]:
        params = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": _CAPABILITIES,
            "clientInfo": {"name": "foundry", "version": version("foundry-pipelines")},
        }
        agent = convert(self._result((yield "initialize", params), "start"), frames.Initialized)
        if agent.protocol_version != PROTOCOL_VERSION:
            raise Refused(
                f"{self._name} speaks version {agent.protocol_version} of the Agent Client Protocol, and "
                f"Foundry version {PROTOCOL_VERSION}. Install a release of the agent that speaks it too."
            )
        self.dialect = dialect_of(str(frames.dig(agent.agent_info, "name")), self.dialect)
        self._sign_in.offer(agent.auth_methods)
        return agent.agent_capabilities or {}

    def _open(self, capabilities: Json) -> Steps[None]:
        setup = self._setup
        params: Json = {"cwd": setup.cwd, "mcpServers": []}
        if self.dialect.session_meta:
            params["_meta"] = self.dialect.session_meta(self._writable)
        advice = self.dialect.confined_advice if setup.confined else self.dialect.advice
        system = f"{setup.system}\n\n{advice}".strip()
        if system and frames.dig(capabilities, "sessionCapabilities", "systemPrompt") is not None:
            params["systemPrompt"] = {"mode": "append", "content": [{"type": "text", "text": system}]}
            system = ""
        if setup.session_id:
            yield from self._reload(setup.session_id, capabilities, params)
        if not self.reloaded:
            result = self._result((yield from self._signed_in("session/new", params)), "open a session")
            self._session = convert(result, frames.Session)
            self.session_id = convert(self._session.session_id, str)
        # With no spend on record, the first prompt may never have reached the session.
        self.preamble = "" if self.reloaded and setup.counted.tokens else system

    def _reload(self, id: str, capabilities: Json, params: Json) -> Steps[None]:
        can_load = capabilities.get("loadSession")
        if not can_load and frames.dig(capabilities, "sessionCapabilities", "resume") is None:
            self._warn("cannot reload a session, so the agent starts afresh.")
            return
        method = "session/load" if can_load else "session/resume"
        response = yield from self._signed_in(method, params | {"sessionId": id})
        if (failure := _failure(response)) and failure.code not in SIGN_IN_CODES:
            self._warn(f"could not reload session {id}, so the agent starts afresh: {failure.words}")
            return
        self._session = convert(self._result(response, "reload the session"), frames.Session)
        self.session_id, self.reloaded = id, True

    def _choose_model(self) -> Steps[None]:
        wanted, models = self._setup.model, self._session.models
        if option := self._option("model"):
            self.model = str(option.current_value)
            if wanted and wanted != self.model:
                response = yield self._option_request(option, wanted)
                self._update(response, f"use the model {wanted} (it lists {', '.join(option.values)})")
                self.model = self._current("model", response) or wanted
                if self.model != wanted:
                    self._warn(f"took the model {wanted} to mean {self.model}.")
                elif wanted not in option.values:
                    self._warn(f"does not list the model {wanted}, and tries it as it is.")
        elif models:
            # Gemini CLI lists only some of its models, takes any name, and may fall back to another.
            self.model = wanted or models.current_model_id
            self.expected_model = None if self.model.startswith("auto") else wanted
            if self.model != models.current_model_id:
                listed = [model.model_id for model in models.available_models]
                response = yield "session/set_model", {"sessionId": self.session_id, "modelId": wanted}
                self._result(response, f"use the model {wanted} (it lists {', '.join(listed)})")
        elif wanted:
            self._warn(f"offers no choice of model, so its own runs in place of {wanted}.")

    def _choose_effort(self) -> Steps[None]:
        wanted, option = self._setup.effort, self._option("thought_level")
        if wanted and option and wanted in option.values:
            self._update((yield self._option_request(option, wanted)), f"use effort {wanted}")
        elif wanted:
            self._warn(f"does not offer effort {wanted} for this model, so it uses its own.")

    def _choose_mode(self) -> Steps[None]:
        if modes := self._session.modes:
            offered = [mode.id for mode in modes.available_modes]
        else:
            offered = option.values if (option := self._option("mode")) else []
        self.mode = next((mode for mode in self.dialect.asking_modes if mode in offered), None)
        if self.mode:
            response = yield self.mode_request()
            self._update(response, f"enter mode {self.mode}, in which it asks before it acts")
            if (current := self._current("mode", response)) not in (None, self.mode):
                raise Refused(f"{self._name} stays in mode {current}, in which it may act unasked.")
        elif offered and self.dialect is not UNKNOWN:
            raise Refused(
                f"{self._name} does not offer mode {self.dialect.asking_modes[0]}, in which it asks before "
                f"it acts (it offers {', '.join(offered)}). Allow that mode in the agent's settings."
            )
        elif offered or self.dialect is not UNKNOWN:
            self._warn("has no mode in which Foundry knows it to ask, so it may act without permission.")

    def _option(self, category: str) -> frames.Option | None:
        options = self._session.config_options or []
        return next((option for option in options if (option.category or option.id) == category), None)

    def _option_request(self, option: frames.Option, value: str | None) -> Request:
        params = {"sessionId": self.session_id, "configId": option.id, "value": value}
        return "session/set_config_option", params

    def _update(self, response: Json, purpose: str) -> None:
        if options := convert(self._result(response, purpose), frames.Session).config_options:
            self._session.config_options = options

    def _current(self, category: str, response: Json) -> str | None:
        """The option's value, if the response told it."""
        option = self._option(category) if frames.dig(response, "result", "configOptions") else None
        return str(option.current_value) if option else None

    def _result(self, response: Json, purpose: str) -> Any:
        if failure := _failure(response):
            detail = f"{self._name} refused to {purpose}: {failure.words}"
            refusal = refusal_of(failure)
            raise Refused(explain(detail, self.dialect, refusal), refusal)
        return response.get("result") or {}

    def _warn(self, words: str) -> None:
        self.warnings.append(Warned(bounded(f"{self._name} {words}")))


def _failure(response: Json) -> frames.Failure | None:
    return convert(error, frames.Failure) if (error := response.get("error")) else None
