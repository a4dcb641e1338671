"""ACP dialects: how the known agents differ. Nothing else in the protocol tells them apart."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from foundry.config.sign_in import SIGN_INS
from foundry.events.values import Refusal
from foundry.harness.acp import codex, failures, gemini, opencode
from foundry.harness.acp.settings_files import text_of
from foundry.harness.agent_output import bounded
from foundry.harness.jsonrpc import Json
from foundry.home import home_of

SIGN_IN_CODES = (-32000, 401)
# OpenCode drops the status, and calls every refusal by a provider an APIError.
_MAY_BE_SIGN_IN = re.compile(
    r"\b40[13]\b|authenticat|unauthori[sz]ed|api[ _-]?key|credential|/login|AuthError|APIError", re.IGNORECASE
)


@dataclass(frozen=True)
class Dialect:
    """The defaults suit an agent of which only the protocol is known."""

    # What the agent calls itself.
    agent_name: str | None = None
    sign_in: str = "Start the agent by itself and sign in."
    # The first of these that the agent offers is the mode in which it asks.
    asking_modes: tuple[str, ...] = ("default", "manual", "ask", "approve")
    # Both follow from the environment and the working folder, which say where the agent's settings are.
    arguments: Callable[[Mapping[str, str], Path], tuple[str, ...]] = lambda environ, cwd: ()
    environment: Callable[[Mapping[str, str], Path], dict[str, str]] = lambda environ, cwd: {}
    # Both follow from the environment, the checkout and the worktree. They are the variables that give the
    # worktree the checkout's trust, and what the agent would read from folders above the checkout.
    trust: Callable[[Mapping[str, str], Path, Path], dict[str, str]] = lambda environ, checkout, cwd: {}
    instructions: Callable[[Mapping[str, str], Path, Path], list[str]] = lambda environ, checkout, cwd: []
    # Its method of signing in with a key, and the variables under which its command stores none.
    key_method: str | None = None
    key_in_memory: Callable[[Mapping[str, str], tuple[str, ...]], dict[str, str] | None] = (
        lambda environ, command: None
    )
    # The models from which it keeps images back without a word, each with the fix.
    blind_models: Callable[[Mapping[str, str], Path], dict[str, str]] = lambda environ, cwd: {}
    # The option that names a folder outside the worktree, for an agent that reads in no other.
    folder_option: str | None = None
    # Given the folders that commands must be able to write, besides the worktree.
    session_meta: Callable[[list[str]], Json] | None = None
    # Added to the system prompt: one or the other, as the agent is outside Foundry's sandbox or in it.
    advice: str = ""
    confined_advice: str = ""
    # What a turn's `usage` covers. With `main_loop`, the whole is in a list by model.
    tokens: Literal["turn", "main_loop", "last_call"] = "turn"
    # A command that costs nothing and makes the agent tell its running total of dollars. It is for an agent
    # whose total may or may not survive a reload.
    cost_command: str | None = None
    stamped_files: tuple[str, ...] = ()
    # Where it tells of a failed model call before the turn is over: in an update, or in a line of its stderr.
    setback_in_update: Callable[[Json], failures.Setback | None] = lambda update: None
    setback_in_log: Callable[[str, str], failures.Setback | None] = lambda line, session_id: None
    # The `stopReason` by which it says that the conversation has outgrown the model.
    outgrown: str | None = None


def _claude_environment(environ: Mapping[str, str], cwd: Path) -> dict[str, str]:
    return {
        # Its default of ten retries takes three minutes.
        "CLAUDE_CODE_MAX_RETRIES": environ.get("CLAUDE_CODE_MAX_RETRIES") or "4",
        # Jobs end with their turn, and it would answer the end of one of its own with a turn unasked.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    }


def _claude_instructions(environ: Mapping[str, str], checkout: Path, cwd: Path) -> list[str]:
    """Alone of the agents, it reads them in every folder above its own."""
    folders = [folder for folder in reversed(checkout.parents) if folder not in cwd.parents]
    users = home_of(environ) / ".claude/CLAUDE.md"
    found = []
    for path in (
        each / name for each in folders for name in ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    ):
        with suppress(OSError):  # It skips a file that it cannot read.
            if path != users and (text := text_of(path).strip()):
                found.append(f"The user's instructions in {path} apply to this project too:\n\n{text}")
    return found


def _claude_meta(writable: list[str]) -> Json:
    settings = {
        # A rule to ask beats the user's rules to allow, and yields to their rules to deny.
        "permissions": {"ask": ["Bash", "Edit", "Write", "NotebookEdit", "WebFetch"]},
        "sandbox": {"autoAllowBashIfSandboxed": False, "filesystem": {"allowWrite": writable}},
    }
    options = {"settings": settings, "disallowedTools": ["EnterPlanMode", "EnterWorktree"]}
    raw = [{"type": "result"}, {"type": "system", "subtype": "api_retry"}]
    return {"claudeCode": {"options": options, "emitRawSDKMessages": raw}}


# In any other mode Codex edits and runs commands unasked. In this one it asks to leave its sandbox.
_CODEX_ADVICE = (
    "Your sandbox is read-only so that each change is approved, which is quick and expected. Edit files with "
    "apply_patch. Run every command that writes a file or uses the network (builds, tests, installs, "
    'formatters) with sandbox_permissions set to "require_escalated", from the first try.'
)
# Its sandbox needs bubblewrap, which cannot mount under Landlock. `use_legacy_landlock` no longer starts.
_CONFINED_CODEX_ADVICE = (
    "Your own sandbox cannot start here, because you already run inside another. Run every command, also one "
    'that only reads, with sandbox_permissions set to "require_escalated", from the first try: any other '
    "fails. Approval is quick and expected. Edit files with apply_patch."
)

UNKNOWN = Dialect()

DIALECTS = {
    "claude": Dialect(
        agent_name="@agentclientprotocol/claude-agent-acp",
        sign_in=SIGN_INS["claude"].fix,
        asking_modes=("default",),
        environment=_claude_environment,
        instructions=_claude_instructions,
        session_meta=_claude_meta,
        tokens="main_loop",
        # The total is saved on an orderly exit only.
        cost_command="/cost",
    ),
    "codex": Dialect(
        agent_name="@agentclientprotocol/codex-acp",
        sign_in=SIGN_INS["codex"].fix,
        asking_modes=("read-only",),
        trust=codex.trust,
        key_method="api-key",
        key_in_memory=codex.key_in_memory,
        advice=_CODEX_ADVICE,
        confined_advice=_CONFINED_CODEX_ADVICE,
        setback_in_update=failures.codex_setback,
    ),
    "gemini": Dialect(
        agent_name="gemini-cli",
        sign_in=SIGN_INS["gemini"].fix,
        asking_modes=("default",),
        arguments=gemini.arguments,
        trust=gemini.trust,
        folder_option="--include-directories",
        setback_in_update=failures.gemini_setback,
        outgrown="max_tokens",
    ),
    "opencode": Dialect(
        agent_name="OpenCode",
        sign_in=SIGN_INS["opencode"].fix,
        asking_modes=(opencode.AGENT,),
        environment=opencode.environment,
        blind_models=opencode.blind_models,
        tokens="last_call",
        stamped_files=opencode.CONFIG_FILES,
        setback_in_log=failures.opencode_setback,
    ),
}


def dialect_of(agent_name: str, assumed: Dialect) -> Dialect:
    known = next((dialect for dialect in DIALECTS.values() if dialect.agent_name == agent_name), None)
    # Any other agent might hand the command to its model.
    return known or (replace(assumed, cost_command=None) if assumed.cost_command else assumed)


def explain(detail: str, dialect: Dialect, refusal: Refusal | None) -> str:
    """An agent's failure, in words that say what to do about it."""
    detail = bounded(detail.strip())
    if refusal and refusal.cause == "auth":
        return f"{detail}\nTo sign in: {dialect.sign_in}"
    if refusal is None and _MAY_BE_SIGN_IN.search(detail):
        return f"{detail}\nIf you need to sign in: {dialect.sign_in}"
    return detail
