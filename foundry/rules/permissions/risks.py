"""The table of commands whose effect outlives a run's worktree."""

import re

from foundry.rules.permissions.programs import Words, after_options, has_option, operands, program

_ELEVATES = {"sudo", "doas", "su", "pkexec"}

# The subcommands with which each program publishes.
_PUBLISHES = {
    name: re.compile(rf"(?:{subcommands})(?: |$)")
    for names, subcommands in {
        "npm pnpm yarn bun": "(npm |workspace [^ ]+ )?(publish|unpublish|deprecate|dist-tag (add|rm))",
        "cargo": "publish|yank",
        "uv poetry hatch flit pdm lerna changeset vsce deno jsr": "publish",
        "twine": "upload",
        "gem": "push|yank",
        "docker podman": "(image |manifest |compose )?push",
        "helm": "push",
        "dotnet": "nuget push",
        "mvn mvnw": "([^ ]+ )*deploy",
        "gradle gradlew": "([^ ]+ )*publish",
        "gh glab": "(pr|mr|issue|release|repo|gist|secret|variable|label|workflow) "
        "(create|new|merge|close|reopen|edit|update|delete|comment|note|review|approve|ready|upload"
        "|fork|rename|archive|sync|set|run|enable|disable)",
    }.items()
    for name in names.split()
}
_VALUED = (
    "-C -F -H -R -f -w --config --context --cwd --directory --filter --host --manifest-path --prefix "
    "--project --registry --repo --workspace"
)

_GIT_VALUED = "-C -c --git-dir --work-tree --namespace --config-env"
# These only read, unless they are given one of the options.
_READERS = {
    **dict.fromkeys(("cat", "ls", "head", "tail", "wc", "nl", "pwd", "grep", "stat", "diff", "cut", "which")),
    "rg": "--pre --hostname-bin",
    "find": "-delete -exec -execdir -ok -okdir -fprint -fprint0 -fprintf -fls",
}
_PRINTS_LINES = re.compile(r"[\d,$]+p")
_GIT_READERS = ("status", "diff", "log", "show", "blame", "ls-files", "rev-parse")


def only_reads(words: Words) -> bool:
    name, arguments = (words[0], words[1:]) if words else ("", ())
    given = {word.partition("=")[0] for word in arguments}
    if name == "git":
        return bool(arguments) and arguments[0] in _GIT_READERS and "--output" not in given
    if name == "sed":
        plain = not any(word.startswith("-") for word in arguments[1:])
        return (
            len(arguments) > 1
            and arguments[0] == "-n"
            and bool(_PRINTS_LINES.fullmatch(arguments[1]))
            and plain
        )
    return name in _READERS and given.isdisjoint((_READERS[name] or "").split())


def risk_of(words: Words) -> str | None:
    """What is risky about a command, as the end of a sentence."""
    name, arguments = program(words), words[1:]
    if name in _ELEVATES:
        return f"uses {name}"
    if has_option(arguments[1:], "--help --dry-run"):
        return None
    if name == "git":
        return _git_risk(split_git(arguments)[1])
    return f"publishes with {name}" if _publishes(name, arguments) else None


def split_git(arguments: Words) -> tuple[Words, Words]:
    """Git's own options, and the subcommand with its arguments."""
    rest = after_options(arguments, _GIT_VALUED)
    return arguments[: len(arguments) - len(rest)], rest


def _publishes(name: str, arguments: Words) -> bool:
    if name in ("docker", "podman") and "build" in arguments[:2] and has_option(arguments, "--push"):
        return True
    if name == "gh" and arguments[:1] == ("api",):
        method = re.search(r" (?:-X|--method)[ =]?(\w+)", " ".join(arguments))
        return method[1].upper() != "GET" if method else has_option(arguments, "-f -F --field --input")
    # A word such as +nightly picks cargo's toolchain.
    subcommand = " ".join(word for word in operands(arguments, _VALUED) if not word.startswith("+"))
    return name in _PUBLISHES and bool(_PUBLISHES[name].match(subcommand))


def _git_risk(command: Words) -> str | None:
    """All else that git changes is in the run's throwaway git folder."""
    name, arguments = command[0] if command else "", command[1:]
    if name in ("push", "send-email") or (name in ("lfs", "subtree") and "push" in arguments):
        return "pushes to a remote"
    found = operands(arguments, "--file --type --default")
    if name == "maintenance" and found[:1] != ("run",):
        return "changes your own git settings"
    reads = has_option(arguments, "--get --get-all --get-regexp --get-urlmatch -l --list")
    edits = has_option(arguments, "--unset --unset-all --remove-section -e --edit") or found == ("edit",)
    sets = edits or (len(found) > 1 and found[0] != "get")
    if name == "config" and has_option(arguments, "--global --system") and sets and not reads:
        return "changes your own git settings"
    return None
