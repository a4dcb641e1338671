"""The scripted agent's tools: real effects, with droid's names, arguments and permission requests."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from foundry.testing.steps import Ask, Read, Run, Write
from foundry.testing.stream import CANCELLED, Interrupted, TurnStream
from foundry.testing.transport import Json

OPTIONS = [
    {"label": "Yes, allow", "value": "proceed_once"},
    {"label": "Yes, and always allow", "value": "proceed_always"},
    {"label": "No, cancel", "value": "cancel"},
]


class Denied(Exception):
    """The client refused a permission."""


class Tools:
    def __init__(self, stream: TurnStream) -> None:
        self._stream = stream
        self._cwd = Path(stream.session.cwd)

    def write(self, step: Write) -> None:
        path = self._cwd / step.path

        def create() -> tuple[str, bool]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(step.content.encode(errors="surrogateescape"))
            return json.dumps({"success": True, "file_path": str(path)}), False

        details = {"type": "create", "filePath": str(path), "fileName": path.name, "content": step.content}
        self._use("Create", {"file_path": str(path), "content": step.content}, create, details)

    def read(self, step: Read) -> None:
        path = self._cwd / step.path
        self._use("Read", {"file_path": str(path)}, lambda: (path.read_text("utf-8", "replace"), False))

    def run(self, step: Run) -> None:
        program = step.command.strip().partition(" ")[0]
        details = {
            "type": "exec",
            "fullCommand": step.command,
            "command": program,
            "extractedCommands": [program],
            "impactLevel": step.risk,
            "riskLevelReason": "scripted",
        }
        asked = details if step.asks else None
        self._use("Execute", execute_arguments(step), lambda: self._execute(step.command), asked)

    def ask(self, step: Ask) -> str | None:
        """The user's answer, or None if they declined."""
        heading = f"1. [question] {step.question}"
        lines = [heading, "[topic] Question", *(f"[option] {option}" for option in step.options)]
        use = self._stream.call_tool("AskUser", {"questionnaire": "\n".join(lines)})
        self._stream.tool_phase(use, "executing")
        question = {"index": 1, "topic": "Question", "question": step.question, "options": step.options}
        _, result = self._stream.request("droid.ask_user", {"toolCallId": use["id"], "questions": [question]})
        self._stream.report_usage()
        if result.get("cancelled") or not result.get("answers"):
            self._stream.tool_result(CANCELLED, failed=True)
            return None
        answer = str(result["answers"][0]["answer"])
        self._stream.tool_result(f"{heading}\n[answer] {answer}")
        return answer

    def _use(
        self, name: str, arguments: Json, act: Callable[[], tuple[str, bool]], details: Json | None = None
    ) -> None:
        """`act` returns the tool's output and whether it failed. `details` is what to ask permission for."""
        stream = self._stream
        use = stream.call_tool(name, arguments)
        asks = stream.session.settings["autonomyLevel"] == "off"
        permitted = self._permitted(use, details) if details and asks else True
        stream.report_usage()
        if not permitted:
            stream.tool_result(CANCELLED, failed=True)
            raise Denied
        stream.tool_phase(use, "executing")
        try:
            output, failed = act()
        except OSError as error:
            output, failed = f"Error: {error}", True
        stream.tool_result(output, failed=failed)

    def _permitted(self, use: Json, details: Json) -> bool:
        uses = [{"toolUse": use, "confirmationType": details["type"], "details": details}]
        request_id, result = self._stream.request(
            "droid.request_permission", {"toolUses": uses, "options": OPTIONS}
        )
        permitted = result.get("selectedOption") in ("proceed_once", "proceed_always")
        self._stream.wire.notify(
            "permission_resolved",
            requestId=request_id,
            toolUseIds=[use["id"]] if permitted else [],
            selectedOption=result["selectedOption"] if permitted else "cancel",
        )
        return permitted

    def _execute(self, command: str) -> tuple[str, bool]:
        # Output goes to a file, since a pipe would stay open in whatever the command leaves running.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                shell=True,
                cwd=self._cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                self._stream.wait_until(lambda: process.poll() is not None)
            except Interrupted:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise
            output.seek(0)
            text = output.read().decode(errors="replace")
        return f"{text}\n\n[Process exited with code {process.returncode}]", process.returncode != 0


def execute_arguments(step: Run) -> Json:
    return {"summary": "run", "command": step.command, "riskLevelReason": "scripted", "riskLevel": step.risk}
