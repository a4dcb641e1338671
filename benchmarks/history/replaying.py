"""One step, through the real `foundry run`."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.history import releases
from benchmarks.history.projects import Step
from benchmarks.history.truth import Truth, truth_of
from benchmarks.measure import require
from benchmarks.sandbox import EXITS, FOUNDRY
from foundry.testing import Script, Turn, envelope, run

Json = dict[str, Any]

CONFIG = """\
harness = "scripted"
worktrees = "{folder}/worktrees"
setup = ""
[commands]
test = "{test}"
"""
APPLY = "git ls-files -z -- . ':!.foundry' | xargs -0 rm && cp -R {release}/. ."


class Replay(NamedTuple):
    step: Step
    truth: Truth
    run: Json
    events: list[Json]

    @property
    def status(self) -> str:
        return self.run["status"]


def replay(step: Step, folder: Path) -> Replay:
    """Leaves the repository in `folder`, with truth.json, run.json and events.jsonl beside it."""
    truth = truth_of(step)
    repo = folder / "repo"
    shutil.copytree(releases.folder(step.project, step.old), repo)
    _script(step, truth).save(repo / ".foundry/script.json")
    (repo / ".foundry/config.toml").write_text(CONFIG.format(folder=folder, test=step.project.command))
    for arguments in (("init", "-b", "main"), ("add", "."), ("commit", "-m", f"Release {step.old}")):
        _output(repo, "git", *arguments)
    request = ("run", f"Make release {step.new}", "-p", "build-test", "--json")
    document = _output(repo, FOUNDRY, *request, exits=tuple(EXITS.values()))
    events = _output(repo, FOUNDRY, "dump", "events")
    (folder / "truth.json").write_text(json.dumps(truth._asdict(), indent=2))
    (folder / "run.json").write_text(document)
    (folder / "events.jsonl").write_text(events)
    result = Replay(step, truth, json.loads(document), list(map(json.loads, events.splitlines())))
    if result.status in ("accepted", "unproven"):
        _require_release(repo, result)
    return result


def _script(step: Step, truth: Truth) -> Script:
    release = shlex.quote(str(releases.folder(step.project, step.new)))
    report = envelope(commit_message=f"Release {step.new}", keeps_behaviour=not truth.brought)
    return Script(Turn(run(APPLY.format(release=release)), report), Turn(report, repeat=True))


def _require_release(repo: Path, result: Replay) -> None:
    """The verdict means nothing unless the builder's work was the release."""
    release = releases.folder(result.step.project, result.step.new)
    # In an index of its own, which leaves the checkout clean.
    git = ("env", f"GIT_INDEX_FILE={repo.parent / 'index'}", "git", f"--work-tree={release}")
    _output(repo, *git, "add", ".")
    wrong = _output(
        repo, *git, "diff", "--cached", "--name-only", result.run["branch"], "--", ":!.foundry"
    ).split()
    require(not wrong, f"the commit of {result.step.name} differs from the release in {wrong}")


def _output(repo: Path, *command: str | Path, exits: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(command, cwd=repo, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    words = " ".join(map(str, command))
    require(done.returncode in exits, f"`{words}` in {repo} exited with {done.returncode}\n{done.stderr}")
    return done.stdout
