"""Where the token goes, and what an agent's words can do on a forge."""

import base64
import json
import os
import shutil
from contextlib import closing
from html.parser import HTMLParser

import httpx
import psutil
import pytest

from foundry.events.run import ProcessStarted
from foundry.testing import Turn, envelope, run, wait_for
from tests.forge.github import Refusal, refusing
from tests.forge.serving import Server
from tests.forge.team import QUICK, on_gitea, writes
from tests.support.repos import GitRepo
from tests.support.waiting import wait_until

SECRET = "sk-live-4f9a1c77e0b24d58a6c3"


@pytest.fixture
def elsewhere():
    """A second server, which asks everyone for a password."""
    with closing(Server(lambda _: (401, {"WWW-Authenticate": 'Basic realm="x"'}, b""))) as server:
        yield server


def forms(token):
    return token.encode(), base64.b64encode(f"x-access-token:{token}".encode())


def test_the_token_is_left_nowhere_and_shown_to_nothing_that_a_run_starts(team, forge, project, home):
    seen, go = project.outside, project.outside / "go"
    spy = f'#!/bin/sh\necho "$@" >> {seen}/git\nexec {shutil.which("git")} "$@"\n'
    GitRepo(home).write({"bin/git": spy})
    project.env |= {"PATH": f"{home}/bin:{os.environ['PATH']}", "MIRROR": f"https://x:{team.token}@a.invalid"}
    team.repo.git("config", "--global", "credential.helper", "store")
    team.repo.write({".git/hooks/pre-commit": f"#!/bin/sh\nenv > {seen}/hook\n"})
    team.configure(f'[notify]\ncommand = "env > {seen}/notifier"')
    project.pipeline(QUICK[0], f'name = "check"\nrun = "env > {seen}/command"', QUICK[2])
    project.script(writes("b", when="E501"), writes("a", run(f"env > {seen}/agent"), wait_for(go)))

    running = project.start("run", "--issue", forge.open_issue("owner", "Add a"), "-p", "test", "--pr")
    wait_until((seen / "agent").exists)
    project.wait_for(ProcessStarted)
    started = psutil.Process(running.pid).children(recursive=True)
    of_processes = json.dumps([each.as_dict(["environ", "cmdline"]) for each in started])
    go.touch()
    outputs = [*running.communicate(), of_processes]
    forge.check_run(team.pull["head"], "lint", "failure", log=f"E501 with {team.token}")
    outputs += [json.dumps(team.sync()), team.foundry("dump", "events", "last", exits=0).stdout]

    assert len(started) >= 2 and "FOUNDRY_SCRIPT" in of_processes and "push" in (seen / "git").read_text()
    assert all("HOME=" in (seen / name).read_text() for name in ("agent", "command", "hook", "notifier"))
    assert "E501 with" in team.prompts[-1]
    files = [each for top in (seen, home, team.repo.path) for each in top.rglob("*") if each.is_file()]
    places = {each: each.read_bytes() for each in files} | dict(enumerate(map(str.encode, outputs)))
    assert [place for place, held in places.items() if any(form in held for form in forms(team.token))] == []


def test_only_the_user_can_pass_the_token_on(team, project):
    project.pipeline(f'name = "look"\nrun = "env > {project.outside}/command"')
    project.env["GH_TOKEN"] = "another-token-of-theirs"
    team.configure('pass_env = ["GITHUB_TOKEN"]', users=True)

    project.run()

    seen = (project.outside / "command").read_text()
    assert f"GITHUB_TOKEN={team.token}" in seen and "GH_TOKEN" not in seen
    team.configure('pass_env = ["GH_TOKEN"]')
    assert "only your own config.toml" in team.foundry("run", "Look", "-p", "test", exits=2).stderr


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_repository_cannot_name_another_host_or_port_and_the_user_can(team, elsewhere, host):
    table = f'[forge]\nkind = "github"\nurl = "http://{host}:{elsewhere.port}"'
    team.configure(table)

    assert "your token is not sent" in team.foundry("run", "--issue", 1, exits=2).stderr
    assert elsewhere.heard == []

    team.configure(table, users=True)
    team.foundry("run", "--issue", 1, exits=3)
    assert elsewhere.heard[0].headers["Authorization"] == f"Bearer {team.token}"


@pytest.mark.parametrize("operation", ["repos/get", "challenge", "fetch"])
def test_a_redirect_does_not_take_the_token_along(team, forge, elsewhere, operation):
    moved = {"Location": f"{elsewhere.url}/owner/sample.git/info/refs?service=git-upload-pack"}
    forge.before = refusing(Refusal(301, "Moved Permanently", moved), only=operation)

    team.foundry("run", "Add a", "-p", "test", "--pr", exits=3)

    assert {each.headers["Authorization"] for each in elsewhere.heard} == {None}


def test_gh_is_asked_for_the_token_of_that_host(team, forge, project, home):
    gh = f'#!/bin/sh\ntest "$*" = "auth token --hostname {forge.url.partition("//")[2]}" && cat ~/login\n'
    GitRepo(home).write({"bin/gh": gh})
    project.env |= {"PATH": f"{home}/bin:{os.environ['PATH']}", "GITHUB_TOKEN": ""}
    command = ("run", "--issue", forge.open_issue("owner", "Add a"), "-p", "test", "--dry-run")

    assert "Set GITHUB_TOKEN, or run `gh auth login`" in team.foundry(*command, exits=2).stderr
    (home / "login").write_text(f"{team.token}\n")
    assert "Add a" in team.foundry(*command, exits=0).stdout


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.add(tag)


@on_gitea
def test_an_agents_words_stay_words(team, forge, project):
    other = forge.open_issue("owner", "Another matter")
    own = forge.open_issue("owner", "Add a")
    address = f"{forge.url}/{forge.name}/issues/{other}"
    words = (
        f"Fixes #{other}, closes {forge.name}#{other}, resolves {address} and `fixes #{other} `. "
        f"@stranger {SECRET}\n"
        f"<img src=x> ![x]({address}) [x]({address}) <details> &#64;stranger\n\n# Big\n- [ ] x\n```\n<!-- "
    )
    project.env["SERVICE_API_KEY"] = SECRET
    project.script(
        Turn(envelope(summary=words, commit_message="None"), when="Why so"), writes("a", summary=words)
    )
    number = project.json("run", "--issue", own, "-p", "test", "--pr")["pull_request"]["number"]
    forge.comment(number, "owner", "Why so?")
    team.sync()
    texts = team.pull["body"], *team.reports(number)
    forge.merge(number)
    # Gitea works through its news in order, so this mention is heard of after any earlier one.
    forge.comment(marker := forge.open_issue("owner", "Marker"), "owner", "@stranger")

    def notified():
        news = forge.call("GET", "notifications", "stranger")
        return [each["subject"]["url"].rpartition("/")[2] for each in news]

    assert wait_until(notified, every=0.2) == [str(marker)]
    wait_until(lambda: forge.state_of(own) == "closed", every=0.2)
    assert (forge.state_of(other), forge.call("GET", f"issues/{other}/timeline") or []) == ("open", [])
    assert len(texts) == 2 and all("Fixes" in each and SECRET not in each for each in texts)

    def tags(text):
        asked = {"Text": text, "Mode": "comment", "Context": f"{forge.url}/{forge.name}"}
        signed = {"Authorization": f"token {team.token}"}
        return Tags(httpx.post(f"{forge.url}/api/v1/markdown", json=asked, headers=signed).text).found

    assert {"a", "img", "h1"} <= tags(words)
    assert tags(texts[1]) <= {"p", "br"}
    assert tags(texts[0].replace(f"Closes #{own}", "")) <= {"p", "br", "h3", "strong", "code"}


def test_a_title_is_inert_too_and_a_long_report_is_cut(team, forge, project):
    project.env["SERVICE_API_KEY"] = SECRET
    project.script(writes("a", summary="<@a#1>" * 20_000, commit_message="Fixes #1 for @owner " + "#1" * 200))

    project.run("--pr", request=f"Add a {SECRET}")

    pull = team.pull
    assert pull["title"].startswith("Fixes #\u20601 for @\u2060owner") and len(pull["body"]) < 63_000
    assert SECRET not in json.dumps(pull)
