"""Issues as requests. Only people with write access add to one, or have a stranger's taken up."""

import re
from collections.abc import Callable, Sequence

from foundry.config.request import Task
from foundry.errors import ForgeError, UsageError
from foundry.events.spec import IssueLink
from foundry.forge.connection import Connection
from foundry.forge.protocol import Issue
from foundry.rules.publication import is_ours
from foundry.text import listed

# What a page does not show, nobody has read before vouching for it.
_UNSEEN = re.compile(r"<!--.*?(-->|\Z)|^\[[^]\n]*]: *(#|<>) .*?$|[\U000e0000-\U000e007f]", re.S | re.M)


def tasks_of(
    connection: Connection,
    numbers: Sequence[int],
    label: str | None,
    known: set[str],
    tell: Callable[[str], None],
) -> list[Task]:
    """Alone, a label passes over issues whose addresses are `known`. With numbers, it vouches for each."""
    if label is not None and not label.strip():
        raise UsageError("The label is empty. Name the one that marks an issue for Foundry.")
    if numbers or label is None:
        return [_named(connection, number, label) for number in dict.fromkeys(numbers)]
    tasks = []
    for issue in connection.forge.labelled(label):
        if issue.url in known:
            continue
        if why := _unvouched(connection, issue, label):
            tell(
                f"Issue {issue.number} was not queued: {why}. "
                f"If you have read it: foundry queue --issue {issue.number}"
            )
        else:
            tasks.append(_task_of(connection, issue)._replace(once=True))
    return tasks


def _named(connection: Connection, number: int, label: str | None) -> Task:
    try:
        issue = connection.forge.issue(number)
    except ForgeError as error:
        if error.status not in (404, 410):
            raise
        raise UsageError(
            f"{connection.name_of(connection.remote)} has no issue {number}. Check the number."
        ) from None
    if issue.is_pull:
        raise UsageError(f"{issue.url} is a pull request. Give the number of an issue.")
    if why := label and _unvouched(connection, issue, label):
        raise UsageError(f"Issue {number} is not used: {why}. If you have read it, leave out --label.")
    task = _task_of(connection, issue)
    return task if issue.is_open else task._replace(notes=(f"Issue {number} is closed.", *task.notes))


def _unvouched(connection: Connection, issue: Issue, label: str) -> str | None:
    """The text was read before these are asked, so an edit in between is not missed."""
    if connection.can_write(issue.author):
        return None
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
    kept = [
        f"{each.author}, a maintainer, commented:\n{each.text}"
        for each in comments
        if connection.can_write(each.author)
    ]
    others = sorted(
        {each.author or "a deleted account" for each in comments if not connection.can_write(each.author)}
    )
    note = f"Comments on issue {issue.number} were left out, for want of write access: {listed(others)}."
    request = "\n\n".join(filter(None, (part.strip() for part in (title, body, *kept))))
    link = IssueLink(issue.number, issue.url, connection.name_of(connection.remote))
    return Task(request.replace("\0", ""), link, (note,) * bool(others))
