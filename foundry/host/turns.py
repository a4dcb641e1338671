"""The steps of an agent's turn, in their order."""

import os
import shutil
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
from foundry.events.spec import AgentPhase
from foundry.harness.protocol import Launch, SessionSetup, launch
from foundry.host.connection import Connection
from foundry.host.guarding import guard_protected
from foundry.host.leaks import leaks_of_turn
from foundry.host.masked import masked
from foundry.host.single_turn import SingleTurnConnection
from foundry.host.site import Site
from foundry.host.stamps import stamps_undone
from foundry.rules import prompts
from foundry.rules.boundary import Boundary
from foundry.rules.permissions import paths_named
from foundry.rules.steps import BeginTurn, CheckWrites, Listen, OpenSession, SendPrompt
from foundry.system.process.output_file import OutputFile
from foundry.system.threads import in_thread
from foundry.text import printable
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.sandbox.writable import has_own_sandbox, state_of
from foundry.workspace.user_checkout import changed_since, fingerprint


async def begin_turn(site: Site, step: BeginTurn) -> list[AnyEvent]:
    site.checkout_before_turn = await in_thread(fingerprint, _users_git(site))
    warnings, _ = await guard_protected(site)
    checkpoint = await in_thread(site.worktree.begin_turn, _boundary(site, step.agent))
    return [
        *warnings,
        *await _late_spend(site),
        TurnRequested(step.phase, step.agent, step.brief, checkpoint),
    ]


async def open_session(site: Site, step: OpenSession) -> list[AnyEvent]:
    agent, settings = site.spec.plan.agents[step.agent], site.spec.plan.settings
    system = prompts.system_prompt(agent, settings)
    harness, model = agent.harness, agent.model
    if step.fallback:
        harness, model = replace(harness, protocol=step.fallback.protocol), step.fallback.model
    autonomy = None if agent.writes == () else settings.autonomy
    env = await site.bench.environment() | {"FOUNDRY_AGENT": agent.name}
    await _lend_git(site)
    news: list[AnyEvent] = []
    writable = None
    if site.sandbox.confines and not site.spec.plan.is_exempt(step.phase):
        if has_own_sandbox(harness, site.bench.path, env):
            news.append(Warned(f"{agent.name} is left to the sandbox that is enabled in its own settings."))
        else:
            writable = await in_thread(lambda: site.sandbox.writable(site.bench, state_of(harness, env)))
            env |= site.sandbox.variables(site.bench)
    site.writable[agent.name] = writable
    setup = SessionSetup(
        cwd=str(site.bench.path),
        system=system,
        model=model,
        effort=agent.effort,
        session_id=step.session_id,
        counted=step.counted,
        autonomy=autonomy,
        earlier=step.earlier,
        agent=agent.name,
        confined=writable is not None,
    )

    planned = launch(harness, setup, env)
    with stamps_undone(site.bench.path / name for name in planned.stamped_files):
        site.connections[agent.name] = await _connect(site, step.phase, planned, env, writable)
        while not any(isinstance(event, SessionOpened | TurnEnded) for event in news):
            news += await _news(site, agent.name)
    return news


async def _lend_git(site: Site) -> None:
    await in_thread(site.bench.git.lend)
    await site.sandbox.guard_git(site.bench)


async def _connect(
    site: Site, phase: str, planned: Launch, env: dict[str, str], writable: list[str] | None
) -> Connection:
    program, *arguments = planned.argv
    # The agent is the user's program, so it is found on the user's PATH and not on the worktree's.
    argv = [shutil.which(program, path=site.environ.get("PATH")) or program, *arguments]
    stderr, idle_s = site.new_output(f"{phase}-stderr"), site.spec.plan.settings.idle_timeout_s
    child = await site.processes.spawn(
        argv, site.bench.path, env | planned.env, "agent", phase, stderr, writable
    )
    ends = (planned.wire, child, site.processes, OutputFile(stderr, site.masker), idle_s)
    connection = (
        SingleTurnConnection(*ends, planned.single_turn) if planned.single_turn else Connection(*ends)
    )
    connection.start(site.background)
    return connection


async def send_prompt(site: Site, step: SendPrompt) -> PromptSent:
    spec, diff = site.spec, ""
    phase = next(p for p in spec.plan.phases if isinstance(p, AgentPhase) and p.name == step.phase)
    if prompts.wants_diff(spec.plan.agents[step.agent]):
        diff = await in_thread(site.worktree.patch, spec.place.base.commit, step.tree)
        diff = await in_thread(Leaks(spec.place, site.masker).hidden_in, diff)
    text = prompts.turn_prompt(
        spec, phase, step.brief, results=step.results, diff=diff, briefed=step.briefed, red=step.red
    )
    site.bench.write_context(step.results)
    await _lend_git(site)
    await site.connections[step.agent].watch_jobs()
    return PromptSent(site.masker.text(site.connections[step.agent].prompt(text)))


async def listen(site: Site, step: Listen) -> list[AnyEvent]:
    connection = site.connections[step.agent]
    await site.sandbox.obey(site.bench, step.decisions)
    for decision in step.decisions:
        connection.reply(decision)
    return await _news(site, step.agent)


async def check_writes(site: Site, step: CheckWrites) -> list[AnyEvent]:
    warnings = await _end_jobs(site, step.agent)
    boundary = _boundary(site, step.agent)
    writes = await in_thread(site.worktree.end_turn, boundary, step.before, step.written)
    outside: tuple[str, ...] = ()
    # A sweep has no fingerprint, and could not tell the turn's time from the hours since.
    if site.checkout_before_turn is not None:
        with trio.CancelScope(shield=True):  # Files may have been put back, and that must be recorded.
            outside = await in_thread(changed_since, _users_git(site), site.checkout_before_turn)
    leaks = await leaks_of_turn(site, boundary, writes.checkpoint)
    checked = WritesChecked(
        step.phase, writes.checkpoint, writes.changed, writes.undone, writes.saved_as, outside, leaks
    )
    return [*warnings, *await _late_spend(site), masked(checked, site.masker)]


async def _end_jobs(site: Site, agent: str) -> list[AnyEvent]:
    """A job could go on writing, hold a port that the tests need, or serve them old code."""
    connection = site.connections.get(agent)
    if connection and (survivors := await connection.end_jobs()):
        return [Warned(f"Could not end processes {survivors}, which {agent} left running. End them by hand.")]
    return []


async def _late_spend(site: Site) -> list[AnyEvent]:
    """What idle agents have reported. Left unread, it would escape the budget and pass for a later turn's."""
    spend: list[AnyEvent] = []
    with trio.CancelScope(shield=True):
        spend += await site.collect_spend(Connection.catch_up)
    return spend


def _users_git(site: Site) -> Git:
    return Git(Path(site.spec.place.checkout), (site.lock_fd,))


def _boundary(site: Site, agent: str) -> Boundary:
    return Boundary(site.spec.plan.agents[agent].writes, site.spec.plan.settings.protected)


async def _news(site: Site, agent: str) -> list[AnyEvent]:
    news = [_located(site, masked(event, site.masker)) for event in await site.connections[agent].listen()]
    with trio.CancelScope(shield=True):  # The news has been taken, and must be recorded.
        await site.sandbox.hear(site.bench, news)
    said = [event.output for event in news if isinstance(event, ToolFinished)]
    said += [event.detail for event in news if isinstance(event, TurnEnded)]
    writable = site.writable[agent]
    refusal = site.sandbox.refusal_in("\n".join(said), writable) if writable and said else None
    return [refusal, *news] if refusal else news


def _located(site: Site, event: AnyEvent) -> AnyEvent:
    if isinstance(event, ToolStarted):
        return replace(event, title=event.title.removeprefix(f"{site.bench.path}/"))
    return _with_real_paths(site, event) if isinstance(event, PermissionRequested) else event


def _with_real_paths(site: Site, request: PermissionRequested) -> PermissionRequested:
    """The policy is pure, so what it needs from the file system is recorded with the request."""
    named = sorted(paths_named(request.actions, site.spec.place))
    real = {path: printable(os.path.realpath(path)) for path in named}
    return replace(request, real_paths={path: target for path, target in real.items() if target != path})
