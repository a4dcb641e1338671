"""What the demo says before and after its run."""

from foundry.views import text

_TO_TRY = {
    "show": "the outcome, and each phase's time and cost",
    "show last build": "both attempts, with prompts and tool calls",
    "show last test": "every test run of the proof",
    "show last --diff": "the change",
    "merge last": "land it on main",
}


def introduction(folder: str) -> str:
    words = (
        "The agent in this demo is scripted: it calls no model, and its token counts are made up. "
        "The worktree, the tests and the commit are real. Watch the builder bend a test to fit a bug, "
        "and the proof catch it."
    )
    return "\n".join(
        [text.bold("Foundry demo"), *text.prose(words), *text.indented(f"Repository: {folder}"), ""]
    )


def what_next(quoted_folder: str) -> str:
    room = max(map(len, _TO_TRY))
    commands = [f"  foundry {command:{room}}  {text.dim('# ' + why)}" for command, why in _TO_TRY.items()]
    return "\n".join([text.bold("Try next"), *text.indented(f"cd {quoted_folder}"), *commands])
