"""The HTML report, as text. tests/browser opens it."""

from html.parser import HTMLParser

from foundry.events import run, session
from foundry.projections.summary import summary_of
from foundry.projections.trace import trace_of
from foundry.testing import Turn, envelope, sneak, write
from foundry.views.report.charts import waterfall
from foundry.views.report.hunks import parse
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
    for words in ("Add the flag", "Done", "cli.py", "8 passed", "obsolete", "Edits are left out", "+"):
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


def test_a_huge_diff_is_cut_and_the_page_says_so():
    patch = new_file("wide", "x" * 1_000_000) + new_file("long", *range(100_000))
    page = page_of(repaired_run(), patch + "".join(new_file(f"f{n}", *range(50)) for n in range(1000)))
    assert len(page) < 1_000_000
    assert "99,401 more lines left out" in page
    assert "702 more files left out" in page
    assert "+100000" in page


def test_a_diff_that_git_cannot_give_is_not_shown_as_empty():
    assert "Git could not read these changes" in page_of(repaired_run(), None)


def test_files_are_named_as_people_named_them(repo):
    repo.write({"old name": "moved\n", "kept": "a\nb\n"})
    repo.git("add", "-A")
    repo.git("commit", "-m", "Before")
    repo.git("mv", "old name", "new b name")
    repo.write({'é "q".txt': "-- x\n", "a b/c d": "", "image": "\0", "kept": "a\n++ c\n"})
    repo.git("add", "-A")
    files = {file.path: file for file in parse(repo.git("diff", "--cached", "-M"), 100).files}
    assert {path: (file.notes, file.added, file.removed) for path, file in files.items()} == {
        "a b/c d": (["new"], 0, 0),
        "image": (["new", "binary"], 0, 0),
        "kept": ([], 1, 1),
        "new b name": (["was old name"], 0, 0),
        'é "q".txt': (["new"], 1, 0),
    }
    assert files["kept"].lines[1:] == [("same", 1, " a"), ("removed", 2, "-b"), ("added", 2, "+++ c")]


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
    assert "+key [masked]" in page
    assert "+DB_PASSWORD=[masked]" in page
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

    assert "+A_PASSWORD=[masked]" in report.read_text()
    assert "+B_PASSWORD=[masked]" in report.read_text()
