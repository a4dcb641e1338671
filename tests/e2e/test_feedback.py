"""A failed phase hands its evidence back to the live session of an earlier one."""

from foundry.testing import Turn, envelope, write
from tests.support.driving import phase
from tests.support.stopping import BUILD

COMMIT = 'name = "commit"\ncommit = "{{ build.commit_message }}"'


def builds(*contents):
    return [Turn(write("a.txt", f"{content}\n"), envelope(), agent="builder") for content in contents]


def test_a_review_goes_back_to_the_builder_and_the_fix_is_tested_and_reviewed_again(project):
    project.configure('[commands]\ntest = "test -e a.txt"')
    project.script(
        Turn(write("specs/plan.md", "Plan.\n"), envelope(artifacts=["specs/plan.md"]), agent="planner"),
        *builds("sloppy", "polished"),
        Turn(envelope(approved=False, blocking=["Mind the gap"]), agent="reviewer"),
        Turn(envelope(approved=True), agent="reviewer"),
        Turn(write("docs/a.md", "About a.\n"), envelope(summary="Describe a"), agent="documenter"),
    )

    run = project.run(pipeline="full-sdlc")

    assert [p["attempts"] for p in run["phases"]] == [1, 2, 2, 2, 1, 1]
    assert "Mind the gap" in project.transcript.prompts("builder")[1].text
    first, second = project.transcript.prompts("reviewer")
    assert "+sloppy" in first.text and "+polished" in second.text
    changed = project.repo.git("diff", "--name-only", "main", run["branch"]).split()
    assert changed == ["a.txt", "docs/a.md"]


def test_a_review_that_contradicts_itself_is_corrected_and_a_standing_no_rejects(project):
    project.script(
        Turn(write("specs/plan.md", "Plan.\n"), envelope(artifacts=["specs/plan.md"]), agent="planner"),
        Turn(write("a.txt", "a\n"), envelope(), agent="builder", repeat=True),
        Turn(envelope(approved=True, blocking=["It leaks"]), agent="reviewer"),
        Turn(envelope(approved=False, blocking=["It leaks"]), agent="reviewer", repeat=True),
    )

    run = project.run(pipeline="plan-build-review", status="rejected")

    assert "blocking, yet approved" in project.transcript.prompts("reviewer")[1].text
    assert "stopped early" in run["outcome_detail"] and run["commit"] is None


def test_feedback_ends_with_its_budget_and_nothing_is_committed(project):
    project.pipeline(
        BUILD, 'name = "test"\nrun = "false"\nfeedback_to = "build"\nfeedback_retries = 1', COMMIT
    )
    project.script(*builds("one", "two", "three"))

    run = project.run(status="rejected")

    assert [(p["status"], p["attempts"]) for p in run["phases"]] == [
        ("success", 2),
        ("fail", 2),
        ("skipped", 0),
    ]
    assert project.repo.git("rev-parse", run["branch"]) == project.repo.git("rev-parse", "main")


def test_a_commit_hooks_refusal_goes_back_to_the_builder(project):
    project.repo.write({".git/hooks/pre-commit": "#!/bin/sh\ngrep good a.txt || { echo Untidy; exit 1; }\n"})
    project.pipeline(BUILD, f'{COMMIT}\nfeedback_to = "build"')
    project.script(*builds("bad", "good"))

    run = project.run()

    assert "Untidy" in project.transcript.prompts()[1].text
    assert project.repo.git("show", f"{run['branch']}:a.txt") == "good"


def test_what_a_hook_rewrites_is_tested_before_it_is_committed(project):
    project.repo.write({".git/hooks/pre-commit": "#!/bin/sh\necho tidy > a.txt; git add a.txt\n"})
    seen = project.outside / "seen"
    project.pipeline(BUILD, f'name = "test"\nrun = "cat a.txt >> {seen}"', COMMIT)
    project.script(*builds("messy"))

    run = project.run()

    assert seen.read_text().split() == ["messy", "tidy"]
    assert project.repo.git("show", f"{run['branch']}:a.txt") == "tidy"
    assert phase(run, "commit")["status"] == "success"


def test_a_hook_that_refuses_without_a_word_still_starts_feedback(project):
    project.repo.write({".git/hooks/pre-commit": "#!/bin/sh\ngrep -q good a.txt\n"})
    project.pipeline(BUILD, f'{COMMIT}\nfeedback_to = "build"')
    project.script(*builds("bad", "good"))

    assert phase(project.run(), "commit")["attempts"] == 2
