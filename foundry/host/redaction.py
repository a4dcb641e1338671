"""Masks the secrets in a turn's events, before they are stored."""

from functools import partial

from msgspec.structs import replace

from foundry.events import session
from foundry.events.phase import WritesChecked
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.values import Action
from foundry.harness.agent_output import OMISSION
from foundry.system.masking import Masker

# Streamed text is cut to its tail, so that a flood makes small events.
SPEECH_TAIL = 4000


def masked(event: AnyEvent, masker: Masker) -> AnyEvent:
    mask = partial(_shortened, masker)
    match event:
        case session.AgentSpoke():
            return replace(event, text=masker.speech(event.text)[-SPEECH_TAIL:])
        case Warned():
            return replace(event, text=mask(event.text))
        case session.AgentAsked():
            return replace(event, text=mask(event.text), options=tuple(map(mask, event.options)))
        case session.ToolStarted():
            return replace(event, name=mask(event.name), title=mask(event.title), input=mask(event.input))
        case session.ToolFinished():
            return replace(event, output=mask(event.output))
        case session.PermissionRequested():
            return replace(event, actions=tuple(_action(masker, action) for action in event.actions))
        case session.TurnEnded():
            return replace(event, reply=masker.text(event.reply), detail=mask(event.detail))
        case WritesChecked():
            changed, undone = (
                tuple(replace(change, path=mask(change.path)) for change in changes)
                for changes in (event.changed, event.undone)
            )
            return replace(event, changed=changed, undone=undone, outside=tuple(map(mask, event.outside)))
    return event


def _action(masker: Masker, action: Action) -> Action:
    # Paths and commands are never shortened, and the policy must see all of them that is no secret.
    subject = _shortened(masker, action.subject) if action.kind == "other" else masker.text(action.subject)
    return replace(action, subject=subject, cwd=action.cwd and masker.text(action.cwd))


def _shortened(masker: Masker, text: str) -> str:
    parts = OMISSION.split(text)
    if len(parts) == 1:
        return masker.text(text)
    heads = [*map(masker.before_cut, parts[:-1]), parts[-1]]
    cuts = zip(OMISSION.findall(text), heads[1:], strict=True)
    return heads[0] + "".join(mark + masker.after_cut(part) for mark, part in cuts)
