"""Pushing a run's checked commit to its one pull request. Each step is safe to repeat."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from foundry.api.describing import markdown_for
from foundry.api.history import History
from foundry.api.owners import holding
from foundry.config.branches import branch_name, slug_of
from foundry.config.catalog import Catalog
from foundry.config.schema import ForgeSettings
from foundry.errors import ForgeError, FoundryError, GitError, UsageError, describe
from foundry.events.forge import BranchPushed, Published, PublishRefused, Pull, Route
from foundry.events.record import AnyEvent
from foundry.events.run import Merged
from foundry.events.spec import Base, RunSpec
from foundry.forge.connection import Connection
from foundry.forge.protocol import Description
from foundry.queue.changes import append
from foundry.rules import publication
from foundry.rules.machines import replay
from foundry.rules.run import Run
from foundry.text import counted
from foundry.views.markdown import Markdown
from foundry.workspace.git import Git

# What a person writes outside these stays.
_BEGIN, _END = "<!-- foundry: begin -->", "<!-- foundry: end -->"
# Either mark may have been deleted, and a test's name may quote one within its line.
_OURS = re.compile(rf"{_BEGIN}\r?\n(?:(?!{_BEGIN}\r?\n).)*?\n{_END}", re.S)


class Forges:
    """The connections of one command, by the local branch that their runs are for."""

    def __init__(self, history: History, env: Mapping[str, str]) -> None:
        self.history, self.env = history, env
        self._open: dict[str | None, Connection] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self._open.values():
            connection.close()

    @cached_property
    def catalog(self) -> Catalog:
        return self.history.repository.catalog()

    @property
    def settings(self) -> ForgeSettings:
        return self.catalog.forge

    @property
    def counted(self) -> int:
        return sum(each.rest.counted for each in self._open.values())

    def to(self, target: str | None) -> Connection:
        if target not in self._open:
            self._open[target] = Connection(self.history.repository.checkout, target, self.settings, self.env)
        return self._open[target]

    def tip_of(self, target: str | None, remote: str, branch: str) -> str:
        if (tip := self.to(target).fetch(remote, f"refs/heads/{branch}")) is None:
            raise UsageError(
                f"{remote} has no branch {branch}. Push it first: git push {remote} {target}:{branch}"
            )
        return tip

    def require_published(self, base: Base, route: Route | None = None) -> None:
        """A pull request would take along whatever the forge lacks of the base."""
        if base.target is None:
            raise UsageError(
                f"{base.ref} is no branch, so a pull request has nothing to aim at. Start from one."
            )
        connection, git = self.to(base.target), Git(self.history.repository.checkout)
        remote, branch = (
            (route.remote, route.base) if route else (connection.remote, connection.base or base.target)
        )
        tip = self.tip_of(base.target, remote, branch)
        while base.after and not git.contains(tip, base.commit) and self.history.has(base.after):
            before = replay(self.history.events(base.after)).run
            if isinstance(before.merge, Merged) and not before.merge.on_forge:
                break
            is_accepted = before.finish and before.finish.status == "accepted" and not before.discarded
            if not before.merge and not is_accepted:
                raise UsageError(
                    f"It builds on {base.after}, which is neither accepted nor merged. Land that first."
                )
            base = before.spec.place.base
        if unpushed := git.lines("rev-list", base.commit, f"^{tip}"):
            raise UsageError(
                f"The base has {counted(len(unpushed), 'commit')} that {remote}/{branch} lacks, and a pull "
                f"request would publish {'them' if unpushed[1:] else 'it'}. Push first (git push {remote} "
                f"{base.target}:{branch}), or start from what is there (--base {remote}/{branch})."
            )


class Publisher:
    """One run's pull request. It writes to the run's log only under the run's lock, and after its finish."""

    def __init__(self, forges: Forges, run: str) -> None:
        self.forges, self.id = forges, run
        self.store, self.git = forges.history.repository.store, Git(forges.history.repository.checkout)
        self._seq = 0
        self.refresh()

    def refresh(self) -> None:
        with self.store.open_log() as log:
            if log.last_seq(self.id) != self._seq:
                records = log.read(self.id)
                self.run: Run = replay(records).run
                self.state, self._seq = publication.publication_of(records), len(records)

    @property
    def spec(self) -> RunSpec:
        return self.run.spec

    @property
    def connection(self) -> Connection:
        return self.forges.to(self.spec.place.base.target)

    @cached_property
    def markdown(self) -> Markdown:
        return markdown_for(self.spec, self.store, self.forges.env, self.connection.rest.token.value)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with holding(self.store, self.id) as is_held:
            self.refresh()
            if not (is_held and self.run.finish):
                raise ForgeError(f"{self.id} has not ended. Try again when it has.", wait_s=0)
            yield

    def record(self, *events: AnyEvent) -> None:
        """Only while `locked`."""
        with self.store.open_log() as log:
            append(log, [(self.id, self._seq, events)])
        self.refresh()

    def publish(self, *, only_if_due: bool = False) -> None:
        with self.locked():
            if only_if_due and not publication.is_due(self.run, self.state):
                return
            self._require_work()
            try:
                self._publish()
            except FoundryError as error:
                reason = markdown_for(self.spec, self.store, self.forges.env).mask(describe(error))
                if reason != self.state.refusal:
                    self.record(PublishRefused(reason))
                raise

    def _require_work(self) -> None:
        run, name = self.run, self.id
        assert run.finish
        if isinstance(run.merge, Merged):
            raise UsageError(f"{name} is already merged.")
        if not publication.has_work(run):
            why = "was discarded" if run.discarded else f"is {run.finish.status}, with no proven commit"
            raise UsageError(f"{name} {why}, so there is nothing to publish. See `foundry show {name}`.")
        if self.git.commit_of(f"refs/heads/{run.spec.place.branch}") not in (None, run.work.checkpoint.head):
            raise UsageError(
                f"The branch of {name} has moved since its checks. Have it checked: foundry resume {name}"
            )

    def _publish(self) -> None:
        commit, doubts = self.run.work.checkpoint.head, publication.doubts_of(self.run)
        known, route = self.state.pull_request, self.state.route
        self.forges.require_published(self.spec.place.base, route)
        connection, forge = self.connection, self.connection.forge
        route = route or self._route()
        head = connection.name_of(route.push_remote)
        pull = forge.pull(known.number) if known else forge.find_pull(head, route.branch, route.base)
        if pull and pull.state != "open":
            if known is None and self.state.pushed:
                # A crash came between its opening and the record of that.
                opened = publication.seen(replace(pull, state="open"), ())
                self.record(Published(opened, self.state.pushed[-1], doubts))
            advice = (
                "Reopen it to go on." if pull.state == "closed" else f"Run `foundry pr {self.id} --sync`."
            )
            raise ForgeError(f"{pull.url} is {pull.state}, so nothing was pushed. {advice}")
        self._push(route, commit)
        summary = self.forges.history.summary(self.id)
        body = self.markdown.body(summary, self.spec.issue, connection.name_of(route.remote))
        body = f"{_BEGIN}\n{body}\n{_END}"
        if pull is None:
            pull = self._open(head, route, Description(self._title(), body, bool(doubts)))
        else:
            whole, found = _OURS.subn(lambda _: body, pull.body)
            whole = whole if found else f"{pull.body}\n\n{body}".strip()
            draft = publication.is_draft(pull, self.state, doubts)
            if (whole, draft) != (pull.body, pull.draft):
                pull = forge.update_pull(pull, whole, draft)
        # The forge may not have heard of the push yet.
        now = publication.seen(replace(pull, head=commit), ())
        now = replace(now, checks=known.checks) if known and known.head == commit else now
        if now != known or self.state.refusal or not publication.is_out(self.run, self.state):
            self.record(Published(now, commit, doubts))

    def _route(self) -> Route:
        connection, own = self.connection, self.spec.place.branch
        assert connection.base
        readable = (
            f"foundry/{slug_of(self.markdown.mask(self.spec.request[:2000]))}-{self.id.removeprefix('run_')}"
        )
        branch = readable if own == branch_name(None, self.id) else own
        return Route(connection.remote, connection.base, connection.push_remote, branch)

    def _push(self, route: Route, commit: str) -> None:
        there = self.connection.fetch(route.push_remote, f"refs/heads/{route.branch}")
        if there != commit:
            if there and there not in self.state.pushed and not self.git.contains(commit, there):
                raise ForgeError(
                    f"Someone else has pushed {there[:10]} to {route.branch}, so nothing was pushed over it. "
                    f"To take it in and prove the result: foundry pr {self.id} --sync",
                    wait_s=0,
                )
            self.connection.push(route.push_remote, commit, route.branch, there)
        if self.state.pushed[-1:] != (commit,):
            self.record(BranchPushed(route, commit))

    def _open(self, head: str, route: Route, description: Description) -> Pull:
        forge = self.connection.forge
        try:
            return forge.open_pull(head, route.branch, route.base, description)
        except ForgeError:
            # It may have been opened all the same.
            if pull := forge.find_pull(head, route.branch, route.base):
                return pull
            raise

    def _title(self) -> str:
        """The issue's title, or the subject of the run's first commit."""
        own = f"{self.spec.place.base.commit}..{self.run.work.checkpoint.head}"
        subjects = (
            [] if self.spec.issue else self.git.lines("log", "--reverse", "--no-merges", "--format=%s", own)
        )
        return self.markdown.title(next(iter(subjects), self.spec.request.partition("\n")[0]))


def publish_ending(history: History, env: Mapping[str, str], run: str) -> None:
    """For a run that was started with `--pr`. A refusal is in its log, and changes no outcome."""
    summary = history.summary(run)
    if summary.rivals and summary.rank != 1:
        summary = history.summary(summary.rivals[0]) if summary.rank else summary
    if summary.has_committed_work and not summary.merged and (summary.rank == 1 or not summary.rivals):
        with Forges(history, env) as forges, suppress(ForgeError, UsageError, GitError):
            Publisher(forges, summary.id).publish()
