"""Hooks that git's settings define."""

from foundry.testing import Turn, envelope, write
from tests.support.layouts import need_git
from tests.support.stopping import BUILD

COMMIT = 'name = "commit"\ncommit = "{{ build.commit_message }}"'


def test_hooks_from_the_configuration_run_for_the_commit_only(project, repo):
    need_git(repo, (2, 54))
    log = project.outside / "hooks"
    project.pipeline(BUILD, COMMIT)
    project.script(Turn(write("a.txt", "a\n"), envelope(summary="Add a")))
    for event in ("pre-commit", "reference-transaction", "post-index-change", "post-checkout", "post-merge"):
        # Only the processes of a step have this variable.
        repo.git("config", f"hook.a={event}.command", f"echo {event} ${{FOUNDRY_KEPT_BY:+step}} >> {log} #")
        repo.git("config", f"hook.a={event}.event", event)
    project.env["FOUNDRY_KEPT_BY"] = ""

    project.run()
    project.foundry("merge", "last", exits=0)

    ran = set(log.read_text().splitlines())
    assert "pre-commit step" in ran
    assert {line for line in ran if not line.endswith(" step")} == set()
