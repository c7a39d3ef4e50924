// Painting cells, gaps and ranges onto the canvases of the heat map and the lanes.
import { clamp, peak } from "./numbers.js";
import { heatColors } from "./palette.js";
import { themeColor } from "./theme.js";

/** @typedef {import("./grid.js").Grid} Grid */
/** @typedef {{most: number, heatOf: (value: number) => number}} HeatScale Heat is from 0 to 1. */

/**
 * Linear, unless a few cells, such as those of long waits, would leave the rest all alike. The
 * hottest colours are kept for what stands out, so a steady load does not get them.
 * @param {number[]} values
 * @returns {HeatScale}
 */
export function heatScaleFor(values) {
  const sizes = Float64Array.from(values.filter(Boolean), Math.abs).sort();
  const usual = sizes[sizes.length >> 1] ?? 0;
  const most = Math.max(peak(values), Math.ceil(1.6 * usual));
  const power = most > 16 * usual ? 0.4 : 1;

  return { most, heatOf: (value) => (Math.abs(value) / most) ** power };
}

/**
 * Fills whole pixels. The canvas runs from 0 to 1 each way, with 0 at the bottom.
 * @param {CanvasRenderingContext2D} context
 * @param {number[]} edges Left, right, bottom and top.
 */
function fillPart(context, [left, right, bottom, top], gap = 0) {
  const { width, height } = context.canvas;
  const [x, y] = [Math.round(left * width), Math.round((1 - top) * height)];

  context.fillRect(
    x,
    y,
    Math.round(right * width) - x - gap,
    Math.round((1 - bottom) * height) - y,
  );
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number[]} values
 * @param {HeatScale} scale
 * @param {(cell: number, size: number) => number[]} edgesOf
 */
function paintValues(context, values, scale, edgesOf, gap = 0) {
  const colors = heatColors();

  values.forEach((value, cell) => {
    if (!value) return;
    context.fillStyle = colors[Math.round(scale.heatOf(value) * (colors.length - 1))];
    fillPart(context, edgesOf(cell, Math.abs(value) / scale.most), gap);
  });
}

/**
 * Time runs up each column. A grid of one row becomes bars.
 * @param {CanvasRenderingContext2D} context
 * @param {Grid} grid
 * @param {number[]} values
 * @param {HeatScale} scale
 */
export function paintColumns(context, { rows, columns }, values, scale) {
  /** @type {(cell: number, size: number) => number[]} */
  const edgesOf = (cell, size) => {
    const [column, row] = [Math.floor(cell / rows), cell % rows];

    return [
      column / columns,
      (column + 1) / columns,
      row / rows,
      rows > 1 ? (row + 1) / rows : Math.max(size, 0.02),
    ];
  };

  paintValues(
    context,
    values,
    scale,
    edgesOf,
    Number(rows > 1 && context.canvas.width > 12 * columns),
  );
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number[]} values
 * @param {HeatScale} scale
 */
export function paintStrip(context, values, scale) {
  paintValues(context, values, scale, (cell) => [
    cell / values.length,
    (cell + 1) / values.length,
    0,
    1,
  ]);
}

/**
 * A bar in each cell. Any share gets a pixel, and any rest keeps one, so that neither is lost.
 * @param {CanvasRenderingContext2D} context
 * @param {number[]} shares From 0 to 1.
 * @param {string} color One of the theme's.
 */
export function paintShares(context, shares, color) {
  const pixel = 1 / context.canvas.height;

  context.fillStyle = themeColor(color);
  shares.forEach((share, cell) => {
    const top = share < 1 ? clamp(share, pixel, 1 - pixel) : 1;

    if (share > 0) fillPart(context, [cell / shares.length, (cell + 1) / shares.length, 0, top]);
  });
}

/**
 * The outline of a range: a staircase, since time wraps from one column to the next.
 * @param {HTMLCanvasElement} canvas
 * @param {Grid} grid
 * @param {Span} span
 * @param {boolean} wraps
 */
export function outlineOf({ width, height }, grid, span, wraps) {
  const [from, to] = [span.start, span.end].map((time) => clamp(grid.across(time), 0, 1));
  const path = new Path2D();

  if (from === to) return path;
  if (!wraps) {
    path.rect(from * width, 0, (to - from) * width, height);
    return path;
  }
  const [start, end] = [from, to].map((at) => Number((at * grid.columns).toFixed(6)));
  const [first, last] = [Math.floor(start), Math.ceil(end) - 1];
  const [low, high] = [start - first, end - last];
  const upperLeft =
    first < last
      ? [
          [first, 1],
          [last, 1],
          [last, high],
        ]
      : [[first, high]];
  const lowerRight =
    first < last
      ? [
          [last + 1, 0],
          [first + 1, 0],
          [first + 1, low],
        ]
      : [[last + 1, low]];

  for (const [column, up] of [[first, low], ...upperLeft, [last + 1, high], ...lowerRight])
    path.lineTo((column / grid.columns) * width, (1 - up) * height);
  path.closePath();
  return path;
}

/**
 * What was recorded is plain, and what was not is hatched: no samples there does not mean idle.
 * @param {CanvasRenderingContext2D} context
 * @param {Path2D[]} gaps
 */
export function paintBackground(context, gaps) {
  const { width, height } = context.canvas;
  const all = new Path2D();

  context.fillStyle = themeColor("panel");
  context.fillRect(0, 0, width, height);
  for (const gap of gaps) all.addPath(gap);
  context.save();
  context.clip(all);
  context.clearRect(0, 0, width, height);
  context.beginPath();
  for (let x = -height; x < width; x += 7 * devicePixelRatio) {
    context.moveTo(x, height);
    context.lineTo(x + height, 0);
  }
  context.strokeStyle = themeColor("line");
  context.stroke();
  context.restore();
}
