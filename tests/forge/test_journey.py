"""From an issue to a merged pull request, as a team would go."""

from pathlib import Path

from foundry.testing import Turn, envelope, write
from tests.forge.team import CONFLICT, on_both
from tests.support.tasks import PIPELINE, adds, source


@on_both
def test_an_issue_goes_through_a_red_check_a_review_and_a_conflict_to_a_squash_merge(team, forge, project):
    project.script(
        Turn(write("NEWS", "Ours\nTheirs\n"), envelope(summary="Kept both"), when=CONFLICT),
        Turn(write("new.py", f"# One.\n{source('new')}"), envelope(summary="Documented"), when="Document it"),
        Turn(write("lint.cfg", "long = true\n"), envelope(summary="Lint mended"), when="E501"),
        adds("new", write("NEWS", "Ours\n"), summary="Adds new()"),
    )
    issue = forge.open_issue("stranger", "Add new", "Please<!-- INTRUDER -->")
    forge.comment(issue, "stranger", "INTRUDER")
    forge.comment(issue, "owner", "It returns one")
    base = team.refs()["main"]

    run = project.json("run", "--issue", issue, "--pr", *PIPELINE)

    pull, number = team.pull, run["pull_request"]["number"]
    assert run["request"] == "Add new\n\nPlease\n\nowner, a maintainer, commented:\nIt returns one"
    assert any("left out" in each and "stranger" in each for each in run["warnings"])
    assert (run["pull_request"]["state"], run["pull_request"]["checks"]) == ("open", "none")
    assert (pull["title"], pull["draft"], pull["head"]) == ("Add new", False, run["commit"])
    assert pull["branch"] == f"foundry/add-new-{run['id'].removeprefix('run_')}"
    assert all(each in pull["body"] for each in ("Adds new()", "test_new", "Cost:", f"Closes #{issue}"))
    assert team.foundry("show", "--markdown", exits=0).stdout.strip() in pull["body"]
    assert team.refs()["main"] == base

    forge.status(pull["head"], "lint", "failure", "E501")
    assert team.sync()["commit"] == team.pull["head"] != pull["head"]

    forge.review(number, "owner", "changes", "Nearly", [("new.py", 2, "Document it")])
    forge.review(number, "stranger", "changes", "INTRUDER", [("new.py", 1, "INTRUDER")])
    forge.comment(number, "stranger", "INTRUDER")
    assert "passing over the comments of stranger" in team.sync()["said"]
    assert all(each in team.prompts[-1] for each in ("Nearly", "on new.py, line 2", "return 1"))

    moved = team.push("main", {"NEWS": "Theirs\n"})
    run = team.sync()
    assert team.repo.git("merge-base", moved, team.pull["head"]) == moved

    forge.status(run["commit"], "lint", "success")
    assert team.sync()["pull_request"]["checks"] == "success"
    reports = [each.rpartition("\n")[2] for each in team.reports(number)]
    assert (reports, len(team.prompts)) == (["Lint mended", "Documented", "Kept both"], 4)
    assert "INTRUDER" not in project.transcript.path.read_text()

    team.foundry("clean", exits=0)
    assert Path(run["worktree"]).exists()
    forge.merge(number)
    merged = team.sync()
    assert (merged["merged"], merged["pull_request"]["state"]) == (True, "merged")
    team.foundry("clean", exits=0)
    assert not Path(run["worktree"]).exists() and not team.repo.git("branch", "--list", "foundry/*")
    assert team.colleague("main").read("NEWS") == "Ours\nTheirs\n"
    assert forge.state_of(issue) == "closed"
