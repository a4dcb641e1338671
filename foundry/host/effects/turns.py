"""The effects of an agent's turn, in their order.

The read-only agents of a group share the worktree. Turns that overlap are held to one start, and a write that
is undone counts against each of them: git cannot tell whose it was, and each may have read it.
"""

import contextvars
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from foundry.events.phase import TurnRequested, WritesChecked
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import (
    PermissionRequested,
    PromptSent,
    SessionOpened,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)
from foundry.events.spec import AgentPhase, Attachment
from foundry.events.values import Checkpoint, Leak
from foundry.harness.protocol import Image, Launch, SessionSetup, launch
from foundry.host.connection import Connection, SingleTurnConnection
from foundry.host.context import AgentProcess, OpenTurn, RunContext
from foundry.host.effects.worktree import named
from foundry.host.redaction import masked
from foundry.rules import prompts
from foundry.rules.boundary import Boundary
from foundry.rules.permissions import paths_named
from foundry.rules.steps import BeginTurn, CheckWrites, Listen, OpenSession, SendPrompt
from foundry.system.clock import now_ms
from foundry.system.overlap import both
from foundry.system.process.output_file import OutputFile
from foundry.system.threads import in_thread
from foundry.text import printable
from foundry.workspace import attachments
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.sandbox.writable import has_own_sandbox, state_of
from foundry.workspace.user_checkout import Fingerprint, changed_since, fingerprint

_STAMP = b'{\n  "$schema": "https://opencode.ai/config.json",'


async def begin_turn(context: RunContext, effect: BeginTurn) -> list[AnyEvent]:
    phase, warnings = context.agent_phase(effect.phase), list[Warned]()
    # A repair is judged in new checkouts, even if it changes nothing.
    if effect.brief.cause == "feedback" and not phase.group:
        warnings += await context.close_checkouts()
    async with context.worktree_lock:
        look = partial(_look_at_checkout, context, phase)
        if others := list(context.open_turns.values()):
            checkpoint, users_files = others[0].start, await in_thread(look)
        else:
            begin = partial(context.worktree.begin_turn, _boundary(context, phase))
            checkpoint, users_files = await in_thread(both, begin, look)
        spend = await _late_spend(context)
        context.open_turns[phase.session] = OpenTurn(checkpoint, users_files)
    return [*warnings, *spend, TurnRequested(phase.name, phase.agent, effect.brief, checkpoint)]


def _look_at_checkout(context: RunContext, phase: AgentPhase) -> Fingerprint | None:
    """None if the sandbox keeps the agent out, so that whatever changes there is the user's own work."""
    checkout, harness = Path(context.spec.place.checkout), context.spec.plan.agents[phase.agent].harness
    is_open = (
        not context.sandbox.confines
        or context.spec.plan.is_exempt(phase.name)
        or has_own_sandbox(harness, context.environment.path, context.shared_environ)
        or any(
            checkout.is_relative_to(path) or path.is_relative_to(checkout)
            for path in map(Path, context.sandbox.settings.writable)
        )
    )
    return fingerprint(_users_git(context)) if is_open else None


async def open_session(context: RunContext, effect: OpenSession) -> list[AnyEvent]:
    phase, settings = context.agent_phase(effect.phase), context.spec.plan.settings
    agent = context.spec.plan.agents[phase.agent]
    environment = context.environment
    system = prompts.system_prompt(agent, settings)
    harness, model = agent.harness, agent.model
    if effect.fallback:
        harness, model = replace(harness, protocol=effect.fallback.protocol), effect.fallback.model
    autonomy = None if agent.writes == () else settings.autonomy
    names = {"FOUNDRY_AGENT": agent.name, "FOUNDRY_SESSION": phase.session}
    env = await environment.variables() | names
    await _lend_git(context)
    news: list[AnyEvent] = []
    writable = None
    if context.sandbox.confines and not context.spec.plan.is_exempt(effect.phase):
        trusts = not context.spec.untrusted
        if trusts and has_own_sandbox(harness, environment.path, env):
            news.append(Warned(f"{agent.name} is left to the sandbox that is enabled in its own settings."))
        else:
            state = await in_thread(state_of, harness, env, trusts)
            writable = await in_thread(context.sandbox.writable, environment, state)
            env |= context.sandbox.variables(environment)
    setup = SessionSetup(
        cwd=str(environment.path),
        system=system,
        model=model,
        effort=agent.effort,
        session_id=effect.session_id,
        counted=effect.counted,
        autonomy=autonomy,
        earlier=effect.earlier,
        agent=agent.name,
        confined=writable is not None,
        attachments=str(attachments.folder_of(context.store, context.spec.id))
        if context.spec.attachments
        else None,
        checkout=context.spec.place.checkout,
    )

    planned = launch(harness, setup, env)
    opening = await _open(context, effect, planned, env, writable)
    if again := planned.second_try():
        opening = await _open(context, effect, again, env, writable)
    return news + opening


async def _open(
    context: RunContext, effect: OpenSession, planned: Launch, env: dict[str, str], writable: list[str] | None
) -> list[AnyEvent]:
    phase, news = context.agent_phase(effect.phase), list[AnyEvent]()
    # Another member's turn must not end while a stamp is there, or it would count as a write.
    async with context.worktree_lock if planned.stamped_files else nullcontext():
        with stamps_undone(context.environment.path / name for name in planned.stamped_files):
            connection = await _connect(context, phase.name, planned, env, writable)
            connection.address = effect.round, effect.turn
            process = context.agents[phase.session] = AgentProcess(connection, writable, not phase.group)
            while not any(isinstance(event, SessionOpened | TurnEnded) for event in news):
                news += await _news(context, process)
    return news


async def _lend_git(context: RunContext) -> None:
    async with context.worktree_lock:
        await in_thread(context.environment.git.lend)
        await context.sandbox.guard_git(context.environment)


async def _connect(
    context: RunContext, phase: str, planned: Launch, env: dict[str, str], writable: list[str] | None
) -> Connection:
    program, *arguments = planned.argv
    # The agent is the user's program, so it is found on the user's PATH and not on the worktree's.
    argv = [shutil.which(program, path=context.environ.get("PATH")) or program, *arguments]
    stderr, idle_s = context.new_output(f"{phase}-stderr"), context.spec.plan.settings.idle_timeout_s
    child = await context.processes.spawn(
        argv, context.environment.path, env | planned.env, "agent", phase, stderr, writable
    )
    kind = SingleTurnConnection if planned.single_turn else Connection
    connection = kind(planned, child, context.processes, OutputFile(stderr, context.masker), idle_s)
    context.in_background(connection.serve)
    return connection


async def send_prompt(context: RunContext, effect: SendPrompt) -> PromptSent:
    spec, phase, diff = context.spec, context.agent_phase(effect.phase), ""
    if prompts.wants_diff(spec.plan.agents[phase.agent]):
        diff = await in_thread(context.worktree.patch, spec.place.base.commit, effect.tree)
        diff = await in_thread(Leaks(spec.place, context.masker).hidden_in, diff)
    files, images = await in_thread(_attached, context, spec.attachments[effect.attached :])
    text = prompts.turn_prompt(
        spec,
        phase,
        effect.brief,
        results=effect.results,
        diff=diff,
        briefed=effect.briefed,
        red=effect.red,
        attachments=files,
    )
    context.environment.write_context(effect.results)
    await _lend_git(context)
    connection = context.agents[phase.session].connection
    await connection.watch_jobs()
    connection.address = effect.round, effect.turn
    return PromptSent(context.masker.text(connection.prompt(text, images)), len(spec.attachments))


def _attached(context: RunContext, given: Iterable[Attachment]) -> tuple[list[tuple[str, str]], list[Image]]:
    """The path and any text of each, and the images."""
    files, images = [], []
    for each in given:
        path = attachments.folder_of(context.store, context.spec.id) / each.name
        files.append(
            (str(path), path.read_text("utf-8-sig", "replace") if each.media_type == attachments.TEXT else "")
        )
        images += [Image(each.media_type, path.read_bytes())] if each.is_image else []
    return files, images


async def listen(context: RunContext, effect: Listen) -> list[AnyEvent]:
    process = context.agent_of(effect.phase)
    await context.sandbox.obey(context.environment, effect.decisions)
    for decision in effect.decisions:
        process.connection.reply(decision)
    return await _news(context, process)


async def check_writes(context: RunContext, effect: CheckWrites) -> list[AnyEvent]:
    phase = context.agent_phase(effect.phase)
    boundary = _boundary(context, phase)
    warnings = await _end_jobs(context, phase)
    async with context.worktree_lock:
        # A sweep has no fingerprint, and could not tell the turn's time from the hours since.
        own = context.open_turns.get(phase.session) or OpenTurn(effect.before, None)
        others = [turn for turn in context.open_turns.values() if turn is not own]
        end = partial(context.worktree.end_turn, boundary, effect.before, effect.written, shared=bool(others))
        writes, outside = await in_thread(both, end, partial(_changed_outside, context, own))
        with trio.CancelScope(shield=True):  # Files may have been put back, and that must be recorded.
            context.open_turns.pop(phase.session, None)
            for turn in (own, *others) if writes.undone else ():
                turn.undone = tuple(dict.fromkeys(turn.undone + writes.undone))
                turn.saved_as = writes.saved_as
            if others:
                await in_thread(context.environment.git.lend)
            leaks = await _leaks(context, boundary, writes.checkpoint)
            marked = await in_thread(context.worktree.marked_files, writes.checkpoint.tree)
            spend = await _late_spend(context)
    markers = named(context, list(filter(boundary.allows, marked)))
    saved_as = own.saved_as or writes.saved_as
    checked = WritesChecked(
        phase.name, writes.checkpoint, writes.changed, own.undone, saved_as, outside, leaks, markers
    )
    return [*warnings, *spend, masked(checked, context.masker)]


def _changed_outside(context: RunContext, turn: OpenTurn) -> tuple[str, ...]:
    if turn.users_files is None:
        return ()
    # Apart from any cancellation, which would otherwise lose the record of the turn's writes.
    return contextvars.Context().run(changed_since, _users_git(context), turn.users_files)


async def _end_jobs(context: RunContext, phase: AgentPhase) -> list[Warned]:
    """A job could go on writing, hold a port that the tests need, or serve them old code."""
    process = context.agents.get(phase.session)
    if process and (survivors := await process.connection.end_jobs()):
        text = f"Could not end processes {survivors}, which {phase.agent} left running. End them by hand."
        return [Warned(text)]
    return []


async def _leaks(context: RunContext, boundary: Boundary, now: Checkpoint) -> tuple[Leak, ...]:
    """Only those that the agent may take out. Any other is left to the commit."""
    if not now.stat.files or boundary.writes == ():
        return ()
    return await in_thread(Leaks(context.spec.place, context.masker).in_tree, now.tree, boundary.allows)


async def _late_spend(context: RunContext) -> list[AnyEvent]:
    """What idle agents have reported. Left unread, it would escape the budget and pass for a later turn's."""
    spend: list[AnyEvent] = []
    with trio.CancelScope(shield=True):
        idle = [name for name in context.agents if name not in context.open_turns]
        spend += await context.collect_spend(idle, Connection.catch_up)
    return spend


def _users_git(context: RunContext) -> Git:
    return Git(Path(context.spec.place.checkout), (context.lock_fd,))


def _boundary(context: RunContext, phase: AgentPhase) -> Boundary:
    return Boundary(context.spec.plan.agents[phase.agent].writes, context.spec.plan.settings.protected)


async def _news(context: RunContext, process: AgentProcess) -> list[AnyEvent]:
    news = [_located(context, masked(event, context.masker)) for event in await process.connection.listen()]
    if process.may_push:
        with trio.CancelScope(shield=True):  # The news has been taken, and must be recorded.
            await context.sandbox.hear(context.environment, news)
    said = [event.output for event in news if isinstance(event, ToolFinished)]
    said += [event.detail for event in news if isinstance(event, TurnEnded)]
    writable = process.writable
    refusal = context.sandbox.refusal_in("\n".join(said), writable) if writable and said else None
    return [refusal, *news] if refusal else news


def _located(context: RunContext, event: AnyEvent) -> AnyEvent:
    """A wire knows neither the place nor the time."""
    if isinstance(event, TurnEnded) and event.refusal:
        return replace(event, refusal=replace(event.refusal, at=now_ms()))
    if isinstance(event, ToolStarted):
        return replace(event, title=event.title.removeprefix(f"{context.environment.path}/"))
    return _with_real_paths(context, event) if isinstance(event, PermissionRequested) else event


def _with_real_paths(context: RunContext, request: PermissionRequested) -> PermissionRequested:
    """The policy is pure, so what it needs from the file system is recorded with the request."""
    named = sorted(paths_named(request.actions, context.spec.place))
    real = {path: printable(os.path.realpath(path)) for path in named}
    return replace(request, real_paths={path: target for path, target in real.items() if target != path})


@contextmanager
def stamps_undone(paths: Iterable[Path]) -> Iterator[None]:
    """As it opens a session, OpenCode adds `$schema` to each configuration file that lacks it.

    This undoes that edit and no other. What cannot be undone is left to the check of the boundary.
    """
    contents: dict[Path, bytes] = {}
    for path in filter(Path.is_file, paths):
        with suppress(OSError):
            contents[path] = path.read_bytes()
    try:
        yield
    finally:
        for path, before in contents.items():
            with suppress(OSError):
                if path.read_bytes() == _STAMP + before.partition(b"{")[2]:
                    path.write_bytes(before)
