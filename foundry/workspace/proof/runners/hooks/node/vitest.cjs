// Reports vitest's results. A reporter named by a flag would replace those in the project's settings, so
// this hooks the `Vitest` class instead, which `vitest-loader.mjs` hands over.
"use strict";

const { register } = require("node:module");
const { pathToFileURL } = require("node:url");
const { claim } = require("./report.cjs");

module.exports = function hook() {
  globalThis[Symbol.for("foundry.vitest")] = ({ prototype }) => {
    const { start } = prototype;
    prototype.start = function (...options) {
      const report = claim("vitest");
      if (report) record(this, report);
      return start.apply(this, options);
    };
  };
  // Node 26 warns of `register`, but only that is safe beside other loaders on older versions.
  const { noDeprecation } = process;
  Reflect.set(process, "noDeprecation", true);
  register?.(pathToFileURL(`${__dirname}/vitest-loader.mjs`));
  Reflect.set(process, "noDeprecation", noDeprecation);
};

function record(vitest, report) {
  for (const { config } of [vitest, ...vitest.projects]) config.bail = 0;
  // With no test files, vitest ends before it would run any.
  report.complete = true;
  const { runFiles } = vitest;
  vitest.runFiles = async (files, ...options) => {
    report.complete = false;
    try {
      const wanted = files.filter((file) => report.wants(file.moduleId ?? file[1]));
      const outcome = await runFiles.call(vitest, wanted, ...options);
      for (const file of vitest.state.getFiles()) addSuite(report, file.filepath, file, []);
      for (const error of vitest.state.getUnhandledErrors()) {
        report.add("failed", error?.VITEST_TEST_PATH ?? vitest.config.root, [], error);
      }
      report.complete = true;
      return outcome;
    } catch (error) {
      report.stop(error);
      throw error;
    }
  };
}

/** `setupError` is that of an enclosing suite. vitest calls the tests that it kept from running skipped. */
function addSuite(report, unit, suite, scopes, setupError) {
  const error = suite.result?.errors?.[0];
  if (error) report.add("failed", unit, [], error);
  setupError ??= error;
  for (const task of suite.tasks) {
    const titles = [...scopes, task.name];
    const state = task.result?.state;
    if (task.tasks) addSuite(report, unit, task, titles, setupError);
    else if (state === "fail") report.add("failed", unit, titles, task.result.errors?.[0]);
    else if (state === "pass") report.add(task.fails ? "skipped" : "passed", unit, titles);
    else if (setupError && (state || task.mode === "run")) report.add("failed", unit, titles, setupError);
    else if (/skip|todo/.test(`${state} ${task.mode}`)) report.add("skipped", unit, titles);
    else report.stop(`${unit} ended before "${task.name}" did`);
  }
}
