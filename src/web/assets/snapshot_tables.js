// Functions, threads and heat from a snapshot, as top.c, threads.c and heatmap.c count them.
import { middle, overlap, sum } from "./numbers.js";
import { isByPackage } from "./queries.js";
import { buildTree } from "./snapshot_flame.js";
import { pairingName, roundValue } from "./snapshot_samples.js";

/** @typedef {import("./snapshot_samples.js").Selection} Selection */

/**
 * Calls back with the names of each stack that has weight, innermost first.
 * @param {Selection} selection
 * @param {Query} query
 * @param {(names: string[], weight: number) => void} visit
 */
function forEachStack(selection, query, visit) {
  if ((query.flavor ?? "standard") === "standard" && !isByPackage(query)) {
    for (const { stack, weight } of selection.sumStacks())
      visit(
        selection.framesOf(stack).map((id) => selection.profile.frames[id].name),
        weight,
      );
    return;
  }
  const tree = buildTree(selection, { ...query, inverted: "0" }, query.package_name !== "1");

  tree.forEach((leaf, start) => {
    const names = [];

    if (leaf.children && !leaf.self) return;
    for (let id = start; id; id = tree[id].parent) names.push(tree[id].frame.name);
    visit(names, leaf.self);
  });
}

/**
 * @param {Selection} selection
 * @param {Query} query
 * @returns {TopAnswer}
 */
export function topOf(selection, query) {
  /** @type {Map<string, TopRow>} */
  const rows = new Map();
  let total = 0;

  forEachStack(selection, query, (names, weight) => {
    total += weight;
    // Recursion counts once.
    for (const name of new Set(names)) {
      const row = rows.get(name) ?? { name, self: 0, total: 0 };

      row.self += name === names[0] ? weight : 0;
      row.total += weight;
      rows.set(name, row);
    }
  });
  return {
    ...selection.measured(total),
    ...selection.unsampled,
    functions: [...rows.values()].sort((a, b) => b.self - a.self || b.total - a.total),
  };
}

/**
 * @param {TopAnswer} top
 * @param {TopAnswer} base
 * @param {number} scale
 * @returns {TopAnswer}
 */
export function compareTops(top, base, scale) {
  const rows = top.functions.map((row) => ({ ...row, base_self: 0, base_total: 0 }));
  const byName = new Map(rows.map((row) => [pairingName(row.name), row]));

  for (const { name, self, total } of base.functions) {
    const row = byName.get(pairingName(name));

    if (row)
      Object.assign(row, { base_self: row.base_self + self, base_total: row.base_total + total });
    else rows.push({ name, self: 0, total: 0, base_self: self, base_total: total });
  }
  const functions = rows.map((row) => ({
    ...row,
    self_change: roundValue(row.self - scale * row.base_self),
    total_change: roundValue(row.total - scale * row.base_total),
  }));

  return { ...top, base_total: base.total, functions };
}

/**
 * @param {Selection} selection
 * @param {Query} query
 * @returns {ThreadsAnswer}
 */
export function threadsOf(selection, query) {
  const { tasks, sample_tasks: taskIds } = selection.profile;
  /** @type {number[]} It has holes for the tasks without samples. */
  const weights = [];
  /** @type {Map<string, ThreadRow>} */
  const rows = new Map();

  selection.forEach((i) => {
    const weight = selection.weightOf(i);

    if (weight) weights[taskIds[i]] = (weights[taskIds[i]] ?? 0) + weight;
  });
  const hosts = new Set(weights.flatMap((_, id) => [tasks[id].host]));

  weights.forEach((weight, id) => {
    const { pid, tid, comm, thread, host } = tasks[id];
    const key = JSON.stringify([pid, tid, comm, thread, host]);

    rows.set(key, {
      pid,
      tid,
      comm: comm || null,
      name: thread || null,
      ...(hosts.size > 1 && { host: host || null }),
      value: (rows.get(key)?.value ?? 0) + weight,
    });
  });
  const threads = [...rows.values()].sort(
    (a, b) => b.value - a.value || Number(a.pid) - Number(b.pid) || Number(a.tid) - Number(b.tid),
  );

  return {
    ...selection.measured(sum(weights)),
    ...selection.unsampled,
    threads: threads.slice(0, Number(query.limit ?? Infinity)),
  };
}

/**
 * @param {Selection} selection
 * @param {Query} query
 * @returns {HeatmapAnswer}
 */
export function heatmapOf(selection, query) {
  const { times, dataset } = selection;
  const [from, columnTime, columns, rows] = [
    query.from_ns,
    query.column_ns,
    query.columns,
    query.rows,
  ].map(Number);
  const cells = new Array(columns * rows).fill(0);
  const windows = dataset.windows.map(() => 0);
  const windowAt = new Map(
    dataset.windows.flatMap((window, i) => (window.has_times ? [] : [[middle(window), i]])),
  );

  const cellAt = (/** @type {number} */ time) => Math.floor((time - from) / (columnTime / rows));
  const startOf = (/** @type {number} */ cell) => from + Math.ceil((cell * columnTime) / rows);

  /** @param {Span} span */
  function spread(span) {
    const last = Math.min(cellAt(span.end), cells.length - 1);

    for (let cell = Math.max(0, cellAt(span.start)); cell <= last; cell++)
      cells[cell] += overlap(span, { start: startOf(cell), end: startOf(cell + 1) });
  }

  selection.forEach((i) => {
    const [span, weight] = [selection.spanOf(i), selection.weightOf(i)];
    const cell = cellAt(span?.start ?? Math.max(0, times[i]));
    const window = windowAt.size ? windowAt.get(times[i]) : undefined;

    if (span && selection.isLength(i)) spread(span);
    else if (cell >= 0 && cell < cells.length) cells[cell] += weight;
    if (window !== undefined) windows[window] += weight;
  });
  return { cells, windows };
}
