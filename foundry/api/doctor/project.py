"""The checks of a repository and its configuration. Each asks what a run would ask."""

import os
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path

from foundry.api.catalog import describe_gates
from foundry.api.engine import Foundry
from foundry.config.catalog import CONFIG_FILE, Catalog
from foundry.config.packages import PROJECT_FOLDER
from foundry.config.resolve import find_problems
from foundry.errors import FoundryError, LogError, UsageError
from foundry.events.log import has_run_folders
from foundry.events.spec import Sandbox
from foundry.events.whole_log import WholeLog
from foundry.rules.machines import replay
from foundry.system.diagnostics import Finding, Topic
from foundry.text import listed_paths
from foundry.workspace.diffs import SUBMODULE
from foundry.workspace.environment import run_environment
from foundry.workspace.environment.neighbours import named_outside, out_of_reach
from foundry.workspace.environment.programs import missing_programs
from foundry.workspace.gates import BUILTIN_GATES
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository
from foundry.workspace.sandbox import choose
from foundry.workspace.user_checkout import copy_sources, outside_git, unignored_caches

# Decoding a whole long log would not be quick. `foundry clean` reads every run.
_RUNS_READ = 20
_LINES_TOLD = 4
_CONFIG = f"{PROJECT_FOLDER}/{CONFIG_FILE}"


def base(topic: Topic, repository: Repository, catalog: Catalog) -> Finding:
    try:
        found = repository.base(catalog.base)
    except UsageError as error:
        if catalog.base and Git(repository.checkout).commit_of("HEAD"):
            return topic.fails(_cause(error), f"Set `base` in {_CONFIG} to one of `git branch --all`.")
        return topic.fails(
            _cause(error), _after_ignoring(repository, "git add -A && git commit --allow-empty -m Start")
        )
    if found.target is None:
        return topic.warns(
            f"{found.ref} is no local branch, so `foundry merge` has nowhere to land",
            f"Run `git switch BRANCH`, or set `base` in {_CONFIG} to a branch.",
        )
    return topic.passes(f"{found.ref} at {found.commit[:10]}")


def submodules(topic: Topic, repository: Repository) -> Finding:
    if not (repository.checkout / ".gitmodules").is_file():
        return topic.passes("none")
    entries = Git(repository.checkout).index_entries()
    paths = [path for path, entry in entries.items() if entry.mode == SUBMODULE]
    if empty := [path for path in paths if not (repository.checkout / path / ".git").exists()]:
        return topic.warns(
            f"not checked out, so they are empty in a run too: {', '.join(empty)}",
            "git submodule update --init --recursive",
        )
    return topic.passes(f"{len(paths)} checked out")


def sandbox(topic: Topic, repository: Repository, catalog: Catalog) -> Finding:
    wanted = catalog.settings.sandbox or Sandbox()
    worktrees = repository.checkout / os.path.expanduser(catalog.worktrees)  # noqa: PTH111
    try:
        chosen = choose(wanted, repository.checkout, worktrees, repository.store)
    except UsageError as error:
        return topic.fails(_cause(error), f'Set `sandbox = "auto"` in {_CONFIG} to do without.')
    if chosen.why_not:
        return topic.warns(
            f"off, because {chosen.why_not}", f'To accept that, set `sandbox = "off"` in {_CONFIG}.'
        )
    if chosen.by == "off":
        return topic.passes("off, as configured")
    also = f", and to {', '.join(wanted.writable)}" if wanted.writable else ""
    return topic.passes(f"{chosen.by} confines writes to the run's folders, temp folders and caches{also}")


def uncommitted(topic: Topic, repository: Repository) -> Finding:
    if paths := repository.uncommitted():
        detail = f"Uncommitted changes in your checkout are not part of a run: {listed_paths(paths, 5)}"
        return topic.warns(
            detail, _after_ignoring(repository, "Commit what a run should see: git add -A && git commit")
        )
    return topic.passes("no uncommitted changes")


def commands(topic: Topic, repository: Repository, catalog: Catalog) -> Finding:
    checkout, setup = repository.checkout, catalog.settings.setup
    named = catalog.settings.commands
    # What setup installs is known only once it has run, so with one, only its own programs are judged.
    judged = {"setup": setup} if setup else named
    package = catalog.settings.package_folder
    with tempfile.TemporaryDirectory(prefix="foundry-doctor-") as private:
        env = (
            run_environment(os.environ, checkout, checkout, Path(private), package=package) if judged else {}
        )
        hidden = _left_behind(checkout, catalog.settings.copy)
        missing = [
            f"{name}: {words}"
            for name, command in judged.items()
            for words in missing_programs(command, env, checkout, hidden=hidden)
        ]
    if missing:
        key = "`setup`" if setup else "[commands]"
        fix = f"Install what is missing, or correct {key} in {_CONFIG} (`foundry init` writes one)."
        return topic.fails("\n".join(missing), fix)
    outside = named_outside(Git(checkout), checkout, catalog.settings)
    if advice := out_of_reach(checkout, Path(catalog.worktrees, "repository", "run"), outside):
        return topic.warns(*advice.split(". ", 1))
    if "test" not in named:
        return topic.warns(
            "no test command was detected, and the default pipeline needs one",
            f'Add test = "YOUR COMMAND" under [commands] in {_CONFIG}.',
        )
    listed = ", ".join(named) + f", in the package {package}" * bool(package)
    if setup:
        return topic.passes(f"setup can start; what it installs is checked in a run (for: {listed})")
    return topic.passes(f"their programs are installed ({listed})")


def _left_behind(checkout: Path, copy: tuple[str, ...]) -> Callable[[Path], bool]:
    """Whether a file is one of the checkout's that a run does not get. At home, PATH leads to them all."""
    is_home = Path.home().resolve().is_relative_to(checkout)
    entries = [] if is_home else [checkout / each for each in outside_git(checkout)]
    copied = copy_sources(checkout, copy)

    def is_left(file: Path) -> bool:
        is_below = Path(os.path.normpath(file)).is_relative_to
        return any(map(is_below, entries)) and not any(map(is_below, copied))

    return is_left


def last_start(topic: Topic, foundry: Foundry, catalog: Catalog) -> Finding:
    """Some faults show only when the project's commands run, which the newest run has tried."""
    try:
        newest = foundry.runs(1)
    except FoundryError:
        return topic.passes("unknown while the log cannot be read")  # The log's own check says why.
    if not newest or newest[0].cause not in ("setup", "base", "sandbox"):
        return topic.passes("no run has just failed on setup or on the base's tests")
    summary, run = newest[0], replay(foundry.events(newest[0].id)).run
    then, now, place = run.spec.plan.settings, catalog.settings, run.spec.place
    is_same = (then.setup, then.commands, then.beside) == (now.setup, now.commands, now.beside)
    # A run also copies the agents' own ignored files.
    is_same &= set(now.copy) <= set(then.copy)
    is_same &= (then.sandbox or Sandbox()).writable == (now.sandbox or Sandbox()).writable
    is_same &= Path(place.worktree).parents[1] == Path(catalog.worktrees)
    if not is_same or place.base.commit != Git(foundry.repository.checkout).commit_of(place.base.ref):
        return topic.passes(f"the settings or the base have changed since {summary.id} failed on them")
    lack = run.baseline.lack if run.baseline else ""
    lines = summary.outcome_detail.splitlines()
    said = lack or "\n".join(lines if len(lines) <= 2 * _LINES_TOLD else [lines[0], *lines[-_LINES_TOLD:]])
    return topic.warns(
        f"{summary.id} failed, and the next run may too.\n{said}", f"foundry show {summary.id}"
    )


def worktrees(topic: Topic, repository: Repository, catalog: Catalog) -> Finding:
    folder = Path(catalog.worktrees)
    fix = f'Set worktrees = "FOLDER" in {_CONFIG} to a folder of yours outside the checkout.'
    if folder.is_relative_to(repository.checkout):
        return topic.fails(f"{folder} is inside the checkout", fix)
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return topic.fails(f"{nearest} is not a folder that you can write to", fix)
    return topic.passes(f"kept in {folder}")


def identity(topic: Topic, repository: Repository) -> Finding:
    try:
        repository.require_identity()
    except UsageError as error:
        fix = 'git config --global user.name "Your Name" && git config --global user.email you@example.com'
        return topic.fails(_cause(error), fix)
    return topic.passes(Git(repository.checkout).text("var", "GIT_AUTHOR_IDENT").rsplit(" ", 2)[0])


def configuration(topic: Topic, catalog: Catalog | None, error: str) -> Finding:
    problems = find_problems(catalog, describe_gates(BUILTIN_GATES)) if catalog else [error]
    if problems:
        return topic.fails("\n".join(problems), "Correct the file that is named, then run `foundry doctor`.")
    return topic.passes("the settings, agents and pipelines are valid")


def log(topic: Topic, foundry: Foundry) -> Finding:
    store = foundry.repository.store
    for path in (store.root if store.root.exists() else store.root.parent, store.database):
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            return topic.fails(f"{path} cannot be written", f"chmod u+rw {shlex.quote(str(path))}")
    if not store.database.exists():
        if has_run_folders(store.database):
            return topic.warns(
                f"missing, though {store.root} holds the files of runs",
                f"Restore {store.database} from a backup, or let `foundry clean` remove what they left.",
            )
        return topic.passes("no runs yet")
    try:
        foundry.sweep()
        with WholeLog(store.database) as events:
            events.verify()
            runs = events.runs()
            damaged = [run for run in runs[:_RUNS_READ] if not _is_readable(events, run)]
    except FoundryError as error:
        folder = shlex.quote(str(store.root))
        aside = f'(cd {folder} && mv {store.database.name}* "$(mktemp -d aside.XXXXXX)")'
        return topic.fails(str(error), f"If nothing else helps, start a new log (branches stay): {aside}")
    if damaged:
        return topic.warns(f"cannot be read: {', '.join(damaged)}", f"foundry show {damaged[0]}")
    return topic.passes(f"intact, with {len(runs)} run{'' if len(runs) == 1 else 's'}")


def _is_readable(events: WholeLog, run: str) -> bool:
    try:
        # A run that was dropped a moment ago has no records.
        if records := events.read(run):
            replay(records)
    except LogError:
        return False
    return True


def _after_ignoring(repository: Repository, fix: str) -> str:
    """Advice to commit everything must not put a virtualenv into the history."""
    caches = unignored_caches(Git(repository.checkout))
    return f"First add to .gitignore: {', '.join(caches)}\n{fix}" if caches else fix


def _cause(message: object) -> str:
    """A message's first sentence. The rest is advice, which a finding gives as its fix."""
    return str(message).partition(". ")[0]
