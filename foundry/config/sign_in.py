"""Detection of an agent program's credentials. Only their presence is looked at."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from foundry.config.validation import Where


class _CustomModel(msgspec.Struct, rename="camel"):
    model: str
    display_name: str | None = None
    id: str | None = None


class _Settings(msgspec.Struct, rename="camel"):
    custom_models: list[_CustomModel] | None = None


def custom_models() -> dict[str, str]:
    """The provider's name for each model, by droid's id. The file holds keys, so only names are read."""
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


@dataclass(frozen=True)
class SignIn:
    """`logins` are files below the folder that `home_variable` names, or else `home_default` at home.

    `own_models` lists the models that bring their own key. `unseen` names where else the program may find
    credentials, so that finding none proves nothing. `account` is a file and a word in it, which tell of a
    login that is kept in the keychain.
    """

    fix: str
    variables: tuple[str, ...] = ()
    logins: tuple[str, ...] = ()
    home_variable: str = "HOME"
    own_models: Callable[[], Collection[str]] = tuple
    home_default: str = ""
    unseen: str = ""
    account: tuple[str, bytes] | None = None

    def evidence(self, environ: Mapping[str, str]) -> str | None:
        """The first sign of a key or login, in words."""
        for name in self.variables:
            if environ.get(name, "").strip():
                return f"{name} is set"
        home = Path(environ.get(self.home_variable) or Path.home() / self.home_default)
        for login in (home / name for name in self.logins):
            if login.is_file() and login.stat().st_size:
                return f"a login is kept in {login}"
        if self.account:
            file = Path(environ.get(self.home_variable) or Path.home(), self.account[0])
            if file.is_file() and self.account[1] in file.read_bytes():
                return f"an account is named in {file}"
        return None


# By the builtin harness of the program. One that is absent is not checked.
SIGN_INS = {
    "droid": SignIn(
        fix="Run `droid` and sign in, or set FACTORY_API_KEY (https://app.factory.ai/settings/api-keys).",
        variables=("FACTORY_API_KEY",),
        logins=tuple(
            f".factory/auth.{kind}" for kind in ("v2.file", "v2.keyring", "v2.loginkeychain", "encrypted")
        ),
        home_variable="FACTORY_HOME_OVERRIDE",
        own_models=custom_models,
    ),
    "claude": SignIn(
        fix="Run `claude` and enter /login, or set ANTHROPIC_API_KEY.",
        variables=(
            *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
            *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"),
        ),
        logins=(".credentials.json",),
        home_variable="CLAUDE_CONFIG_DIR",
        home_default=".claude",
        unseen="the keychain or its settings",
        account=(".claude.json", b'"oauthAccount"'),
    ),
    "codex": SignIn(
        fix="Run `codex login`, or set OPENAI_API_KEY.",
        variables=("CODEX_API_KEY", "OPENAI_API_KEY"),
        logins=("auth.json",),
        home_variable="CODEX_HOME",
        home_default=".codex",
        unseen="the keychain or a provider in its config.toml",
    ),
    "gemini": SignIn(
        fix="Run `gemini` and sign in, or set GEMINI_API_KEY.",
        variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        logins=(".gemini/oauth_creds.json",),
        home_variable="GEMINI_CLI_HOME",
        unseen="the keychain or a .env file",
    ),
    "opencode": SignIn(
        fix="Run `opencode auth login`, or set your provider's API key.",
        variables=("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"),
        logins=("opencode/auth.json",),
        home_variable="XDG_DATA_HOME",
        home_default=".local/share",
        unseen="another provider's variable or its opencode.json",
    ),
}
