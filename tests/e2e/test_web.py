"""The board's server: who may use it, and what its actions do. tests/browser has the pages."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw
import httpx
import psutil
import pytest

from foundry.api.inbox import Inbox
from foundry.events.run import MergeRefused, RunResumed
from foundry.events.session import PromptSent
from foundry.testing import Turn, envelope, hang, wait_for, write
from tests.support.board import Board
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD
from tests.support.tasks import settle
from tests.support.waiting import wait_until


@pytest.fixture
def board(project):
    project.pipeline(BUILD)
    project.script(
        Turn(write("a.txt", "a\n"), envelope()), Turn(write("b.txt", "b\n"), envelope(), repeat=True)
    )
    return Board(project)


def fetch(url, **options):
    return httpx.get(url, trust_env=False, **options)


def test_nothing_is_served_without_the_secret_or_to_another_host_or_site(project, board):
    secret = board.url.split("/")[3]
    paths = ("", "spend", "events", "static/board.js", "report.css", "favicon.ico")
    for start in ("/", f"/{secret[:-1]}/", f"/{secret}x/", f"/x/{secret}/"):
        assert {fetch(board.origin + start + path).status_code for path in paths} == {403}
    foreign = (
        {"Host": f"example.invalid:{board.port}"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
    )
    for headers in foreign:
        assert board.get(headers=headers).status_code == 403
        assert board.do("start", headers, text="Do it", pipeline="test").status_code == 403

    page = board.get(headers={"Host": f"localhost:{board.port}"})
    assert page.status_code == 200 and project.history.count() == 0
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert board.get("static/%2e%2e/guard.py").status_code == 404
    listening = [each.laddr for each in psutil.Process(board.process.pid).net_connections() if not each.raddr]
    assert set(listening) == {("127.0.0.1", board.port)}


def test_the_secret_is_in_no_file_and_not_on_the_browsers_command_line(project, home):
    opened = project.outside / "opened"
    browser = project.outside / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n')
    browser.chmod(0o755)
    project.env["BROWSER"] = str(browser)
    board = Board(project, 0, "--")
    wait_until(opened.exists)
    ticket, secret = opened.read_text().strip(), board.url.split("/")[3]

    assert fetch(ticket).headers["Location"] == f"/{secret}/"
    assert fetch(ticket).status_code == 403
    files = (path for top in (project.repo.path, project.outside, home) for path in top.rglob("*"))
    assert not [path for path in files if path.is_file() and secret.encode() in path.read_bytes()]
    assert secret not in board.stop()


def test_a_secret_opens_only_its_own_repositorys_board(project, board, tmp_path):
    board.stop()
    project.repo = GitRepo.create(tmp_path / "other", {"a": ""})
    Board(project, board.port)

    assert board.get().status_code == 403


def test_a_port_that_is_taken_is_bad_usage(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = project.foundry("web", "--no-open", "--port", taken.getsockname()[1], exits=2)

    assert "Address already in use" in done.stderr and not done.stdout


@pytest.mark.parametrize("action", ["start", "queue"])
def test_a_request_that_is_sent_twice_at_once_makes_one_run(project, board, action):
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: board.do(action, key="k", text="Do it", pipeline="test"), "abc"))

    assert len({(reply.status_code, reply.text) for reply in replies}) == 1
    assert project.history.count() == 1
    settle(project, ["last"], "accepted")


def test_of_two_tabs_that_show_one_run_only_the_first_is_obeyed(project, board):
    run = project.run()["id"]
    shown = board.shown(run)

    assert board.do("follow-up", **shown, text="More").status_code == 200
    settle(project, [run], "accepted")
    refusals = [
        board.do(action, **shown, text="More") for action in ("follow-up", "merge", "discard", "kill")
    ]

    assert {(each.status_code, "has changed since" in each.text) for each in refusals} == {(409, True)}
    assert len(project.events(RunResumed)) == 1 and project.history.summary(run).has_worktree


def test_a_merge_lands_only_the_commit_that_was_shown(project, board):
    run, before = project.run(), project.repo.git("rev-parse", "main")
    shown = board.shown(run["id"])
    GitRepo(Path(run["worktree"])).commit({"unseen.txt": "x"})

    assert board.do("merge", **shown).status_code == 200

    assert "not the commit that was reviewed" in project.wait_for(MergeRefused).reason
    assert project.repo.git("rev-parse", "main") == before
    assert "not the commit that was reviewed" in board.get(f"runs/{run['id']}").text


@pytest.mark.parametrize(
    ("action", "form", "status", "words"),
    [
        ("start", {"text": " ", "pipeline": "test"}, 409, "empty"),
        ("start", {"text": "Do it", "pipeline": "tets"}, 409, "test"),
        ("start", {"text": "Do it", "best_of": "many"}, 400, "best_of"),
        ("merge", {"run": "nope"}, 409, "no runs yet"),
        ("explode", {}, 404, "no such action"),
    ],
)
def test_a_refusal_has_its_reason(project, board, action, form, status, words):
    reply = board.do(action, **form)

    assert reply.status_code == status and words in reply.json()["error"]
    assert "Traceback" not in board.stop() and project.history.count() == 0


def test_a_run_outlives_the_server(project, board):
    go = project.outside / "go"
    project.script(Turn(wait_for(go), write("a.txt", "a\n"), envelope()))
    run = board.do("start", text="Do it", pipeline="test").json()["started"]
    project.wait_for(PromptSent)

    board.process.kill()
    board.process.wait()
    go.touch()

    settle(project, [run], "accepted")


def test_a_merge_is_shown_as_under_way_only_while_its_process_lives(project, board):
    hold, held = project.outside / "hold", project.outside / "held"
    project.pipeline(BUILD, f'name = "check"\nrun = "while test -e {hold}; do touch {held}; sleep 0.1; done"')
    run = project.run()["id"]
    project.repo.commit({"moved": ""})
    hold.touch()
    merge = project.start("merge", run)
    wait_until(held.exists)
    during = board.get(f"runs/{run}").text

    merge.kill()
    merge.wait()
    hold.unlink()

    after = board.get(f"runs/{run}").text
    assert 'id="merging"' not in after and "cut short" in after and 'data-do="merge"' in after
    assert 'id="merging"' in during and 'data-do="merge"' not in during
    assert len({re.search('data-mark="(.*?)"', page)[1] for page in (during, after)}) == 2


def test_the_clock_of_a_run_goes_on_while_its_agent_is_silent(project, board):
    project.script(Turn(hang()))
    run = board.do("start", text="Do it", pipeline="test").json()["started"]
    project.wait_for(PromptSent)

    def times():
        page = board.get(f"runs/{run}").text
        return re.search(r'data-mark="(.*?)".*<dt>Time</dt><dd>(.*?)<', page, re.S).groups()

    seen = {}
    wait_until(lambda: (now := times()) and seen.setdefault(*now) != now[1], every=0.3)


def test_a_run_without_an_agent_offers_no_comments(project, board):
    project.pipeline('name = "format"\nrun = "echo a > a.txt"')

    page = board.get(f"runs/{project.run()['id']}").text

    assert 'data-path="a.txt"' in page and 'data-do="follow-up"' not in page


def test_a_damaged_run_and_a_broken_configuration_are_shown_as_such(project, board):
    damaged, sound = project.run()["id"], project.run()["id"]
    with closing(apsw.Connection(str(project.history.repository.store.database))) as database:
        database.execute("DELETE FROM events WHERE run = ? AND seq = 5", (damaged,))
    project.damaged = True
    project.configure("jobs = ")

    inbox, page = board.get(), board.get(f"runs/{damaged}")

    assert re.findall(r'<section id="(\w+)"|<li id="(\w+)"', inbox.text) == [
        *(("merge", ""), ("", sound), ("repair", ""), ("", damaged))
    ]
    assert "No run can start" in inbox.text and "config.toml" in inbox.text
    assert page.status_code == 500 and f"foundry replay {damaged}" in page.text
    assert [board.get(path).status_code for path in ("runs/nope", "nope", "spend?since=x")] == [404] * 3
    assert "Traceback" not in board.stop()


def needs(inbox, **options):
    return {group.need: [run.id for run in group.runs] for group in inbox.listing(**options).groups}


def test_the_inbox_follows_each_run_from_need_to_need(project):
    project.pipeline(BUILD)
    project.pipeline('name = "ask"\nask = "Well?"', name="asks")
    project.script(Turn(hang(), when="Hang"), Turn(write("a.txt", "a\n"), envelope()))
    with Inbox(project.history) as inbox:
        assert needs(inbox) == {}
        first, second = project.run()["id"], project.run()["id"]
        assert "no remote" in project.foundry("pr", first, exits=2).stderr
        assert needs(inbox) == {"merge": [second, first]}
        assert (needs(inbox, limit=1), inbox.listing(1).left_out) == ({"merge": [second]}, 1)

        project.foundry("discard", first, exits=0)
        project.configure('merge = "auto"')
        landed = project.run()["id"]
        asking = project.foundry("run", "Ask", "-p", "asks", "--detach", exits=0).stdout.strip()
        wait_until(lambda: project.history.summary(asking).pending)
        owner = project.start("run", "Hang", "-p", "test")
        hanging = wait_until(lambda: needs(inbox).get("live"))[0]
        project.wait_for(PromptSent, hanging)
        assert needs(inbox) == {
            "answer": [asking],
            "merge": [second],
            "live": [hanging],
            "nothing": [landed, first],
        }

        marks = inbox.mark(hanging), inbox.mark(second)
        owner.kill()
        wait_until(lambda: needs(inbox).get("repair") == [hanging])
        assert inbox.mark(hanging) != marks[0] and inbox.mark(second) == marks[1]

        project.foundry("clean", "--older-than", "0s", exits=0)
        assert "nothing" not in needs(inbox)
