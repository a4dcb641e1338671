"""droid's requests to Foundry: permission to use tools, and answers to questions."""

import json
from contextlib import suppress

from msgspec import ValidationError, convert

from foundry.events.record import AnyEvent
from foundry.events.session import AgentAsked, PermissionRequested, RequestDecided
from foundry.events.values import Action
from foundry.harness.agent_output import bounded, patched_paths
from foundry.harness.droid import frames
from foundry.harness.jsonrpc import Json

NOBODY = "Nobody is available to answer. Use your own judgement."
# What a request leaves out is taken from its tool: the kind from the name, the details from the input.
_KINDS = {
    "Create": "create",
    "Edit": "edit",
    "MultiEdit": "edit",
    "ApplyPatch": "apply_patch",
    "Execute": "exec",
}
_DETAILS = {
    "file_path": "filePath",
    "command": "fullCommand",
    "riskLevel": "impactLevel",
    "input": "patchContent",
    "patch": "patchContent",
}


class Permission:
    """droid takes one answer for all the calls in a request."""

    CANCELLED: Json = {"selectedOption": "cancel"}

    def __init__(self, id: str, params: object) -> None:
        try:
            uses = convert(params, frames.PermissionRequest).tool_uses
        except ValidationError:
            uses = [params]
        self.tools: list[frames.ToolUse] = []
        actions = tuple(action for use in uses for action in self._read(use))
        self.events: list[AnyEvent] = [PermissionRequested(id, actions)]
        self._id = id

    def settle(self, decision: RequestDecided) -> Json | None:
        """The result for droid, if the decision is about this request."""
        if decision.id != self._id:
            return None
        return {"selectedOption": "proceed_once"} if decision.allowed else self.CANCELLED

    def _read(self, use: object) -> list[Action]:
        with suppress(ValidationError):
            confirmation = convert(use, frames.Confirmation)
            self.tools.append(confirmation.tool_use)
            if actions := _actions(confirmation):
                return actions
        # It could be anything, so it counts as risky.
        title = f"a call that Foundry cannot read: {json.dumps(use, ensure_ascii=False)}"
        return [Action("other", bounded(title), rated_high=True)]


class Questions:
    """Each question is put on its own, but droid takes the answers together."""

    CANCELLED: Json = {"cancelled": True, "answers": []}

    def __init__(self, id: str, params: object) -> None:
        questions = convert(params, frames.Questionnaire).questions
        self._questions = {f"{id}/{number}": question for number, question in enumerate(questions, 1)}
        self._answers: dict[str, str] = {}
        self.events: list[AnyEvent] = [
            AgentAsked(key, bounded(asked.question), asked.options) for key, asked in self._questions.items()
        ]

    def settle(self, decision: RequestDecided) -> Json | None:
        """The result for droid, if the decision answers the last open question."""
        if decision.id in self._questions:
            self._answers.setdefault(decision.id, _answer(decision))
        if len(self._answers) < len(self._questions):
            return None
        answers = [
            {"index": asked.index, "question": asked.question, "answer": self._answers[key]}
            for key, asked in self._questions.items()
        ]
        return {"answers": answers}


def _answer(decision: RequestDecided) -> str:
    if decision.allowed:
        return decision.reason or "Yes."
    return f"{NOBODY} ({decision.reason})" if decision.reason else NOBODY


def _actions(confirmation: frames.Confirmation) -> list[Action]:
    # Paths and commands stay whole: the policy must see all that it allows.
    tool = confirmation.tool_use
    implied = {detail: tool.input[name] for name, detail in _DETAILS.items() if name in tool.input}
    given = confirmation.details or {}
    details = implied | given
    match confirmation.confirmation_type or _KINDS.get(tool.name):
        case "edit" | "create":
            return [Action("write", convert(details, frames.FileDetails).file_path)]
        case "apply_patch":
            return [Action("write", path) for path in _patched(convert(details, frames.PatchDetails))]
        case "exec":
            command = convert(details, frames.ExecDetails)
            return [Action("command", command.full_command, rated_high=command.impact_level == "high")]
        case str(kind) if given:
            about = [given[key] for key in ("title", "target", "command", "reason") if given.get(key)]
            title = ": ".join(map(str, [tool.name, *about]))
            high = kind.endswith("_violation") or given.get("impactLevel") == "high"
            return [Action("other", bounded(title), rated_high=high)]
    return []


def _patched(patch: frames.PatchDetails) -> list[str]:
    if patch.files:
        paths = [path for file in patch.files for path in (file.file_path, file.move_to) if path]
    else:
        paths = patched_paths(patch.patch_content)
    return list(dict.fromkeys(filter(None, [patch.file_path, *paths])))
