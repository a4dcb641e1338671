"""The report in a real browser."""

import sys

import pytest
from playwright.sync_api import expect

from foundry.events import session
from foundry.testing import Turn, envelope, say, write
from tests.support.records import RunBuilder, repaired_run
from tests.support.reports import MARKUP, new_file, page_of

FILE_NAME = "<img src=planted.png>.txt"


@pytest.fixture
def rejected(project):
    """The address of a real run's report, with markup in its request, reply, file name and output."""
    project.pipeline('name = "build"\nagent = "builder"', 'name = "test"\nrun = "cat ./*.txt; exit 1"')
    project.script(Turn(write(FILE_NAME, f"output {MARKUP}\n"), say(f"reply {MARKUP}\n"), envelope()))
    project.run(request=f"request {MARKUP}", status="rejected")
    project.foundry("show", "--html", project.outside / "report.html", exits=0)
    return (project.outside / "report.html").as_uri()


def saved(folder, html):
    (folder / "report.html").write_text(html, encoding="utf-8")
    return (folder / "report.html").as_uri()


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_the_keyboard_opens_a_phase_to_its_evidence_without_javascript(browser, rejected):
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(rejected)
        expect(page.locator(".callout > pre")).to_be_in_viewport()
        phase = page.locator("details.phase").last
        evidence = phase.get_by_text(f"output {MARKUP}")
        expect(evidence).to_be_hidden()
        for _ in range(40):
            page.keyboard.press("Tab")
            if phase.locator("summary:focus").count():
                break
        page.keyboard.press("Enter")
        expect(evidence).to_be_visible()


def test_markup_stays_text_and_no_request_leaves_the_page(page, rejected):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(rejected)
    unfold(page)
    shown = page.inner_text("main")
    for text in (f"request {MARKUP}", f"reply {MARKUP}", FILE_NAME, f"output {MARKUP}"):
        assert text in shown
    expect(page.locator("img, script")).to_have_count(0)
    assert requests == [rejected]
    # The browser would complain here if the policy refused the page's own style.
    assert complaints == []


def test_the_policy_would_stop_markup_that_got_through(page, tmp_path):
    planted = "<script>document.title = 'ran'</script><img src='planted.png'></main>"
    failures = []
    page.on("requestfailed", lambda request: failures.append(request.failure))
    page.goto(saved(tmp_path, page_of(repaired_run()).replace("</main>", planted)))
    assert page.title().startswith("Accepted")
    assert failures == ["csp"]


def test_a_bar_of_the_timeline_leads_to_its_round(page, tmp_path):
    page.goto(saved(tmp_path, page_of(repaired_run())))
    page.get_by_role("link", name="build round 2").click()
    expect(page.get_by_text("given the feedback")).to_be_in_viewport()


@pytest.mark.parametrize("width", [320, 390])
def test_nothing_runs_off_the_side_of_a_phone(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 700})
    built = repaired_run(lambda words: words + "W" * 300)
    page.goto(saved(tmp_path, page_of(built, new_file("n" * 200, "x" * 400))))
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    # A card hides what overflows it, which the page's own width would not show.
    cut = "[...document.querySelectorAll('.card, .file')].filter(e => e.scrollWidth > e.clientWidth).length"
    assert page.evaluate(cut) == 0


def test_the_last_of_5000_tool_calls_can_be_read(page, tmp_path):
    built = RunBuilder().start("build").request().prompt()
    for number in map(str, range(5000)):
        call = session.ToolStarted(number, "Read", f"file{number}")
        built.add(call, session.ToolFinished(number, True, f"content{number}"))
    page.goto(saved(tmp_path, page_of(built)))
    page.click("details.phase > summary")
    page.click("summary:has(.label:text-is('Tool calls'))")
    last = page.locator("details.tool").last
    last.locator("summary").press("Enter")
    expect(last.get_by_text("content4999")).to_be_visible()


def test_the_end_of_20000_lines_is_read_under_its_file_s_name(page, tmp_path):
    patch = new_file("a.txt", "a") + new_file("long.txt", *(f"line {n}" for n in range(20_000)))
    page.goto(saved(tmp_path, page_of(repaired_run(), patch + new_file("z.lock", "locked"))))
    is_laid_out = "line => line.checkVisibility({contentVisibilityAuto: true})"
    line = page.locator('.line[data-new="19990"]')
    assert not line.evaluate(is_laid_out)
    line.evaluate("line => line.scrollIntoView()")
    expect(page.locator('.line[data-new="20000"]')).to_be_in_viewport()
    expect(page.locator('[data-path="long.txt"] > summary')).to_be_in_viewport()
    expect(page.get_by_text("locked")).to_be_hidden()
    page.get_by_role("link", name="a.txt").click()
    expect(page.locator('[data-path="a.txt"] .line.added')).to_be_in_viewport()


def test_long_output_opens_on_its_traceback_and_names_its_file(page, project):
    noise = "for n in range(3000): print('working on', n, flush=True)\n"
    crash = "import traceback\ntry: int('many')\nexcept ValueError: traceback.print_exc()\n"
    project.repo.commit({"check.py": f"{noise}{crash}{noise}exit(1)\n"})
    project.pipeline(f'name = "test"\nrun = "{sys.executable} check.py"')
    project.run(status="rejected")
    page.goto(saved(project.outside, project.foundry("show", "--html", "-", exits=0).stdout))
    evidence = page.locator(".callout", has_text="Evidence")
    top = "\n".join(evidence.locator("> pre").inner_text().split("\n")[:10])
    assert "Traceback" in top and 'check.py", line 3' in top and "ValueError" in top
    expect(evidence).to_contain_text(project.json("show")["failed_output"])


def test_tool_rows_can_be_told_apart_on_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    built = RunBuilder().start("build").request().prompt()
    built.add(session.ToolStarted("t", "Read", "packages/shop/source/components/checkout/total.py"))
    page.goto(saved(tmp_path, page_of(built)))
    unfold(page)
    assert page.locator(".tool .peek").evaluate("title => title.scrollWidth <= title.clientWidth")
