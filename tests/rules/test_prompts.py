import pytest
from msgspec.structs import replace

from foundry.errors import FoundryError
from foundry.events.spec import AgentPhase, Base, Fork, Place, RunSpec, Settings
from foundry.events.values import Brief, Change, Checkpoint
from foundry.rules.prompts import preview, render, system_prompt, turn_prompt, wants_diff
from tests.support.configs import Configs

REQUEST = "Fix {{ x }} {% raw %} [/bold] <script> \x1b[31m"
TASK = Brief("task")


@pytest.fixture
def configs(tmp_path):
    return Configs(tmp_path)


@pytest.fixture
def spec(configs):
    configs.project("config.toml", 'commands.test = ["make", "a test"]')
    return spec_of(configs.plan("full-sdlc"))


def spec_of(plan):
    return RunSpec("run_1", REQUEST, plan, Place("/c", "/w", "foundry/run_1", Base("main", "abc", "main")))


def prompt(spec, name, brief=TASK, *, results=None, diff="", briefed=False):
    phase = next(phase for phase in spec.plan.phases if phase.name == name)
    return turn_prompt(spec, phase, brief, results=results or {}, diff=diff, briefed=briefed)


def done(summary, **fields):
    return {"status": "success", "summary": summary, **fields}


def test_the_builder_gets_the_request_and_earlier_reports_as_plain_text(spec):
    results = {"plan": done("{{ 7 * 7 }}", artifacts=["specs/a.md"]), "review": done("from a later phase")}
    text = prompt(spec, "build", results=results)
    for expected in (REQUEST, "{{ 7 * 7 }}", "specs/a.md", "make 'a test'", '"tests_removed"'):
        assert expected in text
    assert "from a later phase" not in text


@pytest.mark.parametrize("agent", ["planner", "builder", "scout", "reviewer", "documenter"])
def test_builtin_agents_work_anywhere_and_hear_a_persons_answer(configs, agent):
    configs.pipeline(
        f'name = "first", agent = "{agent}"',
        'name = "look-around", agent = "scout"',
        'name = "ok", ask = "?"',
        f'name = "last", agent = "{agent}"',
    )
    spec = spec_of(configs.plan())
    assert "earlier phases" not in prompt(spec, "first")
    results = {"look-around": done("s", findings=["a.py:1 here"]), "ok": done("y", text="Use tabs")}
    text = prompt(spec, "last", results=results)
    assert (text.count("Use tabs"), text.count("a.py:1 here")) == (1, 1)


def test_the_reviewer_sees_removed_tests_and_a_bounded_diff(spec):
    results = {"build": done("s", tests_removed=[{"test": "test_old", "reason": "gone"}])}
    text = prompt(spec, "review", results=results, diff="+first\n" + "+x\n" * 500_000 + "+last")
    assert all(part in text for part in ("test_old", "+first", "+last", "characters left out"))
    assert len(text) < 130_000
    assert [name for name, agent in spec.plan.agents.items() if wants_diff(agent)] == [
        "reviewer",
        "documenter",
    ]


@pytest.mark.parametrize("cause", ["feedback", "envelope", "boundary", "gates", "denied"])
def test_a_live_session_gets_a_delta_and_a_fresh_one_the_task_too(spec, cause):
    brief = Brief(cause, "evidence ``` {{ y }}", (Change("ci/x", "modified"),))
    live, fresh = prompt(spec, "build", brief, briefed=True), prompt(spec, "build", brief)
    assert REQUEST not in live
    assert REQUEST in fresh
    for text in (live, fresh):
        assert "````\nevidence ``` {{ y }}\n````" in text
        assert "ci/x (modified)" in text


def test_evidence_and_undone_changes_are_bounded(spec):
    undone = tuple(Change(f"f{n}", "added") for n in range(5000))
    text = prompt(spec, "build", Brief("gates", "x" * 10**6, undone), briefed=True)
    assert "and 4950 more" in text
    assert len(text) < 20_000


@pytest.mark.parametrize(("brief", "briefed"), [(TASK, False), (Brief("gates", "red"), True)])
def test_an_interrupted_turn_gets_the_same_brief_again(spec, brief, briefed):
    again = prompt(spec, "build", replace(brief, interrupted=True), briefed=True)
    assert again.startswith("Your last turn was interrupted")
    assert again.endswith(prompt(spec, "build", brief, briefed=briefed))


def test_a_second_review_is_told_so_and_gets_the_new_diff(spec):
    text = prompt(spec, "review", diff="+repaired", briefed=True)
    assert text.startswith("This phase runs again")
    assert "+repaired" in text


def test_a_forks_note_reaches_the_first_agent_phase_from_the_fork_on(spec):
    forked = replace(spec, fork=Fork("run_0", "test", Checkpoint("t", "h"), note="Be strict"))
    names = ("plan", "build", "review", "document")
    assert [name for name in names if "Be strict" in prompt(forked, name)] == ["review"]


def test_the_system_prompt_states_the_boundary(spec):
    said = {
        name: system_prompt(agent, Settings(protected=("ci/",))) for name, agent in spec.plan.agents.items()
    }
    assert "/specs/" in said["planner"]
    assert ".foundry/, ci/" in said["builder"]
    assert "read-only" in said["reviewer"]


def test_templates_survive_a_failed_phase_and_reach_hyphens_and_extra_fields(configs):
    configs.project("agents/lister.toml", 'envelope = "build"\nfields.items = "list[string]"')
    configs.pipeline('name = "my-list", agent = "lister", optional = true', 'name = "t", run = "x"')
    spec = spec_of(configs.plan())
    template = "{{ my_list.commit_message }} {{ my_list.items }} {{ t.exit_code }}"
    failed = {"status": "fail", "summary": "no luck"}
    assert render(template, spec, {"my-list": failed, "t": failed}) == "[] None"
    results = {"my-list": done("s", commit_message="m", items=["a"]), "t": done("s", exit_code=0)}
    assert render(template, spec, results) == "m ['a'] 0"


@pytest.mark.parametrize("template", ["{{ nope }}", "{{ 1 / 0 }}", "{{ request.__class__ }}", "{{"])
def test_a_rendering_problem_is_an_error_for_people(spec, template):
    with pytest.raises(FoundryError, match="Cannot render"):
        render(template, spec, {})


def test_a_preview_shows_placeholders(spec):
    previews = {each.name: preview(spec, each) for each in spec.plan.phases if isinstance(each, AgentPhase)}
    assert all(REQUEST in text for text in previews.values())
    assert "<plan.artifacts>" in previews["build"]
    assert "<diff so far>" in previews["review"]


def test_a_preview_survives_a_template_that_computes(configs):
    configs.project("agents/sum.toml", 'envelope = "generic"\nprompt = "{{ t.exit_code + 1 }}"')
    configs.pipeline('name = "t", run = "x"', 'name = "s", agent = "sum"')
    spec = spec_of(configs.plan())
    assert preview(spec, spec.plan.phases[1]).endswith("{{ t.exit_code + 1 }}")
