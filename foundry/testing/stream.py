"""The frames of one turn, in the order and shape in which droid sends them."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from foundry.testing.sessions import Session, SessionStore
from foundry.testing.steps import Usage
from foundry.testing.transport import Json, Wire, new_id, no_tokens, tokens

CANCELLED = "Error: Tool execution cancelled by user"
POLL_S = 0.005


class Interrupted(Exception):
    """The client interrupted the turn."""


class TurnStream:
    """`rate` is what the next model call bills."""

    def __init__(
        self, wire: Wire, store: SessionStore, session: Session, interrupt: threading.Event, request_id: str
    ) -> None:
        self.wire = wire
        self.session = session
        self.interrupt = interrupt
        self.rate = Usage(input_tokens=100, output_tokens=7)
        self._store = store
        self._request_id = request_id
        self._turn_id = new_id()
        self._began = time.monotonic()
        self._spent = no_tokens()
        self._message_id = new_id()
        self._text = ""
        self._open_tool: str | None = None

    def begin(self, prompt: str) -> None:
        self._notify("droid_working_state_changed", newState="streaming_assistant_message")
        message = self._remember(self._turn_id, "user", [{"type": "text", "text": prompt}])
        self._notify("create_message", message=message, requestId=self._request_id)

    def say(self, text: str) -> None:
        delta = f"\n\n{text}" if self._text else text
        self._text += delta
        self.delta(delta)

    def delta(self, text: str) -> None:
        self._notify("assistant_text_delta", messageId=self._message_id, blockIndex=0, textDelta=text)

    def call_tool(self, name: str, arguments: Json) -> Json:
        """One model call that ends in a tool use, which is announced again as each argument arrives."""
        self._open_tool = f"call_{new_id()[:8]}"
        use: Json = {"type": "tool_use", "id": self._open_tool, "name": name}
        for known in range(len(arguments) + 1):
            use["input"] = dict(list(arguments.items())[:known])
            self.wire.notify("tool_call", toolUse=use)
        self._end_model_call([use])
        self.tool_phase(use, "queued")
        return use

    def tool_phase(self, use: Json, phase: str) -> None:
        self._notify("tool_execution_phase_changed", toolUseId=use["id"], toolName=use["name"], phase=phase)

    def tool_result(self, content: str, *, failed: bool = False, times: int = 1) -> None:
        result = {"toolUseId": self._open_tool, "messageId": new_id(), "content": content, "isError": failed}
        for _ in range(times):
            self._notify("tool_result", **result)
        self._open_tool = None

    def reply(self) -> None:
        self._end_model_call([])
        self.report_usage()

    def report_usage(self) -> None:
        last_call = tokens(self.rate)
        self.wire.notify(
            "session_token_usage_changed",
            sessionId=self.session.id,
            tokenUsage=self.session.tokens,
            inclusiveTokenUsage=self.session.tokens,
            lastCallTokenUsage={
                key: last_call[key] for key in ("inputTokens", "outputTokens", "cacheReadTokens")
            },
        )

    def error(self, message: str) -> None:
        self._notify(
            "error",
            message=message,
            errorType="Error",
            timestamp=datetime.now(UTC).isoformat(),
            error={"name": "Error", "message": message},
        )
        notice = self._remember(new_id(), "system", [{"type": "text", "text": message}])
        self._notify("create_message", message=notice | {"visibility": "user_only"})

    def end(self, reason: str) -> None:
        if self._open_tool:
            self.tool_result(CANCELLED, failed=True, times=2)
        self._notify(
            "agent_turn_completed",
            reason=reason,
            turnId=self._turn_id,
            tokenUsage=self._spent,
            cumulativeTokenUsage=self.session.tokens,
            childTokenUsage=no_tokens(),
            cumulativeChildTokenUsage=no_tokens(),
            durationMs=round(1000 * (time.monotonic() - self._began)),
        )
        self._notify("droid_working_state_changed", newState="idle")

    def request(self, method: str, params: Json) -> tuple[str, Json]:
        """Asks the client, and returns the request's id and its result (empty after an error response)."""
        request_id = self.wire.request(method, params)
        self.wait_until(lambda: request_id in self.wire.responses)
        return request_id, self.wire.responses.pop(request_id).get("result") or {}

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.sleep(POLL_S)

    def sleep(self, seconds: float | None) -> None:
        if self.interrupt.wait(seconds):
            raise Interrupted

    def _end_model_call(self, uses: list[Json]) -> None:
        """Bills the call and saves the session, so a reload knows of spend that was never reported."""
        billed = tokens(self.rate)
        self._spent = {key: count + billed[key] for key, count in self._spent.items()}
        self.session.tokens = {key: count + billed[key] for key, count in self.session.tokens.items()}
        content = uses
        if self._text:
            self._notify("assistant_text_complete", messageId=self._message_id, blockIndex=0)
            content = [{"type": "text", "text": self._text}, *uses]
        if content:
            model = self.session.settings["modelId"]
            message = self._remember(self._message_id, "assistant", content, modelId=model)
            self._notify("create_message", message=message)
        else:
            self._store.save(self.session)
        self._message_id, self._text = new_id(), ""

    def _remember(self, message_id: str, role: str, content: list[Json], **more: object) -> Json:
        now = round(1000 * time.time())
        messages = self.session.messages
        message = {"id": message_id, "role": role, "content": content, "createdAt": now, "updatedAt": now}
        messages.append(message | {"parentId": messages[-1]["id"] if messages else "root", **more})
        self._store.save(self.session)
        return messages[-1]

    def _notify(self, kind: str, /, **fields: object) -> None:
        self.wire.notify(kind, self.session.id, **fields)
