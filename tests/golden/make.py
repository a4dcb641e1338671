"""Makes `release-VERSION/`: a repository with the whole private state that a release leaves behind.

Usage: python tests/golden/make.py GIT_REF

The release is installed afresh, and drives its own scripted agent. That happens in Linux namespaces, under
`ROOT` and with a boot id of zeros. So nothing stored names this machine, and no stored process identity fits
a process anywhere.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path("/srv/golden")
REPO, HOME, SCRIPTS = ROOT / "repo", ROOT / "home", ROOT / "scripts"
PYTHON = ROOT / "release/bin/python"
BOOT_ID = "00000000-0000-0000-0000-000000000000"

# Waits for good, unless it is repeated in a home that has the file `released`.
HOLD = 'test -e "$HOME/released" || { touch "$HOME/reached"; sleep 600; }'
BUILD = 'name = "build"\nagent = "builder"'
TEST = 'name = "test"\ncommand = "test"\nfeedback_to = "build"\nfeedback_retries = 1'
COMMIT = 'name = "commit"\ncommit = "{{ build.commit_message }}"'
PIPELINES = {
    "ship": (BUILD, TEST, COMMIT),
    "held": (BUILD, f"name = \"hold\"\nrun = '{HOLD}'\nrecheck = false", TEST, COMMIT),
    "asks": (BUILD, 'name = "confirm"\nask = "Ship it?"', TEST, COMMIT),
}
CONFIG = """\
harness = "scripted"
protected = ["LICENSE"]
copy = ["local.cfg"]

[commands]
test = "python3 -m unittest"

[notify]
desktop = false
"""


def unit_test_of(name):
    return (
        f"import unittest\n\nimport {name}\n\n\nclass Test(unittest.TestCase):\n"
        f"    def test_value(self):\n        self.assertEqual({name}.VALUE, 1)\n"
    )


def main(ref):
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as scratch:
        source, release = Path(scratch, "source"), Path(scratch, "release")
        source.mkdir()
        archive = subprocess.check_output(["git", "archive", ref], cwd=here.parents[1])
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "venv", release], check=True)
        subprocess.run([release / "bin/python", "-m", "pip", "install", "-q", source], check=True)
        Path(scratch, "boot_id").write_text(f"{BOOT_ID}\n")
        shutil.copy(__file__, scratch)
        enter = (
            f"mount -t tmpfs tmpfs {ROOT.parent} && mkdir {ROOT} && mount --bind . {ROOT} && "
            f"mount --bind boot_id /proc/sys/kernel/random/boot_id && cd {ROOT} && {PYTHON} make.py --inside"
        )
        # With a virtualenv on PATH, each run would get one of its own, linked to this machine's Python.
        subprocess.run(
            ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", enter],
            cwd=scratch,
            env={"PATH": "/usr/bin:/bin", "HOME": str(HOME), "LANG": "C.UTF-8"},
            check=True,
        )
        [made] = Path(scratch).glob("release-*")
        shutil.copytree(made, here / made.name)


def inside():
    import foundry

    create_repository()
    shown = {name: json.loads(call("show", run, "--json")) for name, run in make_runs().items()}
    folder = ROOT / f"release-{foundry.__version__}"
    folder.mkdir()
    (folder / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")
    shutil.move(ROOT / "state.tar.xz", folder)


def create_repository():
    files = {
        HOME / ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n",
        REPO / ".foundry/config.toml": CONFIG,
        REPO / ".gitignore": "__pycache__/\nlocal.cfg\nprivate/\n",
        REPO / "LICENSE": "Free\n",
        REPO / "local.cfg": "colour = blue\n",
        REPO / "base.py": "VALUE = 1\n",
        REPO / "test_base.py": unit_test_of("base"),
    }
    for name, phases in PIPELINES.items():
        files[REPO / f".foundry/pipelines/{name}.toml"] = "".join(f"[[phase]]\n{p}\n" for p in phases)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    SCRIPTS.mkdir()
    git("init", "-q", "-b", "main", "--template=")
    commit("Start")


def make_runs():
    """The id of each run by its name. The run called NAME adds NAME.py and its test."""
    from foundry import History
    from foundry.testing import Script, Turn, envelope, provider_error, say, sneak, usage, wait_for, write

    history, runs = History(REPO), {}

    def feature(name, value=1):
        return write(f"{name}.py", f"VALUE = {value}\n"), write(f"test_{name}.py", unit_test_of(name))

    def built(name, *steps, **options):
        done = envelope(summary=f"Add {name}", commit_message=f"Add {name}")
        return Turn(*steps, done, agent="builder", **options)

    def start(name, arguments, *turns):
        Script(*turns).save(SCRIPTS / f"{name}.json")
        owner = launch(name, *arguments)
        wait_until(lambda: history.count() > len(runs))
        runs[name] = history.find("last")
        return owner

    def begin(name, pipeline, *turns, options=()):
        return start(name, ("run", f"Add {name}", "-p", pipeline, *options), *turns)

    def held():
        wait_until((HOME / "reached").exists)
        (HOME / "reached").unlink()

    assert begin("merged", "ship", built("merged", *feature("merged"))).wait() == 0
    call("merge", runs["merged"])

    assert begin("behind", "ship", built("behind", *feature("behind"))).wait() == 0
    (REPO / "NEWS").write_text("The base has moved\n")
    commit("Move the base")

    plan = Turn(write("specs/plan.md", "Add it\n"), envelope(artifacts=["specs/plan.md"]), agent="planner")
    assert begin("accepted", "plan-build-test", plan, built("accepted", *feature("accepted"))).wait() == 0
    fork = ("fork", runs["accepted"], "--from", "build", "--note", "Call it forked")
    assert start("forked", fork, built("forked", *feature("forked"))).wait() == 0

    notes = write("private/notes.txt", "Only here\n")
    tries = built("rejected", *feature("rejected", 2), notes), built("rejected", *feature("rejected", 33))
    assert begin("rejected", "ship", *tries).wait() == 1

    # A correction, then a failure in the second turn of the round, and a resume.
    turns = Turn(*feature("resumed"), say("No envelope")), built("resumed", provider_error())
    assert begin("resumed", "ship", *turns).wait() == 3
    assert launch("resumed", "resume", runs["resumed"]).wait() == 0

    turn = built("overspent", usage(600, 10), *feature("overspent"), wait_for(str(HOME / "released")))
    assert begin("overspent", "ship", turn, options=("--budget-tokens", "1000")).wait() == 3

    owner = begin("killed", "held", built("killed", *feature("killed")))
    held()
    call("kill", runs["killed"])
    assert owner.wait() == 130

    # These two die together, since the next launch would sweep the first.
    asking = begin("asking", "asks", built("asking", *feature("asking")))
    wait_until(lambda: history.summary(runs["asking"]).pending)
    forbidden = sneak('test -e "$HOME/released" || echo Mine > LICENSE')
    crashed = begin("crashed", "ship", built("crashed", *feature("crashed"), forbidden, sneak(HOLD)))
    held()
    wait_until(lambda: any("reached" in getattr(r.event, "title", "") for r in history.events("last")))
    asking.send_signal(signal.SIGSTOP)
    call("answer", runs["asking"], "--approve")
    for owner in (asking, crashed):
        owner.kill()
        owner.wait()
    # Before anything opens the log again, which would fold the write-ahead log into it.
    wait_until(lambda: not any(map(is_held, (REPO / ".git/foundry/locks").iterdir())))
    pack(ROOT / "state.tar.xz")
    return runs


def is_held(path):
    return subprocess.run(["flock", "--nonblock", "--shared", path, "true"]).returncode != 0


def pack(path):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if member.name.endswith("__pycache__") else member

    with tarfile.open(path, "w:xz") as archive:
        for folder in (REPO, HOME, SCRIPTS):
            archive.add(folder, folder.name, filter=anonymous)


def launch(script, *arguments):
    env = os.environ | {"FOUNDRY_SCRIPT": str(SCRIPTS / f"{script}.json")}
    return subprocess.Popen([PYTHON, "-P", "-m", "foundry", *arguments], cwd=REPO, env=env)


def call(*arguments):
    return subprocess.check_output([PYTHON, "-P", "-m", "foundry", *arguments], cwd=REPO)


def git(*arguments):
    subprocess.run(["git", *arguments], cwd=REPO, check=True)


def commit(message):
    git("add", "-A")
    git("commit", "-q", "-m", message)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


if __name__ == "__main__":
    inside() if sys.argv[1] == "--inside" else main(sys.argv[1])
