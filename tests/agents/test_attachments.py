"""An image reaches each real agent's model, and the agent can read an attached document."""

import struct
import subprocess
from base64 import b64decode

from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.events.run import Warned
from foundry.events.session import PermissionRequested, RequestDecided, SessionOpened, TurnEnded
from foundry.events.spec import Agent, Base, Place, Plan, RunSpec, Settings
from foundry.harness.protocol import Image, SessionSetup, launch
from foundry.rules.permissions import judge
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import read, say

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def test_a_reader_at_low_autonomy_sees_the_image_and_reads_the_document(harness, rig, repo, tmp_path):
    worktree, folder = tmp_path.resolve() / "worktree", repo.path / ".git/foundry/runs/run_a/attachments"
    repo.git("worktree", "add", worktree)
    folder.mkdir(parents=True)
    (folder / "spec.md").write_text("kumquat\n")
    agent = Agent("scout", "scout", BUILTIN_HARNESSES[harness], writes=())
    place = Place(str(repo.path), str(worktree), "worktree", Base("main", "c0ffee", "main"))
    spec = RunSpec("run_a", "Look", Plan("scout", (), settings=Settings(autonomy="low")), place)
    setup = SessionSetup(str(worktree), model=MODELS[harness], attachments=str(folder))
    argv, env, wire, *_ = launch(agent.harness, setup, rig.env)
    rig.model.script += [read(folder / "spec.md"), say("Seen")]
    events = []

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=worktree, env=rig.env | env, **pipes) as process:
        while not any(isinstance(event, TurnEnded) for event in events):
            process.stdin.write(wire.outgoing())
            process.stdin.flush()
            line = process.stdout.readline()
            assert line, events
            for event in wire.receive(line):
                events.append(event)
                if isinstance(event, SessionOpened):
                    events += wire.prompt("Look", [Image("image/png", PIXEL)])
                elif isinstance(event, PermissionRequested):
                    wire.reply(RequestDecided(event.id, judge(event, agent, spec).decision == "allow"))
        process.terminate()

    assert [struct.unpack(">II", image[16:24]) for image in rig.model.images(0)] == [(1, 1)]
    assert "kumquat" in str(rig.model.requests[1])
    assert not any(isinstance(event, Warned) for event in events)
