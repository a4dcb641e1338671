// The writing of one runner's report. Foundry's `readers.py` gives the format.
"use strict";

// Taken now, since tests may replace them.
const { openSync, readFileSync, readdirSync, writeSync } = require("node:fs");
const { dirname } = require("node:path");
const { stringify } = JSON;

const folder = process.env.FOUNDRY_RESULTS;

/** The files to run, or null for all. Tests are not picked by name: each runner spells that differently. */
function readOnly() {
  return JSON.parse(readFileSync(`${folder}/only.json`, "utf8"));
}

/** `decide` gets the exit code after every other listener, and says whether to exit 0 instead. */
function atExit(decide) {
  const { emit, reallyExit } = process;
  let forgiven;
  const isForgiven = (code) => (forgiven ??= decide(Number(code ?? 0)));
  process.emit = function (event, ...details) {
    const heard = emit.call(this, event, ...details);
    if (event === "exit" && isForgiven(process.exitCode ?? details[0])) process.exitCode = 0;
    return heard;
  };
  process.reallyExit = (code) => reallyExit.call(process, isForgiven(code) ? 0 : code);
}

class Report {
  only = readOnly();
  count = 0;
  failed = false;
  // Whether the runner may exit now with nothing left unreported.
  complete = false;
  stopped = false;

  constructor(runner) {
    this.file = openSync(`${folder}/reports/${Date.now()}000000-${process.pid}-of-${process.ppid}`, "a");
    this.write("began", runner);
  }

  write(...line) {
    writeSync(this.file, `${stringify(line)}\n`);
  }

  /** A failure that belongs to no file is filed under a folder, which then stands for all that it holds. */
  wants(unit) {
    const parent = dirname(unit);
    return !this.only || unit in this.only || (parent !== unit && this.wants(parent));
  }

  add(result, unit, titles = [], error = "") {
    this.write(result, unit, titles.map((title) => title || "(unnamed)").join("::"), describe(error));
    this.count += 1;
    this.failed ||= result === "failed";
  }

  stop(error) {
    this.write("stopped", describe(error));
    this.stopped = true;
  }

  /** Says whether the runner should exit 0, whatever its own verdict. */
  close() {
    if (!this.complete || this.stopped) return false;
    this.write("finished", this.count);
    return this.failed || this.only !== null;
  }
}

function describe(error) {
  const text = error?.message ? `${error.name ?? "Error"}: ${error.message}` : String(error?.stack ?? error);
  return text.split(/\n\s+at /, 1)[0].slice(0, 2000);
}

/** Gives a report to the outermost runner only: what that starts no longer finds the variable. */
function claim(runner, close = (report) => report.close()) {
  if (!process.env.FOUNDRY_RESULTS || process.env.FOUNDRY_RESULTS !== folder) return null;
  delete process.env.FOUNDRY_RESULTS;
  const report = new Report(runner);
  atExit((code) => close(report, code));
  return report;
}

/** The same verdict as `close`, for a process whose children write the reports. */
function childrenTellAll() {
  let failed = false;
  for (const name of readdirSync(`${folder}/reports`)) {
    if (!name.endsWith(`-of-${process.pid}`)) continue;
    const text = readFileSync(`${folder}/reports/${name}`, "utf8");
    if (!text.includes('\n["finished"')) return false;
    failed ||= text.includes('\n["failed"');
  }
  return failed || readOnly() !== null;
}

module.exports = { atExit, childrenTellAll, claim };
