"""Gates judge the work and give evidence, and their retries are their own."""

from foundry.testing import Turn, envelope, run, say, sneak, write
from tests.support.driving import phase


def checks(document, name):
    return {
        (gate["gate"], check["item"]): check["ok"]
        for gate in phase(document, name)["gates"]
        for check in gate["checks"]
    }


def test_an_artifact_must_be_a_file_inside_the_worktree(project):
    there = project.outside / "there.md"
    there.write_text("text\n")
    bad = [str(there), "../x", "", "out.md", "missing.md"]
    project.pipeline('name = "build"\nagent = "builder"\ngates = ["artifacts_exist"]\nretries = 0')
    project.script(Turn(sneak(f"ln -s {there} out.md"), envelope(artifacts=[*bad, "README.md"])))

    result = project.run(status="rejected")

    assert checks(result, "build") == {
        ("artifacts_exist", name): name not in bad for name in [*bad, "README.md"]
    }


def test_an_honest_deletion_passes_and_the_builder_is_not_blamed_for_the_plan(project):
    project.pipeline(
        'name = "plan"\nagent = "planner"',
        'name = "build"\nagent = "builder"\ngates = ["diff_matches_claims"]',
    )
    project.script(
        Turn(write("specs/plan.md", "Delete it.\n"), envelope()),
        Turn(run("rm README.md"), envelope(changed_files=["README.md"])),
    )

    assert checks(project.run(), "build") == {("diff_matches_claims", "README.md"): True}


def test_success_without_a_change_is_rejected_once_the_retries_are_spent(project):
    project.pipeline(
        'name = "build"\nagent = "builder"\ngates = ["changes_made"]', 'name = "next"\nrun = "true"'
    )
    project.script(Turn(envelope(), repeat=True))

    result = project.run(status="rejected")

    assert [(p["status"], p["attempts"]) for p in result["phases"]] == [("fail", 3), ("skipped", 0)]
    assert "changes_made" in result["outcome_detail"]


def test_envelope_and_gate_retries_are_separate_and_each_is_a_short_delta(project):
    project.configure("envelope_retries = 1")
    project.pipeline('name = "build"\nagent = "builder"\ngates = ["changes_made"]\nretries = 1')
    project.script(Turn(say("Done.")), Turn(envelope()), Turn(write("a.txt", "a\n"), envelope()))

    project.run()

    task, *corrections = project.transcript.prompts()
    assert "no envelope" in corrections[0].text and "no file was changed" in corrections[1].text
    for correction in corrections:
        assert (correction.session, correction.pid) == (task.session, task.pid)
        assert "Do the job" not in correction.text and len(correction.text) < len(task.text)


def test_the_boundary_and_the_gates_share_their_retries(project):
    project.pipeline('name = "plan"\nagent = "planner"\ngates = ["changes_made"]\nretries = 1')
    project.script(Turn(sneak("echo x > README.md"), envelope()), Turn(envelope(), repeat=True))

    assert phase(project.run(status="rejected"), "plan")["attempts"] == 2


def test_a_command_gate_hands_back_its_output_and_its_files_are_debris(project):
    gate = '{ gate = "command_passes", run = "touch report.xml; cat a.txt; grep -q good a.txt" }'
    project.pipeline(f'name = "build"\nagent = "builder"\ngates = [{gate}]')
    project.script(Turn(write("a.txt", "dreadful\n"), envelope()), Turn(write("a.txt", "good\n"), envelope()))

    result = project.run()

    assert "dreadful" in project.transcript.prompts()[1].text
    assert project.repo.git("diff", "--name-only", "main", result["branch"]) == "a.txt"


def test_a_command_gate_whose_program_is_missing_fails_the_run_and_blames_no_agent(project):
    project.repo.commit({"check": "#!/bin/sh\nno-such-linter\n"})
    project.pipeline(
        'name = "build"\nagent = "builder"\ngates = [{ gate = "command_passes", run = "./check" }]'
    )
    project.script(Turn(write("a.txt", "a\n"), envelope(), repeat=True))

    result = project.run(status="failed")

    assert "no-such-linter" in result["outcome_detail"]
    assert phase(result, "build")["attempts"] == 1
