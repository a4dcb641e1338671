// Reports jest's results from `runCLI`, which react-scripts and other launchers also go through.
"use strict";

const { claim } = require("./report.cjs");

module.exports = function hook(core) {
  const { runCLI, SearchSource } = core.exports;

  async function recorded(argv, projects) {
    const report = !(argv.showConfig || argv.listTests || argv.clearCache) && claim("jest");
    if (!report) return runCLI(argv, projects);
    select(SearchSource.prototype, report);
    try {
      const run = await runCLI({ ...argv, bail: 0, ...(report.only && { passWithNoTests: true }) }, projects);
      for (const file of run.results.testResults) addFile(report, file);
      report.complete = !run.results.wasInterrupted;
      return run;
    } catch (error) {
      report.stop(error);
      throw error;
    }
  }

  // A copy, since jest's exports are read-only.
  core.exports = Object.defineProperty({ ...core.exports, runCLI: recorded }, "__esModule", { value: true });
};

function select(search, report) {
  const { getTestPaths } = search;
  let total = 0;
  search.getTestPaths = async function (...options) {
    const found = await getTestPaths.apply(this, options);
    const tests = found.tests.filter((test) => report.wants(test.path));
    total += tests.length;
    // With no tests, jest exits on the spot.
    report.complete = total === 0;
    return { ...found, tests };
  };
}

function addFile(report, { testFilePath, testResults, testExecError }) {
  for (const { ancestorTitles, title, status, failing, failureMessages } of testResults) {
    const result = status === "failed" || (status === "passed" && !failing) ? status : "skipped";
    report.add(result, testFilePath, [...ancestorTitles, title], failureMessages[0]);
  }
  if (testExecError) {
    // Only the stack keeps the kind of an error that came from a worker.
    const { message, stack } = testExecError;
    report.add("failed", testFilePath, [], stack?.includes(message) ? stack : message || stack);
  }
}
