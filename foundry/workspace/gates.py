"""Gates judge an agent's turn, and give one check for each item that they examined."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from foundry.events.values import Change, Check, GateResult
from foundry.rules.excuses import excused, excuses_in
from foundry.text import encodable


@dataclass(frozen=True)
class GateContext:
    """What a gate may look at.

    `changes` are since the phase first started, `round_changes` since this round of feedback started,
    and `run_changes` since the base. `read_base` gives a file as it was at the base, or None.
    `envelopes` are those of every phase and round of the run so far, oldest first.
    """

    worktree: Path
    envelope: dict[str, Any]
    changes: tuple[Change, ...]
    round_changes: tuple[Change, ...]
    run_changes: tuple[Change, ...]
    read_base: Callable[[str], bytes | None]
    envelopes: tuple[dict[str, Any], ...] = ()


GateFunction = Callable[[GateContext], Iterable[Check]]


def run_gate(name: str, gates: Mapping[str, GateFunction], context: GateContext) -> GateResult:
    checks: list[Check] = []
    if name not in gates:
        checks.append(Check(name, False, f"no such gate; there are {', '.join(sorted(gates))}"))
    else:
        try:
            for check in gates[name](context):
                checks.append(Check(encodable(str(check.item)), bool(check.ok), encodable(str(check.note))))
        except (Exception, SystemExit) as error:
            checks.append(Check(name, False, encodable(f"the gate raised {type(error).__name__}: {error}")))
    return GateResult(name, all(check.ok for check in checks), tuple(checks))


def artifacts_exist(context: GateContext) -> Iterator[Check]:
    """The envelope names an artifact, and each one exists in the worktree."""
    return _check_artifacts(context, lambda path: (True, "exists"))


def files_non_empty(context: GateContext) -> Iterator[Check]:
    """Each artifact has content."""
    return _check_artifacts(context, _has_content)


def json_parses(context: GateContext) -> Iterator[Check]:
    """Each artifact that ends in .json is valid JSON, and there is at least one."""
    names = [name for name in context.envelope.get("artifacts") or () if name.lower().endswith(".json")]
    if not names:
        yield Check("artifacts", False, "the envelope names no .json artifact")
    for name in names:
        yield _check_artifact(context.worktree, name, _is_json)


def changes_made(context: GateContext) -> Iterator[Check]:
    """The phase changed at least one file."""
    if not context.changes:
        yield Check("worktree", False, "no file was changed")
    for change in context.changes:
        yield Check(change.path, True, change.kind)


def diff_matches_claims(context: GateContext) -> Iterator[Check]:
    """The envelope's changed_files are the files that really changed."""
    changed = {change.path: change.kind for change in context.changes}
    this_round = {change.path: change.kind for change in context.round_changes}
    claims = context.envelope.get("changed_files") or ()
    claimed = dict.fromkeys(os.path.normpath(name).removeprefix(f"{context.worktree}/") for name in claims)
    for path in claimed:
        # A round that takes back an earlier round's edit changed the file, though the phase did not.
        kind = changed.get(path) or this_round.get(path)
        yield Check(path, kind is not None, kind or "claimed, but not changed")
    for path, kind in this_round.items():
        if path not in claimed:
            yield Check(path, False, f"{kind}, but not in changed_files")


def verdict_consistent(context: GateContext) -> Iterator[Check]:
    """A review approves only with every requirement met and nothing blocking, or else gives a reason."""
    approved = context.envelope["approved"]
    findings = context.envelope.get("findings") or ()
    blocking = context.envelope.get("blocking") or ()
    for finding in findings:
        note = "met" if finding["met"] else "not met, yet approved" if approved else "not met"
        yield Check(finding["requirement"], finding["met"] or not approved, note)
    for issue in blocking:
        yield Check(issue, not approved, "blocking, yet approved" if approved else "blocking")
    if approved:
        yield Check("approved", True, "approved")
    elif blocking or not all(finding["met"] for finding in findings):
        yield Check("approved", True, "refused, with reasons")
    else:
        yield Check("approved", False, "refused, but nothing is blocking or unmet")


def tests_kept(context: GateContext) -> Iterator[Check]:
    """No test of the base is deleted or newly skipped, unless tests_removed gives a reason."""
    from foundry.workspace.proof.losses import compare  # It would slow every start.

    paths = (change.path for change in context.run_changes)
    lost = list(compare(paths, context.read_base, lambda path: _read_file(context.worktree / path)).losses())
    excuses = (each for envelope in (*context.envelopes, context.envelope) for each in excuses_in(envelope))
    reasons = excused((loss.test for loss in lost), ((each["test"], each["reason"]) for each in excuses))
    for loss in lost:
        if loss.test in reasons:
            yield Check(loss.test, True, f"{loss.how}; excused: {reasons[loss.test]}")
        else:
            entry = json.dumps({"test": loss.test, "reason": "<why>"}, ensure_ascii=False)
            advice = f"Restore it or, if the request makes it obsolete, add to tests_removed: {entry}"
            yield Check(loss.test, False, f"{loss.how}. {advice}")


BUILTIN_GATES: dict[str, GateFunction] = {
    "artifacts_exist": artifacts_exist,
    "files_non_empty": files_non_empty,
    "json_parses": json_parses,
    "changes_made": changes_made,
    "diff_matches_claims": diff_matches_claims,
    "verdict_consistent": verdict_consistent,
    "tests_kept": tests_kept,
}

_Judge = Callable[[Path], tuple[bool, str]]


def _check_artifacts(context: GateContext, judge: _Judge) -> Iterator[Check]:
    names = context.envelope.get("artifacts") or ()
    if not names:
        yield Check("artifacts", False, "the envelope names no artifact")
    for name in names:
        yield _check_artifact(context.worktree, name, judge)


def _check_artifact(worktree: Path, name: str, judge: _Judge) -> Check:
    written = Path(name)
    if not written.parts or "\0" in name or written.is_absolute() or {"..", ".git"} & set(written.parts):
        return Check(name, False, "must be the path of a file, relative to the worktree and inside it")
    path = Path(os.path.realpath(worktree / name))
    if worktree.resolve() not in path.parents:
        return Check(name, False, "is a symlink that leads out of the worktree")
    if not (path.is_file() or path.is_dir()):
        return Check(name, False, "does not exist")
    return Check(name, *judge(path))


def _has_content(path: Path) -> tuple[bool, str]:
    if path.is_dir():
        count = len(list(path.iterdir()))
        return count > 0, f"a folder of {count} entries"
    with path.open("rb") as file:
        blank = not any(chunk.strip() for chunk in iter(lambda: file.read(65536), b""))
    return not blank, "is empty" if blank else f"{path.stat().st_size} bytes"


def _is_json(path: Path) -> tuple[bool, str]:
    try:
        json.loads(path.read_bytes(), parse_constant=_refuse_constant)
    except (ValueError, OSError) as error:
        return False, f"is not JSON: {error}"
    return True, "parses"


def _read_file(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
