"""One phase in full: prompts, tool calls, decisions, replies, evidence and output."""

import json

from foundry.events.phase import CommandFinished, CommitAttempted
from foundry.events.proof import TestsRun
from foundry.events.values import Change, GateResult, command_line
from foundry.projections.documents import Decision, RoundStory, Story, ToolSpan, TurnStory
from foundry.text import counted
from foundry.views import text, words


def show_phase(story: Story) -> str:
    lines = [f"{text.bold(text.one_line(story.name))}  {text.status_word(story.status)}", _facts(story)]
    turns = 0
    for number, each in enumerate(story.rounds, 1):
        if len(story.rounds) > 1:
            lines += ["", text.bold(f"Round {number} of {len(story.rounds)}")]
        for step in each.steps:
            lines.append("")
            match step:
                case TurnStory():
                    turns += 1
                    lines += _turn(step, turns)
                case Decision():
                    lines += [text.bold("Question"), *_decision(step, 2)]
                case CommandFinished():
                    lines += _command(step)
                case TestsRun():
                    lines += _tests(step)
                case CommitAttempted():
                    lines += _commit(step)
        lines += _verdict(each)
    return "\n".join(lines)


def _facts(story: Story) -> str:
    if story.reused:
        return "  Reused from the run that this one was forked from."
    if not story.rounds:
        return "  It has not run."
    facts = [counted(story.attempts, "attempt"), text.duration(story.duration_ms)]
    if story.agent:
        spend = text.spend(story.usage, story.partial_usd)
        facts = [story.agent + (f" on {story.model}" if story.model else ""), *facts]
        facts.append(spend if story.usage else f"spend {spend}")
    if story.group:
        facts.append(f"in group {story.group}")
    if story.stopped:
        facts.append("stopped before a verdict")
    return "  " + text.one_line(", ".join(facts))


def _part(title: str, lines: list[str]) -> list[str]:
    return ["", f"  {text.dim(title)}", *lines] if lines else []


def _turn(turn: TurnStory, number: int) -> list[str]:
    took = "" if turn.ended_at is None else f", {text.duration(max(0, turn.ended_at - turn.started_at))}"
    ending = words.turn_ending(turn.ending, turn.detail) if turn.ending else ""
    envelope = json.dumps(turn.envelope, indent=2, ensure_ascii=False) if turn.envelope else ""
    kept = f" (kept in {text.one_line(turn.saved_as)})" if turn.saved_as else ""
    return [
        f"{text.bold(f'Turn {number}')}  {words.brief(turn.brief)}{took}",
        *_part("Follow-up", text.indented(turn.brief.said, 4)),
        *_part("Prompt", text.indented(turn.prompt or "", 4)),
        *_part("Tools", [line for span in turn.tools for line in _tool(span)]),
        *_part("Decisions", [line for each in turn.decisions for line in _decision(each, 4)]),
        *_part("Reply" if turn.reply else "Said", text.indented(turn.reply or "\n".join(turn.spoken), 4)),
        *_part("Ending", text.indented(ending, 4)),
        *_part("Changed", _changes(turn.changed)),
        *_part(f"Undone{kept}", _changes(turn.undone)),
        *_part("Envelope", text.indented(envelope, 4)),
        *_part("Envelope refused", text.indented(turn.envelope_fault or "", 4)),
        *_part("Gates", [line for gate in turn.gates for line in _gate(gate)]),
    ]


def _tool(span: ToolSpan) -> list[str]:
    took = "open" if span.ended_at is None else text.duration(max(0, span.ended_at - span.started_at))
    line = f"    {text.dim(took.rjust(7))}  {text.headline(f'{span.name} {span.title or span.input}')}"
    if span.ok is False:
        return [f"{line}  {text.status_word('failed')}", *text.excerpt(span.output, 6, 15)]
    return [line]


def _decision(decision: Decision, by: int) -> list[str]:
    return text.indented(decision.text, by) + text.indented(words.decision(decision), by + 2)


def _changes(changes: tuple[Change, ...]) -> list[str]:
    return [f"    {change.kind:8}  {text.one_line(change.path)}" for change in changes]


def _gate(gate: GateResult) -> list[str]:
    lines = [f"    {text.one_line(gate.gate)}  {'passed' if gate.passed else text.status_word('failed')}"]
    for check in gate.checks:
        body = "\n".join(text.indented(words.check(check), 12)).lstrip()
        lines.append(f"      {'ok  ' if check.ok else text.status_word('fail')}  {body}")
    return lines


def _command(event: CommandFinished) -> list[str]:
    title = f"Recheck of {text.one_line(event.name)}" if event.purpose == "recheck" else "Command"
    return [
        f"{text.bold(title)}  {words.command_ending(event)}, {text.duration(event.duration_ms)}",
        *text.indented(f"$ {command_line(event.command)}"),
        *_part("Output", text.indented(event.excerpt, 4)),
        *_part("Output file", text.indented(event.output, 4)),
    ]


def _tests(event: TestsRun) -> list[str]:
    took = "" if event.remembered else f", {text.duration(event.setup_ms + event.duration_ms)}"
    failures = "\n".join(words.because(test, message) for test, message in event.failures.items())
    return [
        f"{text.bold('Tests')}  {text.one_line(words.tests_run(event))}{took}",
        *text.indented(f"$ {command_line(event.command)}"),
        *_part("Failed", text.indented(failures, 4)),
        *_part("Output", text.indented(event.excerpt, 4)),
        *_part("Output file", text.indented(event.output, 4)),
    ]


def _commit(event: CommitAttempted) -> list[str]:
    return [
        f"{text.bold('Commit')}  {words.commit(event)}",
        *_part("Message", text.indented(event.message, 4)),
        *_part("Output", text.indented(event.excerpt, 4)),
    ]


def _verdict(finished: RoundStory) -> list[str]:
    if (verdict := finished.verdict) is None:
        return []
    heading = f"{text.bold('Verdict')}  {text.status_word(verdict.status)}"
    lines = ["", heading, *text.indented(verdict.detail)]
    if any(isinstance(step, CommandFinished | TestsRun) and step.excerpt for step in finished.steps):
        return lines
    return lines + _part("Evidence", text.indented(verdict.evidence, 4))
