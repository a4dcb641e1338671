"""A stdio MCP server with a worker process. It appends both ids to the file that it is given."""

import json
import os
import subprocess
import sys

worker = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
with open(sys.argv[1], "a") as ids:  # noqa: PTH123
    print(os.getpid(), worker.pid, file=ids)

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "sample", "version": "1"},
        },
        "tools/list": {
            "tools": [{"name": "idle", "description": "Idles", "inputSchema": {"type": "object"}}]
        },
    }
    if "id" in request:
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
        print(json.dumps(answer), flush=True)
worker.kill()
