"""A pull request that is opened from the board, in a real browser."""

from playwright.sync_api import expect

from tests.browser.conftest import browser  # noqa: F401
from tests.forge.team import writes
from tests.support.board import Board


def test_a_double_click_opens_one_pull_request_and_the_page_links_to_it(team, project, browser):  # noqa: F811
    project.script(writes("a"))
    run = project.run(request="Add a")
    with browser.new_context() as context:
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{Board(project).url}runs/{run['id']}")

        page.get_by_role("button", name="Open a pull request").dblclick()

        expect(page.get_by_role("link", name="#1")).to_be_visible(timeout=60_000)
        expect(page.get_by_role("button", name="pull request")).to_have_count(0)
    assert len(team.pulls()) == 1
    assert project.history.summary(run["id"]).pull_request.head == run["commit"]
