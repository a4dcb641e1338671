"""A run's trace: the tree of its phases, rounds, turns and tool calls, with their times and spend.

This is the one fold behind all that is shown. An event finds its node by its address and never by its order,
since the rounds of a group interleave.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, cast

import msgspec

from foundry.events import phase, proof, queue, run, session
from foundry.events.integrity import Damage, damage_at
from foundry.events.record import Record, kinds_of, tag_of
from foundry.events.spec import AgentPhase, Harness, Price, RunSpec, Sandbox
from foundry.events.values import AgentOutput, Checkpoint, Event
from foundry.projections.documents import CheckStep, Decision, RemovedTest
from foundry.projections.nodes import (
    Context,
    PhaseNode,
    Process,
    Report,
    Round,
    Session,
    Span,
    SpanStatus,
    Spend,
    ToolCall,
    TreePair,
    Turn,
)
from foundry.projections.wording import subject
from foundry.rules.excuses import excuses_in, with_earlier_claims, without_first_claims
from foundry.rules.spend import priced

E = TypeVar("E", bound=Event)
# An `outline` skips what happens within a turn. `current` follows that, but keeps only the calls that are
# open and the last words. Neither grows with the tool calls.
Detail = Literal["outline", "current", "full"]
MergeStep = run.MergeProgressed | run.Merged | run.MergeRefused

_SAID_KEPT = 2000
_SETUP_ENDINGS: dict[str, SpanStatus] = {"accepted": "success", "unproven": "success", "failed": "fail"}
_OF_A_ROUND = (phase.PhaseFinished, phase.TurnRequested)
_IN_THE_OUTLINE = {session.UsageReported, session.TurnEnded}
# Nearly all events of a long run.
_WITHIN_A_TURN = (kinds_of(AgentOutput) | {session.RequestDecided}) - _IN_THE_OUTLINE


class Trace:
    """Takes a run's records in order, and grows in place. One that does not fit raises `Damage`.

    `ms` is the time worked, as of the Unix time `at`. It runs from a start or resume until the run's ending.
    A merge comes after that, and its time is `merge_ms`, as of `merge_at`.
    """

    spec: RunSpec

    def __init__(self, detail: Detail = "outline") -> None:
        self.started_at = self.ms = self.at = self.merge_ms = self.merge_at = 0
        self.phases: dict[str, PhaseNode] = {}
        self.rounds: dict[int, Round] = {}
        self.turns: list[Turn] = []
        self.sessions: list[Session] = []
        # The harness that each could be opened with again, by its `seq`. A resume can change an agent's.
        self.harnesses: dict[int, Harness] = {}
        self.reports: list[Report] = []
        self.processes: list[Process] = []
        self.gate_runs: list[tuple[int, phase.GatesRun]] = []
        self.pending: dict[str, run.QuestionAsked] = {}
        self.checkpoint: Checkpoint | None = None
        self.ending: run.RunEnding | run.RunFinished | None = None
        self.failed_step: run.StepFailed | None = None
        # Of the latest follow-up or repair.
        self.reopened_seq = 0
        # The latest refusal that paused the run, until an agent has been served again.
        self.limit: queue.RunPausing | None = None
        # What the run does itself, outside any round. `own_evidence` is None unless it was last to check.
        self.own = Round()
        self.own_evidence: str | None = None
        # From a start or resume to its first phase, and the setup commands within that.
        self.preparations: list[Span] = []
        self.setup_spans: list[Span] = []
        self.merges: list[Span] = []
        # The run's own checks: `baseline` is before the first phase, and `closing` after.
        self.setup: list[CheckStep] = []
        self.baseline: list[CheckStep] = []
        self.closing: list[CheckStep] = []
        self.merge_steps: list[MergeStep] = []
        self.merge_checked = False
        # What a person should be warned of. The dictionaries are ordered sets.
        self.remarks: list[Event | Sandbox] = []
        self.refusals: dict[str, None] = {}
        self.changed_outside: dict[str, None] = {}

        self._detail = detail
        self._ticking = False
        self._latest: dict[type, Record] = {}
        self._waits: dict[str, Span] = {}
        self._by_pid: dict[int, Process] = {}
        self._prices: dict[str, Price] = {}
        # These three are by `Turn.session`.
        self._sessions: dict[str, Session] = {}
        self._models: dict[str, str] = {}
        self._last_prompted: dict[str, Turn] = {}

    def latest(self, kind: type[E]) -> E | None:
        return cast(E, self._latest[kind].event) if kind in self._latest else None

    def seq_of(self, *kinds: type[Event]) -> int:
        """That of the latest such event, or 0."""
        return max((self._latest[kind].seq for kind in kinds if kind in self._latest), default=0)

    def round_of(self, event: Event) -> Round:
        if type(event) is run.ProcessEnded:
            process = self._by_pid.get(event.pid)
            return self.round_of(process.start) if process else self.own
        return self.rounds.get(event.round, self.own)

    def turn_of(self, event: Event) -> Turn | None:
        return self.round_of(event).turns.get(event.turn)

    def session_of(self, turn: Turn) -> Session | None:
        return self._sessions.get(turn.session)

    def spend_in(self, report: Report) -> Spend:
        return Spend.of(priced(report.usage, report.model, self._prices))

    @property
    def finish(self) -> run.RunFinished | None:
        is_over = self.seq_of(run.RunFinished) > self.seq_of(run.RunResumed)
        return self.latest(run.RunFinished) if is_over else None

    @property
    def is_queued(self) -> bool:
        return self.seq_of(queue.RunQueued) > self.seq_of(queue.RunDequeued, run.RunEnding)

    @property
    def pause(self) -> queue.RunPaused | None:
        paused = self.seq_of(queue.RunPaused)
        is_over = self.ending or paused < self.seq_of(queue.RunWoken, run.RunResumed)
        return None if is_over else self.latest(queue.RunPaused)

    @property
    def axis_ms(self) -> int:
        """The end of a time axis that includes the merge."""
        return self.ms + self.merge_ms

    @property
    def changes(self) -> TreePair:
        base = self.spec.place.base.commit
        return TreePair(base, self.checkpoint.tree if self.checkpoint else base)

    def apply(self, record: Record) -> None:
        event = record.event
        kind = type(event)
        # A crash leaves no event, but its sweep first records an ending as failed, so the gap before that is
        # dead time. A live run loses nothing: it records a failure's cause and its ending in one moment.
        if self._ticking and not (kind is run.RunEnding and cast(run.RunEnding, event).status == "failed"):
            if record.at > self.at:  # The system's clock can be set back.
                self.ms += record.at - self.at
            self.at = record.at
        try:
            if kind in _WITHIN_A_TURN:
                if self._detail != "outline" and (turn := self.turn_of(event)):
                    self._within_a_turn(event, record.seq, self.round_of(event), turn)
            elif type(event) is session.UsageReported:
                self._usage_reported(event, record.at)
            else:
                self._grow(record)
        except Exception as error:
            fault = f"{tag_of(event)} does not fit the events before it ({type(error).__name__}: {error})"
            raise damage_at(record.run, record.seq, fault, ()) from error

    def _grow(self, record: Record) -> None:
        event = record.event
        kind = type(event)
        self._latest[kind] = record
        if type(event) is phase.PhaseStarted:
            self._phase_started(event)
        round = self.round_of(event)
        if round is self.own and kind in _OF_A_ROUND:
            raise ValueError(f"round {event.round} has not started")
        if checkpoint := getattr(event, "checkpoint", None):
            self.checkpoint = checkpoint
            # A member of a group shares the worktree, so what it finds there may be another's doing.
            if round.is_open and round.phase and (not round.phase.group or getattr(event, "rewrote", False)):
                round.spans[-1].trees = TreePair(round.spans[-1].trees.old, checkpoint.tree)
        if handler := _HANDLERS.get(kind):
            handler(self, event, record, round)

    def _of_the_run(self, event: Event, record: Record, _: Round) -> None:
        match event:
            case run.RunStarted(spec=spec):
                self.spec, self.started_at, self._prices = spec, record.at, spec.plan.settings.prices
                self.phases = {each.name: PhaseNode(each) for each in spec.plan.phases}
                for inherited in spec.fork.inherited if spec.fork else ():
                    node = self.phases[inherited.phase]
                    node.standing = inherited
                    if isinstance(node.spec, AgentPhase):
                        _take_envelope(node, inherited.result)
                self._begin(record, spec.plan.settings.sandbox)
            case run.RunResumed():
                self.spec, self.limit = event.applied_to(self.spec), None
                self._reprice(event.prices)
                self._stop_all()
                self._reopen(event)
                self._begin(record, event.sandbox)
            case run.RunImported():
                self.spec, self.harnesses = event.applied_to(self.spec), {}
            case run.RunEnding():
                self._ticking = False
                if not (self.ending and self.ending.status == "killed"):
                    self.ending = event
                self._close(self.preparations, _SETUP_ENDINGS.get(event.status, "stopped"))
                self._stop_waiting(self.pending)
            case run.RunFinished():
                self.ending = event
                self._stop_all()
            case run.StepFailed() if self.ending is None:
                self.failed_step = event
            case run.WriteRefused():
                self.refusals[event.advice] = None
            case run.Notified(errors=()):
                pass
            case _:
                self.remarks.append(event)

    def _reopen(self, event: run.RunResumed) -> None:
        if event.to:
            self.reopened_seq = self.seq_of(run.RunResumed)
            self._queue_from(event.to)
        if event.brief and event.brief.cause == "follow_up":
            for node in self.phases.values():
                node.envelope = without_first_claims(node.envelope)

    def _queue_from(self, name: str) -> None:
        plan = self.spec.plan
        for each in plan.phases[len(plan.before(name)) :]:
            self.phases[each.name].standing = None

    def _of_a_wait(self, event: Event, record: Record, _: Round) -> None:
        match event:
            case queue.RunQueued() | queue.RunPaused():
                self._ticking = False
                # The start or resume that a run is queued with has prepared nothing.
                if (
                    isinstance(event, queue.RunQueued)
                    and self.preparations
                    and self.preparations[-1].end is None
                ):
                    self.preparations.pop()
                self._stop_all()
            case queue.RunDequeued():
                self.spec = self.spec.on(event.base)
                self._begin(record, event.sandbox)
            case queue.RunPausing():
                self.limit = event
                self._stop_waiting(self.pending)
            case queue.RunWoken() if self.ending is None:
                self._begin(record, None)

    def _begin(self, record: Record, sandbox: Sandbox | None) -> None:
        self._ticking, self.at = True, record.at
        self.ending = self.failed_step = None
        if sandbox:
            self.remarks.append(sandbox)
        # The user may have followed the advice. If not, it comes again.
        self.refusals.clear()
        self.preparations.append(Span(self.ms))
        self._move_on()

    def _move_on(self) -> None:
        self.own, self.own_evidence, self.merge_checked = Round(), None, False

    def _close(self, spans: list[Span], status: SpanStatus) -> None:
        if spans and spans[-1].end is None:
            spans[-1].close(self.axis_ms if spans is self.merges else self.ms, status)
            self.own.doing, self.own.said = None, ""

    def _stop_all(self) -> None:
        of_rounds = (round.spans for round in self.rounds.values())
        for spans in (self.preparations, self.setup_spans, self.merges, *of_rounds):
            self._close(spans, "stopped")
        for round in self.rounds.values():
            while round.open_calls:
                round.open_calls.popitem()[1].span.close(self.ms, "stopped")
        self._stop_waiting(self.pending)

    def _stop_waiting(self, questions: Iterable[str]) -> None:
        for question in list(questions):
            if self.pending.pop(question, None):
                self._waits.pop(question).close(self.ms, "success")

    def _of_a_merge(self, event: Event, record: Record, _: Round) -> None:
        if not isinstance(event, MergeStep):
            self.own.failed_output, self.merge_checked = "", False
            return
        self.merge_steps.append(event)
        if not self.merges or self.merges[-1].end is not None:
            self.merges.append(Span(self.axis_ms))
            self.merge_at = record.at
        self._time_merge(record)
        if isinstance(event, run.MergeProgressed):
            self.own, self.merge_checked = Round(doing=event), event.stage == "checking"
        else:
            self._close(self.merges, "success" if isinstance(event, run.Merged) else "fail")

    def _time_merge(self, record: Record) -> None:
        """Only a merge's own events move its time, so that those of a sweep add none."""
        if self.merges and self.merges[-1].end is None:
            self.merge_ms, self.merge_at = self.merge_ms + max(0, record.at - self.merge_at), record.at

    def _of_processes(self, event: Event, record: Record, round: Round) -> None:
        # A merge or a notifier runs after the finish, when the run's clock stands still.
        at = record.at if self.finish else self.at
        if isinstance(event, run.ProcessStarted):
            self._by_pid[event.pid] = Process(record.seq, event, at)
            self.processes.append(self._by_pid[event.pid])
            self._time_merge(record)
            if _is_command(event):
                round.doing, round.said = event, ""
            if event.role == "setup" and not self.rounds:
                self._close(self.setup_spans, "stopped")
                self.setup_spans.append(Span(self.ms))
        elif isinstance(event, run.ProcessEnded):
            process = self._by_pid.get(event.pid)
            if process and process.ended_at is None:
                process.ended_at, process.exit_code = at, event.exit_code
                if _is_command(process.start) and event.exit_code != 0:
                    # Of several gates that fail, the evidence begins with the first.
                    round.failed_output = round.failed_output or process.start.output or ""
        else:
            round.doing = event

    def _phase_started(self, event: phase.PhaseStarted) -> None:
        node = self.phases[event.phase]
        if event.round not in self.rounds:
            self.rounds[event.round] = Round(node.spec, len(node.rounds) + 1, self.at)
            node.rounds.append(self.rounds[event.round])
        node.standing = round = self.rounds[event.round]
        if event.round < 1 or round.phase is not node.spec:
            raise ValueError(f"round {event.round} is not one of phase {event.phase}")
        self._close(self.preparations, "success")
        self._close(round.spans, "stopped")
        round.spans.append(Span(self.ms, trees=TreePair(event.checkpoint.tree, event.checkpoint.tree)))
        round.verdict, round.doing, round.said, round.failed_output = None, None, "", ""
        self._move_on()

    def _of_a_round(self, event: Event, record: Record, round: Round) -> None:
        match event:
            case phase.PhaseFinished():
                round.verdict, round.verdict_seq = None if event.stopped else event, record.seq
                self._close(round.spans, "stopped" if event.stopped else event.status)
            case phase.FeedbackSent():
                self._queue_from(event.to)
                self._move_on()
            case run.QuestionAsked():
                if event.kind == "phase":
                    round.decisions[event.id] = Decision(event.id, event.kind, event.text)
                    round.steps.append(round.decisions[event.id])
                if self.ending is None:
                    self.pending[event.id], self._waits[event.id] = event, Span(self.ms)
                    round.waits.append(self._waits[event.id])
            case run.QuestionAnswered():
                self._stop_waiting([event.id])
                if decision := round.decisions.get(event.id):
                    decision.allowed, decision.reason, decision.by = event.approved, event.text, event.by

    def _of_checks(self, event: CheckStep | proof.TestsJudged, _: Record, round: Round) -> None:
        """One with no phase is the run's own, and the latest of those gives the run its evidence."""
        evidence, steps = self.own_evidence, self.closing
        match event:
            case proof.TestsJudged():
                round.failed_output = "" if event.outcome in ("holds", "untested") else event.output
                self.own_evidence = event.evidence if event.phase is None else evidence
                return
            case phase.CommandFinished():
                evidence = "" if event.passed else event.excerpt
                if event.purpose == "setup":
                    steps = self.setup
                    self._close(self.setup_spans, "success" if event.passed else "fail")
                if event.clean or event.rewrote:
                    round.failed_output = "" if event.passed else event.output
                round.doing, round.said = event, event.excerpt[-_SAID_KEPT:]
            case proof.TestsRun():
                steps = self.closing if self.rounds else self.baseline
                round.doing, round.said, round.failed_output = event, event.excerpt[-_SAID_KEPT:], ""
            case phase.CommitAttempted():
                evidence = event.excerpt if event.outcome == "refused" else ""
                steps = [] if event.outcome == "nothing" else self.closing
        if event.phase is None:
            self.own_evidence = evidence
            steps.append(event)
        else:
            round.steps.append(event)

    def _turn_requested(self, event: phase.TurnRequested, record: Record, round: Round) -> None:
        agent = event.agent
        key = round.phase.session if isinstance(round.phase, AgentPhase) else agent
        round.turns[event.turn] = turn = Turn(
            event.brief, self.at, seq=record.seq, start=self.ms, phase=event.phase, agent=agent, session=key
        )
        round.steps.append(turn)
        self.turns.append(turn)
        round.doing, round.said, round.failed_output = event, "", ""

    def _of_a_session(self, event: Event, record: Record, round: Round) -> None:
        if (turn := self.turn_of(event)) is None:
            return
        row = self.session_of(turn)
        match event:
            case session.SessionOpened():
                if event.model:
                    self._models[turn.session] = event.model
                if row and event.reloaded:
                    row.id, row.model = event.session_id, event.model or row.model
                    row.reloads += 1
                else:
                    row = Session(record.seq, event.session_id, turn.agent, event.model)
                    self._sessions[turn.session] = row
                    self.sessions.append(row)
                if not event.single_turn and (agent := self.spec.plan.agents.get(turn.agent)):
                    self.harnesses[row.seq] = agent.harness
            case session.PromptSent():
                turn.prompt, self._last_prompted[turn.session] = event.text, turn
                self._ran_on(turn, self._models.get(turn.session))
                if row:
                    row.phases = list(dict.fromkeys([*row.phases, turn.phase]))
                    row.turns, row.last_ending = row.turns + 1, None
            case session.TurnEnded() if turn.ending is None:
                turn.ended_at, turn.ending = self.at, event.ending
                turn.reply, turn.detail = event.reply, event.detail
                self.limit = None if event.ending == "completed" else self.limit
                self._ran_on(turn, None if turn.prompt is None else event.model)
                if row:
                    row.last_ending, row.model = event.ending, event.model or row.model
                round.doing = event
                # An agent that died is no longer there to take an answer.
                self._stop_waiting(key for key, asked in self.pending.items() if asked.round == event.round)

    def _of_a_judged_turn(self, event: Event, record: Record, _: Round) -> None:
        turn = self.turn_of(event)
        match event:
            case phase.WritesChecked():
                self.changed_outside.update(dict.fromkeys(event.outside))
                if turn:
                    turn.changed, turn.undone, turn.saved_as = event.changed, event.undone, event.saved_as
            case phase.EnvelopeParsed():
                _take_envelope(self.phases[event.phase], event.envelope)
                if turn:
                    turn.envelope = event.envelope
            case phase.EnvelopeRefused() if turn:
                turn.envelope_fault = event.fault
            case phase.GatesRun():
                self.phases[event.phase].gates = event.results
                self.gate_runs.append((record.seq, event))
                if turn:
                    turn.gates = event.results

    def _within_a_turn(self, event: Event, seq: int, round: Round, turn: Turn) -> None:
        keeps = self._detail == "full"
        match event:
            case session.AgentSpoke():
                round.said = (round.said + event.text)[-_SAID_KEPT:]
                if keeps:
                    turn.spoken.append(event.text)
            case session.ToolStarted():
                round.open_calls[event.id] = ToolCall(
                    event.id, event.name, event.title, event.input, self.at, seq=seq, span=Span(self.ms)
                )
                if keeps:
                    turn.calls.append(round.open_calls[event.id])
                round.said = round.said.rstrip() + "\n"
            case session.ToolFinished() if call := round.open_calls.pop(event.id, None):
                call.ended_at, call.ok, call.output = self.at, event.ok, event.output
                call.span.close(self.ms, "success" if event.ok else "fail")
            case session.ContextReported() if row := self.session_of(turn):
                row.context = Context(event.used, event.limit)
            case session.PermissionRequested() if keeps:
                worktree = self.spec.place.worktree
                text = "\n".join(f"{each.kind}: {subject(each, worktree)}" for each in event.actions)
                round.decisions[event.id] = Decision(event.id, "permission", text)
                turn.decisions.append(round.decisions[event.id])
            case session.AgentAsked() if keeps:
                round.decisions[event.id] = Decision(event.id, "question", event.text)
                turn.decisions.append(round.decisions[event.id])
            case session.RequestDecided() if decision := round.decisions.get(event.id):
                decision.allowed, decision.reason = event.allowed, event.reason

    def _usage_reported(self, event: session.UsageReported, at: int) -> None:
        turn = self.rounds[event.round].turns[event.turn]
        if not event.recovered:
            turn.reported = True
            self._ran_on(turn, event.model)
        elif (cut := self._last_prompted.get(turn.session)) and cut is not turn and cut.can_recover:
            cut.recovered, turn = True, cut
        self.reports.append(Report(turn, event.model or self.phases[turn.phase].model, event.usage, at))
        self._book(self.reports[-1])

    def _ran_on(self, turn: Turn, model: str | None) -> None:
        if model:
            turn.model = self.phases[turn.phase].model = self._models[turn.session] = model

    def _book(self, report: Report) -> None:
        turn, model, spend = report.turn, report.model, self.spend_in(report)
        turn.spend[model] = turn.spend[model] + spend if model in turn.spend else spend

    def _reprice(self, prices: dict[str, Price]) -> None:
        self._prices = self._prices | prices
        for turn in self.turns:
            turn.spend.clear()
        for report in self.reports:
            self._book(report)


_Handler = Callable[[Trace, Any, Record, Round], None]
_KINDS: dict[_Handler, tuple[type[Event], ...]] = {
    Trace._of_the_run: (
        *(run.RunStarted, run.RunResumed, run.RunEnding, run.RunFinished, run.StepFailed),
        *(run.ActorCrashed, run.Warned, run.WriteRefused, run.Notified, session.FellBack),
        *(session.SessionDropped, run.RunImported),
    ),
    Trace._of_a_wait: (queue.RunQueued, queue.RunDequeued, queue.RunPausing, queue.RunPaused, queue.RunWoken),
    Trace._of_a_merge: (run.MergeRequested, run.MergeProgressed, run.Merged, run.MergeRefused),
    Trace._of_processes: (run.ProcessStarted, run.ProcessEnded, run.CheckQueued),
    Trace._of_a_round: (phase.PhaseFinished, phase.FeedbackSent, run.QuestionAsked, run.QuestionAnswered),
    Trace._of_checks: (phase.CommandFinished, phase.CommitAttempted, proof.TestsRun, proof.TestsJudged),
    Trace._turn_requested: (phase.TurnRequested,),
    Trace._of_a_session: (session.SessionOpened, session.PromptSent, session.TurnEnded),
    Trace._of_a_judged_turn: (
        phase.WritesChecked,
        phase.EnvelopeParsed,
        phase.EnvelopeRefused,
        phase.GatesRun,
    ),
}
_HANDLERS = {kind: handler for handler, kinds in _KINDS.items() for kind in kinds}


def trace_of(records: list[Record], detail: Detail = "full") -> Trace:
    trace = Trace(detail)
    for index, record in enumerate(records):
        try:
            trace.apply(record)
        except Damage as damage:
            damage.before = records[:index]
            raise
    return trace


def _is_command(process: run.ProcessStarted) -> bool:
    return process.role not in ("agent", "notify")


def _take_envelope(node: PhaseNode, envelope: dict[str, Any]) -> None:
    node.envelope = with_earlier_claims(envelope, node.envelope)
    node.tests_removed = msgspec.convert(excuses_in(node.envelope), tuple[RemovedTest, ...])
