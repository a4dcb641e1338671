"""Per-test results from real runs of `cargo test`."""

import subprocess

import pytest

from tests.workspace.test_forms import LIB, NEW_DOC, NEW_TEST, as_saved, forms


def manifest(name, edition="2021"):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "{edition}"\n'


def crate(tests):
    return {"Cargo.toml": manifest("shop") + "[lib]\ndoctest = false\n", "src/lib.rs": tests}


LIBRARY = """
/// ```
/// assert_eq!(the_cart::total(), 1);
/// ```
/// ```compile_fail
/// the_cart::discount();
/// ```
/// ```
/// assert_eq!(the_cart::total(), 2);
/// ```
pub fn total() -> u8 { 1 }

#[cfg(test)]
mod tests {
    #[test] fn fails() { println!("running 1 test\\ntest fake ... ok"); assert_eq!(1, 2, "wrong"); }
    #[test] #[ignore = "later"] fn ignored() {}
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] fn passes() { println!("chatter"); }
}
"""
SUITE = {
    "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n',
    "crates/cart/Cargo.toml": manifest("the-cart", "2024"),
    "crates/cart/src/lib.rs": LIBRARY,
    "crates/cart/src/main.rs": "fn main() {}",
    "crates/cart/tests/crash.rs": "#[test] fn aborts() { std::process::abort() }",
    "crates/till/Cargo.toml": manifest("till"),
    "crates/till/src/main.rs": "fn main() {}\n#[test] fn opens() {}",
}
RESULTS = {
    "crates/cart/src/lib.rs::tests::fails": "failed",
    "crates/cart/src/lib.rs::tests::ignored": "skipped",
    "crates/cart/src/lib.rs::tests::panics": "passed",
    "crates/cart/src/lib.rs::tests::passes": "passed",
    "crates/cart/src/lib.rs::total[doc]": "passed",
    "crates/cart/src/lib.rs::total[doc][#2]": "passed",
    "crates/cart/src/lib.rs::total[doc][#3]": "failed",
    "crates/cart/tests/crash.rs": "failed",
    "crates/till/src/main.rs::opens": "passed",
}


def test_every_result_is_read_and_the_chain_goes_on(checkout):
    checkout.write(SUITE)
    for command in (
        "cargo test",
        "cd crates/till && cargo -q test --workspace --message-format short -- --nocapture --test-threads 1",
        "cargo --color always test -v --no-fail-fast",
    ):
        run = checkout.record(f"{command} && echo went on")
        assert (run.tests, run.runners, run.fault, run.code) == (RESULTS, {"cargo"}, "", 0)
        assert "failed: wrong left: 1 right: 2" in run.messages["crates/cart/src/lib.rs::tests::fails"]
        assert ("chatter" in run.output) == ("--nocapture" in command)
        assert '"reason"' not in run.output
        assert run.output.endswith("went on\n")


def test_only_runs_what_is_asked_for(checkout):
    checkout.write(SUITE)
    for only, expected in (
        (["crates/cart/src/lib.rs::tests::fails", "src/gone.rs::it"], "::fails"),
        (["crates/cart/src/lib.rs::total[doc][#3]"], "[doc]"),
        (["tests/test_cart.py::test_total"], "nothing"),
    ):
        run = checkout.record("cargo test", only)
        assert run.tests == {test: result for test, result in RESULTS.items() if expected in test}
        assert (run.fault, run.code) == ("", 0)


@pytest.mark.parametrize(("body", "result"), [("shop::discount();", "absent"), ('let _: u8 = "";', "failed")])
def test_a_compile_error_fails_its_target_and_keeps_the_exit_code(checkout, body, result):
    checkout.write(crate("") | {"tests/new.rs": f"#[test] fn it() {{ {body} }}"})
    for only, code in ((None, 101), (["tests/new.rs::it"], 0)):
        run = checkout.record("cargo test", only)
        assert (run.tests, run.fault, run.code) == ({"tests/new.rs": result}, "", code)
        assert "error[E0" in run.output


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("std::process::exit(0)", "exited before their summary"),
        (r'std::io::Write::write_all(&mut std::io::stdout(), b"\ntest c ... ignored\n").unwrap()', "summary"),
    ],
)
def test_an_early_exit_or_a_wrong_count_is_a_fault(checkout, body, cause):
    checkout.write(crate(f"#[test] fn a() {{}}\n#[test] fn b() {{ {body} }}"))
    run = checkout.record("cargo test -- --test-threads=1")
    assert run.fault.startswith("cargo did not finish: ")
    assert cause in run.fault
    assert run.tests["src/lib.rs::a"] == "passed"


def test_only_the_outermost_runner_reports(checkout):
    nesting = """#[test] fn nests() {
        let status = std::process::Command::new("cargo").arg("test").current_dir("inner").status();
        assert_eq!(status.unwrap().code(), Some(101));
    }"""
    inner = {f"inner/{name}": text for name, text in crate("#[test] fn fails() { panic!() }").items()}
    checkout.write(crate(nesting) | inner)
    for threads in (1, 2):
        run = checkout.record(f"cargo test -- --test-threads={threads}")
        assert (run.tests, run.fault, run.code) == ({"src/lib.rs::nests": "passed"}, "", 0)


def test_a_target_without_a_harness_is_judged_by_its_exit_code(checkout):
    files = crate("") | {"tests/good.rs": "fn main() {}", "tests/bad.rs": "fn main() { panic!() }"}
    files["Cargo.toml"] += "".join(
        f'[[test]]\nname = "{name}"\nharness = false\n' for name in ("good", "bad")
    )
    run = checkout.write(files).record("cargo test")
    assert (run.tests, run.fault, run.code) == ({"tests/bad.rs": "failed"}, "", 0)


def test_other_subcommands_are_left_alone(checkout):
    run = checkout.write(crate("")).record("cargo test --no-run && cargo check --profile test")
    assert (run.runners, run.code) == (set(), 0)


@as_saved
def test_grafted_rust_compiles_and_fails_on_the_base(tmp_path, saved, toolchains):
    new = (
        "//! ```\n//! f();\n//! ```\n"
        + LIB.replace("{ 1 }", "{ 2 }").replace("pub fn rate", NEW_DOC)
        + NEW_TEST
    )
    (tmp_path / "lib.rs").write_bytes(
        forms({"lib.rs": LIB}, {"lib.rs": new}, saved=saved).new_tests["lib.rs"]
    )
    subprocess.run(["rustc", "--test", "lib.rs"], cwd=tmp_path, check=True)
    assert "1 passed; 1 failed" in subprocess.run([tmp_path / "lib"], capture_output=True, text=True).stdout
