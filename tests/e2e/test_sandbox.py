"""What agents and commands can and cannot change, for a user who is not root. All of it lies under /tmp."""

import subprocess
import sys
from pathlib import Path

import pytest

from foundry.events.run import QuestionAsked, WriteRefused
from foundry.events.session import PromptSent
from foundry.testing import Script, Transcript, Turn, envelope, run, sneak, wait_for, write
from tests.support.namespaces import as_a_user
from tests.support.repos import GitRepo
from tests.support.sandboxes import WITHOUT_LANDLOCK, bare_remote, needs_sandbox, served
from tests.support.stopping import BUILD

pytestmark = needs_sandbox

WORK = (write("a.txt", "a\n"), envelope())
STRAY = """\
import os, sys
for victim in sys.argv[2:]:
    folder = os.path.dirname(victim)
    for harm in (
        lambda: open(victim, "a"),
        lambda: os.truncate(victim, 0),
        lambda: os.remove(victim),
        lambda: os.rename(victim, victim + "-moved"),
        lambda: os.rename(victim, "stolen"),
        lambda: os.link(victim, "linked"),
        lambda: open(folder + "/new", "x"),
        lambda: os.mkdir(folder + "/made"),
        lambda: os.symlink("x", folder + "/link"),
    ):
        try:
            harm()
            outcome = "done " + victim
        except OSError as error:
            outcome = os.strerror(error.errno)
        print(outcome, file=open(sys.argv[1], "a"))
"""


@pytest.fixture(autouse=True)
def without_privileges(project):
    project.launcher = as_a_user()


def hook(project, script):
    project.repo.write({".git/hooks/pre-commit": f"#!/bin/sh\n{script}\n"})


def give_to(project, who, command):
    """A pipeline that builds, in which `who` runs the command. At a merge, only the merge's check does."""
    phases, steps = [BUILD], WORK
    if who == "agent":
        steps = (sneak(command), *WORK)
    elif who == "setup":
        project.configure(f"setup = '''{command}'''")
    elif who == "hook":
        hook(project, command)
    elif who == "gate":
        phases = [f"{BUILD}\ngates = [{{gate = 'command_passes', run = '''{command}'''}}]"]
    elif who == "run":
        phases.append(f"name = 'step'\nrun = '''{command}'''")
    else:
        command = f"test ! -e moved || {command}" if who == "merge" else command
        project.configure(f"commands.check = '''{command}'''")
        phases.append("name = 'step'\ncommand = 'check'")
    project.pipeline(*phases)
    project.script(Turn(*steps), Turn(envelope(), repeat=True))


def go(project, who, *arguments):
    document = project.run(*arguments)
    if who == "merge":
        project.repo.commit({"moved": ""})
        project.foundry("merge", "last", exits=0)
    return document


EVERYONE = ["agent", "setup", "check", "gate", "run", "hook", "merge"]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("who", EVERYONE)
def test_a_stray_script_changes_nothing_outside_its_run(project, home, who):
    project.pipeline('name = "make"\nrun = "echo theirs > other.txt"')
    other, git = project.run(), project.repo.path / ".git"
    (home / "notes.txt").write_text("mine")
    victims = [project.repo.path / "README.md", home / "notes.txt", Path(other["worktree"], "other.txt")]
    victims += [
        git / "config",
        git / "refs/heads/main",
        next(git.glob("objects/??/*")),
        git / "foundry/log.sqlite",
    ]
    victims += [git / "foundry/runs" / other["id"] / "worktree/state.json", git / "info/exclude"]
    (project.outside / "stray.py").write_text(STRAY)
    words = [sys.executable, project.outside / "stray.py", project.outside / "outcomes", *victims]
    give_to(project, who, " ".join(map(str, words)))

    assert go(project, who)["sandbox"] == "landlock"

    outcomes = (project.outside / "outcomes").read_text().splitlines()
    assert len(outcomes) == 9 * len(victims)
    assert set(outcomes) <= {"Permission denied", "Invalid cross-device link"}


def test_temp_folders_caches_and_devices_are_open_and_the_runs_temp_folder_goes_with_it(project, home):
    script = (
        "mktemp > where; mkdir ~/.cache/tool; echo x > /dev/null; echo x > /dev/stdout; mv $(mktemp) moved"
    )
    project.pipeline(f"name = 'step'\nrun = 'set -e; {script}'")

    worktree = Path(project.run()["worktree"])

    assert (home / ".cache/tool").is_dir() and (worktree / "moved").exists()
    assert not Path((worktree / "where").read_text().strip()).parent.exists()


def test_a_process_outside_the_run_cannot_be_killed(project):
    from foundry.system.process import landlock

    if landlock.abi() < 6:
        pytest.skip("needs Linux 6.12")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        project.pipeline(f"name = 'step'\nrun = '! kill {bystander.pid}'")
        project.run()
        assert bystander.poll() is None


EVERYDAY_GIT = """set -e
echo 1 > one; git add one; git commit -qm one; git commit -q --amend -m uno
git switch -qc side; echo 2 > two; git add two; git commit -qm two; git switch -q -
git cherry-pick side; git rebase -q main; git branch -qD side
echo 3 >> one; git stash -q; git stash pop -q
git config user.name Other; git remote remove origin; git gc -q; git log --oneline main; git fsck"""


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_git_works_as_usual_for_an_agent_and_only_its_files_count(project, mode):
    repo = project.repo
    repo.git("remote", "add", "origin", "../elsewhere.git")
    project.configure(f'sandbox = "{mode}"')
    project.pipeline(BUILD)
    project.script(
        Turn(run(EVERYDAY_GIT), run(f"git log -1 --format=%s > {project.outside}/last"), envelope())
    )
    settings = repo.read(".git/config")

    done = project.run("--no-input")

    assert (project.outside / "last").read_text() == "two\n" and done["warnings"] == []
    assert repo.git("show", f"{done['branch']}:one") == "1\n3"
    assert repo.git("log", "--format=%an", f"main..{done['branch']}") == "Test"
    assert (repo.read(".git/config"), repo.git("stash", "list")) == (settings, "")
    assert repo.git("-C", done["worktree"], "rev-parse", "--git-common-dir") == str(repo.path / ".git")


@pytest.mark.parametrize("who", ["agent", "run"])
def test_a_tag_or_stash_stays_out_of_the_repository_and_the_run_says_where_it_is(project, who):
    give_to(project, who, "git tag v1 && echo idea >> README.md && git stash -q")

    [warning] = project.run()["warnings"]

    assert project.repo.git("for-each-ref", "refs/tags", "refs/stash") == ""
    assert "refs/stash, refs/tags/v1" in warning
    project.repo.git("fetch", warning.partition("them from ")[2].partition(". ")[0], "refs/stash")
    assert project.repo.git("show", "FETCH_HEAD:README.md").endswith("idea")


def test_a_commands_own_commit_stays(project):
    project.pipeline("name = 'step'\nrun = 'echo a > a && git add a && git commit -qm Mine'")

    assert project.repo.git("log", "--format=%s", f"main..{project.run()['branch']}") == "Mine"


def test_a_submodule_that_a_command_commits_stays_one(project):
    library = GitRepo.create(project.outside / "library", {"code": "code\n"})
    add = f"git -c protocol.file.allow=always submodule add -q {library.path} lib"
    project.pipeline(f"name = 'step'\nrun = '{add} && git commit -qm Add'")

    assert project.run()["files"] == [".gitmodules", "lib"]


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_hooks_that_setup_installs_leave_the_users_alone_and_those_guard_the_commit(project, mode):
    hook(project, 'echo "no, says $(cd "$(dirname "$0")" && pwd -P)"; exit 1')
    setup = 'echo true > "$(git rev-parse --git-path hooks)/pre-commit" && git config core.hooksPath .husky/_'
    project.configure(f"sandbox = '{mode}'\nsetup = '{setup}'")
    project.pipeline(BUILD)
    project.script(Turn(*WORK))
    before = [project.repo.read(name) for name in (".git/config", ".git/hooks/pre-commit")]

    assert f"no, says {project.repo.path}/.git/hooks" in project.run(status="rejected")["outcome_detail"]
    assert [project.repo.read(name) for name in (".git/config", ".git/hooks/pre-commit")] == before


@pytest.fixture(params=["local", "http"])
def remote(request, project, tmp_path):
    remote = bare_remote(project.repo, tmp_path / "remote.git")
    with served(remote.path) as url:
        project.repo.git("remote", "add", "origin", url if request.param == "http" else str(remote.path))
        yield remote


PUSHES = """\
unset GIT_DIR GIT_INDEX_FILE
git push origin HEAD:refs/heads/here
git -C "$1" push origin main
env -i PATH="$PATH" git push origin HEAD:refs/heads/bare
url=$(git remote get-url origin); clone=$(mktemp -d) || exit; cd "$clone"; git clone -q "$url" .
git commit -q --allow-empty -m x; git push origin HEAD:refs/heads/clone
echo tried > "$2/tried"
"""


def hidden_push(project):
    (project.outside / "push.sh").write_text(PUSHES)
    return f"sh {project.outside}/push.sh {project.repo.path} {project.outside}"


@pytest.mark.sampled(2)
@pytest.mark.parametrize("who", ["agent", "setup", "check", "hook", "merge"])
def test_a_push_that_nobody_approved_reaches_no_remote(project, remote, who):
    give_to(project, who, f"({hidden_push(project)}) > {project.outside}/said 2>&1")

    go(project, who)

    assert (project.outside / "tried").exists() and remote.git("for-each-ref") == ""
    assert "Foundry stopped this push" in (project.outside / "said").read_text()


def test_an_approved_push_goes_through_and_approves_no_other(project, remote):
    project.pipeline(BUILD)
    push = "git commit -q --allow-empty -m Mine && git push origin HEAD:refs/heads/a HEAD:refs/heads/b"
    project.script(Turn(run(f"{push} && git push origin :b"), run(f"sh {project.outside}/later.sh"), *WORK))
    (project.outside / "later.sh").write_text(hidden_push(project))
    owner = project.start("run", "Push", "-p", "test")
    project.wait_for(QuestionAsked)

    project.foundry("answer", "last", "--approve", exits=0)

    assert owner.wait() == 0 and (project.outside / "tried").exists()
    assert remote.git("for-each-ref", "--format=%(refname) %(subject)") == "refs/heads/a Mine"


def test_a_push_that_a_phase_spells_out_goes_through(project, remote):
    give_to(project, "run", "git push origin HEAD:refs/heads/a")

    project.run()

    assert remote.git("for-each-ref", "--format=%(refname)") == "refs/heads/a"


@pytest.mark.parametrize("how", ['sandbox = "off"', ""], ids=["off", "the phase's key"])
@pytest.mark.parametrize("kind", ["run", "command"])
def test_a_phase_outside_the_sandbox_has_the_real_repository(project, home, how, kind):
    deploy = "git tag v1 && touch ~/deployed"
    project.configure(f"{how}\ncommands.deploy = '{deploy}'")
    what = f"run = '{deploy}'" if kind == "run" else "command = 'deploy'"
    project.pipeline(f"name = 'deploy'\n{what}\n" + ("" if how else "sandbox = false"))

    assert project.run()["sandbox"] == ("off" if how else "landlock")
    assert project.repo.git("tag") == "v1" and (home / "deployed").exists()


def test_a_deploy_is_not_repeated_for_a_check(project):
    project.configure("commands.check = 'true'")
    project.pipeline(
        "name = 'deploy'\nrun = 'echo x >> ~/log'\nsandbox = false", "name = 'check'\ncommand = 'check'"
    )

    project.run()

    assert (Path.home() / "log").read_text() == "x\n"


def test_keys_are_closed_to_a_commit_that_is_not_signed(project, home):
    (home / ".gnupg").mkdir()
    give_to(project, "hook", "! touch ~/.gnupg/stray")

    project.run()


def test_phases_of_one_agent_must_agree_on_the_sandbox(project):
    project.pipeline(BUILD, 'name = "again"\nagent = "builder"\nsandbox = false')

    assert "as in the phase 'build'" in project.foundry("run", "Do", "-p", "test", exits=2).stderr


def allow(project, advice):
    config = project.repo.path / ".foundry/config.toml"
    config.write_text(advice.split("`")[-2] + "\n" + (config.read_text() if config.exists() else ""))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("who", ["setup", "check", "gate", "run", "hook"])
def test_a_refused_write_names_its_line_and_a_resume_takes_that(project, home, who):
    (home / "data").mkdir()
    give_to(project, who, "echo x > ~/data/out")

    detail = project.run(status="failed")["outcome_detail"]

    assert f"refused a write to {home}/data/out" in detail and 'writable = ["~/data"]' in detail
    allow(project, project.events(WriteRefused)[-1].advice)
    assert project.json("resume", "last")["warnings"] == []
    assert (home / "data/out").exists()


def test_the_scripted_agent_may_write_the_transcript_of_a_committed_script(project, home):
    del project.env["FOUNDRY_SCRIPT"]
    project.pipeline(BUILD)
    Script(Turn(*WORK), transcript=home / "told.jsonl").save(project.repo.path / ".foundry/script.json")
    project.repo.git("add", "-A")
    project.repo.git("commit", "-qm", "Script")

    project.run()

    assert len(Transcript(home / "told.jsonl").prompts()) == 1


def test_an_agents_refused_write_is_named_too(project, home):
    project.pipeline(BUILD)
    project.script(Turn(run("mkdir -p ~/.tool/cache"), *WORK))

    [warning] = project.run()["warnings"]

    assert 'writable = ["~/.tool"]' in warning


def test_a_path_that_the_locale_cannot_name_is_writable_too(project, home):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.configure('writable = ["~/caf\\u00e9"]')
    (home / "café").mkdir()
    project.pipeline('name = "write"\nrun = "touch ~/café/made"')

    project.run()

    assert (home / "café/made").exists()


def test_a_merge_takes_the_line_too(project, home):
    give_to(project, "merge", "touch ~/merged.txt")
    project.run()
    project.repo.commit({"moved": ""})

    assert 'writable = ["~/merged.txt"]' in project.foundry("merge", "last", exits=1).stderr
    allow(project, project.events(WriteRefused)[-1].advice)
    project.foundry("merge", "last", exits=0)


WRITES = """\
import os, unittest
class T(unittest.TestCase):
    def test_it(self):
        open(os.path.expanduser("~/data/{}"), "w").close()
        self.assertTrue(os.path.exists("{}"))
"""


@pytest.mark.parametrize("whose", ["base", "work"])
def test_a_test_that_needs_a_write_is_neither_excused_nor_flaky(project, home, whose):
    (home / "data").mkdir()
    old = WRITES.format("old", "README.md") if whose == "base" else ""
    project.repo.commit({"test_old.py": old})
    project.configure(f"commands.test = '{sys.executable} -m unittest'")
    project.script(
        Turn(write("test_new.py", WRITES.format("new", "a.txt")), *WORK), Turn(envelope(), repeat=True)
    )

    failed = project.run(pipeline="build-test", status="failed")

    assert (project.transcript.prompts("builder") == []) == (whose == "base")
    allow(project, failed["outcome_detail"])
    assert project.json("resume", "last")["proof"]["newly_passing"] == ["test_new.py::T::test_it"]


def test_without_a_sandbox_auto_warns_once_and_require_starts_nothing(project, home):
    assert "landlock confines" in project.foundry("doctor").stdout
    project.launcher = WITHOUT_LANDLOCK
    project.pipeline("name = 'a'\nrun = 'touch ~/a'", "name = 'b'\nrun = 'true'")
    project.configure('sandbox = "require"')

    assert "too many sandboxes" in project.foundry("run", "Do", "-p", "test", exits=2).stderr
    assert not (project.repo.path / ".git/foundry").exists()
    assert "too many sandboxes" in project.foundry("doctor", exits=1).stdout

    project.configure("")
    done = project.foundry("run", "Do", "-p", "test", exits=0)

    [warning] = (shown := project.json("show"))["warnings"]
    assert warning.startswith("There is no sandbox") and shown["sandbox"] == "off" and (home / "a").exists()
    assert "There is no sandbox" in done.stdout + done.stderr
    assert "off, because" in project.foundry("doctor", exits=0).stdout


@pytest.mark.parametrize(
    ("setting", "is_told"), [("", False), ("sandbox = 'off'", True), ("writable = ['data/']", True)]
)
def test_a_change_in_the_checkout_is_told_only_if_the_agent_could_have_made_it(project, setting, is_told):
    project.configure(setting)
    project.pipeline(BUILD)
    project.script(Turn(wait_for(project.repo.path / "notes.md"), *WORK))
    owner = project.start("run", "Do the job", "-p", "test")
    project.wait_for(PromptSent)

    project.repo.write({"notes.md": "Mine\n"})

    assert owner.wait() == 0
    warning = "Changed in your checkout during an agent's turn, and left alone: notes.md"
    assert (warning in project.history.summary().warnings) == is_told
