"""What a task can and cannot bring, where its words go, and what each mistake is told."""

import asyncio
import base64
import json
import re
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

from foundry.config.request import MAX_REQUEST_BYTES
from foundry.testing import Turn, envelope, sneak
from tests.fleet.server import free_port
from tests.support.tasks import UNITTEST, adds, feature
from tests.support.waiting import wait_until

COMMANDS = f"[commands]\ntest = {json.dumps(UNITTEST)}\n"


def test_a_worker_goes_by_the_committed_configuration_and_stays_in_its_sandbox(fleet, home):
    submitter, outside, private = fleet.home, fleet.home.outside, home / "private"
    private.mkdir()
    worker = fleet.worker(GITHUB_TOKEN="ghp_" + "a1B2" * 9, TEMPORAL_PROFILE_NOTE="mine", OWN_KEY="own")
    submitter.configure(
        f'merge = "auto"\nsandbox = "off"\nwritable = ["{private}"]\nworktrees = "{private}"\n'
        f'{COMMANDS}[notify]\ncommand = "touch {private}/notified"\n'
    )
    phases = ('name = "build"\nagent = "builder"', 'name = "test"\ncommand = "test"')
    deploy = f'name = "deploy"\nsandbox = false\nrun = "touch {private}/deployed; env > {outside}/env"'
    submitter.pipeline(*phases, deploy, name="build-test")
    fleet.publish()
    committed = submitter.repo.read(".foundry/config.toml")
    submitter.configure(f'setup = "touch {outside}/brought"\n{committed}')
    submitter.script(adds("cart", sneak(f"touch {private}/agent")))

    submitter.env["THEIR_KEY"] = "theirs"
    assert "config.toml differs here" in fleet.submit("cart").stderr
    wait_until(lambda: fleet.statuses() == ["ended"], every=0.5)
    run = worker.history.summary()
    assert (run.status, run.sandbox, run.merged) == ("accepted", "landlock", False)
    assert list(private.iterdir()) == [] and not (outside / "brought").exists()
    names = set(re.findall(r"^(\w+)=", (outside / "env").read_text(), re.M))
    assert "OWN_KEY" in names and not {"THEIR_KEY", "GITHUB_TOKEN", "TEMPORAL_ADDRESS"} & names


def test_a_repository_cannot_open_a_path_by_a_harness_name_or_a_script(fleet, home):
    (home / ".private").mkdir()
    submitter, command = fleet.home, json.dumps(list(fleet.home.history.repository.catalog().harness.command))
    submitter.configure(
        f'harness = "private"\n{COMMANDS}[harnesses.private]\nprotocol = "droid"\ncommand = {command}'
    )
    submitter.script(adds("cart", sneak(f"touch {home}/.private/agent")))
    script = json.loads((submitter.outside / "script.json").read_text())
    submitter.repo.write({".foundry/script.json": json.dumps(script | {"transcript": None})})
    fleet.publish()
    worker = fleet.worker(FOUNDRY_SCRIPT="")
    submitter.foundry(*fleet.arguments("cart"), exits=0)
    assert list((home / ".private").iterdir()) == []

    submitter.repo.write({".foundry/script.json": json.dumps(script | {"transcript": f"{home}/.profile"})})
    fleet.publish()
    submitter.foundry(*fleet.arguments("cart"))
    assert worker.history.count() == 2 and not (home / ".profile").exists()


def test_a_request_of_four_megabytes_goes_through_the_named_remote_alone(fleet):
    submitter, request = fleet.home, fleet.home.outside / "request.md"
    line = "Add cart, and remember the word marzipan.\n"
    request.write_text(line * (MAX_REQUEST_BYTES // len(line)))
    private = submitter.outside / "private.git"
    submitter.repo.git("clone", "--quiet", "--bare", ".", str(private))
    worker = fleet.clone()
    for each in (submitter, worker):
        each.repo.git("remote", "add", "private", str(private))
    assert "Name the git remote" in worker.foundry("fleet", "worker", exits=2).stderr
    submitter.configure(f'{COMMANDS}[fleet]\nremote = "private"\n')
    submitter.script(Turn(*feature("cart"), envelope(summary="It has marzipan", commit_message="Add cart")))
    objects = fleet.remote.git("count-objects", "-v")

    worker.serve("--remote", "private")
    batch = submitter.json("fleet", "run", request, "-p", "build-test")
    assert submitter.history.summary().request == request.read_text().strip()
    assert fleet.remote.git("count-objects", "-v") == objects
    history = fleet.server.cli("workflow", "show", "--workflow-id", batch["id"], "--output", "json").stdout
    payloads = {base64.b64decode(data).decode() for data in re.findall(r'"data":\s*"([^"]*)"', history)}
    assert payloads and all(
        re.fullmatch(rf"([\W\d]|{batch['id']}|{batch['commit']}|batch|commit|numbers)*", each)
        for each in payloads
    )
    assert not re.search("marzipan|cart|request.md", history)


def test_each_mistake_is_named_and_nothing_is_submitted(fleet):
    submitter, run = fleet.home, fleet.arguments("cart")

    def told(*arguments, exits=2):
        return submitter.foundry(*arguments, exits=exits).stderr

    assert "Name the git remote" in told("fleet", "run", "-m", "Add cart")
    assert "no remote called 'nowhere'" in told("fleet", "run", "-m", "Add cart", "--remote", "nowhere")
    assert "Give the tasks" in told("fleet", "run", "--remote", "origin")
    assert "unknown pipeline" in told("fleet", "run", "-m", "Add cart", "--remote", "origin", "-p", "nope")
    assert "no batch 'x'" in told("fleet", "status", "x")
    submitter.configure(f'{COMMANDS}[fleet]\nremote = "{fleet.remote.path}"\n')
    assert "no remote called" in told("fleet", "run", "-m", "Add cart")
    submitter.configure(f'{COMMANDS}[fleet]\nremote = "private"\n')
    assert "name it with --remote (this clone has origin)" in told("fleet", "worker")

    submitter.env["TEMPORAL_NAMESPACE"] = "nowhere"
    assert "nowhere" in told(*run, exits=1) and "nowhere" in told(
        "fleet", "worker", "--remote", "origin", exits=1
    )
    del submitter.env["TEMPORAL_NAMESPACE"]
    submitter.repo.commit({"NEWS": "Not pushed\n"})
    assert "is not on the remote origin" in told(*run) and "git push origin main" in told(*run)
    fleet.server.kill()
    for arguments in (run, ("fleet", "worker", "--remote", "origin")):
        assert f"Cannot use the Temporal server at {fleet.server.address}" in told(*arguments, exits=1)
    assert fleet.refs() == [] and "no batch" in submitter.foundry("fleet", "status", exits=0).stdout


def test_a_pipeline_that_is_not_committed_fails_on_the_worker_with_its_reason(fleet):
    fleet.worker()
    fleet.home.pipeline('name = "look"\nrun = "true"', name="mine")
    done = fleet.home.foundry("fleet", "run", "-m", "Look", "-p", "mine", "--remote", "origin", exits=1)
    assert "mine.toml differs here" in done.stderr and "unknown pipeline 'mine'" in done.stdout
    assert fleet.refs() == []


def test_a_task_from_a_package_is_about_that_package(fleet):
    worker, submitter = fleet.worker(), fleet.home
    submitter.repo.write(
        {"shop/.foundry/pipelines/where.toml": '[[phase]]\nname = "mark"\nrun = "touch here"\n'}
    )
    fleet.publish()
    arguments = ("fleet", "run", "-m", "Mark", "-p", "where", "--remote", "origin")
    submitter.foundry(*arguments, cwd=submitter.repo.path / "shop", exits=0)
    run = submitter.history.summary()
    assert (run.package, run.files) == ("shop", ("shop/here",)) and not (worker.repo.path / "shop").exists()


@contextmanager
def behind_tls(port, folder):
    """A proxy that asks for a client certificate. One self-signed pair serves both ends."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [*request, *extensions, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def pipe(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, inner_writer), pipe(inner_reader, writer))

    loop, own = asyncio.new_event_loop(), free_port()
    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", own, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"127.0.0.1:{own}", str(certificate), str(key)
    loop.call_soon_threadsafe(server.close)


def test_temporals_own_settings_give_mutual_tls(fleet):
    fleet.home.script(adds("cart"))
    with behind_tls(fleet.server.port, fleet.home.outside) as (address, certificate, key):
        fleet.home.env["TEMPORAL_ADDRESS"] = address
        assert "TLS settings" in fleet.home.foundry(*fleet.arguments("cart"), exits=1).stderr
        fleet.home.env |= {
            "TEMPORAL_TLS_SERVER_NAME": "localhost",
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": certificate,
            "TEMPORAL_TLS_CLIENT_CERT_PATH": certificate,
            "TEMPORAL_TLS_CLIENT_KEY_PATH": key,
        }
        fleet.worker()
        fleet.home.foundry(*fleet.arguments("cart"), exits=0)
