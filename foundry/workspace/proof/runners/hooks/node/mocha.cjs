// Reports mocha's results by listening to its runner, beside whatever reporter the project chose.
"use strict";

const { resolve } = require("node:path");
const { claim } = require("./report.cjs");

module.exports = function hook({ exports: { prototype } }) {
  const { ui } = prototype;
  // The constructor calls this, so the launcher that only starts another Node does not.
  prototype.ui = function (...options) {
    const report = claim("mocha");
    if (report) {
      // With no test files, mocha exits before it would load any.
      report.complete = true;
      loadEach(this, report);
      record(this, report);
    }
    return ui.apply(this, options);
  };
};

/** mocha itself gives up at the first file that does not load. */
function loadEach(mocha, report) {
  const { loadFilesAsync } = mocha;
  mocha.loadFilesAsync = async (...options) => {
    report.complete = false;
    const { files } = mocha;
    for (const file of files) {
      mocha.files = [file];
      try {
        await loadFilesAsync.apply(mocha, options);
      } catch (error) {
        console.error(`${file} did not load:`, error);
        if (report.wants(resolve(file))) report.add("failed", resolve(file), [], error);
        keep(mocha.suite, (unit) => unit !== resolve(file));
        // A fresh interface, or the next file would land inside a `describe` that threw.
        mocha.suite.setMaxListeners(0);
        mocha.ui(mocha.options.ui);
      }
    }
    mocha.files = files;
  };
}

function keep(root, isWanted) {
  root.suites = root.suites.filter(({ file }) => !file || isWanted(file));
  root.tests = root.tests.filter(({ file }) => !file || isWanted(file));
}

function neverBail(suite) {
  suite.bail(false);
  suite.suites.forEach(neverBail);
}

function record(mocha, report) {
  const { run } = mocha;
  mocha.run = (done) => {
    report.complete = false;
    mocha.options.bail = false;
    neverBail(mocha.suite);
    // Files are all loaded first where that is possible, since any of them may hold root hooks.
    keep(mocha.suite, (unit) => report.wants(unit));
    if (mocha.options.parallel) mocha.files = mocha.files.filter((file) => report.wants(resolve(file)));
    const runner = run.call(mocha, done);
    listen(runner, report);
    return runner;
  };
}

function listen(runner, report) {
  const seen = new WeakSet();
  // The latest result is held back, since an `afterEach` may yet fail it.
  let latest;
  const flush = () => {
    if (latest) report.add(latest.result, latest.test.file, latest.test.titlePath(), latest.error);
    latest = undefined;
  };
  const add = (result, test, error) => {
    if (latest?.test !== test) flush();
    if (latest?.result !== "failed") latest = { result, test, error };
    seen.add(test);
  };

  runner.on("test", flush);
  runner.on("pass", (test) => add("passed", test));
  runner.on("pending", (test) => add("skipped", test));
  runner.on("fail", (failed, error) => {
    const isAround = /^"(before|after each)/.test(failed.title) && failed.parent?.eachTest;
    if (failed.type === "test" && (!seen.has(failed) || latest?.test === failed)) {
      add("failed", failed, error);
    } else if (failed.type === "hook" && isAround) {
      if (failed.title.startsWith('"after') && latest) add("failed", latest.test, error);
      // mocha abandons the rest of the suite.
      failed.parent.eachTest((test) => {
        if (!seen.has(test)) add(test.isPending() ? "skipped" : "failed", test, error);
      });
    } else {
      report.add("failed", failed.file ?? error?.file ?? process.cwd(), [], error);
    }
  });
  runner.on("end", () => {
    flush();
    if (runner._abort) report.stop("it gave up after an error outside any test");
    report.complete = true;
  });
}
