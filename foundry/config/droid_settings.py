"""The custom models in droid's own settings. The file holds API keys, so only names are taken from it."""

import os
from collections import Counter
from pathlib import Path

import msgspec

from foundry.config.mistakes import Where


class _CustomModel(msgspec.Struct, rename="camel"):
    model: str
    display_name: str | None = None
    id: str | None = None


class _Settings(msgspec.Struct, rename="camel"):
    custom_models: list[_CustomModel] | None = None


def custom_models() -> dict[str, str]:
    """The provider's name for each model, by the id that droid knows it by."""
    path = Path(os.environ.get("FACTORY_HOME_OVERRIDE") or Path.home()) / ".factory" / "settings.json"
    if not path.is_file():
        return {}
    try:
        settings = msgspec.json.decode(path.read_text("utf-8-sig", "replace"), type=_Settings)
    except (OSError, msgspec.DecodeError) as error:
        raise Where(str(path)).mistake(f"droid's custom models cannot be read: {error}.") from None
    models: dict[str, str] = {}
    namesakes: Counter[str] = Counter()
    for entry in settings.custom_models or ():
        name = "-".join((entry.display_name or entry.model).split())
        models[entry.id or f"custom:{name}-{namesakes[name]}"] = entry.model
        namesakes[name] += 1
    return models
