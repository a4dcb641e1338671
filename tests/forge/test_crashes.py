"""A SIGKILL at any step gives no second pull request, comment or repair."""

from functools import partial

from foundry.events.run import RunResumed
from foundry.events.session import PromptSent
from foundry.system.locks import is_held
from foundry.testing import wait_for
from tests.forge.team import on_both, writes
from tests.support.waiting import wait_until

WRITES = ("push", "pulls/create", "pulls/update", "issues/create-comment", "graphql")


def killed_at_each_write(team, *command, until=None):
    """Runs the command again and again, and kills it at each moment that it has not been killed at before.

    Those moments are returned once it gets through, or has been killed at `until`.
    """
    moments, forge = [], team.forge

    def kill(stage, operation):
        if operation in WRITES and (moment := f"{stage} {operation}") not in moments:
            moments.append(moment)
            process.kill()
            raise ConnectionError

    forge.before, forge.after = partial(kill, "before"), partial(kill, "after")
    while until not in moments:
        process = team.project.start(*command)
        said = process.communicate()
        if process.returncode >= 0:
            assert process.returncode == 0, said
            break
    return moments


def around(*operations):
    return [f"{stage} {operation}" for operation in operations for stage in ("before", "after")]


def test_kills_at_each_write_leave_one_pull_request_one_repair_and_one_comment(team, forge, project):
    project.script(writes("b"), writes("a"))
    project.run(request="Add a")

    assert killed_at_each_write(team, "pr", "last") == around("push", "pulls/create")
    number = team.pull["number"]
    forge.comment(number, "owner", "Add b")
    moments = killed_at_each_write(team, "pr", "last", "--sync")

    assert moments == around("push", "pulls/update", "issues/create-comment")
    assert (len(team.reports(number)), len(team.prompts), len(project.events(RunResumed))) == (1, 2, 1)
    assert team.sync()["commit"] == team.pull["head"] and "Wrote b" in team.pull["body"]


def test_a_pull_request_that_is_merged_before_it_is_recorded_is_still_recognised(team, forge, project):
    project.script(writes("a"))
    project.run(request="Add a")
    killed_at_each_write(team, "pr", "last", until="after pulls/create")
    forge.merge(team.pull["number"])

    assert team.sync()["merged"]
    assert len(team.pulls()) == 1


def test_a_push_that_was_never_recorded_is_not_taken_for_a_colleagues(team, forge, project):
    number = team.open(writes("b"))
    forge.comment(number, "owner", "Add b")
    killed_at_each_write(team, "pr", "last", "--sync", until="after push")
    forge.merge(number)

    assert team.sync()["merged"]
    assert (len(project.events(RunResumed)), team.files("main")) == (1, {"a", "b"})


@on_both
def test_a_kill_during_a_repair_is_resumed_and_not_repeated(team, forge, project):
    go = project.outside / "go"
    number = team.open()
    project.script(writes("b", wait_for(go), when="."))
    forge.comment(number, "owner", "Add b")
    syncing = project.start("pr", "last", "--sync")
    wait_until(lambda: len(project.events(PromptSent)) == len(team.prompts) == 2, every=0.1)
    syncing.kill()
    syncing.communicate()
    wait_until(lambda: not is_held(project.history.repository.store.lock_file(project.history.find("last"))))
    go.touch()

    for _ in range(2):
        run = team.sync()

    assert (run["commit"], team.files(team.pull["branch"])) == (team.pull["head"], {"a", "b"})
    assert [bool(each.brief) for each in project.events(RunResumed)] == [True, False]
    assert len(team.reports(number)) == 1
