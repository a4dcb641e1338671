"""Reading what a failed command lacks of the checkout, without mistaking a failure of its own for that."""

import pytest

from foundry.events.spec import Settings
from foundry.workspace.environment.lacks import lack_in
from tests.support.repos import GitRepo

TRACKED = {
    ".gitignore": "data/\ndist/\n.env\n.venv/\nnode_modules/\n*.local.toml\n",
    "package.json": '{"scripts": {"build": "tsc"}, "dependencies": {"@x/far": "file:../../far"}}',
    "test/a.js": "",
}
LOOSE = {
    **dict.fromkeys(
        ("data/a.csv", "dist/index.js", "node_modules/left-pad/index.js", "../utils/index.js"), ""
    ),
    ".venv/lib/python3.11/site-packages/pytest/__init__.py": "",
    ".env": "SHOP_URL=x\n",
    "mise.local.toml": "[tasks.test]\n",
    "../../far/package.json": '{"name": "@x/far"}',
}
STACK = "\nRequire stack:\n- {tree}/test/a.js"


@pytest.fixture
def lack(tmp_path):
    repo, tree = GitRepo.create(tmp_path / "code/mine/repo", TRACKED), tmp_path / "trees/repo/run_1"
    repo.git("clone", "-q", ".", str(tree))
    repo.write(LOOSE)
    return lambda output: lack_in(output.format(tree=tree), repo.path, tree, Settings(setup="npm ci"))


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        (f"Error: Cannot find module '../dist'{STACK}", 'set `setup = "npm ci && npm run build"`'),
        (f"Error: Cannot find module 'left-pad'{STACK}", "Declare it as a dependency"),
        (f"Error: Cannot find module '../../utils'{STACK}", '`beside = ["utils"]`'),
        (f"Error: Cannot find module '@x/far'{STACK}", '`worktrees = "../.."`'),
        ("{tree}/.venv/bin/python: No module named pytest", "Declare it as a dependency"),
        ("ls: data: No such file or directory", '`copy = ["/data/"]`'),
        ("cannot open \x1b[1mdata/a.csv\x1b[0m", '`copy = ["/data/"]`'),
        ("E   KeyError: 'SHOP_URL'", '`copy = ["/.env"]`'),
        ("E   SHOP_URL\nE     Field required", '`copy = ["/.env"]`'),
        ("\x1b[31mmise\x1b[0m \x1b[31mERROR\x1b[0m unknown command: test", '`copy = ["/mise.local.toml"]`'),
    ],
)
def test_what_only_the_checkout_has_is_named(lack, output, advice):
    assert advice in lack(output)


@pytest.mark.parametrize(
    "output",
    [
        "AssertionError: 1 != 2",
        "TypeError: load() missing 1 required positional argument: 'data'",
        "KeyError: 'dist' not found",
        "ssl.SSLError: the certificate is not trusted",
        "UserWarning: .env not found, skipping\nSyntaxError: invalid syntax",
        f"Error: Cannot find module '../utils'{STACK}",
        f"Error: Cannot find module 'data'{STACK}",
        "ModuleNotFoundError: No module named 'new'",
        "    url = os.environ.get('SHOP_URL')\nNameError: name 'os' is not defined",
    ],
)
def test_a_failure_of_the_projects_own_raises_no_alarm(lack, output):
    assert lack(output) == ""
