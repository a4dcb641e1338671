"""Wording a run for a forge, with no secret and no path of this machine."""

from collections.abc import Mapping

from msgspec.structs import replace

from foundry.events.spec import RunSpec
from foundry.events.store import Store
from foundry.system.masking import Masker
from foundry.views.markdown import Markdown
from foundry.workspace.repository import place_today
from foundry.workspace.user_checkout import run_masker


def markdown_for(spec: RunSpec, store: Store, env: Mapping[str, str], *more_secrets: str) -> Markdown:
    """The log leaves a secret that the request shows anyway. Others have not seen that request."""
    place = place_today(spec.place, store)
    found = run_masker(replace(spec, place=place), env).found
    masker = Masker([*(secret.value for secret in found), *more_secrets])

    def mask(text: str) -> str:
        for folder, instead in ((place.worktree, ""), (place.checkout, ""), (place.home, "~/")):
            text = text.replace(f"{folder}/", instead) if folder.strip("/") else text
        return masker.text(text)

    return Markdown(mask)
