"""Each agent's own tool call for a step that names no tool. The tools that it offers tell which it is."""

import shlex


def _patch(path, content):
    lines = "".join(f"+{line}\n" for line in content.splitlines())
    return f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"


def _file(path, content):
    return {"file_path": path, "content": content}


def _escalated(line):
    """As Foundry tells Codex to. Otherwise the command runs unasked, in a read-only sandbox."""
    leave = {"sandbox_permissions": "require_escalated", "justification": "scripted"}
    return {"cmd": line, "yield_time_ms": 30_000, **leave}


TOOLS = {
    "write": {
        "Create": _file,
        "write": lambda path, content: {"filePath": path, "content": content},
        "Write": _file,
        "apply_patch": _patch,
        "write_file": _file,
    },
    "read": {
        "Read": lambda path: {"file_path": path},
        "read": lambda path: {"filePath": path},
        "exec_command": lambda path: _escalated(shlex.join(["cat", path])),
        "read_file": lambda path: {"file_path": path},
    },
    "shell": {
        "Execute": lambda line: {
            "summary": "run",
            "command": line,
            "riskLevel": "low",
            "riskLevelReason": "-",
        },
        "bash": lambda line: {"command": line, "description": "run"},
        "Bash": lambda line: {"command": line},
        "exec_command": _escalated,
        "run_shell_command": lambda line: {"command": line},
    },
}


def translate(step, request):
    if "do" not in step:
        return step
    declared = [each for tool in request["tools"] for each in tool.get("functionDeclarations", [tool])]
    offered = {tool.get("function", tool).get("name") for tool in declared}
    for tool, arguments in TOOLS[step["do"]].items():
        if tool in offered:
            return step | {"tool": tool, "arguments": arguments(*step["with"])}
    raise LookupError(f"The agent has no known tool to {step['do']} with: {offered}")
