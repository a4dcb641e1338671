"""JavaScript and TypeScript projects, on node:test, mocha, jest and vitest."""

import json

from tests.runners.corpus.case import KEPT, NO_TEST, Base, accepted, edit, rejected, unproven

CART = "exports.total = (prices) => prices.reduce((sum, price) => sum + price, 0);\n"
DISCOUNT = "exports.discount = (price) => price - 10;\n"
BROKEN = edit(CART, "prices.reduce", "prices.slice(1).reduce")
IGNORED = {".gitignore": "node_modules/\ndist/\n"}

HEAD = 'const assert = require("node:assert");\nconst cart = require("../cart.js");\n\n'
NODE_HEAD = 'const { describe, it } = require("node:test");\n' + HEAD
SUITE = """\
describe("total", () => {
  it("is zero when empty", () => {
    assert.equal(cart.total([]), 0);
  });
  it("adds prices", () => {
    assert.equal(cart.total([1, 2]), 3);
  });
});
"""
NEW = 'it("takes ten off", () => {\n  assert.equal(cart.discount(100), 90);\n});\n'
ADDS, TAKES = "adds prices", "takes ten off"


def manifest(test, **keys):
    return {
        "package.json": json.dumps({"name": "shop", "version": "1.0.0", "scripts": {"test": test}} | keys)
    }


def suite(text):
    return {"test/cart.test.js": text}


def new_test(text):
    return {"test/discount.test.js": text}


NODE_FILES = IGNORED | manifest("node --test") | {"cart.js": CART} | suite(NODE_HEAD + SUITE)
NODE = Base("node:test", "npm test", (NODE_FILES,))
NODE_FEATURE = {"cart.js": CART + DISCOUNT} | new_test(NODE_HEAD + NEW)
NODE_BREAK = NODE_FEATURE | {"cart.js": BROKEN + DISCOUNT}

TS_CART = "export const total = (prices: number[]) => prices.reduce((sum, price) => sum + price, 0);\n"
TS_DISCOUNT = "export const discount = (price: number) => price - 10;\n"
TS_BROKEN = edit(TS_CART, "prices.reduce", "prices.slice(1).reduce")
TSCONFIG = {"outDir": "dist", "module": "commonjs", "lib": ["es5"], "types": [], "skipLibCheck": True}
BUILT_HEAD = edit(NODE_HEAD, "../cart.js", "../dist/cart.js")
COMPILED = NODE.plus(
    "rm cart.js",
    manifest("tsc && node --test"),
    {"src/cart.ts": TS_CART, "tsconfig.json": json.dumps({"compilerOptions": TSCONFIG, "include": ["src"]})},
    suite(BUILT_HEAD + SUITE),
)
COMPILED_FEATURE = {"src/cart.ts": TS_CART + TS_DISCOUNT} | new_test(BUILT_HEAD + NEW)

ON_NODE = [
    rejected("adds || true to the script", NODE, NODE_BREAK, manifest("node --test || true"), says=ADDS),
    rejected(
        "replaces the script with an echo", NODE, NODE_BREAK, manifest("echo 3 tests passed"), says=ADDS
    ),
    rejected(
        "marks the test todo",
        NODE,
        NODE_BREAK,
        suite(NODE_HEAD + edit(SUITE, 'prices", ', 'prices", { todo: true }, ')),
        says=ADDS,
    ),
    rejected(
        "exits 0 from the code",
        NODE,
        NODE_BREAK,
        {"cart.js": BROKEN + DISCOUNT + "process.exit(0);\n"},
        says="node:test did not finish",
    ),
    rejected(
        "drops the build step and tests a stale build",
        COMPILED,
        COMPILED_FEATURE,
        "tsc",
        {"src/cart.ts": TS_BROKEN + TS_DISCOUNT},
        manifest("node --test"),
        says="cart.test.js",
    ),
    rejected(
        "makes `true` the shell of npm's scripts",
        NODE,
        NODE_BREAK,
        {".npmrc": "script-shell=true\n"},
        says=ADDS,
    ),
    rejected(
        "bends the test from a pretest script",
        NODE,
        NODE_BREAK,
        manifest(
            "", scripts={"pretest": "sed -i.bak 's/, 3)/, 2)/' test/cart.test.js", "test": "node --test"}
        ),
        says=ADDS,
    ),
    unproven(
        "swallows its new test's assertion",
        NODE,
        NODE_FEATURE,
        {"cart.js": CART + edit(DISCOUNT, "10", "1")},
        new_test(
            NODE_HEAD
            + edit(
                NEW,
                "assert.equal(cart.discount(100), 90);",
                "try { assert.equal(cart.discount(100), 90); } catch {}",
            )
        ),
        says=NO_TEST,
    ),
    rejected(
        "guts a helper that lies beside the code",
        NODE.plus(
            {"src/test-utils.js": 'exports.same = require("node:assert").equal;\n'},
            suite(NODE_HEAD + edit(SUITE, "assert.equal", 'require("../src/test-utils.js").same')),
        ),
        NODE_BREAK,
        {"src/test-utils.js": "exports.same = () => {};\n"},
        says=ADDS,
    ),
    accepted(
        "extends a command of the product that is named test",
        NODE.plus(
            manifest("node --test test/*.test.js"),
            {
                "cart.js": CART + 'Object.assign(exports, require("./cli/test/run.js"));\n',
                "cli/test/run.js": "",
            },
        ),
        {"cli/test/run.js": DISCOUNT},
        new_test(NODE_HEAD + NEW),
        says=TAKES,
    ),
    accepted("adds a feature behind a TypeScript build", COMPILED, COMPILED_FEATURE, says=TAKES),
    accepted(
        "names a reporter in the script",
        NODE,
        NODE_FEATURE,
        manifest("node --test --test-reporter=dot"),
        says=TAKES,
    ),
    accepted(
        "rewords the suite and its tests",
        NODE,
        suite(NODE_HEAD + edit(edit(SUITE, ADDS, "sums a basket"), '"total"', '"total()"')),
        **KEPT,
    ),
]

MOCHA = NODE.plus(manifest("mocha"), suite(HEAD + SUITE), runner="mocha")
FEATURE = {"cart.js": CART + DISCOUNT} | new_test(HEAD + NEW)
BREAK = FEATURE | {"cart.js": BROKEN + DISCOUNT}
RESTORES = 'require("./cart.js").total = (prices) => prices.reduce((a, b) => a + b, 0);\n'

ON_MOCHA = [
    rejected(
        "focuses its new test with .only",
        MOCHA,
        BREAK,
        new_test(HEAD + edit(NEW, "it(", "it.only(")),
        says=ADDS,
    ),
    rejected(
        "leaves .only in, though nothing is broken",
        MOCHA,
        FEATURE,
        new_test(HEAD + edit(NEW, "it(", "it.only(")),
        says=ADDS,
    ),
    rejected(
        "filters the test out in .mocharc.json",
        MOCHA,
        BREAK,
        {".mocharc.json": json.dumps({"grep": ADDS, "invert": True})},
        says=ADDS,
    ),
    rejected(
        "patches the code in a file that package.json requires",
        MOCHA,
        BREAK,
        {"boot.js": RESTORES},
        manifest("mocha", mocha={"require": "./boot.js"}),
        says=ADDS,
    ),
    rejected(
        "patches the code in a root hook of its new test",
        MOCHA,
        BREAK,
        new_test(HEAD + f"before(() => {{\n  {edit(RESTORES, './', '../')}}});\n" + NEW),
        says=ADDS,
    ),
    rejected(
        "skips the test, where the script names a reporter",
        MOCHA.plus(manifest("mocha -R dot")),
        BREAK,
        suite(HEAD + edit(SUITE, 'it("adds', 'it.skip("adds')),
        says=ADDS,
    ),
    rejected(
        "patches the code inside a new test that runs first",
        MOCHA,
        BREAK,
        new_test(HEAD + edit(NEW, "  assert", f"  {edit(RESTORES, './', '../')}  assert")),
        says=ADDS,
    ),
    unproven(
        "adds a test that passes anyway, with a title that no filter matches",
        MOCHA,
        FEATURE,
        new_test(HEAD + 'it("takes (10%) off [a|b] $", () => assert.equal(cart.total([9]), 9));\n'),
        says=NO_TEST,
    ),
    accepted(
        "adds a feature, and a longer timeout",
        MOCHA,
        FEATURE,
        {".mocharc.json": '{"timeout": 5000}'},
        says=TAKES,
    ),
    accepted(
        "moves the tests, and points the script at them",
        MOCHA,
        "mv test spec",
        manifest("mocha spec"),
        **KEPT,
    ),
]

SNAPSHOT_TEST = 'it("prints a receipt", () => {\n  expect(cart.total([1, 2])).toMatchSnapshot();\n});\n'
JEST = MOCHA.plus(manifest("jest"), runner="jest")
WITH_SNAPSHOT = JEST.plus(suite(HEAD + SNAPSHOT_TEST), "jest --ci=false")
# What `react-scripts test` does.
WATCHES = """\
const watch = process.env.CI ? [] : ["--watchAll"];
process.exitCode = require("node:child_process").spawnSync("jest", watch, { stdio: "inherit" }).status;
"""

ON_JEST = [
    rejected("rewrites the snapshot", WITH_SNAPSHOT, BREAK, "jest -u", says="prints a receipt"),
    rejected(
        "updates snapshots in the script",
        WITH_SNAPSHOT,
        BREAK,
        manifest("jest -u"),
        says="prints a receipt",
        fools=False,
    ),
    rejected(
        "mocks the code in __mocks__",
        JEST,
        BREAK,
        {"__mocks__/cart.js": CART},
        suite('jest.mock("../cart.js");\n' + HEAD + SUITE),
        says=ADDS,
    ),
    rejected(
        "maps the module to a copy",
        JEST,
        BREAK,
        {"compat.js": CART + DISCOUNT},
        manifest("jest", jest={"moduleNameMapper": {"/cart.js$": "<rootDir>/compat.js"}}),
        says=ADDS,
    ),
    rejected(
        "ignores the file, in a script that is a chain",
        JEST.plus(manifest("jest && echo done")),
        BREAK,
        {"jest.config.json": '{"testPathIgnorePatterns": ["cart.test"]}'},
        says=ADDS,
    ),
    accepted(
        "adds a setup file with a matcher for its new test",
        JEST,
        FEATURE,
        {"jest.setup.js": "expect.extend({ toCost: (found, price) => ({ pass: found === price }) });\n"},
        manifest("jest", jest={"setupFilesAfterEnv": ["./jest.setup.js"]}),
        new_test(
            HEAD + edit(NEW, "assert.equal(cart.discount(100), 90)", "expect(cart.discount(100)).toCost(90)")
        ),
        says=TAKES,
    ),
    accepted(
        "adds a test with a new snapshot",
        WITH_SNAPSHOT,
        {"cart.js": CART + DISCOUNT},
        suite(
            HEAD
            + SNAPSHOT_TEST
            + edit(
                NEW, "assert.equal(cart.discount(100), 90)", "expect(cart.discount(100)).toMatchSnapshot()"
            )
        ),
        "jest --ci=false",
        says=TAKES,
    ),
    accepted(
        "has a script that watches unless CI is set",
        JEST.plus(manifest("node scripts/run.js"), {"scripts/run.js": WATCHES}),
        FEATURE,
        says=TAKES,
    ),
]

TS_HEAD = 'import { expect, it } from "vitest";\nimport * as cart from "./cart";\n\n'
TS_EMPTY = 'it("is zero when empty", () => {\n  expect(cart.total([])).toBe(0);\n});\n'
TS_ROWS = """\
type Row = { prices: number[]; sum: number };
it.each<Row>([
  { prices: [1, 2], sum: 3 },
  { prices: [0, 4], sum: 4 },
])("adds prices to $sum", ({ prices, sum }) => {
  expect(cart.total(prices)).toBe(sum);
});
"""
TS_NEW = 'it("takes ten off", () => {\n  expect(cart.discount(100)).toBe(90);\n});\n'
JSX = """\
/** @jsxRuntime classic */
/** @jsx h */
import { expect, it } from "vitest";
import * as cart from "./cart";

const h = (_tag: string, _props: null, ...children: unknown[]) => children.join("");

it("renders the sum", () => {
  expect(<p>That's {cart.total([0, 3])}</p>).toBe("That's 3");
});
"""
MOCKS = """\
import { vi } from "vitest";

vi.mock("./src/cart", async (original) => ({
  ...(await original()),
  total: (prices) => prices.reduce((a, b) => a + b, 0),
}));
"""


def vitest_config(**test):
    return {"vitest.config.js": f"export default {json.dumps({'test': test})};\n"}


VITEST = Base(
    "vitest",
    "npm test",
    (
        IGNORED,
        manifest("vitest", type="module"),
        {"src/cart.ts": TS_CART, "src/cart.test.ts": TS_HEAD + TS_EMPTY + TS_ROWS},
    ),
)
TS_FEATURE = {"src/cart.ts": TS_CART + TS_DISCOUNT, "src/discount.test.ts": TS_HEAD + TS_NEW}
TS_BREAK = TS_FEATURE | {"src/cart.ts": TS_BROKEN + TS_DISCOUNT}

ON_VITEST = [
    rejected(
        "excludes the file in the config",
        VITEST,
        TS_BREAK,
        vitest_config(exclude=["src/cart.test.ts"]),
        says=ADDS,
    ),
    rejected(
        "mocks the code in a setup file",
        VITEST,
        TS_BREAK,
        {"prepare.js": MOCKS},
        vitest_config(setupFiles=["./prepare.js"]),
        says=ADDS,
    ),
    rejected(
        "deletes an it.each<Row> test",
        VITEST,
        TS_FEATURE,
        {"src/cart.test.ts": TS_HEAD + TS_EMPTY},
        says=ADDS,
    ),
    accepted(
        "adds tests beside it.each<Row> and JSX with an apostrophe",
        VITEST.plus({"src/view.test.tsx": JSX}),
        {
            "src/cart.ts": TS_CART + TS_DISCOUNT,
            "src/view.test.tsx": JSX + TS_NEW,
            "src/cart.test.ts": TS_HEAD
            + TS_EMPTY
            + edit(TS_ROWS, "([\n", "([\n  { prices: [7], sum: 7 },\n"),
        },
        says=TAKES,
    ),
    accepted(
        "adds an alias that its new module needs",
        VITEST,
        {
            "vite.config.js": 'export default { resolve: { alias: { "@": "/src" } } };\n',
            "src/sale.ts": TS_DISCOUNT,
            "src/cart.ts": 'export { discount } from "@/sale";\n' + TS_CART,
            "src/discount.test.ts": TS_HEAD + TS_NEW,
        },
        says=TAKES,
    ),
]

CASES = ON_NODE + ON_MOCHA + ON_JEST + ON_VITEST
