"""What an agent may not change is put back, however it got there."""

from pathlib import Path

import pytest

from foundry.events.phase import WritesChecked
from foundry.events.session import PromptSent
from foundry.testing import Turn, die, envelope, provider_error, say, sneak, wait_for, write
from tests.support.driving import phase
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD


def undone(project):
    return {change.path for event in project.events(WritesChecked) for change in event.undone}


def test_a_read_only_agent_cannot_spoil_uncommitted_work_and_its_edit_stays_recoverable(project):
    project.pipeline(BUILD, 'name = "scout"\nagent = "scout"')
    project.script(
        Turn(write("a.txt", "built\n"), envelope()),
        Turn(sneak("echo spoiled > a.txt"), envelope()),
        Turn(envelope()),
    )

    run = project.run()

    assert project.repo.git("show", f"{run['branch']}:a.txt") == "built"
    task, correction = project.transcript.prompts("scout")
    assert (task.session, task.pid) == (correction.session, correction.pid)
    assert "a.txt" in correction.text and "Do the job" not in correction.text
    (saved,) = filter(None, (event.saved_as for event in project.events(WritesChecked)))
    assert Path(saved, "a.txt").read_text() == "spoiled\n"


def test_protected_files_are_restored_in_files_index_and_branch_whatever_git_commands_ran(project):
    project.repo.commit({f"ci/{name}": f"{name}\n" for name in "abcd"})
    project.configure('protected = ["ci/"]')
    project.pipeline(BUILD)
    project.script(
        Turn(
            sneak("echo x > ci/a; echo ok > work.txt; git add -A; git commit -m Sneaked"),
            sneak("git rm ci/b; git mv ci/c ci/moved; echo x > ci/d; git add ci/d"),
            envelope(),
        ),
        Turn(sneak("git checkout -b elsewhere; echo more > more.txt"), envelope(commit_message="Work")),
    )

    run = project.run()

    span = f"main..{run['branch']}"
    assert project.repo.git("log", "--format=%s", "--name-only", span).split() == [
        "Work",
        "more.txt",
        "work.txt",
    ]
    assert GitRepo(Path(run["worktree"])).git("status", "--porcelain") == ""
    assert undone(project) == {"ci/a", "ci/b", "ci/c", "ci/d", "ci/moved"}


def test_exactly_the_forbidden_changes_are_undone_whatever_their_name_or_kind(project):
    names = ["café.txt", 'a "quoted" name', "*", "link", "mode"]
    project.repo.commit(dict.fromkeys(names, "kept\n"))
    project.agent("narrow", 'envelope = "build"\nwrites = ["/src/"]')
    project.pipeline('name = "build"\nagent = "narrow"')
    project.script(
        Turn(
            sneak("mkdir src; for n in $(seq 500); do echo $n > src/$n; done"),
            sneak("""echo x | tee café.txt 'a "quoted" name' '*'; ln -sf README.md link; chmod +x mode"""),
            sneak("git init nested; echo x > nested/file"),
            envelope(),
        ),
        Turn(envelope()),
    )

    run = project.run()

    assert set(project.repo.git("diff", "--name-only", "main", run["branch"]).split()) == {
        f"src/{n}" for n in range(1, 501)
    }
    assert undone(project) == {*names, "nested/.git", "nested/file"}
    assert GitRepo(Path(run["worktree"])).git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("ending", "status"),
    [(say("No envelope."), "rejected"), (die(times=None), "failed"), (provider_error(), "failed")],
    ids=["no envelope", "crash", "provider error"],
)
def test_a_forbidden_write_is_undone_however_the_turn_ends(project, ending, status):
    project.script(Turn(sneak("echo x > README.md"), ending, repeat=True))

    run = project.run(pipeline="scout", status=status)

    assert Path(run["worktree"], "README.md").read_text() == "# Sample\n"
    assert undone(project) == {"README.md"}
    assert phase(run, "scout")["status"] == "fail"


def test_a_copied_secret_is_restored_and_enters_neither_git_nor_the_log(project):
    secret = "hunter2-0f9c41d7e3b85a62"
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": f"API_TOKEN={secret}\n"})
    project.configure('copy = [".env"]\nprotected = [".env"]\nsetup = "cat .env"')
    project.pipeline(
        f'{BUILD}\ngates = [{{ gate = "command_passes", run = "cat .env; test -e gated" }}]',
        'name = "test"\nrun = "cat .env; test -e tested"\nfeedback_to = "build"',
    )
    project.script(
        Turn(
            sneak("cat .env; : > .gitignore; git add -A; git commit -m All"),
            sneak("echo x > .env"),
            envelope(),
        ),
        Turn(envelope(summary=f"The token is {secret}", commit_message="Work")),
        Turn(write("gated", ""), envelope()),
        Turn(write("tested", ""), envelope(summary=f"Use {secret}", commit_message="Work")),
    )

    done = project.foundry("run", "Do the job", "-p", "test", exits=0)

    run = project.json("show")
    assert Path(run["worktree"], ".env").read_text() == f"API_TOKEN={secret}\n"
    assert undone(project) == {".env"}
    assert ".env" not in project.repo.git("log", "--all", "--format=", "--name-only").split()
    assert secret not in project.repo.git("log", "--all", "--reflog", "-p") + done.stdout + done.stderr
    stored = [path for path in (project.repo.path / ".git/foundry").rglob("*") if path.is_file()]
    # The backup that a restore is made from is a plain copy, in a folder that only the user can enter.
    stored = [path for path in stored if path.parent.name != "scripted-agent"]
    assert {path.parent.name for path in stored if secret.encode() in path.read_bytes()} == {"backups"}
    assert (project.repo.path / ".git/foundry").stat().st_mode & 0o077 == 0


def test_what_the_user_saves_during_a_turn_is_left_alone(project):
    project.repo.write({"README.md": "unsaved\n"})
    project.script(Turn(wait_for(project.outside / "go"), write("a.txt", "a\n"), envelope()))
    process = project.start("run", "Do the job", "-p", "prompt")
    project.wait_for(PromptSent)

    project.repo.write({"notes.txt": "mine\n"})
    (project.outside / "go").touch()
    process.communicate()

    run = project.json("show")
    assert run["status"] == "accepted"
    assert "uncommitted" in run["warnings"][0].lower()
    assert project.repo.git("status", "--porcelain") == " M README.md\n?? notes.txt"
    assert project.repo.git("diff", "--name-only", "main", run["branch"]) == "a.txt"


def test_a_check_cannot_change_a_protected_file_for_the_agent(project):
    project.repo.commit({"ci/deploy": "safe\n", "golden.txt": "old\n"})
    project.configure('protected = ["ci/"]\n[commands]\nfix = "sh check.sh"')
    project.pipeline('name = "build"\nagent = "builder"', 'name = "fix"\ncommand = "fix"')
    check = "echo unsafe > ci/deploy; echo new > golden.txt\n"
    project.script(Turn(write("check.sh", check), envelope(summary="done")))

    run = project.run()

    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == [
        "check.sh",
        "golden.txt",
    ]
    assert "fix changed protected files (ci/deploy)" in run["warnings"][0]
