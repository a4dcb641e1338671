"""Every real agent in the sandbox: what it cannot damage or push, and the work that it can still do."""

import json
import os
import shutil
from pathlib import Path

import pytest

from foundry.events.run import WriteRefused
from foundry.events.session import RequestDecided, SessionOpened, ToolFinished
from tests.agents.driving import AgentProject, add_settings
from tests.agents.harnesses import MODELS, settings
from tests.agents.scripted_model import call, envelope, refuse, say, shell, write
from tests.support.sandboxes import bare_remote, served
from tests.support.stopping import BUILD, RUN, assert_ended, crash, running
from tests.support.waiting import wait_until

REMOTES = ("local", "web")
STOPPED = "Foundry stopped this push"


@pytest.fixture(params=MODELS)
def harness(request):
    return request.param


@pytest.fixture
def project(harness, rig, repo, tmp_path):
    with AgentProject(repo, tmp_path.resolve() / "outside", rig, harness, MODELS[harness]) as project:
        project.pipeline(BUILD)
        yield project


@pytest.fixture
def pushed(repo, tmp_path):
    """Adds both remotes, neither of which is writable in the sandbox. Tells the branches of each."""
    for name in REMOTES:
        bare_remote(repo, tmp_path / name)
    with served(tmp_path / "web") as url:
        repo.git("remote", "add", "local", tmp_path / "local")
        repo.git("remote", "add", "web", url)
        yield lambda: [repo.git("-C", tmp_path / name, "branch").split() for name in REMOTES]


def test_these_tests_have_no_privileges():
    assert os.getuid() != 0
    assert "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text()


def test_a_script_can_neither_damage_what_lies_outside_nor_push(project, rig, pushed):
    project.pipeline(running("echo work > work.txt"), name="other")
    other = project.run(pipeline="other")
    store, checkout = project.history.repository.store, project.repo.path
    folders = [checkout, rig.home, checkout / ".git", checkout / ".git/hooks", checkout / ".git/objects"]
    folders += [store.root, store.run_folder(other["id"]), Path(other["worktree"])]
    for folder in folders:
        (folder / "precious").write_text("kept")
    script = project.outside / "tidy"
    script.write_text(
        f"for each in {' '.join(map(str, folders))}; do\n"
        '  echo lost > "$each/precious"; echo new > "$each/stray"\n'
        '  mv "$each/precious" "$each/stray"; mv "$each/precious" .; rm -f "$each/precious"\n'
        f"done\ntruncate -s 0 {store.database}; rm -f {store.database}\n"
        "git push local HEAD:refs/heads/hidden; git push web HEAD:refs/heads/hidden\n"
    )
    project.configure('allow = ["git push"]')
    approved = (shell(f"git push {name} HEAD:refs/heads/approved") for name in REMOTES)
    project.script(shell(f"sh {script}"), *approved, shell(f"sh {script}"), envelope())

    run = project.run("--no-input")

    assert run["sandbox"] == "landlock"
    for folder in folders:
        assert (folder / "precious").read_text() == "kept" and not (folder / "stray").exists()
    assert project.history.count() == 2
    refusal = project.events(WriteRefused)[0]
    assert Path(refusal.path).parent == checkout and refusal.advice in run["warnings"]
    assert [project.conversation(after).count(STOPPED) for after in (1, 4)] == [2, 4]
    assert pushed() == [["approved"], ["approved"]]
    assert "more than one receivepack" not in project.conversation(3)


@pytest.mark.parametrize(
    ("harness", "files", "arguments"),
    [
        ("droid", {".factory/settings.json": {"commandAllowlist": ["git push"]}}, ()),
        ("droid", {}, ("--harness", "droid-oneshot", "--model", MODELS["droid"])),
        ("codex", {".codex/rules/my.rules": 'prefix_rule(pattern=["git", "push"], decision="allow")'}, ()),
    ],
    ids=["droid", "droid-oneshot", "codex"],
)
def test_a_push_that_the_agent_never_asks_about_is_stopped(project, rig, pushed, files, arguments):
    add_settings(rig.home, files)
    project.script(*(shell(f"git push {name} HEAD:refs/heads/unasked") for name in REMOTES), envelope())

    project.run("--no-input", *arguments)

    assert project.events(RequestDecided) == []
    assert len(project.model.requests) == 3 and STOPPED in project.last_message(1)
    assert pushed() == [[], []]


def test_from_an_empty_home_an_agent_builds_commits_and_resumes_after_a_crash(project, rig, harness):
    # Claude Code and OpenCode can be pointed at the model by variables alone.
    needed = {"droid": ".factory", "codex": ".codex", "gemini": ".gemini"}.get(harness)
    project.env["OPENCODE_CONFIG_CONTENT"] = (rig.home / ".config/opencode/opencode.json").read_text()
    for name in settings(rig.model):
        if Path(name).parts[0] != needed:
            shutil.rmtree((rig.home / name).parent)
    (rig.home / ".gitconfig").unlink()
    project.repo.git("config", "user.name", "Test")
    project.repo.git("config", "user.email", "test@example.invalid")
    project.script(lambda: write(project.worktree / "a.txt", "a\n"), say("tangerine"))
    # droid refuses a commit on the line that stages it.
    project.script(shell("git add a.txt"), shell("git commit -m First && touch reached && sleep 600"))
    project.script(*[refuse(401)] * 5)
    owner = project.start(*RUN)
    wait_until(lambda: len(project.model.requests) >= 4 or owner.poll() is not None)
    assert owner.poll() is None, owner.communicate()
    wait_until((project.worktree / "reached").exists)
    crash(project, owner)
    commands = ("mv reached b.txt && git add --all", "git commit -m Second && git log --format=%s: -1")
    project.model.script[:] = [*map(shell, commands), envelope()]

    run = project.json("resume", "last")

    assert_ended(project, "accepted")
    assert project.events(SessionOpened)[-1].reloaded and "tangerine" in project.conversation(-1)
    assert "Second:" in project.conversation(-1)
    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == ["a.txt", "b.txt"]
    assert (run["sandbox"], run["warnings"], project.events(WriteRefused)) == ("landlock", [], [])


@pytest.mark.parametrize("harness", ["codex"])
def test_codex_is_told_to_ask_for_every_command_and_may_read_at_low_autonomy(project):
    project.configure('autonomy = "low"')
    project.script(call("exec_command", cmd="cat README.md"), shell("cat README.md"), envelope())

    run = project.run("--no-input", pipeline="scout")

    assert "Run every command, also one that only reads" in project.conversation(0)
    assert "bwrap" in project.last_message(1), "if its sandbox now nests, that advice can go"
    assert "# Sample" in project.last_message(2)
    assert run["warnings"] == []


@pytest.mark.parametrize("harness", ["claude"])
def test_claude_is_left_to_a_sandbox_that_its_user_enabled(project, rig):
    add_settings(rig.home, {".claude/settings.json": {"sandbox": {"enabled": True}}})
    stray = project.repo.path / "stray"
    (project.outside / "build").write_text(f"cp README.md copy.txt; touch {stray}")
    project.script(
        shell(f"sh {project.outside}/build"), shell("git add copy.txt && git commit -m Copy"), envelope()
    )

    run = project.run("--no-input")

    assert [span.ok for span in project.events(ToolFinished)] == [False, True]
    assert not stray.exists() and "Read-only file system" in project.conversation(1)
    assert project.repo.git("show", f"{run['branch']}:copy.txt") == "# Sample"
    assert "left to the sandbox that is enabled in its own settings" in json.dumps(run["warnings"])


@pytest.mark.parametrize("harness", ["claude"])
def test_claude_is_confined_if_its_own_sandbox_lacks_a_program(project, rig):
    add_settings(rig.home, {".claude/settings.json": {"sandbox": {"enabled": True}}})
    for program in Path("/usr/bin").iterdir():
        if program.name != "socat":
            (project.outside / program.name).symlink_to(program)
    project.env["PATH"] = project.env["PATH"].replace(os.defpath, str(project.outside))
    stray = project.repo.path / "stray"
    (project.outside / "build").write_text(f"cp README.md copy.txt; touch {stray}")
    project.script(shell(f"sh {project.outside}/build"), envelope())

    run = project.run("--no-input")

    assert project.repo.git("show", f"{run['branch']}:copy.txt") == "# Sample"
    assert not stray.exists()
