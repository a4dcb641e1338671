"""The least that a script can do to get one reply from droid. It ends droid as soon as it has that.

Usage: python bare_droid.py MODEL PROMPT
"""

import json
import os
import signal
import subprocess
import sys

COMMAND = ("droid", "exec", "--input-format", "stream-jsonrpc", "--output-format", "stream-jsonrpc")
ENVELOPE = {"jsonrpc": "2.0", "factoryApiVersion": "1.0.0", "factoryProtocolVersion": "1.220.0"}


def converse(droid: subprocess.Popen[bytes], model: str, prompt: str) -> str:
    def request(method: str, **params: str) -> None:
        frame = ENVELOPE | {"type": "request", "id": method, "method": f"droid.{method}", "params": params}
        droid.stdin.write(json.dumps(frame).encode() + b"\n")
        droid.stdin.flush()

    settings = {"modelId": model, "autonomyLevel": "off", "interactionMode": "auto"}
    request("initialize_session", machineId="default", cwd=os.getcwd(), **settings)  # noqa: PTH109 (no pathlib)
    reply = ""
    for line in droid.stdout:
        match json.loads(line):
            case {"error": error}:
                sys.exit(f"droid refused: {error}")
            case {"id": "initialize_session"}:
                request("add_user_message", text=prompt)
            case {"params": {"notification": {"type": "assistant_text_delta", "textDelta": text}}}:
                reply += text
            case {"params": {"notification": {"type": "agent_turn_completed"}}}:
                return reply
    sys.exit("droid ended without a reply")


if __name__ == "__main__":
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(COMMAND, start_new_session=True, **pipes) as droid:
        try:
            print(converse(droid, *sys.argv[1:]))
        finally:
            os.killpg(droid.pid, signal.SIGKILL)
