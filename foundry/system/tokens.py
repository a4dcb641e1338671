"""The variables that hold a forge's token, which nothing that a run starts may see."""

from collections.abc import Collection, Mapping

GITHUB = ("GITHUB_TOKEN", "GH_TOKEN")
GITHUB_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
GITEA = ("GITEA_TOKEN", "FORGEJO_TOKEN")
_ALL = (*GITHUB, *GITHUB_ENTERPRISE, *GITEA)
# A shorter value is a placeholder, and may be part of any other.
_SHORTEST = 12


def without_tokens(env: Mapping[str, str], passed: Collection[str] = ()) -> dict[str, str]:
    """Another variable may hold a copy, as in a URL. Those that are `passed` stay whatever they hold."""
    tokens = [token for name in _ALL if len(token := env.get(name, "").strip()) >= _SHORTEST]
    return {
        name: value
        for name, value in env.items()
        if name in passed or not (name in _ALL or any(token in value for token in tokens))
    }
