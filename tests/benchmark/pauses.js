// pauses.js SECONDS: as pauses.c, under 80 functions of which every fourth calls through a builtin.
"use strict";

function level80() {
  const gaps = [];
  let last = performance.now();
  for (const end = last + 1000 * Number(process.argv[2]); last < end; ) {
    const present = performance.now();
    if (present - last > 0.002) gaps.push(present - last);
    last = present;
  }
  console.log("pause", Math.round(1e6 * gaps.sort((a, b) => a - b)[gaps.length >> 1]));
}

let next = level80;
for (let i = 79; i >= 0; i--) {
  const call = i % 4 ? "next()" : "[1].forEach(next)";
  next = new Function("next", `return function level${i}() { ${call}; }`)(next);
}
next();
