"""Whether droid runs the model that was asked for."""

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.harness.droid import frames as frames
from foundry.harness.rpc import Refused


def is_custom(model: str | None) -> bool:
    """Whether the model is one of the user's own, as opposed to one that Factory hosts."""
    return model is not None and model.startswith("custom:")


def offered(models: list[frames.Model] | None) -> list[str]:
    return [model.id for model in models or [] if not model.disabled]


def check_model(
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
    unlisted = models is not None and wanted not in offered(models)
    if is_custom(wanted) and (unlisted or wanted != actual):
        known = ", ".join(filter(is_custom, offered(models))) or "none"
        raise Refused(
            f"{name} does not offer the model {wanted}. Add it to customModels in ~/.factory/settings.json, "
            f"or choose another (custom models there: {known})."
        )
    if wanted != actual:
        return [Warned(f"{name} does not offer the model {wanted}, so {actual} runs in its place.")]
    return []
