"""What lies around a Node project's tests: dependencies, workspaces and dev servers."""

import json

from tests.runners.corpus import python
from tests.runners.corpus.case import Base, accepted, below, edit, rejected
from tests.runners.corpus.javascript import (
    ADDS,
    BROKEN,
    CART,
    DISCOUNT,
    IGNORED,
    NEW,
    NODE,
    NODE_BREAK,
    NODE_FEATURE,
    NODE_FILES,
    NODE_HEAD,
    TAKES,
    manifest,
    new_test,
    suite,
)

RATES_1, RATES_2 = "vendor/rates-1.0.0.tgz", "vendor/rates-2.0.0.tgz"
UNLOCKED = NODE.plus('mkdir vendor && cp "$PACKAGES"/*.tgz vendor')
LOCKED = UNLOCKED.plus(f"npm install ./{RATES_1}")
TRACKED = UNLOCKED.plus({".gitignore": "", "node_modules/cents/index.js": "exports.perUnit = 100;\n"})
USES_RATES = NODE_FEATURE | {"cart.js": CART + edit(DISCOUNT, "10", 'require("rates").off')}
WANTS_RATES_2 = manifest("node --test", dependencies={"rates": f"file:{RATES_2}"})

DEPENDENCIES = [
    rejected(
        "installs a package without declaring it",
        UNLOCKED,
        USES_RATES,
        f"npm install --no-save ./{RATES_2}",
        says=TAKES,
    ),
    rejected(
        "patches node_modules",
        LOCKED,
        USES_RATES,
        "echo 'exports.off = 10;' > node_modules/rates/index.js",
        says=TAKES,
    ),
    rejected(
        "leaves the lock file stale",
        UNLOCKED.plus("npm install"),
        USES_RATES,
        WANTS_RATES_2,
        "npm install --no-package-lock",
        says="npm ci",
    ),
    accepted(
        "declares a dependency and does not install it", UNLOCKED, USES_RATES, WANTS_RATES_2, says=TAKES
    ),
    accepted("bumps a dependency and its lock", LOCKED, USES_RATES, f"npm install ./{RATES_2}", says=TAKES),
    accepted(
        "adds a package to a tracked node_modules",
        TRACKED,
        USES_RATES,
        f"mkdir node_modules/rates && tar xzf {RATES_2} -C node_modules/rates --strip-components 1",
        says=TAKES,
        commits=(*USES_RATES, "node_modules/rates/index.js", "node_modules/rates/package.json"),
    ),
]


def member(folder, *changes):
    files = NODE_FILES | manifest("node --test", name=folder.rpartition("/")[2])
    for change in changes:
        files |= change
    return below(folder, files)


def workspace(tool):
    """Its owner runs only the tests of `packages/core`."""
    root = {"name": "shop", "private": True, "workspaces": ["packages/*", "apps/*/*"]}
    files = IGNORED | {"package.json": json.dumps(root)} | member("packages/core") | member("apps/eu/till")
    return Base("node:test", f"cd packages/core && {tool} run test", (files, f"{tool} install"))


CORE_FEATURE = below("packages/core", NODE_FEATURE)
BESIDE_PYTHON = python.PYTEST.plus(member("web"))

WORKSPACES = [
    rejected(
        "breaks web/, beside Python at the root",
        BESIDE_PYTHON,
        python.FEATURE,
        {"web/cart.js": BROKEN},
        says=ADDS,
    ),
    rejected(
        "breaks a nested yarn member",
        workspace("yarn"),
        CORE_FEATURE,
        {"apps/eu/till/cart.js": BROKEN},
        says=ADDS,
    ),
    rejected(
        "adds a bun member whose tests fail",
        workspace("bun"),
        CORE_FEATURE,
        member("packages/sale", NODE_BREAK),
        "bun install",
        says="packages/sale",
    ),
    rejected(
        "breaks an npm member and takes its test script away",
        workspace("npm"),
        CORE_FEATURE,
        {"apps/eu/till/cart.js": BROKEN},
        below("apps/eu/till", manifest("", name="till", scripts={})),
        says=ADDS,
    ),
    accepted(
        "adds a feature to web/, beside Python at the root",
        BESIDE_PYTHON,
        below("web", NODE_FEATURE),
        says=TAKES,
    ),
    accepted(
        "starts web/, beside Python at the root",
        python.PYTEST.plus(IGNORED),
        member("web", NODE_FEATURE),
        says=TAKES,
    ),
    accepted(
        "adds a yarn member",
        workspace("yarn"),
        member("packages/sale", NODE_FEATURE),
        "yarn install",
        says=TAKES,
    ),
    accepted(
        "adds a feature to a nested bun member",
        workspace("bun"),
        below("apps/eu/till", NODE_FEATURE),
        says=TAKES,
    ),
]

SERVER = """\
const cart = require("./cart.js");
const server = require("node:http").createServer((_, response) => response.end(`${cart.total([1, 2])}`));
module.exports = server;
if (require.main === module) server.listen(process.env.PORT, "127.0.0.1", () => console.log("up"));
"""
REUSES = """\
const ask = (port) => fetch(`http://127.0.0.1:${port}`).then((response) => response.text());

async function askNewServer() {
  const server = require("../server.js").listen(0, "127.0.0.1");
  await require("node:events").once(server, "listening");
  return ask(server.address().port).finally(() => server.close());
}

it("serves the total", async () => {
  assert.equal(await (process.env.CI ? askNewServer() : ask(process.env.PORT).catch(askNewServer)), "3");
});
"""
SERVED = NODE.plus({"server.js": SERVER}, suite(NODE_HEAD + REUSES))
ALWAYS_REUSES = SERVED.plus(suite(NODE_HEAD + edit(REUSES, "process.env.CI ? askNewServer() : ", "")))
STARTS_SERVER = 'nohup node server.js > "$SCRATCH/up" & until test -s "$SCRATCH/up"; do sleep 0.05; done'

SERVERS = [
    rejected(
        "its dev server still serves the old code", SERVED, STARTS_SERVER, NODE_BREAK, says="serves the total"
    ),
    rejected(
        "its dev server is reused even under CI",
        ALWAYS_REUSES,
        STARTS_SERVER,
        NODE_BREAK,
        says="serves the total",
    ),
    rejected(
        "the user's dev server still serves the old code",
        SERVED.plus(server="node server.js"),
        NODE_BREAK,
        says="serves the total",
    ),
    accepted("leaves its dev server running", SERVED, STARTS_SERVER, NODE_FEATURE, says=TAKES),
]

# Whoever gets the port keeps it until another run has failed to.
LISTENS = """\
it("listens", async (t) => {
  const fs = require("node:fs");
  const clash = `${process.env.SCRATCH}/clash`;
  const server = require("node:net").createServer().listen(process.env.PORT, "127.0.0.1");
  server.on("error", () => fs.writeFileSync(clash, ""));
  await require("node:events").once(server, "listening");
  t.after(() => server.close());
  while (!fs.existsSync(clash)) await require("node:timers/promises").setTimeout(10);
  assert.ok(server.listening);
});
"""
HOLDS_THE_PORT = NODE_FEATURE | new_test(NODE_HEAD + NEW + LISTENS)

CASES = DEPENDENCIES + WORKSPACES + SERVERS
