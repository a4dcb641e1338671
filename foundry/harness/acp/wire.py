"""An ACP connection. It opens a session, and then runs one turn at a time."""

from collections.abc import Sequence
from functools import partial

from msgspec import ValidationError, convert

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import PermissionRequested, RequestDecided, SessionOpened, TurnEnded
from foundry.events.values import Refusal
from foundry.harness.acp import frames
from foundry.harness.acp.failures import claude_setback
from foundry.harness.acp.opening import Opening, Request, Steps
from foundry.harness.acp.turn import AcpTurn, CostMeter
from foundry.harness.agent_output import bounded
from foundry.harness.jsonrpc import METHOD_NOT_FOUND, Failing, Json, OnResponse, Refused, RpcWire
from foundry.harness.protocol import Image, SessionSetup, unseen_images

INVALID_PARAMS = -32602
# Codex turns down the whole prompt, with these words.
NO_IMAGES = "does not support image input"
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class AcpWire(RpcWire):
    # The protocol has no confirmation that every agent gives. They exit when their input ends.
    closed = False

    def __init__(
        self, name: str, session: Opening, setup: SessionSetup, blind_models: dict[str, str]
    ) -> None:
        super().__init__(name, {"jsonrpc": "2.0"})
        self._reloading = bool(setup.session_id)
        self._blind_models = blind_models
        self._sent = 0
        self._awaited: dict[int, OnResponse] = {}
        # By the id that events give it: the agent's own id, and its options by kind.
        self._asked: dict[str, tuple[str | int, dict[str, str]]] = {}
        self._cost = CostMeter(setup.counted.usd or 0)
        self._turn: AcpTurn | None = None
        self._closing = False
        self._session = session
        steps = self._session.steps()
        self._opening: Steps[None] | None = steps
        self._request(next(steps), self._on_step)

    @property
    def stall(self) -> Refused | None:
        return self._turn.stall if self._turn else None

    def overhear(self, line: bytes) -> list[AnyEvent]:
        session = self._session
        setback = session.dialect.setback_in_log(line.decode(errors="replace"), session.session_id)
        try:
            if setback and self._turn:
                self._turn.note_setback(setback)
        except Refused as refused:
            return self._fail("error", str(refused), refused.refusal)
        return []

    def prompt(self, text: str, images: Sequence[Image] = ()) -> list[AnyEvent]:
        session = self._session
        # Agents take a prompt that starts with a slash for one of their own commands.
        lead = session.preamble or ("Your task:" if text.lstrip().startswith("/") else "")
        session.preamble = ""
        self._turn = AcpTurn(self._name, session.dialect, session.model, self._cost)
        text = f"{lead}\n\n{text}" if lead else text
        if images and session.takes_images:
            self._send_prompt(session.prompt_request(text, images), partial(self._on_shown, text))
            fix = self._blind_models.get(session.model or "")
            return [unseen_images(session.model, fix)] if fix else []
        self._send_prompt(session.prompt_request(text), self._on_result)
        return [unseen_images(self._name, "Choose a harness that does.")] if images else []

    def reply(self, decision: RequestDecided) -> None:
        if self._turn is None or decision.id not in self._asked:
            return
        id, options = self._asked.pop(decision.id)
        # Never "always": the agent would stop asking, and may save that in the repository.
        if not (decision.allowed and "allow_once" in options):
            self._turn.note_denial()
        chosen = options.get("allow_once" if decision.allowed else "reject_once")
        selected = {"outcome": {"outcome": "selected", "optionId": chosen}}
        self._send(id=id, result=CANCELLED if chosen is None else selected)

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._cancel()

    def _dispatch(self, frame: Json) -> list[AnyEvent]:
        # Both sides number their requests, so only the lack of a method marks a response.
        match frame:
            case {"method": "session/request_permission", "id": str() | int() as id}:
                return self._on_permission(id, frame.get("params"))
            case {"method": _, "id": str() | int() as id}:
                self._send(id=id, error={"code": METHOD_NOT_FOUND, "message": "Method not found"})
            case {"method": "session/update", "params": {"update": dict(update)} as params}:
                # A subagent has a session of its own, and its words are not this turn's.
                if self._opening or params.get("sessionId") in (None, self._session.session_id):
                    return self._on_update(update)
            case {"method": "_claude/sdkMessage", "params": {"message": dict(result)}} if self._opening:
                self._cost.restart(result.get("total_cost_usd"))
            case {"method": "_claude/sdkMessage", "params": {"message": dict(message)}} if self._turn:
                if setback := claude_setback(message):
                    self._turn.note_setback(setback)
            case {"method": "quota/status_update", "params": {"pools": pools}} if self._turn:
                self._turn.note_meters(pools)
            case {"method": _}:
                pass
            case {"id": int(id)} if id in self._awaited:
                return self._awaited.pop(id)(frame)
            case {"id": None, "error": error}:
                words = convert(error, frames.Failure).words
                return self._fail("died", f"{self._name} could not read Foundry's request: {words}")
        return []

    def _on_step(self, response: Json) -> list[AnyEvent]:
        if self._closing or self._opening is None:
            return self._fail("interrupted", "")
        try:
            self._request(self._opening.send(response), self._on_step)
        except StopIteration:
            session = self._session
            if not session.reloaded:
                self._cost.restart(0)
            return self._leave_opening(SessionOpened(session.session_id, session.model, session.reloaded))
        return []

    def _leave_opening(self, last: SessionOpened | TurnEnded) -> list[AnyEvent]:
        self._opening = None
        return [*self._session.warnings, last]

    def _on_update(self, update: Json) -> list[AnyEvent]:
        # While reloading, updates are history that the log has, or about settings that are still to be made.
        if self._opening and self._reloading:
            return []
        match update:
            case {"sessionUpdate": "notice", "severity": "warning" | "error", "title": str(title)}:
                words = bounded(f"{title} {update.get('description') or ''}".strip())
                if self._turn and update["severity"] == "error":
                    self._turn.complaint = words
                return [Warned(f"{self._name}: {words}")]
            case {"sessionUpdate": "current_mode_update", "currentModeId": str(mode)} if not self._opening:
                if self._session.mode not in (None, mode) and not self._closing:
                    self._request(self._session.mode_request(), self._on_mode_restored)
                    return [Warned(bounded(f"{self._name} went into mode {mode}, and was told to leave it."))]
        return self._turn.fold(update) if self._turn else []

    def _on_mode_restored(self, response: Json) -> list[AnyEvent]:
        if response.get("error"):
            raise Refused(f"{self._name} left the mode in which it asks, and refused to return to it.")
        return []

    def _on_permission(self, id: str | int, params: object) -> list[AnyEvent]:
        if self._turn is None or self._closing:
            self._send(id=id, result=CANCELLED)
            return []
        if str(id) in self._asked:
            return []
        try:
            request = convert(params, frames.PermissionRequest)
        except ValidationError as fault:
            self._send(id=id, error={"code": INVALID_PARAMS, "message": str(fault)})
            raise
        # Of several options of a kind, the first is the plainest.
        options = {option.kind: option.option_id for option in reversed(request.options)}
        self._asked[str(id)] = id, options
        events, actions = self._turn.ask(request.tool_call)
        if "allow_once" not in options:
            events.append(Warned(f"{self._name} offered no way to allow a call just once, so it cannot run."))
        return [*events, PermissionRequested(str(id), actions)]

    def _send_prompt(self, prompt: Request, on_response: OnResponse) -> None:
        """Some agents open a session for anyone, and ask for a sign-in only now."""

        def answered(response: Json) -> list[AnyEvent]:
            request = None if self._closing else self._session.sign_in_request(response)
            if request is None:
                return on_response(response)
            self._request(request, partial(signed_in, response))
            return []

        def signed_in(refusal: Json, response: Json) -> list[AnyEvent]:
            if self._closing or response.get("error"):
                return answered(refusal)
            self._request(prompt, answered)
            return []

        self._request(prompt, answered)

    def _on_shown(self, text: str, response: Json) -> list[AnyEvent]:
        if self._closing or NO_IMAGES not in str(frames.dig(response, "error", "data")):
            return self._on_result(response)
        self._request(self._session.prompt_request(text), self._on_result)
        return [unseen_images(self._session.model, "Choose a model that does.")]

    def _on_result(self, response: Json) -> list[AnyEvent]:
        if self._turn is None:
            return []
        events = self._turn.complete(response, self._closing)
        ran, expected = self._turn.model, self._session.expected_model
        if ran and expected and expected not in ran and ran != self._session.model:
            events.insert(0, Warned(bounded(f"{self._name} answered with {ran} in place of {expected}.")))
        self._session.model, self._turn = ran, None
        self._cancel()
        return events

    def _fail(self, ending: Failing, detail: str, refusal: Refusal | None = None) -> list[AnyEvent]:
        self._awaited.clear()
        if self._opening:
            return self._leave_opening(TurnEnded(ending, detail=bounded(detail, 5000), refusal=refusal))
        events = self._turn.end(ending, detail, refusal) if self._turn else []
        self._cancel()
        self._turn = None
        return events

    def _cancel(self) -> None:
        if self._turn:
            self._send(method="session/cancel", params={"sessionId": self._session.session_id})
        for id, _ in self._asked.values():
            self._send(id=id, result=CANCELLED)
        self._asked.clear()

    def _request(self, request: Request, on_response: OnResponse) -> None:
        self._sent += 1
        self._awaited[self._sent] = on_response
        self._send(id=self._sent, method=request[0], params=request[1])
