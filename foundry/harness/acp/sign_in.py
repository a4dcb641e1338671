"""Which of an agent's ways to sign in Foundry may use, once the agent has asked for one.

Only those that take a key from the agent's own environment, so no person is needed and no key is sent.
"""

import re
from collections.abc import Mapping

from foundry.harness.acp.dialects import UNKNOWN, Dialect
from foundry.harness.acp.frames import dig
from foundry.harness.jsonrpc import Json

AUTH_REQUIRED = -32000
_A_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
_A_PERSON = re.compile(r"oauth|browser|device|interactive|terminal|\bsso\b", re.IGNORECASE)


class SignIn:
    """`in_memory` says that the agent was started so that it stores no key.

    Without that, a known agent is never signed in: Codex would store the key, and Gemini CLI would delete
    the user's login. `declined_for` is then its dialect.
    """

    def __init__(self, environ: Mapping[str, str], *, in_memory: bool = False) -> None:
        self.declined_for: Dialect | None = None
        self._environ = environ
        self._in_memory = in_memory
        self._untried: list[str] = []

    def offer(self, methods: object) -> None:
        self._untried = [
            method["id"]
            for method in (methods if isinstance(methods, list) else [])
            if isinstance(dig(method, "id"), str) and self._needs_no_person(method)
        ]

    def next_request(self, response: Json, dialect: Dialect) -> tuple[str, Json] | None:
        """What may turn the refusal in `response` into a result. Each method is tried once."""
        if dig(response, "error", "code") != AUTH_REQUIRED:
            return None
        if dialect is not UNKNOWN:
            self._untried = [id for id in self._untried if id == dialect.key_method]
            if self._untried and not self._in_memory:
                self.declined_for, self._untried = dialect, []
        return ("authenticate", {"methodId": self._untried.pop(0)}) if self._untried else None

    def _needs_no_person(self, method: Json) -> bool:
        match method:
            case {"type": "env_var", "vars": list(variables)}:
                needed = [dig(each, "name") for each in variables if not dig(each, "optional")]
                return all(self._environ.get(str(name)) for name in needed)
            case {"type": "env_var", "varName": str(name)}:
                return bool(self._environ.get(name))
        if method.get("type") not in (None, "agent") or dig(method, "_meta", "terminal-auth"):
            return False
        # The protocol does not say what the agent does for such a method, so this goes by its words.
        named = f"{method['id']} {method.get('name')}"
        is_key = dig(method, "_meta", "api-key") is not None or _A_KEY.search(named)
        return bool(is_key) and not _A_PERSON.search(f"{named} {method.get('description')}")
