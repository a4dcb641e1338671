"""How a run came out, and what to type next."""

import math
from collections.abc import Iterable

import click

from foundry.events.run import OWNER_GONE
from foundry.projections.documents import Pending, PhaseSummary, RunSummary
from foundry.projections.wording import verdict
from foundry.text import listed, shortened
from foundry.views import text
from foundry.views.tables import table
from foundry.views.words import with_options

_EVIDENCE_LINES = 24
_LABEL = 11
_NEW_FILES = 50
_REPORT_CHARS = 2000
_TESTS_NAMED = 10


def banner(run: RunSummary, *, evidence: bool = False, next_commands: bool = True) -> str:
    """The last words of `run` and `watch`. `evidence` is for when no timeline has shown it."""
    return _joined(
        _verdict(run),
        _questions(run),
        _evidence(run) if evidence else [],
        _facts(run),
        *_caveats(run),
        _next([(f"show {run.id}", "see the details"), *_commands(run)] if next_commands else []),
    )


def show(run: RunSummary) -> str:
    return _joined(
        _verdict(run),
        _questions(run),
        _evidence(run),
        _proof(run),
        _facts(run) + _origin(run),
        [_phase_table(run)],
        _bullets("Reports", (f"{each.name}: {_brief(each.summary)}" for each in run.phases if each.summary)),
        _bullets("Notes", map(_brief, run.notes)),
        *_caveats(run),
        _next(_commands(run) + _closer_looks(run) if run.pending else _closer_looks(run) + _commands(run)),
    )


def retold(run: RunSummary, more: list[tuple[str, str]], unfinished: str) -> str:
    """The last words of `replay`. A run that is live by its events alone is `unfinished`."""
    heading = _verdict(run)
    if run.live:
        heading = [f"{text.bold('Unfinished:')} {text.headline(run.request, 60)}", *text.prose(unfinished)]
    return _joined(_next(more, "More"), *_caveats(run), _questions(run), heading + _facts(run))


def _joined(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _brief(words: str) -> str:
    return shortened(words, _REPORT_CHARS, " [{} more characters, which `show --json` has] ".format)


def _section(title: str, lines: list[str]) -> list[str]:
    return [text.bold(title), *lines] if lines else []


def _verdict(run: RunSummary) -> list[str]:
    word = click.style(f"{run.status.capitalize()}:", fg=text.STATUS_COLOURS[run.status], bold=True)
    size = f"  ({text.diffstat(run.diffstat)})" if run.diffstat.files else ""
    room = (text.terminal_width() or 200) - len(run.status) - len(size) - 2
    title = text.headline(run.request.strip().partition("\n")[0], max(room, 20))
    why, _, rest = (run.outcome_detail, "", "") if run.complete else run.outcome_detail.partition("\n")
    return [f"{word} {title}{size}", *text.prose(why if run.complete else _brief(why)), *_excerpt(run, rest)]


def _questions(run: RunSummary) -> list[str]:
    lines = []
    for question in run.pending:
        body = text.indented(with_options(question))
        lines += [text.bold(f"Question from {text.one_line(question.phase)}"), *body]
    return lines


def _evidence(run: RunSummary) -> list[str]:
    if run.live or run.evidence.strip() in run.outcome_detail:
        return []
    failed = [each for each in _culprits(run) if each.group and verdict(each) in run.evidence]
    if len(failed) > 1:
        # Each is cut by itself, so that a long failure cannot crowd out a short one.
        lines = []
        for each in failed:
            lines += text.prose(verdict(each))
            lines += text.excerpt(each.evidence, _EVIDENCE_LINES, 4, each.failed_output)
        return _section("Evidence", lines)
    first, _, rest = run.evidence.partition("\n")
    told = run.outcome_detail.endswith(f": {first}")
    return _section("Evidence", _excerpt(run, rest if told else run.evidence))


def _culprits(run: RunSummary) -> list[PhaseSummary]:
    return [each for each in run.phases if each.status == "fail" and not each.optional]


def _proof(run: RunSummary) -> list[str]:
    if not (run.complete and run.proof):
        return []
    shown = run.proof.newly_passing[:_TESTS_NAMED]
    more = run.proof.newly_passing_count - len(shown)
    return _bullets("Fail without this change", [*shown, *[f"and {more:,} more"] * (more > 0)])


def _excerpt(run: RunSummary, evidence: str, by: int = 2) -> list[str]:
    return text.excerpt(evidence, _EVIDENCE_LINES, by, run.failed_output)


def merge_refusal(run: RunSummary) -> str:
    why, _, rest = run.merge_detail.partition("\n")
    return text.plain("\n".join([why, *_excerpt(run, rest, 0)]))


def _fact(label: str, value: str) -> str:
    return f"  {text.dim(label.ljust(_LABEL))}" + "\n".join(text.prose(value, _LABEL + 2)).lstrip()


def _origin(run: RunSummary) -> list[str]:
    lines = [_fact("Request", text.headline(run.request)), _fact("Pipeline", run.pipeline)]
    if run.parent:
        lines.append(_fact("Fork of", run.parent))
    if _has_worktree(run):
        lines.append(_fact("Branch", f"{run.branch} (from {run.base})"))
    return lines


def _facts(run: RunSummary) -> list[str]:
    facts = {
        "Run": run.id,
        "New files": listed(run.new_files, _NEW_FILES),
        "Plan": listed(run.plan_files),
        "Time": text.duration(run.duration_ms),
        "Spend": text.spend(run.usage, run.partial_usd),
    }
    if run.merge_detail:
        facts["Merge"] = run.merge_detail if run.merged else f"Not merged: {merge_refusal(run)}"
    if _has_worktree(run):
        facts["Worktree"] = run.worktree
    elif run.discarded or run.saved_as:
        facts["Worktree"] = "removed" + (f", its work is in commit {run.saved_as}" if run.saved_as else "")
    return [_fact(label, value) for label, value in facts.items() if value]


def _has_worktree(run: RunSummary) -> bool:
    return run.worktree_created and not run.worktree_removed


def _phase_table(run: RunSummary) -> str:
    header = ("PHASE", "STATUS", "ATTEMPTS", "TIME", "MODEL", "COST")
    rows = (_phase_row(run, phase) for phase in run.phases)
    return table(header, rows, right=("ATTEMPTS", "TIME", "COST"), status="STATUS")


def _phase_row(run: RunSummary, phase: PhaseSummary) -> tuple[str, ...]:
    flags = {"optional": phase.optional, "stopped": phase.stopped, "needs you": run.is_asking(phase.name)}
    notes = ", ".join([f"in {phase.group}"] * bool(phase.group) + [flag for flag in flags if flags[flag]])
    name = f"{phase.name} ({notes})" if notes else phase.name
    if not phase.attempts:
        return name, phase.status, "reused" if phase.reused else "", "", "", ""
    cost = text.cost(phase.usage, phase.partial_usd) if phase.agent else ""
    return name, phase.status, str(phase.attempts), text.duration(phase.duration_ms), phase.model or "", cost


def _bullets(title: str, items: Iterable[str]) -> list[str]:
    return _section(
        title, ["  - " + "\n".join(text.prose(item, 4)).lstrip() for item in dict.fromkeys(items)]
    )


def _caveats(run: RunSummary) -> list[list[str]]:
    removed = (f"{each.test}: {each.reason}" for phase in run.phases for each in phase.tests_removed)
    return [_bullets("Warnings", run.warnings), _bullets("Tests removed", () if run.proof else removed)]


def _closer_looks(run: RunSummary) -> list[tuple[str, str]]:
    telling = _culprits(run)
    if not telling and not run.diffstat.files:
        telling = [each for each in run.phases if each.summary and not each.reused]
    together = [each for each in telling if each.group and each.group == telling[-1].group]
    looks = [(f"show {run.id} {each.name}", "read that phase") for each in together or telling[-1:]]
    if run.diffstat.files and not run.discarded:
        looks.append((f"show {run.id} --diff", "read the changes"))
    return looks


def _answers(run: RunSummary, question: Pending) -> list[tuple[str, str]]:
    yes, why = ("--approve TEXT", "answer it") if question.kind == "question" else ("--approve", "say yes")
    which, whose = (f" --question {question.id}", f" ({question.phase})") if run.pending[1:] else ("", "")
    return [
        (f"answer {run.id}{which} {yes}", why + whose),
        (f"answer {run.id}{which} --reject", f"say no{whose}"),
    ]


def _commands(run: RunSummary) -> list[tuple[str, str]]:
    if run.pending:
        return [command for question in run.pending for command in _answers(run, question)]
    if run.live:
        return [(f"watch {run.id}", "follow it"), (f"kill {run.id}", "stop it")]
    # `clean` also removes the worktree of a run whose commits a person has merged by hand.
    given_up = run.discarded or (run.worktree_removed and run.commit and not run.merged)
    resumable = run.status in ("failed", "killed") and not given_up
    has_cause = run.status == "failed" and run.outcome_detail != OWNER_GONE
    how = "fix the cause, then resume" if has_cause else "continue it"
    commands = [(f"resume {run.id}", how)] if resumable else []
    if run.merged or run.worktree_removed:
        return commands
    if run.complete and run.diffstat.files and run.merge_policy != "never" and run.target:
        commands.append((f"merge {run.id}", f"land it on {run.target}"))
    if run.worktree_created:
        commands.append((f"discard {run.id}", "remove its worktree"))
    return commands


def _next(commands: list[tuple[str, str]], title: str = "Next") -> list[str]:
    typed = {f"foundry {text.one_line(command)}": text.one_line(why) for command, why in commands}
    room = max(map(len, typed), default=0)
    if any(room + len(why) + 6 > (text.terminal_width() or math.inf) for why in typed.values()):
        return _section(title, [f"  {line}" for line in typed])
    return _section(title, [f"  {line:{room}}  {text.dim('# ' + why)}" for line, why in typed.items()])
