// stacks.js SECONDS ROUNDS: spins for so long in each of several stacks, and prints each as V8 sees
// it. All calls are first made so many times, to have them optimized.
"use strict";
const vm = require("vm");
const { Worker, isMainThread, workerData } = require("worker_threads");

const [seconds, rounds] = isMainThread ? process.argv.slice(2).map(Number) : workerData;
let isWarm = false;
Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) => sites;
require("v8").setFlagsFromString("--allow-natives-syntax");
const neverOptimize = new Function("f", "%NeverOptimizeFunction(f)");
const deoptimize = new Function("f", "%DeoptimizeFunction(f)");

/** @param {Function} [victim] is deoptimized while its frame waits */
function spin(victim) {
  if (!isWarm) return 1;
  if (victim) deoptimize(victim);
  const stack = new Error().stack
    .filter((site) => !site.isAsync() && site.getScriptNameOrSourceURL())
    .map((site) => [site.getFunctionName(), site.getScriptNameOrSourceURL(), site.getLineNumber()]);
  require("fs").writeFileSync(1, JSON.stringify(stack.slice(1)) + "\n");
  const used = () => process.cpuUsage().user + process.cpuUsage().system;
  for (const end = used() + 1e6 * seconds; used() < end; ) for (let i = 0; i < 20000; i++);
  return 1;
}
neverOptimize(spin);

class Shape {
  constructor() {
    this.size = spin();
  }
  get area() {
    return 1 + spin();
  }
  static unit() {
    const shape = new Shape();
    return shape.area;
  }
}

function small(victim) {
  return 1 + spin(victim);
}

function middle(victim) {
  const first = small(victim);
  return first + small();
}

function* counts() {
  yield spin();
}

function descend(depth) {
  return depth ? 1 + descend(depth - 1) : spin();
}

const holder = {};
holder.inferred = function () {
  return 1 + spin();
};

const names = Array.from({ length: 300 }, (_, i) => `v${i}`);
// Many locals change the layout of a scope, and many registers widen the bytecodes.
const crowded = `(function crowded(f) {\r\n${names.map((v) => `let ${v} = 1, r${v} = ${v};\r\n`).join("")}
  f();\u2028 return [() => ${names.join("+")}, rv299 + rv0]; })`;
const large = `/*${"名\n".repeat(100000)}*/(function größe𝓍(f) {\n return 1 + f(); })`;
const made = [
  vm.runInThisContext(crowded, { filename: "/made/" + "crowded.js", lineOffset: 10 }),
  vm.runInThisContext(large, { filename: "file:///made/large%20one.js" }),
  (0, eval)("(function evaluated(f) {\n return 1 + f(); })\n//# sourceURL=evaluated.js"),
];

function everything() {
  Shape.unit();
  middle();
  for (const count of counts()) holder.inferred(count);
  [1].forEach(() => spin());
  [2, 1].sort(function compare() {
    return spin();
  });
  JSON.stringify(0, function replace() {
    return spin();
  });
  for (const each of made) each(spin);
  descend(isWarm ? 900 : 2);
}

function deoptimized() {
  return 1 + middle(isWarm ? deoptimized : undefined);
}

async function later() {
  await null;
  spin();
  if (isMainThread) new Worker(__filename, { workerData: [seconds, -1] });
}

// No stack is to pass before ctprof has found V8.
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
for (let round = 0; round <= rounds; round++) {
  isWarm = round === rounds;
  everything();
  deoptimized();
}
isWarm = true;
later();
