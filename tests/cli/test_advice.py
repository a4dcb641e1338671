"""What the commands tell a person to do next is true."""

import json
import shlex
import sys

from foundry.events.session import SessionOpened
from foundry.testing import Turn, envelope, provider_error, write
from foundry.views.live_runs import by_need
from tests.support.waiting import wait_until


def test_discard_offers_a_way_back_only_to_work(project):
    for command, has_work in (("false", False), ("touch new.txt; false", True)):
        project.pipeline(f'name = "check"\nrun = "{command}"')
        project.run(status="rejected")
        said = project.foundry("discard", "last", exits=0).stdout
        assert ("git branch" in said, "no changes" in said) == (has_work, not has_work)
        assert ("its work is in" in project.foundry("show").stdout) == has_work


def test_resume_and_fork_say_which_corrected_commands_they_do_not_use(project):
    project.pipeline('name = "test"\ncommand = "test"')
    project.configure('setup = "exit 7"\n[commands]\ntest = "true"')
    project.run(status="failed")
    assert "Warning" not in project.foundry("resume", "last", exits=3).stderr

    project.configure('setup = "true"\n[commands]\ntest = ["echo", "a b"]')
    said = project.foundry("resume", "last", exits=3).stderr
    assert "setup: `exit 7` (now configured: `true`)" in said
    assert "phase test: `true` (now configured: `echo 'a b'`)" in said
    assert "Only a new `foundry run`" in said

    project.run()
    project.configure('setup = "false"\n[commands]\ntest = "false"')
    assert "a fork does not" in project.foundry("fork", "last", "--from", "test", exits=0).stderr


def test_a_broken_configuration_does_not_stop_a_resume(project):
    project.pipeline('name = "test"\nrun = "true"')
    project.configure(f'setup = "test -e {project.outside}/ready"')
    project.run(status="failed")
    project.configure("setup = ")
    (project.outside / "ready").touch()
    assert "is not valid TOML" in project.foundry("resume", "last", exits=0).stderr


def test_resume_is_not_offered_once_clean_has_removed_a_run_that_was_merged_by_hand(project):
    project.pipeline(
        'name = "work"\nrun = "touch new.txt"',
        'name = "save"\ncommit = "Add a file"',
        'name = "lost"\nrun = "exit 127"',
    )
    run = project.run(status="failed")
    assert "foundry resume" in project.foundry("show").stdout

    project.repo.git("merge", run["branch"])
    project.foundry("clean", exits=0)

    assert "foundry resume" not in project.foundry("show").stdout
    project.foundry("resume", "last", exits=2)


def test_a_commit_has_one_short_name(project):
    project.pipeline('name = "work"\nrun = "touch new.txt"', 'name = "save"\ncommit = "Add a file"')
    run = project.run()
    assert run["phases"][-1]["detail"] == f"committed {run['commit'][:10]}"


def test_show_opens_the_session_of_a_droid_harness_while_there_is_a_worktree(project):
    command = json.dumps([sys.executable, "-P", "-m", "foundry.testing.agent"])
    project.configure(f'harnesses.mine = {{ protocol = "droid", command = {command} }}')
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(Turn(write("new.txt", "new\n"), envelope()))
    run = project.run("--harness", "mine")
    [opened] = project.events(SessionOpened)

    by_hand = f"cd {shlex.quote(run['worktree'])} && droid --resume {opened.session_id}"
    assert run["sessions"][0]["command"] == by_hand and by_hand in project.foundry("show").stdout

    project.foundry("discard", "last", exits=0)
    assert "--resume" not in project.foundry("show").stdout


def test_a_paused_run_leads_the_overview_and_the_queue_follows_in_its_order(project):
    project.configure('provider_wait = "12h"')
    project.script(Turn(provider_error("Retry after 7500s", "model_rate_limited")))
    project.foundry("queue", "-p", "scout", "-j", "1", *(f"-mTask {n}" for n in range(9)), exits=0)
    wait_until(lambda: any(run.status == "paused" for run in project.history.runs()))

    runs = by_need(project.history.runs(None, live=True))
    assert [run.request for run in runs] == [f"Task {n}" for n in range(9)]
    listed = project.foundry("list", exits=0).stdout
    assert f"{runs[0].id} goes on at " in listed and listed.count(runs[1].held) == 1
