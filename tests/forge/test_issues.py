"""Issues as requests."""

from tests.forge.team import on_both, writes
from tests.support.tasks import settle
from tests.support.waiting import wait_until


def queue(team, *options):
    done = team.foundry("queue", "-p", "test", *options, exits=0)
    return done.stdout.split(), done.stderr


@on_both
def test_a_label_queues_each_issue_that_is_vouched_for_once(team, forge, project):
    project.script(writes("a"), writes("b"))
    authors = {"Add a": "owner", "Add b": "stranger", "Add c": "stranger", "Add d": "owner"}
    own, vouched, edited, _ = [forge.open_issue(author, title, "Text") for title, author in authors.items()]
    forge.await_next_second()
    for number in (own, vouched, edited):
        forge.label(number, "go")
    for number, author in ((own, "owner"), (edited, "stranger")):
        forge.edit(number, author, body="Edited")

    runs, said = queue(team, "--label", "go", "--pr")

    assert [project.history.summary(run).issue.number for run in runs] == [own, vouched]
    assert f"Issue {edited} was not queued" in said and "edited it since" in said
    assert queue(team, "--label", "go", "--pr")[0] == []
    wait_until(lambda: all(project.history.summary(run).pull_request for run in runs), 120, every=0.2)
    settle(project, runs, "accepted", "accepted")
    assert queue(team, "--label", "go", "--pr")[0] == []
    assert sorted(each["title"] for each in team.pulls()) == ["Add a", "Add b"]


def test_a_strangers_own_label_vouches_for_nothing(team, forge):
    # An issue's template adds its labels in the author's name.
    forge.label(number := forge.open_issue("stranger", "Add a"), "go", by="stranger")
    named = ("run", "--issue", number, "--label", "go", "-p", "test", "--dry-run")

    runs, said = queue(team, "--label", "go")

    assert runs == [] and "neither its author nor whoever labelled it" in said
    assert f"Issue {number} is not used" in team.foundry(*named, exits=2).stderr
    forge.unlabel(number, "go")
    forge.label(number, "go")
    assert "Add a" in team.foundry(*named, exits=0).stdout


def test_named_issues_are_queued_whoever_wrote_them(team, forge, project):
    project.script(writes("a"), writes("b"))
    numbers = [forge.open_issue("stranger", f"Add {name}") for name in "ab"]

    runs, _ = queue(team, "--issue", *numbers)

    settle(project, runs, "accepted", "accepted")
    assert [project.history.summary(run).request for run in runs] == ["Add a", "Add b"]
    assert team.pulls() == []
    pull = project.json("pr", runs[0])["pull_request"]["number"]
    assert "is a pull request" in team.foundry("run", "--issue", pull, exits=2).stderr
    assert "has no issue 99" in team.foundry("queue", "--issue", numbers[0], 99, exits=2).stderr
    assert project.history.count() == 2
