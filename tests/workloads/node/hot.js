// hot.js SECONDS PART...: uses so much CPU time in each part.
"use strict";
const seconds = Number(process.argv[2]);

/** @param {() => unknown} work */
function repeat(work) {
  const used = () => process.cpuUsage().user + process.cpuUsage().system;
  for (const end = used() + 1e6 * seconds; used() < end; ) work();
}

function digest(value) {
  for (let i = 0; i < 2000; i++) value = (Math.imul(value, 31) + (value >>> 7) + i) | 0; // hot line
  return value;
}

function handle(request) {
  globalThis.sink = digest(request); // call of digest
}

function leaf(x) {
  return (x + 1) | 0;
}

function mid(x) {
  return (leaf(x) + leaf(x + 1)) | 0; // calls of leaf
}

function read(object) {
  return object.field; // the load
}

// (func (export "count") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) 1)))))
const MODULE =
  "0061736d0100000001050160017f000302010007090105636f756e7400000a10010e000340200041016b22000d000b0b";

const parts = {
  // It is called once, so its loop is optimized while it runs.
  longLoop() {
    const end = process.cpuUsage().user + 1e6 * seconds;
    for (let request = 1; request % 1000 || process.cpuUsage().user < end; request++)
      handle(request); // call of handle
  },
  smallFunctions() {
    repeat(function top() {
      for (let i = 0, sum = 0; i < 1e5; i++) sum = mid(sum);
    });
  },
  builtins() {
    const objects = Array.from({ length: 64 }, (_, i) => ({ [`other${i}`]: i, field: i }));
    repeat(function readAll() {
      for (let i = 0; i < 1e5; i++) globalThis.sink = read(objects[i & 63]);
    });
  },
  regexp() {
    const text = "a".repeat(2000);
    repeat(function match() {
      return /a+b/.test(text);
    });
  },
  wasm() {
    const module = new WebAssembly.Module(Buffer.from(MODULE, "hex"));
    const { count } = new WebAssembly.Instance(module).exports;
    repeat(function callWasm() {
      count(1e6);
    });
  },
  hang() {
    console.log("ready");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); // the wait
  },
  naps() {
    console.log("ready");
    const cell = new Int32Array(new SharedArrayBuffer(4));
    repeat(function nap() {
      Atomics.wait(cell, 0, 0, 10); // the nap
    });
  },
};

for (const part of process.argv.slice(3)) parts[part]();
