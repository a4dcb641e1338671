"""How a run came out, and what to type next."""

import math
from collections.abc import Iterable

import click

from foundry.projections.documents import PhaseSummary, RunSummary
from foundry.projections.wording import Advice, next_steps, verdict
from foundry.system.clock import now_ms
from foundry.text import listed, shortened
from foundry.views import text, words
from foundry.views.tables import table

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
        what_next([(f"show {run.id}", "see the details"), *next_steps(run)] if next_commands else []),
    )


def show(run: RunSummary) -> str:
    looks, steps = _closer_looks(run), next_steps(run)
    return _joined(
        _verdict(run),
        _questions(run),
        _evidence(run),
        _proof(run),
        _facts(run) + _origin(run),
        _bullets("Follow-ups", map(_brief, run.follow_ups), repeats=True),
        [_phase_table(run)],
        _bullets("Reports", (f"{each.name}: {_brief(each.summary)}" for each in run.phases if each.summary)),
        _bullets("Notes", map(_brief, run.notes)),
        *_caveats(run),
        _by_hand(run),
        what_next(looks + steps if run.status == "running" or not run.live else steps + looks),
    )


def retold(run: RunSummary, more: list[Advice], unfinished: str) -> str:
    """The last words of `replay`. A run that is live by its events alone is `unfinished`."""
    heading = _verdict(run)
    if run.live:
        heading = [f"{text.bold('Unfinished:')} {text.gist(run.request, 60)}", *text.prose(unfinished)]
        heading += text.prose(words.standing(run, None))
    return _joined(what_next(more, "More"), *_caveats(run), _questions(run), heading + _facts(run))


def _joined(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _brief(said: str) -> str:
    return shortened(said, _REPORT_CHARS, " [{} more characters, which `show --json` has] ".format)


def _section(title: str, lines: list[str]) -> list[str]:
    return [text.bold(title), *lines] if lines else []


def _verdict(run: RunSummary) -> list[str]:
    word = click.style(f"{run.status.capitalize()}:", fg=text.STATUS_COLOURS.get(run.status), bold=True)
    size = f"  ({text.diffstat(run.diffstat)})" if run.diffstat.files else ""
    room = (text.terminal_width() or 200) - len(run.status) - len(size) - 2
    title = text.headline(run.request.strip().partition("\n")[0], max(room, 20))
    why, _, rest = (run.outcome_detail, "", "") if run.complete else run.outcome_detail.partition("\n")
    return [
        f"{word} {title}{size}",
        *text.prose(words.standing(run, now_ms())),
        *text.prose(why if run.complete else _brief(why)),
        *_excerpt(run, rest),
    ]


def _questions(run: RunSummary) -> list[str]:
    lines = []
    for question in run.pending:
        body = text.indented(words.with_options(question))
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
    lines = [_fact("Request", text.gist(run.request)), _fact("Pipeline", run.pipeline)]
    if run.imported:
        lines.append(_fact("Origin", "imported from another repository"))
    if run.parent:
        lines.append(_fact("Fork of", run.parent))
    if run.issue:
        lines.append(_fact("Issue", run.issue.url))
    if run.after:
        lines.append(_fact("Builds on", run.after))
    if run.attachments:
        lines.append(_fact("Attached", listed(run.attachments, _NEW_FILES)))
    if run.has_worktree:
        lines.append(_fact("Branch", f"{run.branch} (from {run.base})"))
    return lines


def _facts(run: RunSummary) -> list[str]:
    facts = {
        "Run": run.id,
        "Package": run.package,
        "New files": listed(run.new_files, _NEW_FILES),
        "Plan": listed(run.plan_files),
        "Cause": run.cause if run.cause != "error" else "",
        "Rank": words.rank(run),
        "Winner": words.winner(run),
        "Rivals": ", ".join(run.rivals),
    }
    if run.status != "queued" or run.worktree_created:
        facts["Time"] = text.duration(run.duration_ms)
    if words.may_have_spent(run):
        facts["Spend"] = text.spend(run.usage, run.partial_usd)
    if run.merge_detail:
        facts["Merge"] = run.merge_detail if run.merged else f"Not merged: {merge_refusal(run)}"
    if run.pull_request:
        facts["Pull"] = words.pull_request(run.pull_request)
    if run.publish_detail:
        facts["Publish"] = f"Not published: {run.publish_detail}"
    if run.has_worktree:
        facts["Worktree"] = run.worktree
    elif run.discarded or run.saved_as:
        facts["Worktree"] = "removed" + (f", its work is in commit {run.saved_as}" if run.saved_as else "")
    return [_fact(label, value) for label, value in facts.items() if value]


def _phase_table(run: RunSummary) -> str:
    header = ("PHASE", "STATUS", "ATTEMPTS", "TIME", "MODEL", "COST")
    rows = (_phase_row(run, phase) for phase in run.phases)
    return table(header, rows, right=("ATTEMPTS", "TIME", "COST"), status="STATUS")


def _phase_row(run: RunSummary, phase: PhaseSummary) -> tuple[str, ...]:
    status = words.phase_status(run, phase) if phase.stopped and run.live else phase.status
    stopped = phase.stopped and not run.live
    flags = {"optional": phase.optional, "stopped": stopped, "needs you": run.is_asking(phase.name)}
    notes = ", ".join([f"in {phase.group}"] * bool(phase.group) + [flag for flag in flags if flags[flag]])
    name = f"{phase.name} ({notes})" if notes else phase.name
    if not phase.attempts:
        return name, status, "reused" if phase.reused else "", "", "", ""
    cost = text.cost(phase.usage, phase.partial_usd) if phase.agent else ""
    return name, status, str(phase.attempts), text.duration(phase.duration_ms), phase.model or "", cost


def _bullets(title: str, items: Iterable[str], *, repeats: bool = False) -> list[str]:
    shown = items if repeats else dict.fromkeys(items)
    return _section(title, ["  - " + "\n".join(text.prose(item, 4)).lstrip() for item in shown])


def _caveats(run: RunSummary) -> list[list[str]]:
    removed = (f"{each.test}: {each.reason}" for phase in run.phases for each in phase.tests_removed)
    return [_bullets("Warnings", run.warnings), _bullets("Tests removed", () if run.proof else removed)]


def _closer_looks(run: RunSummary) -> list[Advice]:
    telling = _culprits(run)
    if not telling and not run.diffstat.files:
        telling = [each for each in run.phases if each.summary and not each.reused]
    together = [each for each in telling if each.group and each.group == telling[-1].group]
    looks = [(f"show {run.id} {each.name}", "read that phase") for each in together or telling[-1:]]
    if run.diffstat.files and not run.discarded:
        looks.append((f"show {run.id} --diff", "read the changes"))
    return looks


def _by_hand(run: RunSummary) -> list[str]:
    sessions, lines = [each for each in run.sessions if each.command], []
    for number, each in enumerate(sessions, 1):
        replaced = any(
            later.agent == each.agent and {*later.phases} & {*each.phases} for later in sessions[number:]
        )
        whose = f"{each.agent}, in {listed(each.phases)}" if each.phases else each.agent
        lines.append(text.dim(f"  # {text.one_line(whose)}{' (since replaced)' * replaced}"))
        lines.append(f"  {text.plain(each.command or '')}")
    return _section("Open a session by hand", lines)


def what_next(commands: list[Advice], title: str = "Next") -> list[str]:
    typed = {f"foundry {text.one_line(command)}": text.one_line(why) for command, why in commands}
    room = max(map(len, typed), default=0)
    if any(room + len(why) + 6 > (text.terminal_width() or math.inf) for why in typed.values()):
        above = ([*map(text.dim, text.prose(f"# {why}")), f"  {line}"] for line, why in typed.items())
        return _section(title, [line for lines in above for line in lines])
    return _section(title, [f"  {line:{room}}  {text.dim('# ' + why)}" for line, why in typed.items()])
