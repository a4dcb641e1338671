"""`show --markdown`, which needs no forge."""

from tests.support.tasks import add, adds, make_library

SECRET = "sk-live-4f9a1c77e0b24d58a6c3"


def test_it_has_the_summary_the_proof_and_the_cost_and_no_secret_or_local_path(project):
    make_library(project).env["SERVICE_API_KEY"] = SECRET
    project.script(adds("new", summary=f"Read {project.repo.path}/NEWS with {SECRET} for @ann"))
    # The log leaves a secret that the request shows.
    add(project, f"new with {SECRET}")

    body = project.foundry("show", "--markdown", exits=0).stdout

    assert body.startswith("Read NEWS with \\[masked\\] for @\u2060ann\n\n### Proof\n\n**Accepted.**")
    assert "1 test that the change makes pass" in body and "test_new" in body and "Cost: " in body
    assert "Leave out" in project.foundry("show", "--markdown", "--json", exits=2).stderr
