"""Where commands and agents run: a folder, its git, and the variables that they get there."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from foundry.events.run import ProcessRole
from foundry.events.spec import RunSpec
from foundry.events.values import Command, Results
from foundry.system.threads import in_thread
from foundry.workspace.environment import run_environment
from foundry.workspace.environment.neighbours import link_neighbours
from foundry.workspace.environment.virtualenv import BasePython
from foundry.workspace.files import overwrite
from foundry.workspace.sandbox.git_guard import GitGuard
from foundry.workspace.sandbox.scratch_git import ScratchGit


class Invocation(NamedTuple):
    """`sandbox` is that key of the command's phase. `env` takes the place of the usual variables."""

    command: Command
    role: ProcessRole
    phase: str | None
    timeout_s: float | None
    sandbox: bool | None = None
    env: dict[str, str] | None = None


class CommandEnvironment:
    """A run has one for its worktree, and one for each clean checkout."""

    def __init__(
        self,
        spec: RunSpec,
        git: ScratchGit,
        private: Path,
        inherited: Mapping[str, str],
        first_port: Callable[[], int],
        pythons: dict[Path, BasePython],
    ) -> None:
        self.path, self.git, self.guard = git.checkout, git, GitGuard(git)
        self.own_folders = [self.path, git.scratch, git.modules, private / "python"]
        self._spec = spec
        self._private = private
        self._inherited, self._first_port, self._pythons = inherited, first_port, pythons
        self._context = private / "context.json"
        self._variables: dict[str, str] | None = None

    async def variables(self) -> dict[str, str]:
        if self._variables is None:
            place = self._spec.place
            isolated = await in_thread(self._prepare)
            self._variables = isolated | {
                "FOUNDRY_RUN_ID": self._spec.id,
                "FOUNDRY_BRANCH": place.branch,
                "FOUNDRY_BASE": place.base.ref,
                "FOUNDRY_BASE_COMMIT": place.base.commit,
                "FOUNDRY_CONTEXT": str(self._context),
                "FOUNDRY_SCRATCH": str(self.git.scratch),
                "FOUNDRY_PORT": str(self._first_port()),
                **self.guard.variables(isolated.get("GIT_CONFIG_PARAMETERS", "")),
            }
        return self._variables

    def _prepare(self) -> dict[str, str]:
        settings, checkout = self._spec.plan.settings, Path(self._spec.place.checkout)
        self.own_folders += link_neighbours(self.git.real, checkout, settings)
        package = settings.package_folder
        return run_environment(
            self._inherited, checkout, self.path, self._private, self.git.scratch, package, self._pythons
        )

    def write_context(self, results: Results) -> None:
        """Agents' text reaches a command only through this file, and never through its command line."""
        context = {"run_id": self._spec.id, "request": self._spec.request, "envelopes": results}
        self._private.mkdir(mode=0o700, parents=True, exist_ok=True)
        overwrite(self._context, msgspec.json.encode(context))
