"""A forge's token is kept from what a run starts."""

import pytest

from foundry.system.tokens import without_tokens

TOKEN = "0123456789abcdef"
NAMES = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
)


@pytest.mark.parametrize("name", NAMES)
def test_a_token_goes_with_its_copies_unless_it_is_passed(name):
    env = {name: f"{TOKEN}\n", "INDEX": f"https://x:{TOKEN}@a.invalid", "PATH": "/bin"}

    assert list(without_tokens(env)) == ["PATH"]
    assert list(without_tokens(env, [name])) == [name, "PATH"]
    assert list(without_tokens(env, ["INDEX"])) == ["INDEX", "PATH"]


@pytest.mark.parametrize("placeholder", ["", "bin"])
def test_a_placeholder_takes_no_other_variable_with_it(placeholder):
    assert without_tokens({"GH_TOKEN": placeholder, "PATH": "/bin"}) == {"PATH": "/bin"}
