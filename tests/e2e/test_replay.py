"""`replay` and `dump`, on a run in the log and on its export."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from foundry import Recording
from foundry.cli import main
from foundry.cli.commands import replay
from foundry.events.export import write_export
from foundry.events.run import QuestionAsked
from foundry.projections.dumps import NAMES
from foundry.testing import Turn, envelope, run, say, write
from tests.support.driving import FOUNDRY
from tests.support.records import HOUR, RunBuilder, repaired_run

# Runs the command with no way to start a process, and prints what it imported.
SEALED = """
import atexit, sys
def refuse(event, _):
    if event in ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.exec", "os.system"):
        raise SystemExit(f"started a process: {event}")
sys.addaudithook(refuse)
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from foundry.cli import main
main()
"""


def rejected_run(project):
    project.pipeline(
        'name = "build"\nagent = "builder"\ngates = ["changes_made"]', 'name = "test"\nrun = "cat a; false"'
    )
    project.script(
        Turn(run("echo no such tool; false"), write("a", "2 != 3\n"), say("Done!")), Turn(envelope())
    )
    return project.run(status="rejected")


def saved(tmp_path, records):
    (tmp_path / "run.jsonl").write_bytes(b"".join(write_export(records)))
    return str(tmp_path / "run.jsonl")


def test_a_replay_gives_the_cause_and_its_export_is_the_same_run_anywhere(project, tmp_path):
    document = rejected_run(project)
    told = project.foundry("replay", exits=0).stdout
    story = [
        "asked: Do the job",
        "allowed command",
        "no such tool",
        "the reply was: Done!",
        "2 != 3",
        "--all",
    ]
    assert re.search(".*".join([*story, "Rejected: Do the job", document["id"]]), told, re.DOTALL), told
    assert "context:" not in told

    export = tmp_path / "run.jsonl"
    export.write_text(project.foundry("dump", "events", "last", exits=0).stdout)
    assert project.json("replay", "last") == document == project.history.dump("run")
    assert json.loads(project.foundry("replay", "-", "--json", input=export.read_text()).stdout) == document
    expected = {("dump", name): project.history.dump(name) for name in NAMES}
    for command in [*expected, ("replay",), ("replay", "--verify")]:
        argv = [sys.executable, "-c", SEALED, *command, export]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        heavy = {"trio", "pykka", "psutil"} | (set() if "--verify" in command else {"jinja2"})
        assert not heavy & set(done.stderr.split())
        assert command not in expected or json.loads(done.stdout) == expected[command]

    recording = Recording.load(export)
    waits = [recording.dump("actors", each.seq)["waiting_for"] for each in recording.stored]
    assert "phase:test is to run `cat a; false` to its end." in waits
    assert any("it has called 'Execute echo no such tool; false'" in each for each in waits)
    assert waits[-1] == "Nothing: the run has finished, as rejected."
    assert "Nothing: no actor has a step." not in waits
    assert [each["exit_code"] for each in recording.dump("processes") if each["role"] == "run"] == [1]


def test_a_waiting_run_says_for_what_and_a_crashed_one_reads_as_in_show(project):
    project.pipeline('name = "approve"\nask = "Ship it?"')
    owner = project.start("run", "Do it", "-p", "test")
    asked = project.wait_for(QuestionAsked)
    waiting = f"phase:approve is to wait for a person to answer {asked.id}: 'Ship it?'."
    assert project.history.dump("actors")["waiting_for"] == waiting

    owner.kill()
    list(project.history.follow("last"))
    assert project.json("replay") == project.json("show")
    assert "is gone" in project.history.dump("actors")["waiting_for"]
    assert project.json("replay", "--until", len(project.events()))["status"] == "waiting"


def test_a_file_cut_at_a_line_end_is_an_unfinished_run(tmp_path):
    result = CliRunner().invoke(main, ["replay", saved(tmp_path, repaired_run().records[:9])])
    assert result.exit_code == 0
    assert "Unfinished" in result.stdout and "The file ends at event 9" in result.stdout


def test_verify_names_a_forged_event_before_any_other_fold(project, tmp_path):
    rejected_run(project)
    lines = project.foundry("dump", "events", "last").stdout.splitlines(keepends=True)
    index = next(i for i, line in enumerate(lines) if '"type":"phase_started"' in line)
    lines[index] = lines[index].replace('"phase":"build"', '"phase":"ghost"')
    complaint = project.foundry("replay", "-", "--verify", input="".join(lines), exits=1).stderr
    assert f"Event {index + 1} (phase_started) disagrees with the rules" in complaint


def test_speed_keeps_the_pace_and_skips_dead_time(tmp_path, monkeypatch):
    built = RunBuilder().start("build").end("killed", after=HOUR).resume()
    pauses = []
    monkeypatch.setattr(replay.time, "sleep", pauses.append)
    assert CliRunner().invoke(main, ["replay", saved(tmp_path, built.records), "--speed", "2"]).exit_code == 0
    assert pauses == [0, 0.5, 0.5, 2.5, 0, 0]


@pytest.mark.parametrize(
    "arguments", ["replay --speed 0", "replay --speed nan", "dump costs", "replay no.jsonl"]
)
def test_bad_usage_is_exit_2(arguments):
    assert CliRunner().invoke(main, arguments.split()).exit_code == 2


@pytest.mark.skipif(not shutil.which("jq"), reason="the examples use jq")
def test_the_examples_of_the_debugging_page_work(project):
    rejected_run(project)
    page = (Path(__file__).parents[2] / "docs/reference/debugging.md").read_text()
    examples = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    assert examples
    for example in examples:
        script = f'set -o pipefail; foundry() {{ {shlex.join(FOUNDRY)} "$@"; }}; {example}'
        done = subprocess.run(["bash", "-c", script], cwd=project.repo.path, capture_output=True)
        assert done.returncode == 0 and (done.stdout or " > " in example), (example, done.stderr)
