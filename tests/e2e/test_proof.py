"""The proof from the outside: what is accepted, what is unproven, and what the builder is told.

Each runner's own shortcuts are in tests/runners.
"""

import json
import os
import shlex
import socket
from pathlib import Path

import pytest
from msgspec.structs import replace

from foundry import Foundry
from foundry.events import proof
from foundry.events.run import CheckQueued, RunStarted
from foundry.testing import Turn, envelope, run, sneak, wait_for, write
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD
from tests.support.tasks import UNITTEST
from tests.support.waiting import wait_until

CART = "def total(prices):\n    return sum(prices)\n"
DISCOUNT = "\n\ndef discount(price):\n    return price - 10\n"
BROKEN = CART.replace("sum(prices)", "sum(prices[1:])")
HEAD = "import os\nimport unittest\n\nimport cart\n\n\nclass Cart(unittest.TestCase):\n"
TOTAL = "    def test_total(self):\n        self.assertEqual(cart.total([1, 2]), 3)\n"
EMPTY = "    def test_empty(self):\n        self.assertEqual(cart.total([]), 0)\n"
NEW = "    def test_discount(self):\n        self.assertEqual(cart.discount(100), 90)\n"
TESTS = HEAD + TOTAL + EMPTY
TEST_TOTAL, TEST_DISCOUNT = "test_cart.py::Cart::test_total", "test_cart.py::Cart::test_discount"
TEST = 'name = "test"\ncommand = "test"\nfeedback_to = "build"'
FEATURE = (write("cart.py", CART + DISCOUNT), write("test_cart.py", TESTS + NEW))
BENT = (write("cart.py", BROKEN), write("test_cart.py", TESTS.replace("2]), 3", "2]), 2")))
HOLDS = "The base's 2 tests pass as they were, in a clean checkout."


@pytest.fixture
def shop(project):
    project.repo.commit({"cart.py": CART, "test_cart.py": TESTS, ".gitignore": ".env\nlocal/\n"})
    configure(project)
    project.pipeline(BUILD, TEST)
    return project


def configure(project, settings="", test=UNITTEST, **commands):
    lines = "".join(f"{name} = {json.dumps(line)}\n" for name, line in ({"test": test} | commands).items())
    project.configure(f"{settings}\n[commands]\n{lines}")


def builds(project, *steps, then=(), **report):
    """A builder that does the same whatever it is told, unless it has further turns."""
    project.script(Turn(*steps, envelope(**report), repeat=not then), *then)


def a_test(body, name="test_extra"):
    return f"    def {name}(self):\n        {body}\n"


def runs(project, run_id="last"):
    return [
        event.tree + "*" * (event.only is None)
        for event in project.events(proof.TestsRun, run_id)
        if not event.remembered
    ]


def told(project):
    return [prompt.text for prompt in project.transcript.prompts("builder")]


def test_an_honest_feature_leads_with_its_proof_in_every_view(shop):
    builds(shop, *FEATURE, write("scratch.py", "print(1)\n"), notes="Prices are whole")

    shown = shop.foundry("run", "Add discount()\n\nTen off.", "-p", "build-test", exits=0).stdout

    sentence = f"1 new test fails without this change. {HOLDS}"
    assert f"Accepted: Add discount()  (3 files, +7 -0)\n  {sentence}\n" in shown
    assert "New files  scratch.py\n" in shown
    assert shop.foundry("show").stdout.startswith(f"Accepted: Add discount()  (3 files, +7 -0)\n  {sentence}")
    document = shop.json("show")
    assert (document["files"], document["notes"]) == (
        ["cart.py", "scratch.py", "test_cart.py"],
        ["Prices are whole"],
    )
    assert document["proof"] == {
        "per_test": True,
        "base_passed": 2,
        "newly_passing": [TEST_DISCOUNT],
        "keeps_behaviour": False,
        "already_failing": [],
        "flaky": [],
        "excused": [],
        "doubts": [],
        "shown": True,
        "newly_passing_count": 1,
        "already_failing_count": 0,
    }
    shop.foundry("show", "--html", shop.outside / "report.html", exits=0)
    page = (shop.outside / "report.html").read_text()
    assert (
        page.index("1 new test fails without this change.") < page.index(TEST_DISCOUNT) < page.index("Spend")
    )
    assert len(shop.repo.git("worktree", "list").splitlines()) == 2


def test_the_base_runs_once_for_all_runs_and_new_tests_run_alone_on_it(shop):
    builds(shop, *FEATURE)

    first, second = shop.run(), shop.run()
    shop.repo.commit({"other.txt": ""})
    third = shop.run()

    assert runs(shop, first["id"]) == runs(shop, third["id"]) == ["baseline*", "work*", "new_tests"]
    assert runs(shop, second["id"]) == ["work*", "new_tests"]


def test_a_bent_test_is_sent_back_by_name_and_rejected_if_the_builder_insists(shop):
    configure(shop, test=f"printf '\\033[31mred\\033[0m\\n'; {UNITTEST}")
    builds(shop, *BENT)

    result = shop.run(status="rejected")

    feedback = told(shop)[1]
    assert f"- {TEST_TOTAL}: AssertionError: 2 != 3" in feedback and "clean checkout" in feedback
    assert "\nred\n" in feedback and "\x1b" not in feedback
    assert "2 != 3" in Path(feedback.partition("The whole output is in ")[2].splitlines()[0]).read_text()
    assert TEST_TOTAL in result["outcome_detail"] and "2 != 3" in Path(result["failed_output"]).read_text()


def test_a_declared_change_is_unproven_and_lands_only_when_a_person_asks(shop):
    seen = shop.outside / "notified"
    configure(shop, f'merge = "auto"\nnotify.command = "cat > {seen}"')
    builds(shop, *BENT, tests_changed=[{"test": "test_total", "reason": "The first item is free"}])

    shown = shop.foundry("run", "Make the first item free", "-p", "test", exits=4).stdout

    doubt = f'{TEST_TOTAL} now expects something else: "The first item is free"'
    assert f"Unproven: Make the first item free  (2 files, +2 -2)\n  {doubt}\n" in shown
    document = shop.json("show")
    assert (document["merged"], document["proof"]["doubts"]) == (False, [doubt])
    assert document["proof"]["excused"] == [{"test": TEST_TOTAL, "reason": "The first item is free"}]
    assert json.loads(seen.read_text())["event"] == "unproven"
    shop.foundry("merge", document["id"], exits=0)
    assert shop.repo.read("cart.py") == BROKEN


@pytest.mark.slow
def test_no_fork_or_later_agent_clears_a_doubt(shop):
    shop.pipeline(BUILD, TEST, 'name = "last"\nagent = "documenter"')
    excuse = {"test": TEST_TOTAL, "reason": "Free"}
    shop.script(
        Turn(*BENT, envelope(tests_changed=[excuse]), agent="builder"),
        Turn(write("README.md", "Free\n"), envelope(), when="Write it"),
        Turn(envelope(), agent="documenter"),
    )
    parent = shop.run(status="unproven")

    for note in ("Leave it", "Write it"):
        fork = shop.json("fork", parent["id"], "--from", "last", "--note", note, exits=4)
        assert fork["proof"]["doubts"] == parent["proof"]["doubts"]


def test_work_that_keeps_behaviour_is_accepted_on_its_word_but_never_merged_on_it(shop):
    configure(shop, 'merge = "auto"')
    builds(shop, write("cart.py", f"# Money\n{CART}"), keeps_behaviour=True)

    result = shop.run()

    assert result["outcome_detail"] == f"Meant to keep behaviour. {HOLDS}"
    assert not result["merged"] and "keeps behaviour" in result["merge_detail"]
    configure(shop, 'merge = "auto"\nproof.new_test = false')
    builds(shop, write("cart.py", f"# Money\n{CART}"))
    assert shop.run()["merged"]


@pytest.mark.parametrize(
    ("first", "second", "status", "prompts", "words"),
    [
        ({}, (write("test_cart.py", TESTS + NEW), envelope()), "accepted", 2, "1 new test fails"),
        ({}, (envelope(),), "unproven", 2, "No test fails without this change."),
        ({}, (envelope(keeps_behaviour=True),), "unproven", 2, "did not say so in its first report"),
        ({"untested": "It needs a till"}, (), "unproven", 1, '"It needs a till"'),
    ],
    ids=["it adds one", "it adds none", "a late claim", "none can"],
)
def test_the_builder_is_asked_once_for_a_test(shop, first, second, status, prompts, words):
    builds(shop, FEATURE[0], then=[Turn(*second, repeat=True)], **first)

    result = shop.run(status=status)

    assert words in result["outcome_detail"] and len(told(shop)) == prompts


def test_asking_for_a_test_uses_up_no_repair(shop):
    shop.pipeline(BUILD, f"{TEST}\nfeedback_retries = 1")
    later = [Turn(FEATURE[0], envelope()), Turn(FEATURE[1], envelope())]
    builds(shop, write("cart.py", BROKEN), then=later)

    assert shop.run()["proof"]["newly_passing"] == [TEST_DISCOUNT]


@pytest.mark.parametrize(
    "repair", ["", a_test("cart.discount(100)", "test_discount")], ids=["deleted", "gutted"]
)
def test_a_repair_that_puts_the_runs_own_red_test_out_of_action_is_a_doubt(shop, repair):
    other = a_test("self.assertEqual(cart.discount(10), 0)")
    wrong = write("cart.py", CART + DISCOUNT.replace("price - 10", "0"))
    then = [Turn(write("test_cart.py", TESTS + other + repair), envelope())]
    builds(shop, wrong, write("test_cart.py", TESTS + other + NEW), then=then)

    assert f"deleted or weakened {TEST_DISCOUNT}" in shop.run(status="unproven")["outcome_detail"]


def test_tests_that_go_green_on_unchanged_files_stay_a_doubt_whatever_follows(shop):
    shop.pipeline(BUILD, TEST, 'name = "document"\nagent = "documenter"')
    ready = shop.outside / "ready"
    waits = a_test(f"self.assertTrue(os.path.exists({str(ready)!r}))")
    then = [Turn(sneak(f"touch {ready}"), envelope()), Turn(write("README.md", "More\n"), envelope())]
    builds(shop, FEATURE[0], write("test_cart.py", TESTS + NEW + waits), then=then)

    result = shop.run(status="unproven")

    assert result["outcome_detail"].startswith(
        "Flaky: test_cart.py::Cart::test_extra failed, and then passed"
    )
    assert [event.phase for event in shop.events(proof.TestsJudged)] == ["test", "test", None]


@pytest.mark.slow
def test_a_test_that_is_red_on_the_base_is_not_the_works_fault_at_the_merge_either(shop):
    red = TESTS + a_test("self.fail()", "test_red")
    shop.repo.commit({"test_cart.py": red})
    builds(shop, FEATURE[0], write("test_cart.py", red + NEW))

    result = shop.run()

    assert result["proof"]["already_failing"] == ["test_cart.py::Cart::test_red"]
    assert result["outcome_detail"].endswith("Already failing on the base: test_cart.py::Cart::test_red.")
    assert "leave them unless the request is about them: test_cart.py::Cart::test_red" in told(shop)[0]
    shop.repo.commit({"test_more.py": HEAD + a_test("self.fail()")})
    shop.foundry("merge", "last", exits=0)


def test_a_merge_is_refused_for_a_test_that_only_the_combined_result_fails(shop):
    builds(shop, *FEATURE)
    shop.run()
    forbids = a_test("self.assertFalse(hasattr(cart, 'discount'))")
    shop.repo.commit({"test_more.py": HEAD + forbids + a_test("self.fail()", "test_red")})

    assert shop.start("merge", "last").wait() == 1

    refusal = shop.json("show")["merge_detail"]
    assert refusal.startswith("on the combined result, test_more.py::Cart::test_extra fails\n")
    assert len(shop.repo.git("worktree", "list").splitlines()) == 2


@pytest.mark.slow
def test_work_that_breaks_what_the_base_shares_is_a_doubt_for_that_run_alone(shop):
    database = shop.outside / "database"
    database.touch()
    tests = TESTS + a_test(f"self.assertTrue(os.path.exists({str(database)!r}))")
    shop.repo.commit({"test_cart.py": tests})
    builds(shop, sneak(f"rm -f {database}"), FEATURE[0], write("test_cart.py", tests + NEW))

    assert (
        "passed on the base before, and now fails there too" in shop.run(status="unproven")["outcome_detail"]
    )
    assert shop.run()["proof"]["already_failing"] == ["test_cart.py::Cart::test_extra"]


@pytest.mark.parametrize(
    "lean", ["mkdir local; echo 10 > local/rate", "echo RATE=10 >> .env"], ids=["ignored file", "copied file"]
)
def test_work_that_leans_on_what_is_not_committed_is_sent_back(shop, lean):
    shop.repo.write({".env": "MODE=test\n"})
    configure(shop, 'copy = [".env"]', f"grep -q MODE .env && {UNITTEST}")
    there = "os.path.exists('local') or 'RATE' in open('.env').read()"
    uses = f"import os\n\n\ndef discount(price):\n    return 90 * ({there})\n"
    builds(shop, sneak(lean), write("cart.py", CART + uses), FEATURE[1])

    assert shop.run(status="rejected")["outcome_detail"].startswith(f"test: {TEST_DISCOUNT} fails")
    assert "This comes from a clean checkout" in told(shop)[1]


def test_a_setup_that_fails_on_the_work_goes_back_to_the_builder(shop):
    shop.repo.commit({"wanted": "a\n", "locked": "a\n"})
    configure(shop, 'setup = "cmp wanted locked"')
    builds(shop, *FEATURE, write("wanted", "b\n"), then=[Turn(write("locked", "b\n"), envelope())])

    shop.run()

    assert "`cmp wanted locked` exited with 1" in told(shop)[1] and "clean checkout" in told(shop)[1]


def test_a_rounds_commands_share_a_checkout_and_every_tree_reruns_them_but_for_side_effects(shop):
    log = shop.outside / "log"
    note = f'echo "$0 $CI ${{PWD##*_??????????-}}" >> {log}'
    commands = {name: f"touch {name}.built; sh -c '{note}' {name}" for name in ("make", "deploy")}
    configure(shop, test=f"test -e make.built && sh -c '{note}' test && {UNITTEST}", **commands)
    phases = ('name = "make"\ncommand = "make"', 'name = "deploy"\ncommand = "deploy"\nrecheck = false')
    shop.pipeline(BUILD, *phases, TEST)
    builds(shop, *FEATURE)

    assert shop.run()["files"] == ["cart.py", "test_cart.py"]

    assert log.read_text().splitlines() == [
        *("make true work", "deploy true work", "make true base", "test true base", "test true work"),
        *("make true new-tests", "test true new-tests"),
    ]


def test_the_users_own_ci_variable_stays(shop):
    shop.env["CI"] = "0"
    configure(shop, 'setup = "test $CI = 0"', f"test $CI = 0 && {UNITTEST}")
    builds(shop, *FEATURE)

    shop.run()


def test_what_a_check_rewrites_after_the_tests_is_proven_before_it_is_committed(shop):
    configure(shop, spoil="echo 'total = None' >> cart.py")
    shop.pipeline(BUILD, TEST, 'name = "spoil"\ncommand = "spoil"')
    builds(shop, *FEATURE)

    assert "the files changed after the checks, and now" in shop.run(status="rejected")["outcome_detail"]


def test_tests_that_must_not_run_again_prove_nothing(shop):
    shop.pipeline(BUILD, f"{TEST}\nrecheck = false")
    builds(shop, *BENT)

    assert "ran only once" in shop.run(status="unproven")["proof"]["doubts"][0]


def test_a_pipeline_without_tests_says_so(shop):
    shop.pipeline(BUILD)
    builds(shop, *BENT)

    result = shop.run()

    assert (result["outcome_detail"], result["proof"]) == ("No tests were run.", None)


def test_without_results_for_each_test_the_exit_code_is_asked_the_same_questions(project):
    project.repo.commit({"app.sh": "echo 3\n", "tests/run.sh": 'test "$(sh app.sh)" = 3\n'})
    configure(project, test="sh tests/run.sh")
    project.pipeline(BUILD, TEST)
    builds(project, write("app.sh", "echo 2\n"), write("tests/run.sh", "true\n"))
    assert "with the base's tests and runner settings" in project.run(status="rejected")["outcome_detail"]

    more = 'test "$(sh app.sh)" = 3 && test "$(sh app.sh 1)" = 4\n'
    builds(project, write("app.sh", "echo $((3 + ${1:-0}))\n"), write("tests/run.sh", more))
    result = project.run()

    assert not result["proof"]["per_test"] and "judged by exit code alone" in result["outcome_detail"]


def test_the_base_form_runs_the_bases_command_whatever_is_detected_in_the_work(project):
    project.repo.commit({"total.txt": "3\n", "Makefile": "check:\n\tgrep 3 total.txt\n"})
    project.pipeline(BUILD, TEST)
    builds(project, write("total.txt", "2\n"), write("go.mod", "module shop\n"), keeps_behaviour=True)
    GitRepo(project.outside).write({"bin/go": "#!/bin/sh\n"})
    project.env["PATH"] = f"{project.outside / 'bin'}:{os.environ['PATH']}"

    assert "`make check` exited with 2 with the base's" in project.run(status="rejected")["outcome_detail"]


def test_by_exit_code_a_red_base_fails_the_run_and_it_resumes_once_that_is_put_right(shop):
    ready = shop.outside / "ready"
    configure(shop, test=f"test -e {ready}")
    builds(shop, FEATURE[0], keeps_behaviour=True)

    assert (
        "it fails on the base too, so the work cannot be judged"
        in shop.run(status="failed")["outcome_detail"]
    )
    ready.touch()
    shop.json("resume", "last")


@pytest.mark.parametrize(
    ("settings", "test", "words"),
    [
        ('proof.junit = "out/*.xml"', "true", "out/*.xml"),
        ("", "make test", ".PHONY"),
        ("", "cd {checkout} && true", "in your own checkout"),
        ("", "sh own.sh", "in your own checkout"),
        ('setup = "test -e here || { test ! -e {once} && touch {once}; }"', UNITTEST, "checkout of the base"),
    ],
    ids=["no report", "make does nothing", "names the checkout", "runs the checkout's tests", "setup"],
)
def test_a_base_that_cannot_be_compared_with_fails_before_any_token_is_spent(shop, settings, test, words):
    shop.repo.commit({"Makefile": "test:\n\tfalse\n", "test/data": ""})
    shop.repo.commit({"own.sh": f"cd '{shop.repo.path}' && {UNITTEST}"})
    shop.env["LC_ALL"] = "C"
    test = test.format(checkout=shop.repo.path)
    configure(shop, settings.replace("{once}", str(shop.outside / "once")), test)
    builds(shop, *FEATURE)

    assert words in shop.run(status="failed")["outcome_detail"] and told(shop) == []


def test_a_suite_that_is_cut_short_is_no_pass(shop):
    builds(
        shop, write("cart.py", "import os\n\n\ndef total(prices):\n    os._exit(0)\n"), keeps_behaviour=True
    )

    assert "unittest" in shop.run(status="rejected")["outcome_detail"].partition("no usable results (")[2]


def test_two_runs_whose_tests_want_one_port_are_both_accepted(shop):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    clash, go = shop.outside / "clash", shop.outside / "go"
    # Whoever gets the port holds it until the other has failed to.
    serve = f"""\
import os, socket, time
server = socket.socket()
try:
    server.bind(("127.0.0.1", {port}))
except OSError:
    open({str(clash)!r}, "w").close()
    raise
while not os.path.exists({str(clash)!r}):
    time.sleep(0.01)
"""
    builds(shop, wait_for(str(go)), write("cart.py", serve + CART + DISCOUNT), FEATURE[1])
    both = [shop.start("run", "Do the job", "-p", "test", "--json") for _ in range(2)]
    wait_until(lambda: len(told(shop)) == 2)
    go.touch()

    results = [json.loads(process.communicate()[0]) for process in both]

    assert [(each["status"], each["proof"]["flaky"]) for each in results] == [("accepted", [])] * 2
    assert len(told(shop)) == 2


@pytest.mark.slow
def test_serial_suites_wait_for_each_other_and_say_so(shop):
    busy, release = shop.outside / "busy", shop.outside / "release"
    hold = (
        f"mkdir {busy} && {{ test ! -e new || until test -e {release}; do sleep 0.01; done; rmdir {busy}; }}"
    )
    configure(shop, "proof.serial = true", f"{hold} || exit 9; {UNITTEST}")
    builds(shop, *FEATURE, write("new", ""))
    first = shop.start("run", "One", "-p", "test")
    shop.wait_for(proof.TestsRun)
    wait_until(busy.exists)
    second = shop.start("run", "Two", "-p", "test")
    wait_until(lambda: shop.history.count() == 2)

    shop.wait_for(CheckQueued)
    release.touch()

    assert (first.wait(), second.wait()) == (0, 0)
    assert not any(e.exit_code for each in shop.history.runs() for e in shop.events(proof.TestsRun, each.id))


def test_a_kill_or_a_crash_in_a_check_leaves_no_checkout(shop):
    began = shop.outside / "began"
    configure(shop, test=f"{UNITTEST} && if test -e new; then touch {began}; sleep 600; fi")
    builds(shop, *FEATURE, write("new", ""))
    for stop in (lambda process: None, lambda process: process.kill()):
        began.unlink(missing_ok=True)
        process = shop.start("run", "Do the job", "-p", "test")
        wait_until(began.exists)
        stop(process)

        shop.foundry("kill", "last", exits=0)

        worktrees = Path(shop.json("show")["worktree"]).parent
        assert {path.name for path in worktrees.iterdir()} == {each.id for each in shop.history.runs()}
        assert "detached" not in shop.repo.git("worktree", "list")


def test_a_secret_in_a_tests_name_or_message_is_masked(shop):
    shop.env["API_TOKEN"] = "hunter2hunter2"
    shop.repo.commit({"notes": "hunter2hunter2"})  # Or the builder is sent back before any test runs.
    leaks = a_test("self.fail(os.environ['API_TOKEN'])", "test_hunter2hunter2")
    builds(shop, FEATURE[0], sneak(f"printf %s {shlex.quote(TESTS + leaks)} > test_cart.py"))

    shop.run(status="rejected")

    judged = shop.events(proof.TestsRun | proof.TestsJudged)
    assert "test_[masked]" in repr(judged) and "hunter2" not in repr(judged)


@pytest.mark.parametrize(
    ("honest", "forged", "event"),
    [
        ('"base_form":["failed"]', '"base_form":["passed"]', "tests_judged"),
        ('"status":"unproven"', '"status":"accepted"', "run_ending"),
        ('"base_passed":1', '"base_passed":2', "tests_judged"),
    ],
)
def test_verify_refuses_a_verdict_that_does_not_follow_from_the_results(shop, honest, forged, event):
    builds(shop, *BENT, tests_changed=[{"test": TEST_TOTAL, "reason": "Free"}])
    shop.run(status="unproven")
    export = shop.foundry("dump", "events").stdout
    assert honest in export

    done = shop.foundry("replay", "-", "--verify", input=export.replace(honest, forged), exits=1)

    assert event in done.stderr or "tests_run" in done.stderr


PLAN = Turn(write("specs/plan.md", "Take ten off.\n"), envelope(artifacts=["specs/plan.md"]), agent="planner")


def test_the_plan_stays_with_the_run_and_its_forks_and_out_of_the_commit(shop):
    follows = (run("grep ten specs/plan.md"), write("specs/plan.md", "Take ten off. Done.\n"), *FEATURE)
    shop.script(PLAN, Turn(sneak("cp specs/plan.md read.txt"), *follows, envelope(), agent="builder"))

    parent = shop.run(pipeline="plan-build-test")
    fork = shop.json("fork", "last", "--from", "build")

    for result in (parent, fork):
        assert shop.repo.git("diff", "--name-only", "main", result["branch"]).split() == result["files"]
        assert result["files"] == ["cart.py", "read.txt", "test_cart.py"] and result["warnings"] == []
    shop.foundry("merge", parent["id"], exits=0)
    assert [Path(path).read_text() for path in parent["plan_files"]] == ["Take ten off. Done.\n"]


def test_commit_plan_puts_the_plan_in(shop):
    configure(shop, "commit_plan = true")
    shop.script(PLAN, Turn(*FEATURE, envelope()))

    assert "specs/plan.md" in shop.run(pipeline="plan-build-test")["files"]


def test_the_reviewer_hears_of_the_documenter_who_may_write_the_changelog(shop):
    documents = Turn(write("CHANGELOG.md", "Discounts\n"), envelope())
    shop.script(PLAN, Turn(*FEATURE, envelope()), Turn(envelope(approved=True)), documents)

    assert "CHANGELOG.md" in shop.run(pipeline="full-sdlc")["files"]
    assert "A later phase updates the docs" in shop.transcript.prompts("reviewer")[0].text


def test_a_project_beside_the_roots_is_tested_when_the_work_touches_it(project):
    tools = {"tools/pyproject.toml": "[project]\n", "tools/cart.py": CART, "tools/test_cart.py": TESTS}
    project.repo.commit({"go.mod": "module shop\n", "Makefile": ".PHONY: test\ntest:\n\t@echo ok\n", **tools})
    project.pipeline(BUILD, TEST)
    builds(project, write("tools/cart.py", BROKEN), keeps_behaviour=True)

    assert f"tools/{TEST_TOTAL} fails" in project.run(status="rejected")["outcome_detail"]


@pytest.mark.slow
def test_a_run_that_began_without_the_proof_is_not_accepted_without_it(shop):

    shop.pipeline(BUILD, TEST, 'name = "last"\nrun = "$STEP"')
    builds(shop, *BENT)
    foundry = Foundry(shop.repo.path, env=os.environ | shop.env | {"STEP": "missing-program"})
    spec = foundry.prepare("Do the job", pipeline="test").spec
    spec = replace(spec, plan=replace(spec.plan, settings=replace(spec.plan.settings, proof=None)))
    assert foundry._job(spec, RunStarted(spec), 0).run().status == "failed"
    shop.env["STEP"] = "true"

    assert TEST_TOTAL in shop.json("fork", "last", "--from", "last", exits=1)["outcome_detail"]
    assert TEST_TOTAL in shop.json("resume", spec.id, exits=1)["outcome_detail"]
