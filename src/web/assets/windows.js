// An agent's windows. One whose samples have no times counts as a whole, at its middle.
import { holds, hull, middle, overlap } from "./numbers.js";

/**
 * @param {Dataset} dataset
 * @param {string} host Empty for all.
 */
function windowsOf(dataset, host) {
  return dataset.windows.filter((window) => !host || window.host === host);
}

/**
 * Those that count in a range.
 * @param {Dataset} dataset
 * @param {Span} span
 * @param {string} host
 */
export function windowsIn(dataset, span, host) {
  return windowsOf(dataset, host).filter((window) =>
    window.has_times ? overlap(window, span) : holds(span, middle(window)),
  );
}

/** @param {Dataset} dataset */
export function hasOnlyWholeWindows({ windows }) {
  return windows.length > 0 && windows.every((window) => !window.has_times);
}

/**
 * The range that takes the windows that another one cuts, and as few others as it can.
 * @param {Dataset} dataset
 * @param {Span} span
 * @param {string} host
 * @param {number} [grain] How exact the range is. Half as much of a window is only a graze.
 */
export function snapToWindows(dataset, span, host, grain) {
  const whole = windowsOf(dataset, host).filter((window) => !window.has_times);
  const touched = whole.filter((window) => overlap(window, span));
  const meant = touched.filter((window) => {
    const length = window.end - window.start;
    const graze = Math.min(length, span.end - span.start, grain ?? length / 10) / 2;

    return overlap(window, span) > graze || holds(window, middle(span));
  });
  const taken = meant.length ? meant : touched;

  if (!taken.length) return span;
  const middles = hull(taken.map((window) => ({ start: middle(window), end: middle(window) })));
  let { start, end } = hull(hasOnlyWholeWindows(dataset) ? taken : [span, ...taken]);

  // Those of another host may begin at other times, and so have their middles in this.
  for (const other of whole.map(middle)) {
    if (other >= start && other < middles.start) start = Math.ceil((other + middles.start) / 2);
    if (other < end && other > middles.end) end = Math.ceil((other + middles.end) / 2);
  }
  // After --start, the first window can begin before the timeline does.
  return { start: Math.max(0, start), end };
}

/**
 * The times from 0 on that none of them covers.
 * @param {Span[]} spans
 */
function holesIn(spans) {
  /** @type {Span[]} */
  const holes = [];
  let reached = 0;

  for (const { start, end } of spans.toSorted((a, b) => a.start - b.start)) {
    if (start > reached) holes.push({ start: reached, end: start });
    reached = Math.max(reached, end);
  }
  return [...holes, { start: reached, end: Infinity }];
}

/**
 * The times at which nothing was recorded, which is also after the end.
 * @param {Dataset} dataset
 * @param {string} host
 */
export function gapsOf(dataset, host) {
  const { windows, spans, span_ns: end } = dataset;

  if (windows.length) return holesIn(windowsOf(dataset, host));
  return [...holesIn(spans).slice(0, -1), { start: end, end: Infinity }];
}

/**
 * A heat map's cells, with each window's weight spread evenly over its time.
 * @param {Dataset} dataset
 * @param {import("./grid.js").Grid} grid
 * @param {HeatmapAnswer} answer
 */
export function spreadWindows(dataset, grid, { cells, windows: weights }) {
  const spread = [...cells];

  weights.forEach((weight, i) => {
    const home = grid.cellAt(middle(dataset.windows[i]));

    if (home >= 0 && home < spread.length) spread[home] -= weight;
  });
  weights.forEach((weight, i) => {
    const window = dataset.windows[i];
    const last = Math.min(grid.cellAt(window.end), spread.length - 1);

    for (let cell = Math.max(0, grid.cellAt(window.start)); weight && cell <= last; cell++)
      spread[cell] += (weight * overlap(window, grid.spanOf(cell))) / (window.end - window.start);
  });
  return spread;
}
