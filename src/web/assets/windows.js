// An agent's windows. One whose samples have no times counts as a whole, at its middle.
import { hull, middle, overlap } from "./numbers.js";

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
    window.has_times
      ? overlap(window, span)
      : middle(window) >= span.start && middle(window) < span.end,
  );
}

/** @param {Dataset} dataset */
export function hasOnlyWholeWindows({ windows }) {
  return windows.length > 0 && windows.every((window) => !window.has_times);
}

/**
 * Widens a range to the windows that it cannot cut.
 * @param {Dataset} dataset
 * @param {Span} span
 * @param {string} host
 */
export function snapToWindows(dataset, span, host) {
  const touched = windowsOf(dataset, host).filter(
    (window) => !window.has_times && overlap(window, span),
  );

  if (!touched.length) return span;
  const { start, end } = hull(hasOnlyWholeWindows(dataset) ? touched : [span, ...touched]);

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
 * The times at which nothing was recorded.
 * @param {Dataset} dataset
 * @param {string} host
 */
export function gapsOf(dataset, host) {
  return dataset.windows.length ? holesIn(windowsOf(dataset, host)) : [];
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
