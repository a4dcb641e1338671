"""The names that templates can use, apart from earlier phases."""

VARIABLES = ("request", "run_id", "handoff", "test_command")
# A diff is taken only for an agent's turn.
PROMPT_VARIABLES = (*VARIABLES, "diff")

_JINJA_WORDS = ("true", "false", "none", "True", "False", "None", "not", "self", "loop")
RESERVED = frozenset(PROMPT_VARIABLES + _JINJA_WORDS)


def variable_name(phase: str) -> str:
    """Jinja reads a hyphen as a minus."""
    return phase.replace("-", "_")
