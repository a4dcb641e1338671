"""Issues as requests. Only people with write access add to one, or have a stranger's taken up."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from foundry.errors import ForgeError, UsageError
from foundry.events.spec import IssueLink
from foundry.forge.connection import Connection
from foundry.forge.protocol import Issue
from foundry.rules.publication import is_ours

# What a page does not show, nobody has read before vouching for it.
_UNSEEN = re.compile(r"<!--.*?(-->|\Z)|^\[[^]\n]*]: *(#|<>) .*?$|[\U000e0000-\U000e007f]", re.S | re.M)


class Task(NamedTuple):
    """`notes` tell a person what was left out of the request."""

    request: str
    issue: IssueLink | None = None
    notes: tuple[str, ...] = ()


def named_issue(connection: Connection, number: int) -> Task:
    try:
        issue = connection.forge.issue(number)
    except ForgeError as error:
        if error.status not in (404, 410):
            raise
        raise UsageError(f"{connection.name_of(connection.remote)} has no issue {number}. Check the number.") from None
    if issue.is_pull:
        raise UsageError(f"{issue.url} is a pull request. Give the number of an issue.")
    task = _task_of(connection, issue)
    return task if issue.is_open else task._replace(notes=(f"Issue {number} is closed.", *task.notes))


def labelled_issues(connection: Connection, label: str, known: set[str]) -> Iterator[Task | str]:
    """A task for each issue whose address is not `known`, or else why it is passed over."""
    for issue in connection.forge.labelled(label):
        if issue.url not in known:
            why = None if connection.can_write(issue.author) else _unvouched(connection, issue, label)
            advice = f"If you have read it, run `foundry queue --issue {issue.number}`."
            yield f"Issue {issue.number} was not queued: {why}. {advice}" if why else _task_of(connection, issue)


def _unvouched(connection: Connection, issue: Issue, label: str) -> str | None:
    """The text was read before these are asked, so an edit in between is not missed."""
    added = connection.forge.labelling(issue.number, label)
    if added is None or not connection.can_write(added.by):
        return "neither its author nor whoever labelled it is known to have write access"
    if connection.forge.is_edited_since(issue.number, added.at):
        return "its author has no write access, and may have edited it since it was labelled"
    return None


def _task_of(connection: Connection, issue: Issue) -> Task:
    title, body = issue.title, issue.body
    if not connection.can_write(issue.author):
        title, body = _UNSEEN.sub("", title), _UNSEEN.sub("", body)
    comments = [each for each in connection.forge.comments(issue.number) if not is_ours(each)]
    kept = [f"{each.author}, a maintainer, commented:\n{each.text}" for each in comments if connection.can_write(each.author)]
    others = sorted({each.author or "a deleted account" for each in comments if not connection.can_write(each.author)})
    note = f"Left out of issue {issue.number}, for want of known write access: the comments of {', '.join(others)}."
    request = "\n\n".join(filter(None, (part.strip() for part in (title, body, *kept))))
    link = IssueLink(issue.number, issue.url, connection.name_of(connection.remote))
    return Task(request.replace("\0", ""), link, (note,) * bool(others))
