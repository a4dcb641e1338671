import os

import pytest

from foundry.config.catalog import load_catalog
from foundry.config.resolve import find_problems
from foundry.errors import UsageError
from foundry.events.spec import Budget, Notify, Price
from tests.support.configs import GATES, Configs


@pytest.fixture
def configs(tmp_path):
    return Configs(tmp_path)


def test_defaults_need_no_file(home):
    catalog = load_catalog(None)
    assert (catalog.base, catalog.retention_s, catalog.harness.name) == (None, None, "droid")
    assert catalog.worktrees == str(home / "foundry-worktrees")
    assert catalog.settings.notify == Notify(
        ("accepted", "unproven", "rejected", "failed", "killed", "needs_input"), True
    )


def test_the_project_lies_over_the_user_and_tables_merge_by_key(configs):
    configs.user(
        "config.toml",
        'merge = "auto"\nautonomy = "low"\nbudget_usd = 5\ncommands = { test = "a", lint = ["b", "c"] }\n'
        'notify = { desktop = false, command = ["ping"] }\nprices."m-1.5" = { input = 1, output = 2.5 }',
    )
    configs.project(
        "config.toml",
        'merge = "never"\nidle_timeout = "1h30m"\nretention = "2d"\nbudget_tokens = 9\n'
        'commands.test = "d"\nnotify.killed = false',
    )
    settings = configs.catalog().settings
    assert (settings.merge, settings.autonomy, settings.idle_timeout_s) == ("never", "low", 5400)
    assert settings.commands == {"test": "d", "lint": ("b", "c")}
    assert settings.notify == Notify(
        ("accepted", "unproven", "rejected", "failed", "needs_input"), False, ("ping",)
    )
    assert (settings.budget, settings.prices) == (Budget(9, 5.0), {"m-1.5": Price(1, 2.5)})
    assert configs.catalog().retention_s == 172_800


def test_detection_fills_only_what_is_not_configured(configs):
    (configs.checkout / "package.json").write_text(
        '{"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}'
    )
    (configs.checkout / "package-lock.json").write_text("{}")
    detected = configs.catalog().settings
    assert "npm" in detected.setup
    assert "npm" in detected.commands["test"]
    configs.project("config.toml", 'setup = ""')
    assert configs.catalog().settings.setup is None
    assert configs.catalog().settings.commands == detected.commands


def test_a_bom_and_crlf_read_like_a_clean_file(configs):
    text = 'base = "main"\n[commands]\ntest = """\nmake\nmake test"""\n'
    configs.project("config.toml", text)
    clean = configs.catalog()
    configs.project("config.toml", "\ufeff" + text.replace("\n", "\r\n"))
    assert configs.catalog() == clean


@pytest.mark.parametrize(
    "command",
    ['["/opt/droid"]', '"/opt/droid exec"', '["/opt/droid", "exec", "--input-format", "stream-jsonrpc"]'],
)
def test_a_droid_command_gets_the_arguments_that_it_lacks(configs, command):
    configs.project("config.toml", f"harnesses.droid.command = {command}")
    assert " ".join(configs.catalog().harness.command) == (
        "/opt/droid exec --input-format stream-jsonrpc --output-format stream-jsonrpc"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('harnes = "droid"', "unknown key 'harnes'. Did you mean 'harness'?"),
        ('harness = "driod"', "harness: unknown harness 'driod'. Did you mean 'droid'?"),
        ('merge = "atuo"', "merge: unknown value 'atuo'. Did you mean 'auto'?"),
        ('protected = "ci/"', "protected: expected list, got string"),
        ('protected = ["./ci"]', "protected: './ci' matches nothing"),
        ('protected = ["[z-a]"]', "not a gitignore pattern"),
        ('protected = ["#x"]', "not a gitignore pattern"),
        ('copy = ["../.env"]', "copy: '../.env' must lie inside"),
        ('allow = [" "]', "allow: the command is empty"),
        ("envelope_retries = -1", "envelope_retries: expected integer >= 0"),
        ("budget_usd = nan", "budget_usd: expected number"),
        ("retention = 30", "retention: 30 is not a duration"),
        ('idle_timeout = "-5m"', "idle_timeout: '-5m' is not a duration"),
        ('idle_timeout = "0s"', "longer than zero"),
        ('worktrees = "runs"', "inside the checkout"),
        ('commands.test = ""', "commands.test: the command is empty"),
        ("commands.test = 3", "commands.test: expected"),
        ("notify.acepted = true", "notify: unknown key 'acepted'. Did you mean 'accepted'?"),
        ('harnesses.x.command = ["x"]', "harnesses.x: the key 'protocol' is required"),
        ('harnesses.droid.protocol = "acp"', "the key 'command' is required"),
        ("prices.m.input = 1", "prices.\"m\": the key 'output' is required"),
        ("base = main", "is not valid TOML"),
        ('base = "main"'.encode("utf-16"), "Save it as UTF-8"),
        pytest.param("#" * (2**20 + 1), "larger than 1 MB", id="large"),
        pytest.param("a = " + "[" * 50_000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(configs, content, message):
    path = configs.project("config.toml", content)
    with pytest.raises(UsageError) as caught:
        configs.catalog()
    assert str(caught.value).startswith(f"{path}: ")
    assert message in str(caught.value)


def test_a_named_pipe_is_refused_rather_than_waited_on(configs):
    (configs.checkout / ".foundry").mkdir()
    os.mkfifo(configs.checkout / ".foundry/config.toml")
    with pytest.raises(UsageError, match="not a regular file"):
        configs.catalog()


def test_files_shadow_those_of_lower_layers(configs):
    configs.user("agents/scout.toml", 'envelope = "scout"\npurpose = "Mine"')
    configs.user("agents/builder.toml", 'envelope = "build"')
    configs.project("agents/builder.toml", "[")
    configs.project("agents/.#builder.toml", "")
    entries = {entry.name: entry for entry in configs.catalog().entries("agents")}
    assert list(entries) == ["builder", "documenter", "planner", "reviewer", "scout"]
    assert [entries[name].source for name in ("planner", "scout", "builder")] == [
        "builtin",
        "user",
        "project",
    ]
    assert entries["scout"].description == "Mine"
    assert entries["builder"].description.startswith("Broken: ")


def test_problems_cover_unused_files_and_name_each_once(configs):
    assert find_problems(configs.catalog(), GATES) == []
    unused = configs.project("agents/unused.toml", 'envelope = "build"\nprompt = "{% if %}"')
    planner = configs.project("agents/planner.toml", "")
    pipeline = configs.pipeline('name = "test", command = "test"')
    problems = find_problems(configs.catalog(), GATES)
    assert [problem.split(": ")[0] for problem in problems] == [str(planner), str(unused), str(pipeline)]
