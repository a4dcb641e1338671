"""What an agent's commands leave behind."""

from foundry.testing import Turn, envelope, write


def test_a_committed_report_or_first_lock_file_is_named_but_source_and_new_projects_are_not(project):
    project.repo.commit({"package.json": "{}", "old/package.json": "{}", "old/yarn.lock": ""})
    left = ("package-lock.json", "coverage/lcov.info", "coverage/lcov-report/sorter.js")
    meant = ("src/coverage/index.js", "new/package.json", "new/yarn.lock", "old/yarn.lock")
    project.script(Turn(*(write(path, "{}") for path in left + meant), envelope()))

    run = project.run(pipeline="prompt")

    [warning] = run["warnings"]
    assert "output: coverage/, package-lock.json. " in warning
