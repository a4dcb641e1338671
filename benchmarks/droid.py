"""What Foundry adds to one turn of the real droid.

Both sides are whole processes that get one reply, without a tool call, from a scripted model on loopback.
One is `foundry run` with a single scout phase, worktree and log included. The other is bare_droid.py, which
kills droid once it has the reply. The figure is the median of the differences within each round.

droid calls its vendor even with a local model, so the samples are taken by this module's own process inside
tests/agents/loopback-only, with a temporary HOME and a clean environment.
"""

import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measure import Unavailable, interleave, require
from benchmarks.report import Row, times
from benchmarks.sandbox import REQUEST, SCOUT, Sandbox, sandbox
from tests.agents.install import AGENTS
from tests.agents.scripted_model import DROID_MODEL, ScriptedModel, envelope

ROOT = Path(__file__).parents[1]
REPLY = "The scripted reply"


def one_turn(box: Sandbox, rounds: int) -> Iterator[Row]:
    droid = AGENTS["droid"]
    if sys.platform != "linux" or not droid.program.exists():
        raise Unavailable("it needs Linux, and the droid that `python -m tests.agents.install` installs.")
    inside = (sys.executable, "-m", __name__, droid.program, str(rounds))
    samples = box.process(ROOT / "tests/agents/loopback-only", *inside, cwd=ROOT).stdout
    runs, bare, imports = json.loads(samples)
    added = median(ours - theirs for ours, theirs in zip(runs, bare, strict=True))
    yield times(f"One turn on droid {droid.version}", median(runs), "bare client", median(bare))
    yield times("The time that Foundry adds to that turn", added, "imports", median(imports), at_most=1.0)


def _sample(program: Path, rounds: int) -> list[list[float]]:
    tables = [Path("/proc/net/route"), Path("/proc/net/ipv6_route")]
    words = {word for table in tables if table.exists() for word in table.read_text().split()}
    routed = {name for _, name in socket.if_nameindex()} & words
    require(tables[0].exists() and routed <= {"lo"}, "the real droid runs only without a network")
    with sandbox() as box, ScriptedModel() as model:
        for folder in ("bin", ".factory"):
            (box.home / folder).mkdir()
        (box.home / "bin/droid").symlink_to(program)
        (box.home / ".factory/settings.json").write_text(json.dumps(model.droid_settings()))
        os.environ["PATH"] = f"{box.home / 'bin'}{os.pathsep}{os.defpath}"
        box.pipeline("turn", SCOUT)

        def run() -> float:
            model.script, model.requests = [envelope(REPLY)], []
            process = box.run("turn", "--harness", "droid", "--model", DROID_MODEL)
            require(len(model.requests) == 1, f"the run called the model {len(model.requests)} times")
            return process.seconds

        def bare() -> float:
            model.script = [envelope(REPLY)]
            process = box.process(
                sys.executable, "-P", ROOT / "benchmarks/bare_droid.py", DROID_MODEL, REQUEST
            )
            require(REPLY in process.stdout, f"the bare client got: {process.stdout}")
            return process.seconds

        return interleave(rounds, run, bare, lambda: box.imports().seconds)


if __name__ == "__main__":
    print(json.dumps(_sample(Path(sys.argv[1]), int(sys.argv[2]))))
