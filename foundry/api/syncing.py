"""Keeping pull requests in step: what the forge says goes to the builder, and what is proven goes back."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from foundry.api.job import Job
from foundry.api.planning import Flags
from foundry.api.publishing import Forges, Publisher
from foundry.api.resuming import plan_again, plan_answer, worktree_of
from foundry.errors import ForgeError, FoundryError, UsageError, describe
from foundry.events.forge import Check, Comment, Pull, PullRequestSeen, RepairReported
from foundry.events.run import Merged, RunResumed
from foundry.events.spec import Base
from foundry.events.values import INTERRUPTED, Brief
from foundry.projections.documents import RunSummary
from foundry.rules import publication
from foundry.rules.run import Run, shortfall, was_stopped
from foundry.system import locks
from foundry.text import listed_paths
from foundry.views import words

LONGEST_WAIT_S = 300
# However much happens, an hour then takes under a tenth of GitHub's 5,000 requests.
BURST, REQUESTS_PER_HOUR = 240, 240


class Stopped(FoundryError):
    """A person stopped a repair, and so all that the command had yet to do."""


@dataclass(frozen=True)
class Driving:
    """How a command resumes a run, and tells a person what it sees."""

    flags: Flags
    prepare: Callable[[Run, RunResumed], Job]
    drive: Callable[[Job], object]
    tell: Callable[[str, str], None]
    sweep: Callable[[], None]


class Sync(Publisher):
    def __init__(self, forges: Forges, run: str, driving: Driving, most_repairs: int | None = None) -> None:
        super().__init__(forges, run)
        self._driving, self._most_repairs = driving, most_repairs
        self._told: set[str] = set()
        self._tried_against: object = None

    @property
    def is_over(self) -> bool:
        known = self.state.pull_request
        return known is not None and known.state != "open"

    def once(self) -> bool:
        """One pass. Returns whether anything has happened."""
        before = self._seq
        with self._alone():
            self.refresh()
            if self.run.finish is None:
                self._driving.sweep()
                self.refresh()
            if self.state.published is None:
                self._open_first()
            self._pass()
        return self._seq != before

    def _open_first(self) -> None:
        try:
            self.publish()
        except ForgeError:
            # It has found one that is no longer open, which the pass will record.
            if self.state.published is None:
                raise

    def _pass(self) -> None:
        pull, checks = self._look()
        if pull.state != "open":
            return
        if self.run.finish is None:
            raise ForgeError(f"{self.id} has not ended. Try again when it has.", wait_s=0)
        if self.run.removed or isinstance(self.run.merge, Merged):
            raise UsageError(
                f"{self.id} is merged or discarded here, so it can no longer work on {pull.url}."
            )
        self._finish_repair()
        if pull.head != self.state.pushed[-1] and f"push {pull.head}" not in self.state.answered:
            self._take_in_push()
        self._hand_back()
        self._resolve_conflict(pull)
        if comments := self._review(pull):
            self._repair(
                [each.id for each in comments], publication.review_brief(comments, shortfall(self.run))
            )
        # Those of a commit that has been replaced may have been repaired with it.
        if pull.head == self.run.work.checkpoint.head:
            self._repair_checks(pull.head, checks)

    def _repair_checks(self, commit: str, checks: Sequence[Check]) -> None:
        keys = {publication.check_key(commit, each): each for each in checks if each.state == "failure"}
        if new := [key for key in keys if key not in self.state.answered]:
            red, most = [keys[key] for key in new], publication.MOST_LOGS
            # Once a log is cut, the rest of a secret would not be recognised.
            logs = [
                (each, self.markdown.mask(self.connection.forge.log(commit, each))) for each in red[:most]
            ]
            self._repair(new, publication.checks_brief(logs, red[most:]))

    def _look(self) -> tuple[Pull, list[Check]]:
        known, forge = self.state.pull_request, self.connection.forge
        assert known
        pull = forge.pull(known.number)
        checks = forge.checks(pull.head) if pull.state == "open" else []
        now = publication.seen(pull, checks)
        now = now if pull.state == "open" else replace(now, checks=known.checks)
        if now != known:
            with self.locked():
                self.record(PullRequestSeen(now), *(self._landing(pull) if pull.state == "merged" else ()))
            self._driving.tell(self.id, words.pull_request(now))
        return pull, checks

    def _landing(self, pull: Pull) -> list[Merged]:
        """The run counts as merged only if the pull request held its work. A squash keeps no commit."""
        assert self.state.route
        commit = self.run.work.checkpoint.head
        head = (
            pull.head
            if pull.head == commit
            else self.connection.fetch(self.state.route.remote, f"refs/pull/{pull.number}/head")
        )
        if not publication.has_work(self.run) or isinstance(self.run.merge, Merged):
            return []
        if head and self.git.contains(head, commit):
            return [Merged(pull.base, pull.merge_commit or head, on_forge=True)]
        self.tell(f"{pull.url} was merged without the run's last commit, {commit[:10]}, so the run is kept.")
        return []

    def _finish_repair(self) -> None:
        """A crash, a signal or the budget may have cut the last one short. Any other stop needs a person."""
        finish = self.run.finish
        if finish and was_stopped(self.run):
            if finish.cause not in (*INTERRUPTED, "budget"):
                raise FoundryError(
                    f"{self.id} is {finish.status}. See `foundry show {self.id}`, and resume it first."
                )
            self._resume(plan_again(self.forges.history.repository, self.run, self._driving.flags))

    def _hand_back(self) -> None:
        if publication.is_due(self.run, self.state):
            self.publish(only_if_due=True)
            self.tell(f"pushed {self.run.work.checkpoint.head[:10]}")
        if (repair := self.state.unreported) is None or was_stopped(self.run):
            return
        assert isinstance(repair.event, RunResumed) and self.state.pull_request
        forge, number = self.connection.forge, self.state.pull_request.number
        mark = publication.mark_of(self.id, repair.seq)
        if (report := self._report(repair.event)) and not any(
            each.text.startswith(mark) for each in forge.comments(number)
        ):
            forge.comment(number, f"{mark}\n{report}")
        with self.locked():
            self.record(RepairReported())

    def _report(self, repair: RunResumed) -> str:
        run, published = self.forges.history.summary(self.id), self.state.published
        cause = repair.brief.cause if repair.brief else "push"
        about = {"follow_up": "the review", "checks": "the red checks", "repair": "the conflict"}.get(
            cause, "the push"
        )
        if not (published and publication.is_out(self.run, self.state)):
            why = self.markdown.prose(run.outcome_detail.partition("\n")[0], 500)
            self.tell(f"nothing was pushed, since the run is {run.status}. See `foundry show {self.id}`.")
            return f"Foundry's work on {about} ended as {run.status}, so nothing was pushed. {why}"
        if cause == "push":
            return ""
        said = next((each.summary for each in run.phases if each.name == run.builder), "")
        head = f"Foundry has worked on {about}, and {published.commit[:10]} has passed the run's checks."
        return f"{head}\n\n{self.markdown.prose(said)}"

    def _take_in_push(self) -> None:
        """A colleague's commits join the run's branch, and are proven like a person's edits."""
        route, place = self.state.route, self.spec.place
        assert route
        theirs = self.connection.fetch(route.push_remote, f"refs/heads/{route.branch}")
        ours, shared = self.run.work.checkpoint.head, self.state.pushed[-1]
        if theirs is None or theirs == shared or f"push {theirs}" in self.state.answered:
            return
        # Unless they have taken commits of ours back, the run has all that they have.
        if ours != shared and self.git.contains(ours, theirs):
            return
        with self.locked():
            worktree = worktree_of(self.forges.history.repository, self.run)
            worktree.require_ours(branch_too=True)
            if conflicts := worktree.take_in_commits(theirs, shared):
                raise ForgeError(
                    f"Someone has pushed {theirs[:10]} to {route.branch}, and it conflicts with the "
                    f"run's unpushed work in {listed_paths(conflicts)}. "
                    f"Run `git merge {theirs[:10]}` in {place.worktree}, then sync again."
                )
        # They may have brought the base along.
        common = self.git.lookup("merge-base", theirs, self._base_tip(route.base))
        has_moved = common and common != place.base.commit and self.git.contains(common, place.base.commit)
        self._repair(
            [f"push {theirs}"], None, self._base_at(route.base, common) if common and has_moved else None
        )

    def _resolve_conflict(self, pull: Pull) -> None:
        """The forge's word is a hint: it is late, and Gitea calls no draft mergeable."""
        commit = self.run.work.checkpoint.head
        against = (commit, pull.base_commit, pull.mergeable)
        if against == self._tried_against or (pull.mergeable and self._tried_against):
            return
        tip = self._base_tip(pull.base)
        merged, key = self.git.merge_trees(tip, commit), f"conflict {tip}"
        if not merged.clean and key not in self.state.answered:
            brief = Brief("repair", f"it conflicts with {pull.base} in {listed_paths(merged.conflicts)}.")
            self._repair([key], brief, self._base_at(pull.base, tip))
        self._tried_against = against

    def _base_tip(self, branch: str) -> str:
        assert self.state.route
        return self.forges.tip_of(self.spec.place.base.target, self.state.route.remote, branch)

    def _base_at(self, branch: str, commit: str) -> Base:
        assert self.state.route
        joins = self.run.work.checkpoint.head
        return Base(f"{self.state.route.remote}/{branch}", commit, self.spec.place.base.target, joins=joins)

    def _review(self, pull: Pull) -> list[Comment]:
        new = publication.unanswered(self.connection.forge.review(pull), self.state)
        access = {author: self.connection.can_write(author) for author in {each.author for each in new}}
        for author in sorted(author for author, can_write in access.items() if not can_write):
            why = (
                "has no write access"
                if access[author] is False
                else "may have write access, but the token may not ask"
            )
            self.tell(f"passing over the comments of {author or 'a deleted account'}, who {why}")
        return [each for each in new if access[each.author]]

    def _repair(self, answers: Sequence[str], brief: Brief | None, base: Base | None = None) -> None:
        if brief and self._most_repairs is not None and self.state.repairs >= self._most_repairs:
            raise FoundryError(
                f"{self.id} has had its {self._most_repairs} repairs, and there is more to do. "
                f"Go on with `foundry pr {self.id} --sync`, or raise `repairs` under [forge]."
            )
        if brief:
            mask = self.markdown.mask
            brief = replace(brief, evidence=mask(brief.evidence), said=mask(brief.said))
        repository, flags = self.forges.history.repository, self._driving.flags
        self._resume(plan_answer(repository, self.run, flags, tuple(answers), brief, base))
        self._hand_back()

    def _resume(self, resumed: RunResumed) -> None:
        job = self._driving.prepare(self.run, resumed)
        self._driving.drive(job)
        self.refresh()
        if job.was_killed:
            raise Stopped(f"The repair of {self.id} was stopped. To go on: foundry pr {self.id} --sync")
        if self.run.finish and was_stopped(self.run):
            why = self.run.finish.detail.partition("\n")[0]
            raise FoundryError(
                f"The repair ended as {self.run.finish.status}: {why}\nSee `foundry show {self.id}`."
            )

    def tell(self, news: str) -> None:
        if news not in self._told:
            self._told.add(news)
            self._driving.tell(self.id, news)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """The run's own lock is free between a look at the forge and the repair that follows from it."""
        path = self.store.lock_file(f"pull-request-{self.id}")
        if (lock := locks.claim(path)) is None:
            raise ForgeError(
                f"Another `foundry pr` is at work on {self.id}. Try again when it is done.", wait_s=0
            )
        try:
            yield
        finally:
            path.unlink()
            lock.release()


def sync_all(forges: Forges, runs: Sequence[str], driving: Driving, follows: bool) -> list[RunSummary]:
    """One run's error does not stop the others."""
    syncs = [Sync(forges, run, driving, forges.settings.repairs if follows else None) for run in runs]
    errors = follow(forges, syncs) if follows else _each_once(syncs)
    if len(runs) == 1 and isinstance(only := errors.get(runs[0]), UsageError):
        raise only
    summaries = map(forges.history.summary, runs)
    return [
        replace(each, publish_detail=describe(errors[each.id])) if each.id in errors else each
        for each in summaries
    ]


def _each_once(syncs: Sequence[Sync]) -> dict[str, FoundryError]:
    errors: dict[str, FoundryError] = {}
    for sync in syncs:
        try:
            sync.once()
        except Stopped:
            raise
        except FoundryError as error:
            errors[sync.id] = error
    return errors


def follow(
    forges: Forges,
    syncs: Sequence[Sync],
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> dict[str, FoundryError]:
    """Returns once each is merged or closed, or has met the error that it gives for that run."""
    errors: dict[str, FoundryError] = {}
    first_wait_s, paid_until, limited_until = forges.settings.poll_s, clock(), clock()
    due = dict.fromkeys(syncs, (clock(), 0.0))
    while due:
        sync = min(due, key=lambda each: due[each][0])
        at, wait_s = due.pop(sync)
        # Each counted request is paid for with time, of which only a burst's worth is lent.
        sleep(max(0, max(at, limited_until, paid_until - BURST * 3600 / REQUESTS_PER_HOUR) - clock()))
        counted = forges.counted
        try:
            wait_s = 0 if sync.once() else wait_s
        except Stopped:
            raise
        except FoundryError as error:
            if not isinstance(error, ForgeError) or error.wait_s is None:
                errors[sync.id] = error
                if due:
                    sync.tell(describe(error))
                continue
            sync.tell(f"{describe(error)} Still following.")
            # The limit is the token's, and GitHub may ban one that goes on asking.
            limited_until = clock() + error.wait_s
        paid_until = max(paid_until, clock()) + (forges.counted - counted) * 3600 / REQUESTS_PER_HOUR
        if not sync.is_over:
            wait_s = min(max(2 * wait_s, first_wait_s), max(LONGEST_WAIT_S, first_wait_s))
            due[sync] = clock() + wait_s, wait_s
    return errors
