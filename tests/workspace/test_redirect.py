from pathlib import Path

import pytest

from foundry.workspace.environment.redirect import Redirect


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(
    "shape",
    [
        "sqlite:///{}/dev.db",
        "sqlite+aiosqlite:///{}/dev.db?timeout=5",
        "sqlite://{}/dev.db",
        "jdbc:sqlite:{}/dev.db",
        "file://{}/dev.db",
        "file:{}/dev.db?mode=ro",
        "file://localhost{}/dev.db",
        "file://{}/",
        "unix://{}/dev.db",
        "--import file://{0}/dev.db --require {0}/dev.db",
        "postgres://db/shop?sslcert={}/dev.db",
    ],
)
def test_a_url_keeps_its_slashes(tmp_path, shape, exists):
    checkout, worktree = tmp_path.resolve() / "repo", tmp_path.resolve() / "tree"
    if exists:
        checkout.mkdir()
        (checkout / "dev.db").touch()
    assert Redirect(checkout, worktree, False, ()).value(shape.format(checkout)) == shape.format(worktree)


def test_a_file_url_stays_encoded():
    redirect = Redirect(Path("/my repo"), Path("/my tree"), False, ())
    assert redirect.value("file:///my%20repo/dev.db") == "file:///my%20tree/dev.db"


@pytest.mark.parametrize("url", ["postgres://usr:word@db/usr", "http://usr/api", "http://usr:80/usr"])
def test_a_host_or_user_with_the_name_of_the_checkout_is_no_path(url):
    assert Redirect(Path("/usr"), Path("/tree"), False, ()).value(url) == url
