"""Which parts of an agent's news are masked before they are stored."""

from msgspec.structs import replace

from foundry.events import session
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.system.masking import Masker


def masked(event: AnyEvent, masker: Masker) -> AnyEvent:
    mask = masker.text
    match event:
        case session.AgentSpoke() | Warned():
            return replace(event, text=mask(event.text))
        case session.AgentAsked():
            return replace(event, text=mask(event.text), options=tuple(map(mask, event.options)))
        case session.ToolStarted():
            return replace(event, title=mask(event.title), input=mask(event.input))
        case session.ToolFinished():
            return replace(event, output=mask(event.output))
        case session.PermissionRequested():
            return replace(event, actions=tuple(replace(a, subject=mask(a.subject)) for a in event.actions))
        case session.TurnEnded():
            return replace(event, reply=mask(event.reply), detail=mask(event.detail))
    return event
