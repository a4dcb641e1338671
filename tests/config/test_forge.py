"""The [forge] table, and the forge that a remote leads to. Nothing here sends a request."""

from contextlib import closing

import pytest

from foundry.config.schema import ForgeSettings
from foundry.errors import UsageError
from foundry.forge.remotes import parse_address, site_of
from tests.support.configs import Configs

ENV = {"GITHUB_TOKEN": "public", "GH_ENTERPRISE_TOKEN": "enterprise", "GITEA_TOKEN": "gitea"}


@pytest.fixture
def configs(tmp_path):
    return Configs(tmp_path)


def api_of(remote, settings):
    with closing(site_of(parse_address(remote), settings, ENV).rest) as rest:
        return rest.url, rest.token.value


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://a.invalid/o/r", "https://a.invalid"),
        ("https://user:p@ss@A.invalid:8443/o/r.git/", "https://a.invalid:8443"),
        ("http://a.invalid/git/o/r.git", "http://a.invalid/git"),
        ("git@a.invalid:o/r.git", "https://a.invalid"),
        ("a.invalid:/o/r", "https://a.invalid"),
        ("ssh://git@a.invalid:2222/o/r.git", "https://a.invalid"),
        ("ssh://git@ssh.github.com:443/o/r.git", "https://github.com"),
        ("git@[::1]:o/r.git", "https://[::1]"),
        ("/srv/a:b/o/r/.git", None),
        ("file:///srv/o/r.git", None),
        ("../o/r", None),
    ],
)
def test_a_remotes_address(url, site):
    assert parse_address(url) == (site, "o/r", url.startswith("http"))


def test_the_layers_merge_by_key_and_only_the_users_url_is_theirs(configs):
    assert configs.catalog().forge == ForgeSettings(None, None, False, None, 15, 5)
    configs.user("config.toml", '[forge]\nkind = "forgejo"\nurl = "https://a.invalid"\nrepairs = 9')
    configs.project("config.toml", '[forge]\nremote = "up"\npoll = "1m"\nrepairs = 0')
    assert configs.catalog().forge == ForgeSettings("gitea", "https://a.invalid", True, "up", 60, 0)

    configs.project("config.toml", '[forge]\nurl = "https://b.invalid"')
    assert not configs.catalog().forge.is_users


@pytest.mark.parametrize(
    ("toml", "key"),
    [
        ('forge.kind = "gitlab"', "kind"),
        ('forge.url = "a.invalid"', "url"),
        ('forge.url = "https://a.invalid@b.invalid"', "url"),
        ('forge.poll = "0s"', "poll"),
        ("forge.repairs = -1", "repairs"),
        ("forge.is_users = true", "is_users"),
        ('pass_env = ["GH_TOKEN"]', "pass_env"),
    ],
)
def test_a_mistake_names_its_key(configs, toml, key):
    configs.project("config.toml", toml)

    with pytest.raises(UsageError, match=key):
        configs.catalog()


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("https://a.invalid/o/r", "https://b.invalid"),
        ("https://a.invalid/o/r", "https://a.invalid.b.invalid"),
        ("https://a.invalid/o/r", "https://a.invalid:8443"),
        ("https://a.invalid/o/r", "http://a.invalid"),
        ("git@a.invalid:o/r", "https://b.invalid"),
        ("git@a.invalid:o/r", "http://a.invalid"),
        ("/srv/o/r", "https://a.invalid"),
    ],
)
def test_only_the_user_may_name_a_forge_away_from_the_remote(remote, url):
    with pytest.raises(UsageError, match="token is not sent"):
        api_of(remote, ForgeSettings("gitea", url))

    assert api_of(remote, ForgeSettings("gitea", url, is_users=True)) == (f"{url}/api/v1", "gitea")


def test_each_forge_has_its_own_api_and_token():
    public = ("https://api.github.com", "public")
    assert api_of("git@github.com:o/r", ForgeSettings()) == public
    assert api_of("git@github.com:o/r", ForgeSettings("gitea", "https://a.invalid", is_users=True)) == public
    enterprise = ForgeSettings("github", "https://a.invalid/api/v3/")
    assert api_of("git@a.invalid:o/r", enterprise) == ("https://a.invalid/api/v3", "enterprise")


@pytest.mark.parametrize("named", [{"GH_HOST": "a.invalid"}, {"GITHUB_SERVER_URL": "https://a.invalid"}])
def test_github_coms_token_goes_only_to_a_server_that_the_user_has_named(named):
    address, env = parse_address("git@a.invalid:o/r"), {"GITHUB_TOKEN": "public", "PATH": "/nowhere"}

    with pytest.raises(UsageError, match="Set GH_ENTERPRISE_TOKEN"):
        site_of(address, ForgeSettings("github"), env)

    with closing(site_of(address, ForgeSettings("github"), env | named).rest) as rest:
        assert rest.token.value == "public"
