"""A connection to droid. It opens or reloads a session, and runs one turn at a time.

Autonomy is always `off`: at any other level droid writes and pushes without asking.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import ValidationError, convert

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import RequestDecided, SessionOpened, TurnEnded, UsageReported
from foundry.events.values import Refusal
from foundry.harness.agent_output import bounded
from foundry.harness.droid import frames
from foundry.harness.droid.requests import Permission, Questions
from foundry.harness.droid.turn import DroidTurn, UsageMeter, is_custom
from foundry.harness.jsonrpc import METHOD_NOT_FOUND, Failing, Json, OnResponse, Refused, RpcWire
from foundry.harness.protocol import Image, SessionSetup, unseen_images
from foundry.harness.refusals import refusal_in

ENVELOPE = {"jsonrpc": "2.0", "factoryApiVersion": "1.0.0", "factoryProtocolVersion": "1.220.0"}
ASK_ABOUT_EVERYTHING = {"autonomyLevel": "off", "interactionMode": "auto"}
REQUESTS: dict[str, type[Permission | Questions]] = {
    "droid.request_permission": Permission,
    "droid.ask_user": Questions,
}
NOT_SIGNED_IN = -32001


class DroidWire(RpcWire):
    def __init__(self, name: str, setup: SessionSetup) -> None:
        super().__init__(name, ENVELOPE)
        self._setup = setup
        self._sent = 0
        self._awaited: dict[str, OnResponse] = {}
        self._asked: dict[str | int, Permission | Questions] = {}
        self._session_id = setup.session_id or ""
        self._model: str | None = None
        self._last_model: str | None = None
        self._models: list[frames.Model] = []
        self._meter = UsageMeter()
        self._turn: DroidTurn | None = None
        self._opening = True
        self._opened = False
        self._closing = False
        self.closed = False
        if setup.session_id:
            self._request("load_session", {"sessionId": setup.session_id}, self._on_loaded)
        else:
            self._start_session()

    def prompt(self, text: str, images: Sequence[Image] = ()) -> list[AnyEvent]:
        self._turn = DroidTurn(self._name, self._model, self._meter)
        message: Json = {"text": text}
        blind = any(model.no_image_support for model in self._models if model.id == self._model)
        if images and not blind:
            message["images"] = [
                {"type": "base64", "mediaType": image.media_type, "data": image.base64} for image in images
            ]
        self._request("add_user_message", message, self._on_prompted)
        # Asked second and never waited for, so that it cannot delay the turn.
        self._request("get_context_stats", {}, self._on_context)
        return [_blind(self._model)] if images and blind else []

    def reply(self, decision: RequestDecided) -> None:
        for id, request in self._asked.items():
            if result := request.settle(decision):
                if self._turn and result == Permission.CANCELLED:
                    self._turn.note_denial()
                self._send(type="response", id=id, result=result)
                del self._asked[id]
                return

    def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        if self._turn:
            self._request("interrupt_session", {})
        self._cancel_requests()
        self._request("close_session", {}, self._on_closed)

    def _on_closed(self, _: Json) -> list[AnyEvent]:
        # An interrupted turn may still report its spend.
        self.closed = self._turn is None
        return []

    def _dispatch(self, frame: Json) -> list[AnyEvent]:
        match frame:
            case {"method": "droid.session_notification"}:
                return self._on_notice(frame.get("params"))
            case {"method": str(method), "id": str() | int() as id}:
                return self._on_request(id, method, frame.get("params"))
            case {"id": str(id)} if id in self._awaited:
                return self._awaited.pop(id)(frame)
            case {"id": None, "error": error}:
                words = convert(error, frames.RequestError).message
                return self._fail("died", f"{self._name} could not read Foundry's request: {words}")
        return []

    # Opening

    def _start_session(self) -> None:
        setup = self._setup
        params: Json = {"machineId": "default", "cwd": setup.cwd, **self._settings(setup.model)}
        # droid refuses a blank addition.
        if setup.system.strip():
            params["systemPrompt"] = {"type": "preset", "preset": "droid", "append": setup.system}
        self._request("initialize_session", params, self._on_started)

    def _settings(self, model: str | None) -> Json:
        chosen = {"modelId": model, "reasoningEffort": self._setup.effort}
        return ASK_ABOUT_EVERYTHING | {name: value for name, value in chosen.items() if value}

    def _on_started(self, response: Json) -> list[AnyEvent]:
        started = convert(self._result(response, "open a session"), frames.Started)
        settings = started.settings or frames.Settings()
        self._models = started.available_models or []
        self._session_id, self._model = started.session_id, settings.model_id or self._setup.model
        events = _check_model(self._name, self._setup.model, settings.model_id, started.available_models)
        wanted, effort = self._setup.effort, settings.reasoning_effort
        if wanted and effort and effort != wanted:
            events.append(
                Warned(f"{self._model} does not offer effort {wanted}, so {self._name} uses {effort}.")
            )
        return [*events, self._open(reloaded=False)]

    def _on_loaded(self, response: Json) -> list[AnyEvent]:
        if self._closing:
            return self._fail("interrupted", "")
        if refusal := _passable_error(response):
            return self._start_afresh(refusal)
        loaded = convert(self._result(response, "reload the session") or {}, frames.Loaded)
        settings = loaded.settings or frames.Settings()
        self._models = loaded.available_models or []

        # droid goes on from its own total, even if it died before saving all that the log has.
        self._meter = UsageMeter(loaded.total or self._setup.counted)
        lost = UsageMeter(self._setup.counted).advance(self._meter.counted)
        previous = settings.model_id
        events: list[AnyEvent] = [UsageReported(lost, previous, recovered=True)] if lost else []

        # An update accepts any model unchecked, so a known model gives way only to a listed one.
        wanted = self._setup.model
        model = wanted if wanted in _offered(loaded.available_models) else previous
        try:
            events += _check_model(self._name, wanted, model, loaded.available_models)
        except Refused as unusable:
            return events + self._fail("error", str(unusable))
        self._model = model or wanted
        self._request(
            "update_session_settings", self._settings(self._model), partial(self._on_updated, settings)
        )
        return events

    def _on_updated(self, loaded: frames.Settings, response: Json) -> list[AnyEvent]:
        asks = loaded.autonomy_level == "off" and loaded.interaction_mode in (None, "auto")
        if (refusal := _passable_error(response)) is None:
            self._result(response, "set up the reloaded session")
        elif not asks or loaded.model_id != self._model:
            return self._start_afresh(refusal)
        return [self._open(reloaded=True)]

    def _start_afresh(self, refusal: frames.RequestError) -> list[AnyEvent]:
        self._meter = UsageMeter()
        self._start_session()
        warning = f"{self._name} could not reload session {self._session_id}, so the agent starts afresh"
        return [Warned(bounded(f"{warning}: {refusal.message}"))]

    def _open(self, reloaded: bool) -> SessionOpened:
        self._opening, self._opened = False, True
        return SessionOpened(self._session_id, self._model, reloaded)

    # Turns

    def _on_prompted(self, response: Json) -> list[AnyEvent]:
        self._result(response, "take the prompt")
        return []

    def _on_context(self, response: Json) -> list[AnyEvent]:
        with suppress(ValidationError):
            stats = convert(response.get("result"), frames.ContextStats)
            return self._turn.note_context(stats) if self._turn else []
        return []

    def _on_notice(self, params: object) -> list[AnyEvent]:
        # Until the session is open, its totals may hold spend that the log has.
        if not self._opened:
            return []
        notice = convert(params, frames.Notice)
        # A subagent's reply and ending are not this turn's, and its spend is in the inclusive totals.
        if (notice.session_id or notice.notification.get("sessionId")) not in (None, self._session_id):
            return []
        if self._turn is None:
            return self._late_spend(notice.notification)
        if notice.notification.get("type") != "agent_turn_completed":
            return self._turn.fold(notice.notification)
        events = self._turn.complete(convert(notice.notification, frames.TurnCompleted), self._closing)
        self._leave_turn(self._turn)
        return events

    def _late_spend(self, notification: Json) -> list[AnyEvent]:
        if notification.get("type") != "session_token_usage_changed":
            return []
        total = convert(notification, frames.Totals).total
        new = self._meter.advance(total) if total else None
        return [UsageReported(new, self._last_model, late_from=self._setup.agent)] if new else []

    def _on_request(self, id: str | int, method: str, params: object) -> list[AnyEvent]:
        kind = REQUESTS.get(method)
        if kind is None:
            self._send(type="response", id=id, error={"code": METHOD_NOT_FOUND, "message": "Unknown method"})
            return []
        if self._turn is None or self._closing:
            self._send(type="response", id=id, result=kind.CANCELLED)
            return []
        if id in self._asked:
            return []
        request = self._asked[id] = kind(str(id), params)
        started = self._turn.start_tools(request.tools) if isinstance(request, Permission) else []
        return started + request.events

    def _fail(self, ending: Failing, detail: str, refusal: Refusal | None = None) -> list[AnyEvent]:
        self._awaited.clear()
        if self._opening:
            self._opening = False
            return [TurnEnded(ending, detail=bounded(detail), refusal=refusal)]
        if self._turn is None:
            return []
        events = self._turn.end(ending, detail, refusal)
        if ending == "died" or refusal:
            # droid may still be at work, with nobody following it.
            self._request("interrupt_session", {})
        self._leave_turn(self._turn)
        return events

    def _leave_turn(self, turn: DroidTurn) -> None:
        self._last_model = turn.model
        self._turn = None
        self._cancel_requests()

    def _cancel_requests(self) -> None:
        for id, request in self._asked.items():
            self._send(type="response", id=id, result=request.CANCELLED)
        self._asked.clear()

    def _request(self, method: str, params: Json, on_response: OnResponse | None = None) -> None:
        self._sent += 1
        id = str(self._sent)
        if on_response:
            self._awaited[id] = on_response
        self._send(type="request", id=id, method=f"droid.{method}", params=params)

    def _result(self, response: Json, purpose: str) -> object:
        if error := response.get("error"):
            failure = convert(error, frames.RequestError)
            refusal = refusal_in(failure.message, known="auth" if failure.code == NOT_SIGNED_IN else None)
            raise Refused(f"{self._name} refused to {purpose}: {failure.message}", refusal)
        return response.get("result")


def _passable_error(response: Json) -> frames.RequestError | None:
    """The response's refusal, if a fresh session could get past it."""
    refusal = convert(response.get("error") or None, frames.RequestError | None)
    return refusal if refusal and refusal.code != NOT_SIGNED_IN else None


def _blind(model: str | None) -> Warned:
    fix = "Choose a model that does."
    if is_custom(model):
        fix = 'If it does, add "noImageSupport": false to its entry in ~/.factory/settings.json.'
    return unseen_images(model, fix)


def _offered(models: list[frames.Model] | None) -> list[str]:
    return [model.id for model in models or [] if not model.disabled]


def _check_model(
    name: str, wanted: str | None, actual: str | None, models: list[frames.Model] | None
) -> list[AnyEvent]:
    """droid silently replaces a model that it does not know.

    For a custom one that is refused, as the code would go to a provider that the user did not choose.
    """
    if wanted and actual is None:
        unknown = f"{name} does not say whether it runs the model {wanted}."
        if is_custom(wanted):
            raise Refused(f"{unknown} Have it report `settings.modelId`, or name no model.")
        return [Warned(unknown)]
    wanted = wanted or actual
    unlisted = models is not None and wanted not in _offered(models)
    if is_custom(wanted) and (unlisted or wanted != actual):
        known = ", ".join(filter(is_custom, _offered(models))) or "none"
        raise Refused(
            f"{name} does not offer the model {wanted}. Add it to customModels in ~/.factory/settings.json, "
            f"or choose another (custom models there: {known})."
        )
    if wanted != actual:
        return [Warned(f"{name} does not offer the model {wanted}, so {actual} runs in its place.")]
    return []
