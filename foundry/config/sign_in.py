"""How to tell that an agent program has credentials. Only their presence is looked at."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from foundry.config.droid_settings import custom_models


@dataclass(frozen=True)
class SignIn:
    """`logins` are files below the home folder, or below the folder that `home_variable` names.

    `own_models` lists the models that bring their own key.
    """

    fix: str
    variables: tuple[str, ...] = ()
    logins: tuple[str, ...] = ()
    home_variable: str = "HOME"
    own_models: Callable[[], Collection[str]] = tuple

    def evidence(self, environ: Mapping[str, str]) -> str | None:
        """The first sign of credentials, in words."""
        for name in self.variables:
            if environ.get(name, "").strip():
                return f"{name} is set"
        home = Path(environ.get(self.home_variable) or Path.home())
        for login in (home / name for name in self.logins):
            if login.is_file() and login.stat().st_size:
                return f"a login is kept in {login}"
        if models := self.own_models():
            return f"no login, but custom models need none ({', '.join(models)})"
        return None


# By the name of the harness. One that is absent is not checked.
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
}
