// Loaded into every Node process of a test command. It waits for a runner to appear, and hooks that.
"use strict";

if (process.env.FOUNDRY_RESULTS && require("node:worker_threads").isMainThread) {
  const Module = require("node:module");
  const adapters = [
    [/\/@jest\/core\/build\/(index|jest)\.js$/, "./jest.cjs"],
    [/\/mocha\/lib\/mocha\.c?js$/, "./mocha.cjs"],
  ];
  const { load } = Module.prototype;
  Module.prototype.load = function (file) {
    load.call(this, file);
    for (const [pattern, adapter] of adapters) {
      if (pattern.test(file)) require(adapter)(this);
    }
  };

  if (/\/(vitest(\.mjs)?|vitest\/dist\/cli\.js)$/.test(process.argv[1] ?? "")) require("./vitest.cjs")();
  require("./node-test.cjs")();
}
