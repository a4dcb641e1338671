import subprocess
import sys

import msgspec
import pytest

from foundry.config.resolve import find_problems
from foundry.config.scaffold import copy_builtin
from foundry.errors import UsageError
from foundry.events.spec import Gate, Plan
from tests.support.configs import GATES, Configs

BUILD = 'name = "build", agent = "builder"'


@pytest.fixture
def configs(tmp_path):
    return Configs(tmp_path)


def test_builtins_pass_the_checks_that_users_files_get(configs):
    configs.project("config.toml", 'commands.test = "make test"')
    catalog = configs.catalog()
    plans = {entry.name: configs.plan(entry.name) for entry in catalog.entries("pipelines")}
    for entry in catalog.entries("agents") + catalog.entries("pipelines"):
        copy_builtin(configs.checkout, f"{entry.kind}/{entry.name}")
    assert find_problems(configs.catalog(), GATES) == []
    for name, plan in plans.items():
        assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan == configs.plan(name)
    assert {name: " ".join(phase.name for phase in plan.phases) for name, plan in plans.items()} == {
        "prompt": "prompt",
        "scout": "scout",
        "plan": "plan commit",
        "plan-build": "plan build commit",
        "build-test": "build test commit",
        "plan-build-test": "plan build test commit",
        "plan-build-review": "plan build review commit",
        "full-sdlc": "plan build test review document commit",
    }


def test_resolving_a_builtin_imports_nothing_slow():
    code = (
        "import sys; from foundry.config import catalog, resolve; import foundry.rules.envelopes;"
        f"resolve.resolve(catalog.load_catalog(None), 'plan-build', gates={GATES});"
        "print({'jinja2', 'pathspec', 'trio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        (
            'run = "x", feedback_too = "build"',
            "phase[p]: unknown key 'feedback_too'. Did you mean 'feedback_to'?",
        ),
        (
            'agent = "scout", gates = ["artifact_exists"]',
            "gates: unknown gate 'artifact_exists'. Did you mean 'artifacts_exist'?",
        ),
        ('agent = "bilder"', "agent: unknown agent 'bilder'. Did you mean 'builder'?"),
        ('command = "lnt"', "command: unknown command 'lnt'. Did you mean 'lint'?"),
        ('command = "test"', '[commands]\ntest = "make test"'),
        ('run = "x", feedback_to = "biuld"', "Did you mean 'build'?"),
        ('agent = "scout", feedback_to = "p"', "unknown earlier agent phase 'p'"),
        ('run = "x", feedback_retries = 1', "no effect without feedback_to"),
        ("optional = true", "this has none"),
        ('run = "x", ask = "y"', "this has run and ask"),
        ('run = "x", retries = 1', "retries: belongs to a phase with agent, not one with run"),
        ("run = []", "the command is empty"),
        ('run = "x", timeout = "soon"', "timeout: 'soon' is not a duration"),
        ('run = "x", optional = "yes"', "optional: expected bool, got string"),
        ('agent = "scout", retries = -1', "retries: expected integer >= 0"),
        ('agent = "scout", gates = ["command_passes"]', "command_passes needs a command"),
        ('agent = "scout", gates = [{ gate = "json_parses", run = "x" }]', "belong to command_passes"),
        ('commit = " "', "the text is empty"),
        ('commit = "{{ build"', "commit: line 1 of the template"),
        ('commit = "{{ biuld.summary }}"', "unknown variable 'biuld'. Did you mean 'build'?"),
        ('commit = "{{ p.summary }}"', "Only phases before 'p'"),
        ('commit = "{{ diff }}"', "unknown variable 'diff'"),
        ('commit = "{{ build.comit_message }}"', "Did you mean 'commit_message'?"),
        ("ask = \"{{ build['sumary'] }}\"", "Did you mean 'summary'?"),
        ('ask = "{% for t in build.tests_removed %}{{ t.reson }}{% endfor %}"', "Did you mean 'reason'?"),
        ('ask = "{% if request %}{{ request | uper }}{% endif %}"', "Did you mean 'upper'?"),
        ("ask = \"{% include 'x' %}\"", "cannot include"),
    ],
)
def test_a_mistake_in_a_phase_names_the_file_the_key_and_the_nearest_name(configs, phase, message):
    configs.project("config.toml", 'commands.lint = "ruff check"')
    path = configs.pipeline(BUILD, f'name = "p", {phase}')
    with pytest.raises(UsageError) as caught:
        configs.plan()
    assert str(caught.value).startswith(f"{path}: phase[p]")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "a"], "duplicates"),
        (["a-b", "a_b"], "duplicates"),
        (["run-id"], "meaning in templates"),
        (["../a"], "must be a letter"),
        ([], "this has 0"),
        ([f"p{n}" for n in range(501)], "1 to 500"),
    ],
)
def test_phases_need_usable_names(configs, names, message):
    configs.pipeline(*(f'name = "{name}", run = "true"' for name in names))
    with pytest.raises(UsageError, match=message):
        configs.plan()


@pytest.mark.parametrize(
    "template",
    [
        "{{ build.summary.splitlines()[0] }}",
        "{{ build.get('x') }} {{ build.x | default('') }}",
        "{% if plan is defined %}{{ plan.summary }}{% endif %}",
        "{% set build = {'x': 1} %}{{ build.x }}",
        "{% for name in build.artifacts %}{{ loop.index }} {{ name.upper() }}{% endfor %}",
    ],
)
def test_sound_templates_are_accepted(configs, template):
    configs.pipeline(BUILD, f'name = "c", commit = "{template}"')
    assert configs.plan().phases[1].message == template


def test_a_hyphen_in_a_template_is_explained(configs):
    configs.pipeline('name = "my-build", agent = "builder"', 'name = "c", commit = "{{ my-build.summary }}"')
    with pytest.raises(UsageError, match="Write 'my_build'"):
        configs.plan()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the key 'envelope' is required"),
        ('envelope = "biuld"', "Did you mean 'build'?"),
        ('envelope = "build"\nharness = "drod"', "Did you mean 'droid'?"),
        ('envelope = "build"\nwrites = ["!"]', "writes: '!' is not a gitignore pattern"),
        ('envelope = "build"\nprompt = "{{ review.summary }}"', "prompt: unknown variable 'review'"),
        ('envelope = "build"\nfields.risk = "strr"', "fields.risk: unknown type 'strr'. Did you mean 'str'?"),
        ('envelope = "build"\nfields.status = "str"', "already has this field"),
        ('envelope = "generic"', "unknown field 'commit_message'"),
    ],
)
def test_a_mistake_in_an_agent_stops_only_the_pipelines_that_use_it(configs, content, message):
    configs.project("agents/builder.toml", content)
    with pytest.raises(UsageError) as caught:
        configs.plan("plan-build")
    assert message in str(caught.value)
    assert list(configs.plan("plan").agents) == ["planner"]


def test_unknown_flags_get_the_nearest_name(configs):
    with pytest.raises(UsageError, match="Did you mean 'full-sdlc'"):
        configs.plan("full-sldc")
    with pytest.raises(UsageError, match=r"--harness: .* Did you mean 'scripted'"):
        configs.plan("plan", harness="script")


@pytest.mark.parametrize(
    ("own", "flags", "expected"),
    [
        ("", {}, ("droid", "configured")),
        ('model = "own"', {}, ("droid", "own")),
        ('model = "own"', {"model": "flag"}, ("droid", "flag")),
        ('model = "own"', {"harness": "droid"}, ("droid", "own")),
        ('model = "own"', {"harness": "scripted"}, ("scripted", None)),
        ('harness = "scripted"', {}, ("scripted", None)),
        ('harness = "scripted"\nmodel = "own"', {"harness": "droid"}, ("droid", "configured")),
    ],
)
def test_flags_beat_the_agent_and_a_model_stays_with_its_harness(configs, own, flags, expected):
    configs.project("config.toml", 'harness = "droid"\nmodel = "configured"')
    configs.project("agents/scout.toml", f'envelope = "scout"\n{own}')
    agent = configs.plan("scout", **flags).agents["scout"]
    assert (agent.harness.name, agent.model) == expected


def test_the_users_model_does_not_reach_the_projects_other_harness(configs):
    configs.user("config.toml", 'harness = "droid"\nmodel = "mine"')
    configs.project("config.toml", 'harness = "scripted"')
    assert configs.plan("scout").agents["scout"].model is None


def test_commands_time_out_by_default_and_people_do_not(configs):
    configs.pipeline(
        'name = "a", ask = "?"',
        'name = "b", ask = "?", timeout = "5s"',
        'name = "c", run = "true"',
        BUILD + ', gates = [{ gate = "command_passes", run = ["ruff", "check"] }]',
    )
    assert [phase.timeout_s for phase in configs.plan().phases[:3]] == [None, 5, 1800]
    assert configs.plan().phases[3].gates == (Gate("command_passes", ("ruff", "check"), 1800),)
    configs.user("config.toml", 'answer_timeout = "10m"')
    assert [phase.timeout_s for phase in configs.plan().phases[:2]] == [600, 5]


def test_the_model_for_droid_also_holds_for_its_one_shot_mode(configs):
    configs.project("config.toml", 'harness = "droid"\nmodel = "custom:Mine-0"')

    assert configs.plan("scout", harness="droid-oneshot").agents["scout"].model == "custom:Mine-0"
    assert configs.plan("scout", harness="scripted").agents["scout"].model is None
