"""Per-test results from real runs of `go test`."""

import json

import pytest


def go_file(text, *imports):
    names = "".join(f'import "{name}"\n' for name in ("testing", *imports))
    return f"package p\n{names}{text}\n"


MODULE = {"go.mod": "module example.invalid/shop\n\ngo 1.19\n"}
SUITE = MODULE | {
    "root_test.go": go_file('func TestRoot(t *testing.T) { t.Log("chatter") }'),
    "pkg/cart/cart_test.go": go_file("""
        func TestTotal(t *testing.T) {
            t.Run("sub", func(t *testing.T) { t.Run("case", func(t *testing.T) { t.Fatal("undefined: 3") }) })
            t.Run("fine", func(t *testing.T) { t.Parallel() })
        }
        func TestLater(t *testing.T) { t.Skip() }
        func TestLast(t *testing.T) {}"""),
    "pkg/lacks/a_test.go": go_file("func TestIt(t *testing.T) { Discount() }"),
    "pkg/imports/a_test.go": go_file("func TestIt(t *testing.T) { gone.It() }", "example.invalid/shop/gone"),
    "pkg/broken/a_test.go": go_file('func TestIt(t *testing.T) { var _ int = "" }'),
    "pkg/panics/a_test.go": go_file('func TestIt(t *testing.T) { panic("no") }'),
    "pkg/untested/a.go": "package p\n",
}
RESULTS = {
    ".::TestRoot": "passed",
    "pkg/cart::TestTotal": "failed",
    "pkg/cart::TestTotal[sub]": "failed",
    "pkg/cart::TestTotal[sub/case]": "failed",
    "pkg/cart::TestTotal[fine]": "passed",
    "pkg/cart::TestLater": "skipped",
    "pkg/cart::TestLast": "passed",
    "pkg/lacks": "absent",
    "pkg/imports": "absent",
    "pkg/broken": "failed",
    "pkg/panics": "failed",
    "pkg/panics::TestIt": "failed",
}


@pytest.mark.parametrize(
    "command",
    [
        "go test -failfast -timeout 5m ./...",
        "cd pkg && GOFLAGS=-failfast go test ../... -v",
        "go -C pkg test -tags test example.invalid/shop/... -args -test.short",
    ],
)
def test_every_result_is_read_and_the_chain_goes_on(checkout, command):
    run = checkout.write(SUITE).record(f"{command} && echo went on")
    assert (run.tests, run.runners, run.fault, run.code) == (RESULTS, {"go"}, "", 0)
    assert run.messages["pkg/cart::TestTotal"] == "cart_test.go:5: undefined: 3"
    assert "--- FAIL: TestTotal/sub/case" in run.output
    assert "undefined: Discount" in run.output
    assert ("chatter" in run.output) == (" -v" in command)
    assert run.output.endswith("went on\n")


def test_json_output_and_other_subcommands_are_as_without_foundry(checkout):
    run = checkout.write(SUITE).record("go test -json .")
    assert run.tests == {".::TestRoot": "passed"}
    assert json.loads(run.output.splitlines()[-1])["Action"] == "pass"
    run = checkout.record("go list -tags test . && go test -list Root . && go vet ./pkg/broken")
    assert (run.runners, run.code) == (set(), 1)
    assert run.output.startswith("example.invalid/shop\nTestRoot\n")


def test_results_are_never_cached(checkout):
    checkout.write(SUITE).run("go test -json .")
    assert "(cached)" in checkout.run("go test -json .").stdout
    checkout.record("go test .")
    assert "(cached)" not in checkout.record("go test .").output


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        (["pkg/cart::TestLast", "pkg/cart::TestGone"], ["pkg/cart::TestLast"]),
        ([".", "pkg/lacks::TestIt"], [".::TestRoot", "pkg/lacks"]),
        (["pkg/cart::TestTotal[fine]"], [test for test in RESULTS if "TestTotal" in test]),
        (["pkg/gone::TestIt"], []),
    ],
)
def test_only_runs_what_is_asked_for(checkout, only, expected):
    run = checkout.write(SUITE).record("go test ./...", only)
    assert (run.tests, run.fault, run.code) == ({test: RESULTS[test] for test in expected}, "", 0)


@pytest.mark.parametrize(
    ("package", "ending"), [("os", "os.Exit(0)"), ("syscall", "syscall.Exit(0)"), ("os", "os.Exit(3)")]
)
def test_an_early_exit_is_a_fault_and_a_crash_fails_the_package(checkout, package, ending):
    tests = f"func TestA(t *testing.T) {{}}\nfunc TestB(t *testing.T) {{ {ending} }}"
    run = checkout.write(MODULE | {"a_test.go": go_file(tests, package)}).record("go test")
    assert run.tests[".::TestA"] == "passed"
    if "3" in ending:
        assert (run.tests["."], run.tests[".::TestB"], run.fault, run.code) == ("failed", "failed", "", 0)
    else:
        assert run.fault.startswith("go did not finish: ")


def test_an_exit_code_that_the_results_do_not_explain_is_kept(checkout):
    run = checkout.write(SUITE).record("go test -count many ./...")
    assert (run.tests, run.code) == ({}, 2)


def test_only_the_outermost_runner_reports(checkout):
    nesting = """func TestIt(t *testing.T) {
        if exec.Command("go", "test", "./pkg/cart").Run() == nil { t.Fatal("the failure was hidden") }
    }"""
    run = checkout.write(SUITE | {"root_test.go": go_file(nesting, "os/exec")}).record("go test", ["."])
    assert (run.tests, run.fault) == ({".::TestIt": "passed"}, "")
