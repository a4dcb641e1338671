"""A run that has ended can go on, with a follow-up or with a person's own edits."""

from pathlib import Path

import pytest

from foundry import Foundry
from foundry.events.session import SessionOpened
from foundry.testing import Turn, envelope, provider_error, write
from tests.support.repos import GitRepo
from tests.support.tasks import add, adds, feature, make_library, source, told, unit_test

BREAKS = Turn(write("old.py", source("old", 2)), envelope(), when="Add cart|did not accept", repeat=True)
PNG = b"\x89PNG\r\n\x1a\n" + b"pixels"


@pytest.fixture
def library(project):
    return make_library(project)


def subjects(project, run):
    return project.repo.git("log", "--format=%s", f"main..{run['branch']}").splitlines()


def test_a_follow_up_reaches_the_same_session_and_the_whole_change_is_proven(library):
    library.script(adds("cart"), Turn(*feature("tax"), envelope(summary="Add tax"), when="Also tax"))
    first = add(library, "cart")

    run = library.json("resume", "last", "Also tax")

    assert [run[key] for key in ("id", "branch", "worktree")] == [
        first[key] for key in ("id", "branch", "worktree")
    ]
    opened, reloaded = library.events(SessionOpened)
    assert reloaded.reloaded and reloaded.session_id == opened.session_id
    assert "Carry out this request" not in told(library)[1]
    assert run["proof"]["newly_passing"] == ["test_cart.py::Test::test_it", "test_tax.py::Test::test_it"]
    assert (subjects(library, run), run["follow_ups"]) == (["Add tax", "Add cart"], ["Also tax"])
    trailers = library.repo.git(
        "log", "--format=%(trailers:key=Foundry-Run,valueonly)", f"main..{run['branch']}"
    )
    assert trailers.split() == [run["id"]] * 2


def test_a_rejected_run_is_rescued_and_its_builder_hears_what_had_stopped_it(library):
    rescue = Turn(write("old.py", source("old")), *feature("cart"), envelope(), when="Leave old")
    library.script(rescue, BREAKS)
    add(library, "cart", status="rejected")

    assert library.json("resume", "last", "Leave old alone")["status"] == "accepted"
    assert "test_old.py::Test::test_it" in told(library)[-1]


def test_a_follow_up_that_breaks_the_work_is_rejected_and_nothing_can_land(library):
    library.script(adds("cart"), Turn(write("cart.py", source("cart", 2)), envelope(), repeat=True))
    add(library, "cart")

    run = library.json("resume", "last", "Make it two", exits=1)

    assert not run["proof"]["newly_passing"]
    library.foundry("merge", "last", exits=1)
    assert "No accepted run" in library.foundry("merge", "--all", exits=0).stdout


def test_each_follow_up_has_its_own_first_report(library):
    refactor = Turn(write("old.py", f"# Old.\n{source('old')}"), envelope(keeps_behaviour=True))
    library.script(refactor, Turn(write("new.py", source("new")), envelope(), repeat=True))
    assert add(library, "comment")["proof"]["keeps_behaviour"]

    run = library.json("resume", "last", "And a new function", exits=4)

    assert not run["proof"]["keeps_behaviour"] and len(told(library)) == 3


@pytest.mark.slow
def test_a_follow_up_does_not_clear_the_doubt_of_a_test_that_is_still_changed(library):
    bent = (write("old.py", source("old", 2)), write("test_old.py", unit_test("old", value=2)))
    excuse = [{"test": "test_old.py", "reason": "It is two now"}]
    library.script(Turn(*bent, envelope(tests_changed=excuse)), Turn(*feature("tax"), envelope()))
    add(library, "two", status="unproven")

    assert "It is two now" in library.json("resume", "last", "Also tax", exits=4)["outcome_detail"]


def test_without_text_a_person_s_edits_are_checked_and_committed(library):
    library.script(adds("cart"))
    worktree = GitRepo(Path(add(library, "cart")["worktree"]))
    worktree.write({"cart.py": source("cart", 2)})
    assert "test_cart.py" in library.json("resume", "last", exits=1)["outcome_detail"]
    worktree.write({"cart.py": f"# By hand.\n{source('cart')}"})

    run = library.json("resume", "last")

    assert "By hand" in library.repo.git("show", f"{run['branch']}:cart.py")
    assert subjects(library, run) == ["Add the edits that were made by hand", "Add cart"]
    assert len(told(library)) == 1


def test_a_person_can_mend_a_rejected_run_by_hand(library):
    library.script(BREAKS)
    worktree = GitRepo(Path(add(library, "cart", status="rejected")["worktree"]))
    turns = len(told(library))
    worktree.write({"old.py": source("old"), "cart.py": source("cart"), "test_cart.py": unit_test("cart")})

    assert library.json("resume", "last")["files"] == ["cart.py", "test_cart.py"]
    assert len(told(library)) == turns


def test_a_later_agent_knows_of_the_follow_up_and_to_chooses_who_hears_it(project):
    project.pipeline('name = "build"\nagent = "builder"', 'name = "review"\nagent = "reviewer"')
    project.script(
        Turn(write("a.txt", "a"), envelope(), agent="builder", repeat=True),
        Turn(envelope(approved=True), agent="reviewer", repeat=True),
    )
    project.run()

    project.json("resume", "last", "Use {{ capitals }}")
    project.json("resume", "last", "Look at the spelling", "--to", "review")

    assert len(told(project)) == 2
    _, second, third = told(project, "reviewer")
    assert "Use {{ capitals }}" in second and "Look at the spelling" in third


def test_a_follow_up_waits_for_a_builder_that_the_run_has_yet_to_reach(project):
    project.script(
        Turn(provider_error(), write("specs/a.md", "a"), envelope(artifacts=["specs/a.md"]), agent="planner"),
        Turn(write("a.txt", "a"), envelope(), agent="builder"),
    )
    project.run(pipeline="plan-build", status="failed")

    run = project.json("resume", "last", "In French")

    assert [each["status"] for each in run["phases"]] == ["success"] * 3
    assert "In French" in told(project)[0]


def test_another_model_keeps_the_session_and_another_harness_starts_a_new_one(library):
    command = (
        Foundry(library.repo.path).prepare("x", pipeline="prompt").spec.plan.agents["builder"].harness.command
    )
    make_library_with = f'[harnesses.other]\nprotocol = "droid"\ncommand = {list(command)}\n'
    config = library.repo.path / ".foundry/config.toml"
    config.write_text(config.read_text() + make_library_with)
    library.script(adds("cart"), Turn(envelope(), repeat=True))
    add(library, "cart")

    library.json("resume", "last", "Look again", "--model", "scripted-large")
    library.json("resume", "last", "And again", "--harness", "other")

    first, second, third = library.transcript.prompts("builder")
    assert (second.model, second.session) == ("scripted-large", first.session)
    assert third.session != first.session and "Add cart" in third.text and "Look again" in third.text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("last", ""), "follow-up is empty"),
        (("last", "--to", "build"), "follow-up is empty"),
        (("last", "More", "--to", "test"), "Name one of: build"),
        (("last", "More", "--harness", "nope"), "nope"),
        (("last", "--attach", "NEWS"), "No agent would see"),
        (("last", "--failed"), "either a run"),
        ((), "either a run"),
    ],
)
def test_a_mistake_leaves_the_run_as_it_was(project, arguments, words):
    project.repo.commit({"NEWS": "News\n"})
    project.pipeline('name = "build"\nagent = "builder"', 'name = "test"\nrun = "true"')
    project.script(Turn(write("a.txt", "a"), envelope()))
    project.run()
    events = project.events()

    assert words in project.foundry("resume", *arguments, exits=2).stderr
    assert project.events() == events


def test_a_merged_run_is_refused(library):
    library.script(adds("cart"))
    add(library, "cart")
    library.foundry("merge", "last", exits=0)

    assert "is merged" in library.foundry("resume", "last", "More", exits=2).stderr


def test_a_builder_that_finds_nothing_to_do_is_believed_and_can_be_told_otherwise(library):
    library.script(
        Turn(envelope(summary="old() does that already")), Turn(*feature("cart"), envelope(summary="Add it"))
    )

    run = add(library, "cart", status="unproven")

    assert "old() does that already" in run["outcome_detail"] and len(told(library)) == 1
    assert (run["commit"], run["phases"][1]["status"]) == (None, "skipped")
    library.foundry("merge", "last", exits=1)
    assert subjects(library, library.json("resume", "last", "It does not")) == ["Add it"]


def test_a_builder_that_names_files_which_it_did_not_change_is_corrected(library):
    library.script(Turn(envelope(changed_files=["cart.py"])), Turn(*feature("cart"), envelope()))

    add(library, "cart")

    assert "no file was changed" in told(library)[1]


@pytest.mark.parametrize("pipeline", ["build-test", "prompt"])
def test_a_hook_s_refusal_goes_back_to_the_builder_whose_repair_keeps_the_message(library, pipeline):
    library.repo.write({".git/hooks/pre-commit": "#!/bin/sh\n! git grep --cached TODO\n"})
    library.script(
        adds("cart", write("NEWS", "TODO\n"), commit_message="Add cart\n\nReviewed-by: Somebody"),
        Turn(write("NEWS", "Carts\n"), envelope(summary="Removed the TODO"), when="NEWS:TODO"),
    )

    run = library.run(request="Add cart", pipeline=pipeline)

    message = library.repo.git("log", "-1", "--format=%B", run["branch"])
    assert message == f"Add cart\n\nReviewed-by: Somebody\nFoundry-Run: {run['id']}"


def test_a_hook_that_always_refuses_rejects_the_run(project):
    project.repo.write({".git/hooks/pre-commit": "#!/bin/sh\necho no; exit 1\n"})
    project.script(Turn(write("a.txt", "a"), envelope(), repeat=True))

    project.run(pipeline="prompt", status="rejected")

    assert len(told(project)) == 3


def test_attachments_reach_each_session_once_and_are_not_committed(library):
    picture, notes = library.outside / "mock up.jpg", library.outside / "notes.md"
    picture.write_bytes(PNG)
    notes.write_bytes("\ufeffRound up\r\nalways".encode())
    library.script(adds("cart"), Turn(envelope(), repeat=True))
    run = add(library, "cart", "--attach", picture, "--attach", notes)
    notes.write_text("Round down")

    library.json("resume", "last", "As in the new notes", "--attach", notes)
    picture.unlink()
    fork = library.json("fork", "last", "--from", "build")

    first, second, forked = library.transcript.prompts("builder")
    assert [(each.media_type, each.data) for each in first.images] == [("image/png", PNG)]
    assert "\nRound up\nalways" in first.text and run["files"] == ["cart.py", "test_cart.py"]
    assert not second.images and "Round down" in second.text and "Round up" not in second.text
    assert forked.images == first.images and fork["attachments"] == ["mock up.jpg", "notes.md", "3-notes.md"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "No such file"), (b"", "empty"), (PNG + bytes(4_000_000), "larger")],
    ids=range(3),
)
def test_a_file_that_cannot_be_attached_starts_nothing(project, content, words):
    if content is not None:
        (project.outside / "a.png").write_bytes(content)

    said = project.foundry(
        "run", "Do it", "-p", "prompt", "--attach", project.outside / "a.png", exits=2
    ).stderr

    assert "a.png" in said and words in said and not project.history.count()
