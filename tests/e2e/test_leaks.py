"""A secret that Foundry knows never enters a commit."""

import pytest

from foundry.events.phase import TurnRequested
from foundry.events.session import PromptSent, SessionOpened
from foundry.testing import Turn, envelope, sneak, write
from tests.support.stopping import BUILD

TOKEN = "Zq7vXk29LmPw84RtYb61NcHd"
COPIED = "Jf53GsUe90WaKo17ViBx28Qy"
LEAK = sneak("(echo one; echo $SERVICE_TOKEN) > fixture")


@pytest.fixture(autouse=True)
def _secrets(project):
    project.env["SERVICE_TOKEN"] = TOKEN
    project.repo.write({".env": f"PORT=1\nDB_PASSWORD={COPIED}\n", ".git/info/exclude": ".env\n"})


def assert_nothing_leaked(project):
    history = project.repo.git("log", "--branches", "--reflog", "--patch", "--text")
    export = project.foundry("dump", "events", "last", exits=0).stdout
    assert not [secret for secret in (TOKEN, COPIED) if secret in history + export]


def test_the_agent_is_sent_back_in_its_session_and_told_the_place(project):
    project.pipeline(BUILD)
    project.script(Turn(LEAK, envelope()), Turn(write("fixture", "one\n"), envelope()))

    result = project.run()

    assert "fixture, line 2, holds a secret (SERVICE_TOKEN)" in project.events(PromptSent)[1].text
    assert len(project.events(SessionOpened)) == 1
    assert project.repo.git("show", f"{result['branch']}:fixture") == "one"
    assert_nothing_leaked(project)


def test_an_agent_that_insists_fails_on_the_budget_of_the_boundary(project):
    project.configure('protected = ["ci"]')
    project.pipeline(BUILD)
    project.script(Turn(sneak("touch ci"), envelope()), Turn(LEAK, envelope()), Turn(envelope()))

    result = project.run(status="rejected")

    assert "builder left a secret in the work" in result["outcome_detail"]
    assert len(project.events(TurnRequested)) == 3
    assert_nothing_leaked(project)


@pytest.mark.parametrize("tracked", [".env.example", "other"])
def test_a_copy_of_the_env_file_as_its_example_is_sent_back(project, tracked):
    project.repo.commit({tracked: "PORT=\n"})
    project.configure('copy = [".env"]')
    project.pipeline(BUILD)
    fix = sneak("sed 's/WORD=.*/WORD=changeme/' .env > .env.example")
    project.script(Turn(sneak("cp .env .env.example"), envelope()), Turn(fix, envelope()))

    result = project.run()

    assert ".env.example, line 2, holds a secret (DB_PASSWORD)" in project.events(PromptSent)[1].text
    assert project.repo.git("show", f"{result['branch']}:.env.example") == "PORT=1\nDB_PASSWORD=changeme"
    assert_nothing_leaked(project)


@pytest.mark.parametrize(("later", "committed"), [("Add a", "Add a"), (f"Use {TOKEN}", "Use [masked]")])
def test_a_message_with_a_secret_is_sent_back_and_at_worst_committed_masked(project, later, committed):
    project.pipeline(f"{BUILD}\nretries = 1")
    first = Turn(write("a", "a\n"), envelope(commit_message=f"Use {TOKEN}"))
    project.script(first, Turn(envelope(commit_message=later)))

    result = project.run()

    assert "commit_message, line 1, holds a secret" in project.events(PromptSent)[1].text
    assert project.repo.git("log", "-1", "--format=%s", result["branch"]) == committed
    assert_nothing_leaked(project)


def test_what_a_command_wrote_is_refused_at_the_commit_and_a_reader_is_not_blamed(project):
    project.pipeline('name = "make"\nrun = "echo $SERVICE_TOKEN > out"', 'name = "look"\nagent = "scout"')
    project.script(Turn(envelope()))

    result = project.run(status="rejected")

    assert "a secret must not be committed\nout, line 1, holds a secret" in result["outcome_detail"]
    assert_nothing_leaked(project)


def test_what_a_hook_adds_is_refused(project):
    project.repo.write({".git/hooks/pre-commit": "#!/bin/sh\necho $SERVICE_TOKEN > a; git add a\n"})
    project.pipeline(BUILD)
    project.script(Turn(write("a", "a\n"), envelope()))

    assert "a, line 1, holds a secret" in project.run(status="rejected")["outcome_detail"]
    assert_nothing_leaked(project)


def test_a_message_that_a_hook_rewrote_is_refused(project):
    project.repo.write({".git/hooks/commit-msg": '#!/bin/sh\necho $SERVICE_TOKEN >> "$1"\n'})
    project.pipeline(BUILD)
    project.script(Turn(write("a", "a\n"), envelope(commit_message="Add a")))

    assert "the commit message, line 4, holds a secret" in project.run(status="rejected")["outcome_detail"]
    assert_nothing_leaked(project)


def test_a_message_that_is_taken_from_the_request_is_refused(project):
    project.pipeline('name = "make"\nrun = "touch a"')

    result = project.run(request=f"Try {TOKEN}", status="rejected")

    assert "the commit message, line 1, holds a secret" in result["outcome_detail"]
    assert TOKEN not in project.repo.git("log", "--branches")


@pytest.mark.parametrize(
    "commits",
    [
        "echo $SERVICE_TOKEN > a; git add a; git commit -qm A; echo > a; git commit -qam B",
        "touch a; git add a; git commit -qm $SERVICE_TOKEN",
    ],
)
def test_a_run_whose_command_committed_a_secret_is_not_accepted(project, commits):
    project.pipeline(f'name = "make"\nrun = "{commits}"')

    assert " in commit " in project.run(status="rejected")["outcome_detail"]


def test_no_diff_shows_a_secret_even_where_the_environment_no_longer_has_it(project):
    project.repo.write({".env": "CLIENT_ID=k2m9x7q4p1z8w3v6\n"})
    project.env["CLIENT_ID"] = "k2m9x7q4p1z8w3v6"
    make = 'name = "make"\nrun = "echo key $SERVICE_TOKEN $CLIENT_ID > out"'
    project.pipeline(make, 'name = "review"\nagent = "reviewer"\ngates = []')
    project.script(Turn(envelope(approved=True)))
    project.run(status="rejected")
    del project.env["SERVICE_TOKEN"]
    project.foundry("show", "--html", project.outside / "report.html", exits=0)

    assert "+key [masked] [masked]" in (project.outside / "report.html").read_text()
    diffs = [project.json("show", "last", *phase, "--diff")["diff"] for phase in ((), ("make",))]
    for text in (*diffs, (project.outside / "transcript.jsonl").read_text()):
        assert "+key [masked] k2m9x7q4p1z8w3v6" in text
