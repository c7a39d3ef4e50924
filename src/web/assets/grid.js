// How a stretch of time is cut into the columns and rows of a heat map.
import { MICROSECOND, MILLISECOND, SECOND, nanosecondsIn } from "./format.js";
import { isOfGpu } from "./gpus.js";
import { sum } from "./numbers.js";
import { hasOnlyWholeWindows } from "./windows.js";

const MIN_COLUMN_PIXELS = 4;
const MIN_COLUMNS = 4;
/** A recording of 8 s runs a little over. Up to this part of a column, that gets none of its own. */
const MAX_TAIL = 0.01;
const MAX_ROWS = 50;
const ROW_COUNTS = [500, 250, 200, 100, 50, 25, 20, 10, 5, 2, 1];

/** Round lengths of time, from a microsecond up to any profile's. */
export const ROUND_TIMES = [
  ...[MICROSECOND, MILLISECOND].flatMap((unit) =>
    [1, 2, 5, 10, 20, 50, 100, 200, 500].map((count) => count * unit),
  ),
  ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600].map((count) => count * SECOND),
  ...Array.from({ length: 16 }, (_, power) => 2 ** power * 86400 * SECOND),
];

export class Grid {
  /**
   * @param {number} start
   * @param {number} columnTime
   * @param {number} columns
   * @param {number} rows
   * @param {number} tail The time after the end that counts in the last cell.
   */
  constructor(start, columnTime, columns, rows, tail) {
    this.start = start;
    this.end = start + columns * columnTime;
    this.columnTime = columnTime;
    this.cellTime = columnTime / rows;
    this.columns = columns;
    this.rows = rows;
    this.tail = tail;
  }

  /** @returns {Query} */
  get query() {
    return {
      from_ns: String(this.start),
      column_ns: String(this.columnTime),
      columns: String(this.columns + Number(this.tail > 0)),
      rows: String(this.rows),
    };
  }

  /**
   * The grid's cells, from those that its query gives.
   * @param {number[]} values
   */
  foldTail(values) {
    const last = this.columns * this.rows - 1;

    return this.tail ? [...values.slice(0, last), sum(values.slice(last))] : values;
  }

  /**
   * Cells count in the order of time. The result may be off the grid.
   * @param {number} time
   */
  cellAt(time) {
    return Math.floor((time - this.start) / this.cellTime);
  }

  /**
   * @param {number} cell
   * @returns {Span}
   */
  spanOf(cell) {
    return {
      start: this.start + cell * this.cellTime,
      end:
        this.start +
        (cell + 1) * this.cellTime +
        (cell === this.columns * this.rows - 1 ? this.tail : 0),
    };
  }

  /**
   * From 0 at the left to 1 at the right.
   * @param {number} time
   */
  across(time) {
    return (time - this.start) / (this.end - this.start);
  }

  /**
   * The same time in one line of cells, each wide enough to see.
   * @param {number} width In pixels.
   */
  asStrip(width, maxRows = this.rows) {
    const fits = ROW_COUNTS.find((rows) => rows <= maxRows && rows * this.columns * 2 <= width);

    return new Grid(this.start, this.columnTime, this.columns, fits ?? 1, this.tail);
  }
}

/** @param {string} type */
function isTraced(type) {
  return isOfGpu(type) || type === "slice_time" || type === "slices";
}

/**
 * Whether some of its samples were timed one by one, and so show something at any scale.
 * @param {Dataset} dataset
 */
export function hasTracedTimes(dataset) {
  return dataset.sample_types.some(({ type, total }) => total && isTraced(type));
}

/**
 * A cell that has room for only a sample or two shows little but chance.
 * @param {Dataset} dataset
 */
function shortestCell({ period, span_ns: span, sample_types: types }) {
  const samples = types.find(({ type }) => type.endsWith("samples"))?.total;
  const between = period.value * nanosecondsIn(period.unit) || span / (samples || 1);

  return Math.min(4 * between, 20 * MILLISECOND);
}

/**
 * A column is a second, as in FlameScope, unless that gives too few or too many. Only the rows
 * depend on the sample type, so the lanes stay in place when a drag on one changes it.
 * @param {Dataset} dataset
 * @param {string} type
 * @param {Span} span
 * @param {number} width In pixels.
 */
export function gridFor(dataset, type, span, width) {
  const length = span.end - span.start;
  const isCoarse = hasOnlyWholeWindows(dataset);
  const shortest = isTraced(type) ? 1 : shortestCell(dataset);
  const natural = [1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3].find((time) => length >= MIN_COLUMNS * time);
  const least = Math.max(
    isCoarse ? 0 : (natural ?? 0),
    hasTracedTimes(dataset) && !isCoarse ? 0 : Math.max(shortestCell(dataset), MILLISECOND),
    (length * MIN_COLUMN_PIXELS) / Math.max(width, 100),
  );
  const columnTime = ROUND_TIMES.find((time) => time >= least) ?? length;
  const first = Math.floor(span.start / columnTime);
  const over = span.end % columnTime;
  const isAtEnd = span.end === dataset.span_ns && !dataset.windows.length && length > columnTime;
  const tail = isAtEnd && over < MAX_TAIL * columnTime ? over : 0;
  const columns = Math.max(1, Math.ceil((span.end - tail) / columnTime) - first);
  const rows = isCoarse
    ? 1
    : ROW_COUNTS.find((count) => count <= MAX_ROWS && columnTime / count >= shortest);

  return new Grid(first * columnTime, columnTime, columns, rows ?? 1, tail);
}
