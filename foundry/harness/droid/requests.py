"""What droid asks of Foundry: leave to use tools, and answers to questions."""

from msgspec import convert

from foundry.events.record import AnyEvent
from foundry.events.session import AgentAsked, PermissionRequested, RequestDecided
from foundry.events.values import Action
from foundry.harness.droid import frames as frames
from foundry.harness.framing import Json
from foundry.harness.text import bounded, patched_paths

NOBODY = "Nobody is available to answer. Use your own judgement."


class Permission:
    """droid takes one answer for all the calls in a request."""

    CANCELLED: Json = {"selectedOption": "cancel"}

    def __init__(self, id: str, params: object) -> None:
        confirmations = convert(params, frames.PermissionRequest).tool_uses
        actions = tuple(action for confirmation in confirmations for action in _actions(confirmation))
        self.tools = [confirmation.tool_use for confirmation in confirmations]
        self.events: list[AnyEvent] = [PermissionRequested(id, actions)]
        self._id = id

    def settle(self, decision: RequestDecided) -> Json | None:
        """The result for droid, if the decision is about this request."""
        if decision.id != self._id:
            return None
        return {"selectedOption": "proceed_once"} if decision.allowed else self.CANCELLED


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
    details = confirmation.details
    match confirmation.confirmation_type:
        case "edit" | "create":
            return [Action("write", convert(details, frames.FileDetails).file_path)]
        case "apply_patch":
            return [Action("write", path) for path in _patched(convert(details, frames.PatchDetails))]
        case "exec":
            command = convert(details, frames.ExecDetails)
            return [Action("command", command.full_command, rated_high=command.impact_level == "high")]
        case kind:
            about = [details[key] for key in ("title", "target", "command", "reason") if details.get(key)]
            title = ": ".join(map(str, [confirmation.tool_use.name, *about]))
            high = kind.endswith("_violation") or details.get("impactLevel") == "high"
            return [Action("other", bounded(title), rated_high=high)]


def _patched(patch: frames.PatchDetails) -> list[str]:
    if patch.files:
        paths = [path for file in patch.files for path in (file.file_path, file.move_to) if path]
    else:
        paths = patched_paths(patch.patch_content)
    return list(dict.fromkeys([patch.file_path, *paths]))
