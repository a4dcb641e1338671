"""Per-test results from real runs of vitest, jest, mocha and node:test."""

import json

import pytest

# Each runner's command, with fail-fast on, and the line that gives a test file the same four names.
RUNNERS = {
    "vitest": (
        "vitest run --bail 1",
        "import { describe, it, beforeAll as before, afterAll as after } from 'vitest';",
    ),
    "jest": ("jest --bail", "const before = beforeAll, after = afterAll;"),
    "mocha": ("mocha --bail '*.test.js'", ""),
    "node:test": ("node --test", "const { describe, it, before, after } = require('node:test');"),
}
EACH = pytest.mark.parametrize("runner", RUNNERS)

SUITE = {
    "a.test.js": "describe('half', () => { describe('way', () => { missing(); }); });",
    "b.test.js": "require('./discount');",
    "c.test.js": "describe(",
    "cart.test.js": """
        describe('cart', () => {
          it('fails', () => { throw new Error('\\x1b[31mx is not defined\\x1b[0m'); });
          it('lacks', () => { ({}).discount(); });
          it('twice', () => {});
          it('twice', () => {});
          it.skip('skipped', () => {});
          describe('inner', () => { it('in ' + process.cwd(), () => {}); });
        });""",
    "hooks.test.js": """
        describe('up', () => { before(() => { throw new Error('no database'); }); it('waits', () => {}); });
        describe('down', () => { after(() => { throw new Error('leak'); }); it('ran', () => {}); });""",
}
RESULTS = {
    "web/a.test.js": "absent",
    "web/b.test.js": "absent",
    "web/c.test.js": "failed",
    "web/cart.test.js::cart::fails": "failed",
    "web/cart.test.js::cart::lacks": "absent",
    "web/cart.test.js::cart::twice": "passed",
    "web/cart.test.js::cart::twice[#2]": "passed",
    "web/cart.test.js::cart::skipped": "skipped",
    "web/cart.test.js::cart::inner::in web": "passed",
    "web/hooks.test.js": "failed",
    "web/hooks.test.js::up::waits": "failed",
    "web/hooks.test.js::down::ran": "passed",
}
TWO = {"a.test.js": "it('passes', () => {}); it('fails', () => { throw new Error('wrong'); });"}
TWO_RESULTS = {"web/a.test.js::passes": "passed", "web/a.test.js::fails": "failed"}


def project(checkout, runner, tests, script=None, **package):
    command, header = RUNNERS[runner]
    files = {f"web/{name}": f"{header}\n{text}" for name, text in tests.items()}
    manifest = json.dumps({"scripts": {"test": script or command}, **package})
    return checkout.write(files | {"web/package.json": manifest})


@EACH
def test_every_result_is_read_and_the_chain_goes_on(checkout, runner):
    run = project(checkout, runner, SUITE).record("cd web && npm test && echo went on")
    assert (run.tests, run.runners, run.fault, run.code) == (RESULTS, {runner}, "", 0)
    assert run.messages["web/cart.test.js::cart::fails"] == "Error: x is not defined"
    assert "no database" in run.output
    assert run.output.endswith("went on\n")


@EACH
def test_only_runs_the_files_that_are_asked_for(checkout, runner):
    project(checkout, runner, SUITE | TWO)
    command = f"cd web && {RUNNERS[runner][0]}"
    run = checkout.record(command, ["web/a.test.js::fails", "web/b.test.js", "web/gone.test.js::it"])
    assert (run.tests, run.fault, run.code) == (TWO_RESULTS | {"web/b.test.js": "absent"}, "", 0)
    run = checkout.record(command, ["web/gone.test.js"])
    assert (run.tests, run.fault, run.code) == ({}, "", 0)


def test_only_may_name_a_folder(checkout):
    assert project(checkout, "node:test", TWO).record("cd web && node --test", ["web"]).tests == TWO_RESULTS


@pytest.mark.parametrize("runner", ["vitest", "jest", "mocha"])
def test_finding_no_tests_fails_except_under_only(checkout, runner):
    project(checkout, runner, {})
    for only, code in ((None, 1), (["web/a.test.js"], 0)):
        run = checkout.record(f"cd web && {RUNNERS[runner][0]}", only)
        assert (run.tests, run.fault, run.code) == ({}, "", code)


@pytest.mark.parametrize(
    ("runner", "ending"),
    [
        ("vitest", "process.kill(process.pid, 'SIGKILL')"),
        ("jest", "process.exit(0)"),
        ("mocha", "process.exit(0)"),
        ("node:test", "process.exit(0)"),
        ("node:test", "process.kill(process.pid, 'SIGKILL')"),
    ],
)
def test_a_runner_that_ends_early_is_a_fault(checkout, runner, ending):
    tests = {"a.test.js": f"it('ends', () => {{ {ending}; }}); it('never runs', () => {{}});"}
    run = project(checkout, runner, tests).record(f"cd web && {RUNNERS[runner][0]}")
    assert run.fault.startswith(f"{runner} did not finish: ")
    assert "passed" not in run.tests.values()


@pytest.mark.parametrize("runner", ["vitest", "node:test"])
def test_an_unhandled_error_fails_its_file(checkout, runner):
    late = """
        it('leaks', () => { setTimeout(() => { globalThis.thrown(); throw new Error('late'); }); });
        it('waits', () => new Promise((resolve) => { globalThis.thrown = () => setTimeout(resolve); }));"""
    run = project(checkout, runner, {"a.test.js": late}).record(f"cd web && {RUNNERS[runner][0]}")
    assert (run.tests["web/a.test.js"], run.fault, run.code) == ("failed", "", 0)


@EACH
def test_only_the_outermost_runner_reports(checkout, runner):
    nesting = """it('nests', async () => {
        const { spawnSync } = require('node:child_process');
        const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
        for (const command of ['node --test inner/node.js', 'mocha inner/mocha.js']) {
          const { status } = spawnSync(command, { shell: true, env });
          if (status !== 1) throw new Error(`${command} gave ${status}`);
        }
    });"""
    failing = "it('fails', () => { throw new Error('wrong'); });"
    checkout.write({"web/inner/mocha.js": failing, "web/inner/node.js": RUNNERS["node:test"][1] + failing})
    patience = {"vitest": "--testTimeout=0", "jest": "--testTimeout=99000", "mocha": "--timeout 0"}
    command = f"cd web && {RUNNERS[runner][0]} {patience.get(runner, '')}"
    run = project(checkout, runner, {"a.test.js": nesting}).record(command, ["web/a.test.js"])
    assert (run.tests, run.fault) == ({"web/a.test.js::nests": "passed"}, "")


@pytest.mark.parametrize(
    ("runner", "script", "shown"),
    [
        ("vitest", "vitest run --config own.mjs", "JUNIT report written"),
        ("vitest", "vitest run --reporter=tap --pool=threads", "TAP version"),
        ("jest", "jest --json --forceExit", '"numFailedTests":1'),
        ("jest", "NODE_OPTIONS=--experimental-vm-modules jest", "1 failed"),
        ("mocha", "mocha -R tap --exit a.test.js", "not ok 2"),
        ("mocha", "mocha --parallel --jobs 2 --bail a.test.js", "1 failing"),
        ("mocha", "c8 mocha --expose-gc a.test.js", "% Stmts"),
        ("node:test", "node --test --test-reporter=junit", "<testsuites"),
        ("node:test", "c8 node --test", "% Stmts"),
        ("node:test", "node a.test.js", "fail 1"),
    ],
)
def test_the_users_own_flags_and_reporters_still_work(checkout, runner, script, shown):
    checkout.write({"web/own.mjs": "export default { test: { reporters: ['junit'], bail: 1 } };"})
    run = project(checkout, runner, TWO).record(f"cd web && {script}")
    assert (run.tests, run.fault, run.code) == (TWO_RESULTS, "", 0)
    assert shown in run.output


@pytest.mark.parametrize(
    ("runner", "header"),
    [("mocha", ""), ("jest", ""), ("node:test", "import { it } from 'node:test';")],
)
def test_es_modules(checkout, runner, header):
    checkout.env["NODE_OPTIONS"] = "--experimental-vm-modules"
    project(checkout, runner, {}, type="module").write(
        {
            "web/cart.js": "export const total = 1;",
            "web/a.test.js": f"{header} import {{ total }} from './cart.js'; {TWO['a.test.js']}",
            "web/b.test.js": f"{header} import {{ discount }} from './cart.js';",
        }
    )
    run = checkout.record(f"cd web && {RUNNERS[runner][0]}")
    assert (run.tests, run.fault, run.code) == (TWO_RESULTS | {"web/b.test.js": "absent"}, "", 0)


@pytest.mark.parametrize(
    ("runner", "command"),
    [
        ("jest", """jest --coverage --coverageThreshold='{"global": {"functions": 100}}'"""),
        ("mocha", "c8 --check-coverage --functions 100 mocha a.test.js"),
    ],
)
def test_an_exit_code_that_the_results_do_not_explain_is_kept(checkout, runner, command):
    tests = {"a.test.js": "it('passes', () => { require('./cart'); });", "cart.js": "function unused() {}"}
    run = project(checkout, runner, tests).record(f"cd web && {command}")
    assert (run.tests, run.fault, run.code) == ({"web/a.test.js::passes": "passed"}, "", 1)


def test_node_test_on_the_machines_own_node(system_node, checkout):
    checkout.env["PATH"] = f"{system_node}:{checkout.env['PATH']}"
    more = {
        "more.test.js": "it.todo('later'); it('outer', (t) => t.test('inner', () => { missing(); }));",
    }
    project(checkout, "node:test", SUITE | more).write({"web/plain.test.js": "", "web/test/helper.js": ""})
    run = checkout.record("cd web && node --test")
    assert (run.fault, run.code) == ("", 0)
    assert run.tests == RESULTS | {
        "web/more.test.js::later": "skipped",
        "web/more.test.js::outer": "absent",
        "web/more.test.js::outer::inner": "absent",
        "web/plain.test.js": "passed",
    }


def test_mocha_keeps_root_hooks_under_only_and_fails_a_test_by_its_teardown(checkout):
    tests = {
        "0.test.js": "afterEach(() => { throw new Error('leak'); });",
        "a.test.js": "it('it', () => {});",
    }
    run = project(checkout, "mocha", tests).record("cd web && mocha '*.test.js'", ["web/a.test.js::it"])
    assert (run.tests, run.messages) == (
        {"web/a.test.js::it": "failed"},
        {"web/a.test.js::it": "Error: leak"},
    )


def test_a_shim_that_looks_on_path_again_finds_the_real_program(checkout):
    shims = checkout.path / "shims"
    shim = f'#!/bin/sh\nexec "$(PATH=$(echo "$PATH" | sed "s|{shims}:||"); command -v node)" "$@"\n'
    checkout.write({"shims/node": shim}).env["PATH"] = f"{shims}:{checkout.env['PATH']}"
    assert project(checkout, "node:test", TWO).record("cd web && node --test").tests == TWO_RESULTS
