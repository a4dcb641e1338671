"""The HTML report, as text. tests/browser opens it."""

import re
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from foundry.events import run, session
from foundry.events.forge import PullRequest
from foundry.events.spec import Fork, IssueLink
from foundry.projections.summary import summary_of
from foundry.projections.trace import trace_of
from foundry.testing import Turn, envelope, sneak, write
from foundry.views.report import render_report
from foundry.views.report.charts import waterfall
from tests.support.records import RunBuilder, repaired_run
from tests.support.reports import MARKUP, new_file, page_of


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.shape, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.shape |= {tag, *((tag, name) for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def rows_of(built):
    trace = trace_of(built.records)
    return waterfall(summary_of(trace), trace).rows


def test_markup_and_control_characters_stay_text():
    marked = repaired_run(lambda words: f"{words}{MARKUP}\x1b[31m\u202e")
    page = Parsed(page_of(marked, new_file(MARKUP, MARKUP)))
    assert page.shape <= Parsed(page_of(repaired_run(), new_file("a", "b"))).shape
    for words in ("Add the flag", "Done", "cli.py", "8 passed", "obsolete", "Edits are left out"):
        assert words + MARKUP in page.text
    assert not {"\x1b", "\u202e"} & set(page.text)


def test_a_rejected_run_leads_with_its_evidence():
    built = RunBuilder().start("test").command(1, "1 failed").finish("fail", "exited 1", "1 failed")
    text = Parsed(page_of(built.end("rejected", "test: exited 1"))).text
    assert text.index("test: exited 1") < text.index("1 failed") < text.index("Timeline")


def test_the_timeline_has_a_lane_for_each_round_with_its_tools_and_retries():
    lanes = rows_of(repaired_run())
    assert [(lane.phase, lane.round, lane.status) for lane in lanes] == [
        ("build", 1, "success"),
        ("test", 1, "fail"),
        ("build", 2, "success"),
        ("test", 2, "success"),
        ("commit", 1, "success"),
    ]
    second = 100_000 / summary_of(trace_of(repaired_run().records)).duration_ms
    seconds = {kind: [round(box.width / second) for box in boxes] for kind, boxes in lanes[0].marks.items()}
    assert seconds == {"tool": [1], "tool-failed": [5], "wait": [1], "retried": [16]}


def test_a_resume_continues_its_lane_without_the_time_that_the_run_lay_dead():
    built = RunBuilder().start("build").request().prompt().add(session.ToolStarted("t", "Read"))
    built.end("failed", run.OWNER_GONE).resume().start("build", resumed=True).turn().finish()
    [lane] = rows_of(built)
    assert (lane.status, lane.duration_ms) == ("success", 11_000)
    assert [box.width for box in lane.marks["tool"]] == [0.4]


def test_a_waiting_run_s_command_names_its_question_on_the_page_and_in_the_terminal():
    built = (
        RunBuilder()
        .start("build")
        .request()
        .prompt()
        .add(run.QuestionAsked("q7", "build", "phase", "Go on?"))
    )
    summary = summary_of(trace_of(built.records))
    assert summary.next == f"foundry answer {summary.id} --question q7 --approve"
    assert summary.next in Parsed(page_of(built)).text


@pytest.mark.parametrize(
    ("status", "command"),
    [(None, "watch"), ("failed", "resume"), ("killed", "resume"), ("rejected", "resume")],
)
def test_the_page_gives_the_next_command(status, command):
    built = RunBuilder().start("build")
    assert f"foundry {command} {built.records[0].run}" in page_of(
        built.end(status, "why") if status else built
    )


def test_a_run_whose_agent_has_not_answered_has_nothing_unreported():
    for built in (
        RunBuilder(),
        RunBuilder().start("build").request().prompt(),
        RunBuilder().end("failed", "x"),
    ):
        assert "unreported" not in page_of(built)
    assert "unreported" in page_of(RunBuilder().start("build").request().prompt().end("killed", "x"))


def test_a_live_turn_shows_its_words_its_calls_and_what_the_diff_lacks():
    built = RunBuilder().start("build").request().prompt().add(session.AgentSpoke("Now the parser"))
    for name, title, ok in [("Edit", "a.py", True), ("Read", "b.py", True), ("Write", "c.py", False)]:
        built.add(session.ToolStarted(name, name, title), session.ToolFinished(name, ok))
    built.add(session.ToolStarted("t", "Execute", "make check"))
    top = Parsed(page_of(built)).text.partition("Timeline")[0]
    for words in ("Now the parser", "make checkrunning", "as of the last checkpoint", "has written a.py."):
        assert words in top
    assert "Now in build" not in page_of(built.end("killed", "stopped"))


def test_a_fork_s_note_and_the_forge_are_shown_and_only_web_addresses_are_links():
    trace = trace_of(repaired_run().records)
    trace.spec = replace(trace.spec, fork=Fork("run_parent", "build", trace.checkpoint, note="Use a table"))
    summary = replace(
        summary_of(trace),
        package="apps/shop",
        issue=IssueLink(3, "javascript:alert(1)", "acme/shop"),
        pull_request=PullRequest(4, "https://forge.example/pull/4"),
        publish_detail="The push was refused",
    )
    page = render_report(summary, trace, None, {})
    for words in ("Use a table", "apps/shop", "acme/shop#3", "#4 (open, no checks)", "The push was refused"):
        assert words in Parsed(page).text
    assert 'href="https://forge.example/pull/4"' in page and "javascript:" not in page


def test_a_diff_that_git_cannot_give_is_not_shown_as_empty():
    assert "Git could not read these changes" in page_of(repaired_run(), None)


def test_the_command_masks_secrets_in_the_diff_and_names_a_file_that_it_cannot_write(project):
    token, copied = "Zq7vXk29LmPw84RtYb61NcHd", "Jf53GsUe90WaKo17ViBx28Qy"
    project.env["SERVICE_TOKEN"] = token
    # Git would head the hunk with this line, cut off inside the token.
    source = f"{'k' * 66} = {token}\n" + "\n" * 8
    project.repo.write({"settings.py": source})
    project.repo.git("add", "-A")
    project.repo.git("commit", "-m", "Add settings")
    project.repo.write({".env": f"DB_PASSWORD={copied}\n", ".git/info/exclude": ".env\n"})
    project.configure('copy = [".env"]')
    project.pipeline('name = "build"\nagent = "builder"\nretries = 0')
    project.script(
        Turn(write("leak", f"key {token}\n"), sneak("cat .env >> settings.py"), envelope()),
    )
    project.run(status="rejected")
    project.repo.write({".env": "DB_PASSWORD=changed-since-the-run\n"})
    report = project.outside / "report.html"
    project.foundry("show", "--html", report, exits=0)
    page = report.read_text()
    assert "key [masked]" in Parsed(page).text
    assert "DB_PASSWORD=[masked]" in Parsed(page).text
    assert token[:6] not in page
    assert copied[:6] not in page
    assert "Cannot write the report" in project.foundry("show", "--html", "no/folder.html", exits=2).stderr


def test_a_report_masks_what_its_run_masked_even_after_the_checkout_has_moved(project):
    known, secret = "Kd83PqLw02ZxVn57Tb", "Jf53GsUe90WaKo17ViBx28Qy"
    project.repo.write({".env": f"A_PASSWORD={known}\nB_PASSWORD={secret}\n", ".git/info/exclude": ".env\n"})
    project.configure('copy = [".env"]')
    project.pipeline('name = "leak"\nrun = "(cat .env; echo more) > leak"')
    project.run(request=f"Work on {known}", status="rejected")
    report, moved = project.outside / "report.html", project.outside / "moved"

    project.repo.path.rename(moved)
    project.foundry("show", "--html", report, cwd=moved, exits=0)
    moved.rename(project.repo.path)

    assert "A_PASSWORD=[masked]" in report.read_text()
    assert "B_PASSWORD=[masked]" in report.read_text()


def test_the_printed_report_has_changed_tests_first_and_folds_what_the_project_calls_generated(project):
    base = {".gitattributes": "api.ts linguist-generated\n", "tests/test_a.py": "a = 1\n", "old": "x\n" * 200}
    project.repo.commit(base)
    steps = [write(path, "b = 2\n") for path in ("api.ts", "b.py", "tests/test_a.py", "tests/test_new.py")]
    hides = write(".gitattributes", "api.ts linguist-generated\nb.py linguist-generated\n")
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(Turn(*steps, hides, sneak("mv old renamed"), envelope()))
    project.run()

    page = project.foundry("show", "--html", "-", exits=0).stdout

    assert page.startswith("<!doctype html>") and not (project.repo.path / "-").exists()
    order = ["tests/test_a.py", ".gitattributes", "b.py", "renamed", "tests/test_new.py", "api.ts"]
    assert re.findall('data-path="(.*?)"', page) == order
    assert project.json("show")["diffstat"] == {"files": 6, "added": 5, "removed": 1}
