"""What an agent's commands leave behind."""

from foundry.testing import Turn, envelope, write


def test_a_first_lock_file_is_named_but_those_of_new_and_locked_projects_are_not(project):
    project.repo.commit({"package.json": "{}", "old/package.json": "{}", "old/yarn.lock": ""})
    locks = ("package-lock.json", "new/package.json", "new/yarn.lock", "old/yarn.lock")
    project.script(Turn(*(write(path, "{}") for path in locks), envelope()))

    run = project.run(pipeline="prompt")

    [warning] = run["warnings"]
    assert "output: package-lock.json. " in warning
