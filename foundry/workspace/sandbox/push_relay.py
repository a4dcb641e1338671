"""Carries an approved push out of the sandbox, to a remote that is a folder on this machine.

    push_relay.py serve SOCKET [PATH FOLDER]...    runs outside, and receives pushes for these remotes only
    push_relay.py connect SOCKET PATH              is what git runs inside, in place of git-receive-pack

The client hands over its three streams, and waits for the exit code.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path


def serve(address: str, folders: dict[str, str]) -> None:
    Path(address).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        print("ready", flush=True)
        while True:
            with server.accept()[0] as client:
                path, streams, _, _ = socket.recv_fds(client, 4096, 3)
                code = receive(folders.get(os.fsdecode(path)), streams)
                for stream in streams:
                    os.close(stream)
                client.send(bytes([code != 0]))


def receive(folder: str | None, streams: list[int]) -> int:
    stdin, stdout, stderr = streams
    if folder is None:
        os.write(stderr, b"Foundry relays pushes only to the repository's own remotes.\n")
        return 1
    return subprocess.run(
        ["git", "receive-pack", folder], stdin=stdin, stdout=stdout, stderr=stderr
    ).returncode


def connect(address: str, path: str) -> int:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [os.fsencode(path)], [0, 1, 2])
        return (server.recv(1) or b"\1")[0]


if __name__ == "__main__":
    mode, address, *rest = sys.argv[1:]
    if mode == "connect":
        sys.exit(connect(address, rest[0]))
    serve(address, dict(zip(rest[::2], rest[1::2], strict=True)))
