"""A checkout whose remote is on a forge, and a colleague with a clone of their own."""

import json
from functools import cached_property

import platformdirs
import pytest

from foundry.testing import Turn, envelope, write
from tests.support.repos import GitRepo
from tests.support.tasks import make_library, told
from tests.support.waiting import wait_until

on_both = pytest.mark.parametrize("forge", ["github", "gitea"], indirect=True)
on_gitea = pytest.mark.parametrize("forge", ["gitea"], indirect=True)

# It has no proof, which takes long. A file called `broken` has it reject the work.
QUICK = (
    'name = "build"\nagent = "builder"',
    'name = "check"\nrun = "test ! -e broken"',
    'name = "commit"\ncommit = "{{ build.commit_message }}"',
)
CONFLICT = "These files conflict"


def writes(name, *steps, when=None, **report):
    """The builder's turn, by default for the request `Add NAME`."""
    report = envelope(**{"commit_message": f"Add {name}", "summary": f"Wrote {name}"} | report)
    return Turn(*steps, write(name, f"{name}\nsecond line\n"), report, when=when or rf"Add {name}\b")


class Team:
    """Foundry has the token of `writer`. The colleague is `owner`."""

    def __init__(self, project, forge):
        self.project, self.forge, self.repo, self.foundry = project, forge, project.repo, project.foundry
        self.token = project.env[forge.variable] = forge.tokens["writer"]
        make_library(project)
        project.pipeline(*QUICK)
        self.repo.git("remote", "add", "origin", f"{forge.url}/{forge.name}.git")
        self.repo.git("push", "--quiet", self.signed_in(), "main")

    def signed_in(self, name=None):
        site = self.forge.url.replace("://", f"://owner:{self.forge.tokens['owner']}@")
        return f"{site}/{name or self.forge.name}.git"

    def configure(self, toml, *, users=False):
        """Adds to the repository's configuration or the user's. It must not end inside a table."""
        folder = platformdirs.user_config_path("foundry") if users else self.repo.path / ".foundry"
        old, is_table = (folder / "config.toml").read_text(), toml.startswith("[")
        (folder / "config.toml").write_text(f"{old}\n{toml}\n" if is_table else f"{toml}\n{old}")

    def open(self, *turns):
        """The number of the pull request of a quick run, whose builder will go on with `turns`."""
        self.project.script(*turns, writes("a"))
        return self.project.run("--pr", request="Add a")["pull_request"]["number"]

    def sync(self, *options, exits=0):
        """The run's document, with what the command said as `said`."""
        self.pulls()
        done = self.foundry("pr", "last", "--sync", "--json", *options, exits=exits)
        return json.loads(done.stdout) | {"said": done.stderr}

    def pulls(self):
        """Once the forge has caught up with the branches, which Gitea does in the background."""

        def caught_up():
            pulls = self.forge.pulls()
            refs = self.refs()
            return all(
                refs[f"refs/pull/{each['number']}/head"]
                == each["head"]
                == refs.get(each["branch"], each["head"])
                for each in pulls
                if each["state"] == "open"
            ) and [pulls]

        return wait_until(caught_up, every=0.2)[0]

    @property
    def pull(self):
        [only] = self.pulls()
        return only

    @property
    def prompts(self):
        return told(self.project)

    def reports(self, number):
        return [text for _, text in self.forge.comments(number) if text.startswith("<!-- foundry")]

    def refs(self, name=None):
        """Branches are under their short names."""
        listed = map(str.split, self.repo.git("ls-remote", self.signed_in(name)).splitlines())
        return {ref.removeprefix("refs/heads/"): commit for commit, ref in listed}

    @cached_property
    def _clone(self):
        path = self.repo.path.with_name("colleague")
        self.repo.git("clone", "--quiet", self.signed_in(), str(path))
        return GitRepo(path)

    def colleague(self, branch):
        """Their clone, at the forge's tip of that branch."""
        self._clone.git("fetch", "--quiet")
        self._clone.git("checkout", "--quiet", "-B", branch, f"origin/{branch}")
        return self._clone

    def push(self, branch, files):
        """A commit of the colleague's."""
        clone = self.colleague(branch)
        commit = clone.commit(files, "From a colleague")
        clone.git("push", "--quiet")
        return commit

    def files(self, branch):
        return set(self.colleague(branch).git("ls-files").split()) - {
            "README.md",
            "NEWS",
            "old.py",
            "test_old.py",
        }
