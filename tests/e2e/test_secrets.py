"""Secrets reach neither the export nor the output files, whoever prints them and however they are cut."""

import json
import sys

from foundry.testing import Turn, ask, die, envelope, pause, raw, read, run, say, sneak, write

TOKEN = "Zq7vXk29LmPw84RtYb61NcHd"
COPIED = "Jf53GsUe90WaKo17ViBx28Qy"
BOTH = f"{TOKEN} {COPIED}"
LEAK = "echo $SERVICE_TOKEN; cat .env >&2"


def delta(text):
    notification = {"type": "assistant_text_delta", "textDelta": text}
    frame = {"type": "notification", "method": "droid.session_notification"}
    return raw(json.dumps({"jsonrpc": "2.0", **frame, "params": {"notification": notification}}))


def test_no_secret_and_no_part_of_one_is_stored(project):
    project.env["SERVICE_TOKEN"] = TOKEN
    project.repo.write({".env": f"DB_PASSWORD={COPIED}\n", ".git/info/exclude": ".env\n"})
    project.repo.write({".git/hooks/pre-commit": f"#!/bin/sh\necho hook; {LEAK}\n"})
    (project.repo.path / ".git/hooks/pre-commit").chmod(0o755)
    agent = ["sh", "-c", f'({LEAK}) >&2; exec "$0" -m foundry.testing.agent', sys.executable]
    harness = f'harness = "loud"\n[harnesses.loud]\nprotocol = "droid"\ncommand = {json.dumps(agent)}'
    project.configure(f'copy = [".env"]\nsetup = "{LEAK}"\n{harness}')
    gate = f'{{ gate = "command_passes", run = "{LEAK}; test -f fixed" }}'
    project.pipeline(
        f'name = "build"\nagent = "builder"\ngates = [{gate}]',
        f'name = "test"\nrun = "{LEAK}"',
        'name = "commit"\ncommit = "{{ build.commit_message }}"',
    )
    project.script(
        Turn(
            read(".env"),
            run(f"echo {BOTH}; {LEAK}"),
            # Shortening a long output or title cuts through the secret, at its head and at its tail.
            run("printf '%1988s%s%3000s%s%1988s' a $SERVICE_TOKEN b $SERVICE_TOKEN ''"),
            run(f": {'a' * 186}{TOKEN}{'b' * 300}"),
            ask(f"Is it {BOTH}?", [TOKEN]),
            die(),
            *(delta(f"streamed {TOKEN[:9]}"), pause(0.7), delta(TOKEN[9:16]), pause(0.7), delta(TOKEN[16:])),
            read(".env"),
            delta(TOKEN + "." * 3988),
            write("notes", BOTH),
            write("notes", ""),
            say(BOTH),
            envelope(),
        ),
        Turn(write("fixed", ""), envelope(summary=BOTH, commit_message=f"Use {BOTH}")),
        Turn(envelope(summary=BOTH, commit_message=f"Use {BOTH}")),
    )
    document = project.run("--no-input")

    stored = {"export": project.foundry("dump", "events", "last", exits=0).stdout}
    stored["message"] = project.repo.git("log", "--format=%B", document["branch"])
    outputs = project.history.repository.store.run_folder(document["id"]) / "output"
    stored |= {path.name: path.read_text() for path in outputs.iterdir()}
    pieces = [secret[start : start + 6] for secret in (TOKEN, COPIED) for start in range(len(secret) - 5)]
    assert not [(name, piece) for name, text in stored.items() for piece in pieces if piece in text]

    hiding = {json.loads(line)["type"] for line in stored["export"].splitlines() if "[masked]" in line}
    assert hiding >= {
        *(
            "tool_started",
            "tool_finished",
            "permission_requested",
            "agent_asked",
            "agent_spoke",
            "turn_ended",
        ),
        *("envelope_parsed", "gates_run", "prompt_sent", "command_finished", "commit_attempted"),
    }
    assert "streamed [masked]" in stored["export"] and "Use [masked] [masked]" in stored["message"]
    assert all("[masked]" in text for text in stored.values())


def test_a_secret_that_is_used_as_a_file_name_is_masked(project):
    project.env["SERVICE_TOKEN"] = "tok-5f1c9a7e33b2"
    project.pipeline('name = "build"\nagent = "builder"\ngates = ["changes_made"]')
    project.script(Turn(sneak("touch $SERVICE_TOKEN"), envelope()), Turn(sneak("mv tok-* a"), envelope()))
    project.run()

    export = project.foundry("dump", "events", "last", exits=0).stdout

    assert "[masked]" in export and "tok-5f1c9a7e33b2" not in export


def test_a_password_that_is_also_in_the_project_s_paths_denies_no_write(project):
    project.env["DB_PASSWORD"] = "foundry-worktrees"
    project.pipeline('name = "build"\nagent = "builder"\ngates = ["changes_made"]')
    project.script(Turn(write("a.txt", "a\n"), envelope()))

    assert project.run()["diffstat"]["files"] == 1


def test_a_key_that_was_changed_in_the_checkout_stays_masked_on_resume(project):
    ready = project.outside / "ready"
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": f"API_KEY={COPIED}\n"})
    project.configure(f'copy = [".env"]\nsetup = "cat .env; test -e {ready}"')
    project.pipeline('name = "idle"\nrun = "true"')
    project.run(status="failed")
    project.repo.write({".env": f"API_KEY={TOKEN}\n"})
    ready.touch()

    project.foundry("resume", "last", exits=0)

    assert COPIED not in project.foundry("dump", "events", "last", exits=0).stdout


def test_files_that_are_not_copied_and_tokens_in_remotes_are_masked(project):
    third, told = "Kd83PqLw02ZxVn57TbMe46Hs", project.outside / "told"
    project.repo.commit({".gitignore": ".env*\n", "services/api/main.py": ""})
    project.repo.write({".env": f"DB_PW={COPIED}\n", "services/api/.env.local": f"ANYTHING={third}\n"})
    project.repo.git("remote", "add", "origin", f"https://dev:{TOKEN}@example.invalid/shop.git")
    project.configure(f'[notify]\ncommand = "cat > {told}"')
    leak = f"cat {project.repo.path}/.env {project.repo.path}/services/api/.env.local; git remote -v"
    project.pipeline('name = "look"\nagent = "scout"', f'name = "print"\nrun = "{leak}; false"')
    project.script(Turn(envelope(summary=f"{BOTH} {third}")))
    document = project.run(status="rejected")
    project.foundry("show", "--html", project.outside / "report.html", exits=0)

    (output,) = project.history.repository.store.run_folder(document["id"]).glob("output/*-print.log")
    stored = [path.read_text() for path in (output, told, project.outside / "report.html")]
    for text in (*stored, project.foundry("dump", "events", "last", exits=0).stdout):
        assert "[masked]" in text and not [secret for secret in (TOKEN, COPIED, third) if secret in text]
