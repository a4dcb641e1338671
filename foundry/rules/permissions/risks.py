"""The table of commands whose effect outlives a run's worktree."""

import re

from foundry.events.spec import Place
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
_GIT_ALWAYS_SHARED = "fetch filter-branch filter-repo gc maintenance pack-refs prune pull repack update-ref"
# Subcommands that change shared state, unless one of these verbs follows ("" for none).
_GIT_READING_VERBS = {
    "stash": ("list", "show", "create"),
    "remote": ("", "show", "get-url"),
    "worktree": ("", "list"),
    "notes": ("", "list", "show"),
    "replace": ("",),
}
_GIT_LISTS = "-l --list --contains --no-contains --merged --no-merged --points-at"


def risk_of(words: Words, place: Place, *, in_scratch: bool) -> str | None:
    """What is risky about a command, as the end of a sentence. A scratch repo shares no git state."""
    name, arguments = program(words), words[1:]
    if name in _ELEVATES:
        return f"uses {name}"
    if has_option(arguments[1:], "--help --dry-run"):
        return None
    if name == "git":
        return _git_risk(split_git(arguments)[1], place, in_scratch)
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


def _git_risk(command: Words, place: Place, in_scratch: bool) -> str | None:
    if not command:
        return None
    name, arguments = command[0], command[1:]
    if name in ("push", "send-email") or (name in ("lfs", "subtree") and "push" in arguments):
        return "pushes to a remote"
    if in_scratch and not (name == "config" and has_option(arguments, "--global --system")):
        return None
    if _changes_shared_state(name, arguments, place):
        return f"changes git state that all worktrees share (git {name})"
    return None


def _changes_shared_state(name: str, arguments: Words, place: Place) -> bool:
    found = operands(arguments, "--format --sort --file --type --default")
    verb = found[0] if found else ""
    match name:
        case "config":
            if has_option(arguments, "--get --get-all --get-regexp --get-urlmatch -l --list"):
                return False
            edits = has_option(arguments, "--unset --unset-all --remove-section -e --edit")
            return edits or verb == "edit" or (len(found) > 1 and verb != "get")
        case "tag":
            return bool(found) and not has_option(arguments, f"{_GIT_LISTS} -n -v --verify")
        case "branch":
            edits = has_option(arguments, "-u --set-upstream-to --unset-upstream --edit-description")
            return edits or (bool(found) and not has_option(arguments, _GIT_LISTS))
        case "checkout" | "switch":
            return _takes_another_branch(name, arguments, place)
        case "rebase":
            others = set(operands(arguments, "--onto -x --exec -s -X")[1:]) - {place.branch, "HEAD"}
            return bool(others) or has_option(arguments, "--update-refs")
        case "reflog":
            return verb in ("expire", "delete", "drop")
        case "symbolic-ref":
            return len(found) > 1 or has_option(arguments, "-d --delete")
        case "stash" if arguments[:1] != found[:1]:  # As in `git stash -m list`.
            return True
    if name in _GIT_READING_VERBS:
        return verb not in _GIT_READING_VERBS[name]
    return name in _GIT_ALWAYS_SHARED.split()


def _takes_another_branch(name: str, arguments: Words, place: Place) -> bool:
    if has_option(arguments, "-b -B -c -C --create --force-create --orphan -t --track"):
        return True
    found = ("-",) if "-" in arguments else operands(arguments)
    if len(found) != 1 or found[0] == place.branch:
        return False
    if "--" in arguments[:-1] or has_option(arguments, "-d --detach -p --patch --ours --theirs"):
        return False
    # Only the disk knows whether `git checkout NAME` means a branch, so the look of the name decides.
    file_or_commit = re.search(r"[.*~^]|/$|file$|^[A-Z_]+$|^[0-9a-f]{7,40}$", found[0])
    return name == "switch" or found[0] == place.base.target or not file_or_commit
