// Reports node:test's results from inside the process of each test file. The parent, `node --test`, cannot
// tell a file that finished from one that called process.exit(0), and Node refuses some mixes of reporters.
"use strict";

const { Readable, Stream } = require("node:stream");
const { atExit, childrenTellAll, claim } = require("./report.cjs");

// How node:test words an error that comes after its test has ended.
const LATE_ERROR = /^(Error|Warning): .* asynchronous activity/;
const isChild = Boolean(process.env.NODE_TEST_CONTEXT && process.argv[1]);

module.exports = function hook() {
  const isolated = !/test-isolation[= ]none/.test(process.execArgv.join(" "));
  if (process.execArgv.includes("--test") && isolated) return atExit(childrenTellAll);

  let run = isChild ? begin() : undefined;
  if (run && !run.report.wants(run.file)) {
    run.isEnded = run.isLeftOut = true;
    process.exit(0);
  }
  // Events go through a stream that node:test keeps to itself.
  Readable.prototype.emit = function (type, data) {
    if (typeof type === "string" && type.startsWith("test:") && this.constructor.name === "TestsStream") {
      run ??= begin();
      if (run && (run.stream ??= this) === this) run.hear(type, data);
    }
    return Stream.prototype.emit.apply(this, arguments);
  };
};

function begin() {
  // A child keeps its exit code, from which the parent words its output.
  const report = claim("node:test", (_, code) => run.close(code) && !isChild);
  const run = report && new Run(report);
  return run;
}

class Run {
  file = process.argv[1];
  titles = [];
  isEnded = false;

  constructor(report) {
    this.report = report;
    if (isChild) this.file = require("node:fs").realpathSync(this.file);
    process.on("uncaughtExceptionMonitor", (error) => (this.uncaught = error));
    process.on("beforeExit", () => (this.isEnded = true));
  }

  hear(type, data) {
    if (type === "test:start") {
      this.titles.splice(data.nesting, Infinity, data.name);
      if (!isChild && data.nesting === 0) this.file = data.file?.replace(/^file:\/\//, "") ?? this.file;
    } else if (type === "test:pass" || type === "test:fail") {
      this.add(type === "test:pass" ? "passed" : "failed", data);
    } else if (type === "test:plan" && data.nesting === 0) {
      this.isEnded = true;
    } else if (type === "test:diagnostic" && LATE_ERROR.test(data.message)) {
      this.report.add("failed", this.file, [], this.uncaught ?? data.message);
    }
  }

  add(result, { name, nesting, skip, todo, details }) {
    const { error, type } = details;
    const isInherited = error?.failureType === "subtestsFailed";
    if (error && !isInherited) this.error = error.cause ?? error;
    if ([skip, todo].some((reason) => reason !== undefined && reason !== false)) result = "skipped";
    if (type !== "suite" && name !== this.file) {
      this.report.add(result, this.file, [...this.titles.slice(0, nesting), name], error && this.error);
    } else if (result === "failed" && !isInherited) {
      this.report.add(result, this.file, [], this.error);
    }
  }

  close(code) {
    const { report, file } = this;
    const isScript = !process.moduleLoadList.includes("NativeModule internal/test_runner/harness");
    const crashed = code !== 0 && !this.isEnded && "uncaught" in this;
    report.complete = this.isEnded || isScript || crashed;
    if (report.complete && code !== 0 && (crashed || !report.failed)) {
      report.add("failed", file, [], this.uncaught ?? `It exited with code ${code}.`);
    } else if (isScript && !this.isLeftOut && /[._-]test\.\w+$|\/test(-[^/]*)?\.\w+$/.test(file)) {
      // A plain script passes by its exit code. Other files in a test folder are taken for helpers.
      report.add("passed", file);
    }
    return report.close();
  }
}
