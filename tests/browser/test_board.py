"""The board in a real browser, against real runs."""

import re

import pytest
from playwright.sync_api import expect

from foundry.events.run import MergeRequested, QuestionAnswered, QuestionAsked, RunResumed
from foundry.testing import Turn, ask, envelope, hang, say, usage, wait_for, write
from tests.support.board import Board
from tests.support.reports import MARKUP
from tests.support.stopping import BUILD
from tests.support.tasks import add, adds, feature, make_library, settle, source, told

expect.set_options(timeout=60_000)


@pytest.fixture
def context(browser):
    """Every question is answered with yes. No page may have an error, or break its policy."""
    complaints = []
    with browser.new_context() as context:
        context.on("dialog", lambda dialog: dialog.accept())
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        context.on("console", lambda line: "Security Policy" in line.text and complaints.append(line.text))
        yield context
    assert complaints == []


@pytest.fixture
def page(context):
    return context.new_page()


@pytest.fixture
def board(project):
    make_library(project).pipeline(BUILD)
    return Board(project)


def button(within, name):
    return within.get_by_role("button", name=name).first


def line(page, path, number):
    return page.locator(f'.file[data-path="{path}"] .line[data-new="{number}"]')


def comment(page, path, number, text):
    line(page, path, number).click(position={"x": 8, "y": 8})
    page.keyboard.type(text)


def test_a_request_is_started_watched_commented_on_repaired_and_merged(project, board, page):
    began, mending = project.outside / "began", project.outside / "mending"
    mended = write("new.py", '"""Mended."""\n' + source("new"))
    project.script(
        Turn(say("Reading the comments."), wait_for(mending), mended, envelope(), when="Document this"),
        adds("new", say("Thinking it over."), wait_for(began)),
    )
    page.goto(board.url)
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    page.get_by_label("Request", exact=True).fill("Add new")
    page.get_by_text("Options").click()
    page.get_by_label("Pipeline").select_option("build-test")
    button(page, "Start").dblclick()

    expect(page.get_by_text("Thinking it over.").first).to_be_visible()
    began.touch()
    expect(page.locator("#outcome")).to_contain_text("1 new test fails without this change")
    assert project.history.count() == 1
    comment(page, "new.py", 2, "Document this")
    comment(page, "test_new.py", 1, "Fine here")
    page.get_by_label("Follow-up").fill("Two things")
    page.reload()
    expect(page.get_by_label("Comment on new.py, line 2")).to_have_value("Document this")
    expect(page.get_by_label("Follow-up")).to_have_value("Two things")
    button(page.locator("#tray"), "Send to the builder").dblclick()

    expect(page.get_by_text("Reading the comments.").first).to_be_visible()
    expect(page.locator(".comment")).to_have_count(0)
    sent = "Two things\n\nOn new.py, line 2:\n> return 1\nDocument this\n\nOn test_new.py, line 1:"
    assert sent in told(project)[-1] and len(project.events(RunResumed)) == 1
    mending.touch()
    expect(line(page, "new.py", 1)).to_contain_text("Mended.")
    button(page, "Merge").dblclick()

    expect(page.locator("#merged")).to_contain_text("into main")
    assert "Mended" in project.repo.read("new.py") and len(project.events(MergeRequested)) == 1
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    expect(page.get_by_label("Request", exact=True)).to_have_value("")


def test_the_inbox_queues_and_answers_and_keeps_what_is_being_typed(project, board, page):
    project.configure("jobs = 1")
    project.script(
        Turn(ask("Which colour?", ["Red", "Blue"]), write("a", "a"), envelope(), when="Ask"), Turn(hang())
    )
    page.goto(board.url)
    page.get_by_text("Options").click()
    page.get_by_label("Pipeline").select_option("test")
    for request in ("Ask me", "Hang on", "Wait behind"):
        page.get_by_label("Request", exact=True).fill(request)
        button(page, "Queue").click()
        expect(page.get_by_role("link", name=request)).to_be_visible()
        page.wait_for_selector("body:not(.busy)")
    expect(page.locator("#live")).to_contain_text("Hang on")
    expect(page.locator("#queued")).to_contain_text("Wait behind")
    page.get_by_label("Your answer", exact=True).press_sequentially("Half a tho")

    project.foundry("kill", "last", exits=0)
    expect(page.locator("#repair")).to_contain_text("Wait behind")
    page.keyboard.type("ught")
    expect(page.get_by_label("Your answer", exact=True)).to_have_value("Half a thought")
    button(page, "Blue").click()

    expect(page.locator("#merge")).to_contain_text("Ask me")
    assert "Blue" in (project.outside / "transcript.jsonl").read_text()


def test_what_is_typed_while_a_request_is_being_sent_stays(project, board, page):
    project.script(Turn(envelope()))
    held, field = [], page.get_by_label("Request", exact=True)
    page.route("**/do/queue", lambda route: held.append(route))
    page.goto(board.url)
    field.fill("The first")
    with page.expect_request("**/do/queue"):
        button(page, "Queue").click()

    field.fill("The second")
    held[0].continue_()

    page.wait_for_selector("body:not(.busy)")
    expect(page.get_by_role("link", name="The first")).to_be_visible()
    expect(field).to_have_value("The second")
    project.foundry("kill", "--all", exits=0)


def test_a_run_is_answered_killed_resumed_and_discarded(project, board, page):
    project.pipeline('name = "ask"\nask = "Go on?"', BUILD)
    project.script(Turn(write("a", "a"), hang(), envelope()))
    run = project.foundry("run", "Do it", "-p", "test", "--detach", exits=0).stdout.strip()
    page.goto(f"{board.url}runs/{run}")

    button(page, "Approve").click()
    expect(page.get_by_role("link", name="build").first).to_be_visible()
    project.wait_for(object, where=lambda event: getattr(event, "ok", False))
    button(page, "Kill").click()
    expect(page.locator(".badge")).to_have_text("Killed")
    button(page, "Resume").click()
    expect(page.locator(".badge")).to_have_text("Accepted")
    button(page, "Discard").click()

    expect(page.locator("#discarded")).to_contain_text(re.compile("kept in commit [0-9a-f]{40}"))
    expect(page.locator("#outcome button")).to_have_count(0)


def test_a_refused_merge_gives_its_reason_and_is_repaired_from_the_page(project, board, page):
    project.script(
        Turn(write("NEWS", "ours\ntheirs\n"), envelope(), when="These files conflict"),
        adds("new", write("NEWS", "ours\n")),
    )
    run = add(project, "new")["id"]
    project.repo.write({"NEWS": "theirs\n"})
    project.repo.git("commit", "-qm", "Move", "NEWS")
    page.goto(f"{board.url}runs/{run}")

    button(page, "Open a pull request").click()
    expect(page.get_by_role("alert")).to_contain_text("This repository has no remote")
    button(page, "Merge").click()
    expect(page.locator("#not-merged")).to_contain_text("conflicts with main in NEWS")
    button(page, "Have the builder repair it").click()
    expect(line(page, "NEWS", 2)).to_contain_text("theirs")
    button(page, "Merge").click()

    expect(page.locator("#merged")).to_be_visible()
    assert project.repo.read("NEWS") == "ours\ntheirs\n"


def test_a_stale_tab_is_refused_with_the_reason_and_keeps_its_comment(project, board, page):
    project.script(Turn(write("a.py", "one = 1\n"), envelope()), Turn(write("a.py", "two = 2\n"), envelope()))
    run = project.run()["id"]
    page.route("**/events*", lambda route: None)
    page.goto(f"{board.url}runs/{run}")
    comment(page, "a.py", 1, "Why one?")
    project.foundry("resume", run, "Make it two", exits=0)

    button(page, "Merge").click()

    expect(page.get_by_role("alert")).to_contain_text("has changed since this page showed it")
    expect(line(page, "a.py", 1)).to_contain_text("two = 2")
    page.get_by_text("1 comment, not sent yet").click()
    expect(page.locator("#tray li")).to_contain_text("a.py:1 (the line has changed)Why one?")
    assert not project.events(MergeRequested)


def test_the_page_says_that_the_server_is_gone_and_comes_back_with_it(project, board, page):
    go = project.outside / "go"
    project.script(Turn(wait_for(go), write("a", "a"), envelope()))
    run = board.do("start", text="Do it", pipeline="test").json()["started"]
    page.goto(f"{board.url}runs/{run}")

    assert "Traceback" not in board.stop()
    expect(page.locator("#offline")).to_be_visible()
    button(page, "Kill").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    go.touch()
    settle(project, [run], "accepted")
    Board(project, board.port)

    expect(page.locator(".badge")).to_have_text("Accepted")
    expect(page.locator("#offline")).to_be_hidden()


def test_a_review_needs_no_mouse(project, board, page):
    project.script(Turn(write("a.py", "one = 1\ntwo = 2\n"), envelope()), Turn(envelope()))
    project.run()
    page.goto(board.url)

    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_selector("#diff.commentable")
    for key in ("n", "j", "j", "j", "k", "c", *"Why?", "Escape", "r", "Control+Enter"):
        page.keyboard.press(key)

    assert "> one = 1\nWhy?" in project.wait_for(RunResumed).brief.said
    settle(project, ["last"], "accepted")


def test_rivals_stand_side_by_side_and_their_spend_is_shown(project, board, page):
    project.script(Turn(usage(1000, 200), *feature("new"), envelope()))
    winner = add(project, "new", "--best-of", 2)
    page.goto(f"{board.url}runs/{winner['rivals'][0]}")

    page.get_by_role("link", name="Compare").click()

    first, second = (each.bounding_box() for each in page.locator(".rival").all())
    assert first["y"] == second["y"] and first["x"] + first["width"] <= second["x"]
    expect(page.locator(".rival").first).to_contain_text(re.compile(f"Winner {winner['id']}.*def new", re.S))
    page.get_by_role("link", name="Spend").click()
    tokens = f"{project.history.cost().total.tokens:,}"
    for name in ("scripted", "accepted"):
        expect(page.get_by_role("row", name=name)).to_contain_text(re.compile(rf"2\s*{tokens}"))


def test_a_long_diff_is_coloured_as_it_is_read_and_its_last_line_takes_a_comment(project, board, page):
    lines = "".join(f"def f{number}(): return {MARKUP!r}\n" for number in range(3000))
    project.script(Turn(write("long.py", lines), envelope()))
    page.goto(f"{board.url}runs/{project.run()['id']}")

    comment(page, "long.py", 3000, "The end")

    expect(line(page, "long.py", 3000).locator("code span").first).to_have_text("def")
    expect(line(page, "long.py", 3000)).to_contain_text(MARKUP[2:])
    expect(page.get_by_label("Comment on long.py, line 3000")).to_have_value("The end")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_markup_stays_text_on_every_page_and_nothing_runs_off_a_phone(project, board, page):
    name, wide = "<img src=planted.png>.txt", "W" * 200
    project.script(
        Turn(ask(f"question {MARKUP}", [f"option {MARKUP}"]), envelope(), when="Ask"),
        Turn(write(name, f"content {MARKUP}{wide}\n"), envelope(summary=f"summary {MARKUP}")),
        models=[MARKUP],
    )
    run = project.run("--best-of", 2, request=f"request {MARKUP}{wide}")["id"]
    project.foundry("run", "Ask", "-p", "test", "--detach", exits=0)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    pages = {
        "": f"question {MARKUP}",
        "spend": MARKUP[:20],
        f"runs/{run}/compare": f"content {MARKUP}",
        "runs/<img src=planted>": "<img src=planted>",
        f"runs/{run}": f"request {MARKUP}",
    }

    for path, shown in pages.items():
        page.goto(board.url + path)
        expect(page.locator("main")).to_contain_text(shown)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        expect(page.locator("main img, main script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    comment(page, name, 1, MARKUP)
    expect(page.locator("#tray")).to_contain_text(f"{name}:1{MARKUP}")
    assert all(url.startswith(board.url) and "planted.png" not in url for url in requests)


def asking(project, request):
    run = project.foundry("run", request, "-p", "test", "--detach", exits=0).stdout.strip()
    project.wait_for(QuestionAsked, run)
    return run


def test_an_option_is_answered_as_it_reads_with_what_was_typed_beside_it(project, board, page):
    long = [f"{'Keep going, ' * 10}and then {end}" for end in ("stop", "turn")]
    project.script(Turn(ask("How wide?", ["2", "4", "8"]), ask("And then?", long), envelope()))
    run = asking(project, "Indent")
    page.goto(board.url)

    page.get_by_role("button", name="4", exact=True).click()
    assert project.wait_for(QuestionAnswered).text == "4"
    expect(page.get_by_text("And then?", exact=True)).to_be_visible()
    page.wait_for_selector("body:not(.busy)")
    page.get_by_label("Your answer", exact=True).fill("Slowly")
    button(page, "and then turn").click()

    settle(project, [run], "accepted")
    assert project.events(QuestionAnswered)[1].text == f"{long[1]}\n\nSlowly"


def test_typing_goes_on_when_the_run_above_leaves_the_list(project, board, page):
    project.script(Turn(ask("Well?"), envelope(), repeat=True))
    below, above = asking(project, "First"), asking(project, "Second")
    page.goto(board.url)
    field = page.locator(f"#{below} textarea")
    field.press_sequentially("Half a tho")

    project.foundry("kill", above, exits=0)
    expect(page.locator("#repair")).to_contain_text("Second")
    page.keyboard.type("ught")

    assert field.input_value() == "Half a thought"


def test_a_comment_is_typed_on_while_its_line_changes_and_is_not_merged_away_unasked(project, board, page):
    project.script(Turn(write("a.py", "one = 1\n"), envelope()), Turn(write("a.py", "two = 2\n"), envelope()))
    run, asked = project.run()["id"], []
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    page.goto(f"{board.url}runs/{run}")
    comment(page, "a.py", 1, "Half a tho")

    project.foundry("resume", run, "Make it two", exits=0)
    expect(line(page, "a.py", 1)).to_contain_text("two = 2")
    page.keyboard.type("ught")

    assert page.locator("#tray .peek").text_content() == "Half a thought"
    expect(page.locator(".comment")).to_contain_text("one = 1")
    button(page, "Merge").click()
    expect(page.locator("#merged")).to_be_visible()
    assert ["not been sent" in each for each in asked] == [True]


def test_a_button_with_the_focus_never_turns_into_another(project, board, page):
    project.script(Turn(wait_for(go := project.outside / "go"), write("a", "a"), envelope()))
    run = board.do("start", text="Do it", pipeline="test").json()["started"]
    page.goto(f"{board.url}runs/{run}")
    button(page, "Kill").focus()

    go.touch()

    expect(button(page, "Merge")).to_be_visible()
    assert page.locator("button:focus").count() == 0


def test_a_follow_up_takes_the_new_budget_and_needs_no_room_in_the_browser(project, board, page):
    project.script(Turn(usage(5000, 200), envelope()), Turn(write("a", "a"), envelope(), repeat=True))
    run = project.run("--budget-tokens", 100, status="failed")["id"]
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('It is full.') }")
    page.goto(f"{board.url}runs/{run}")

    page.get_by_label("Follow-up").fill("Go on")
    page.evaluate("import(`${document.body.dataset.root}/static/live.js`).then((live) => live.refresh())")
    page.get_by_label("New token budget").fill("90000")
    assert page.get_by_label("Follow-up").input_value() == "Go on"
    button(page.locator("#follow-up"), "Send to the builder").click()

    page.wait_for_selector("body:not(.busy)")
    assert [(each.brief.said, each.budget.tokens) for each in project.events(RunResumed)] == [
        ("Go on", 90000)
    ]
    settle(project, [run], "accepted")


def test_what_no_event_announces_shows_within_a_minute(project, board, context):
    project.script(Turn(usage(1000, 200), envelope()))
    context.clock.install()
    inbox, spend = context.new_page(), context.new_page()
    spend.goto(f"{board.url}spend")
    project.run()
    project.configure("jobs = ")
    inbox.goto(board.url)
    expect(inbox.get_by_text("No run can start")).to_be_visible()
    project.configure("")

    context.clock.run_for(61_000)

    expect(inbox.get_by_label("Request", exact=True)).to_be_visible()
    expect(spend.get_by_text("In 1 run")).to_be_visible()
