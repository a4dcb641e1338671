"""Whether a run could start here. No command of the project is run, and no model is called."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from foundry.api.doctor import harnesses, project
from foundry.api.engine import Foundry
from foundry.config.catalog import load_catalog
from foundry.errors import FoundryError, RefusedRepository, describe
from foundry.system.diagnostics import Finding, Topic, check_git, check_os, check_path

T = TypeVar("T")


def diagnose(path: Path) -> list[Finding]:
    """Every check has a finding, whatever is broken. One that depends on a failed one is a warning."""
    git, repo = check_git(), Topic("repo", "Repository")
    foundry, no_repo = _attempt(lambda: Foundry(path)) if git.ok else (None, None)
    repository = foundry.repository if foundry else None
    # The sweep comes first, as in any launch that is not read-only.
    log = _check(Topic("log", "Event log"), project.log, foundry)
    catalog, no_catalog = _attempt(lambda: repository.catalog() if repository else load_catalog(None))
    if repository:
        found = repo.passes(str(repository.checkout))
    elif isinstance(no_repo, RefusedRepository):
        found = repo.fails(no_repo.cause, no_repo.fix)
    elif git.ok:
        found = repo.fails(_words(no_repo).partition("\n")[2], "Change to a git checkout, or run `git init`.")
    else:
        found = repo.warns("not checked without git")
    return [
        *harnesses.check(catalog, repository.checkout if repository else path),
        git,
        check_os(),
        check_path(),
        found,
        _check(Topic("base-ref", "Base"), project.base, repository, catalog),
        _check(Topic("submodules", "Submodules"), project.submodules, repository),
        _check(Topic("clean", "Checkout"), project.uncommitted, repository),
        _check(Topic("commands", "Commands"), project.commands, repository, catalog),
        _check(Topic("last-start", "Last start"), project.last_start, foundry, catalog),
        _check(Topic("worktrees", "Worktrees"), project.worktrees, repository, catalog),
        _check(Topic("sandbox", "Sandbox"), project.sandbox, repository, catalog),
        _check(Topic("identity", "Git identity"), project.identity, repository),
        project.configuration(Topic("config", "Configuration"), catalog, _words(no_catalog)),
        log,
    ]


def _attempt(make: Callable[[], T]) -> tuple[T | None, Exception | None]:
    try:
        return make(), None
    except (FoundryError, OSError) as error:
        return None, error


def _words(error: Exception | None) -> str:
    return describe(error) if error else ""


def _check(topic: Topic, check: Callable[..., Finding], *needs: object) -> Finding:
    """`needs` is the repository, and then the configuration if the check reads it."""
    if None in needs:
        lacking = "a repository" if needs[0] is None else "a valid configuration"
        return topic.warns(f"not checked without {lacking}")
    finding, error = _attempt(lambda: check(topic, *needs))
    return finding or topic.fails(
        _words(error), "Put that right (`git status` may say more), then run `foundry doctor`."
    )
