// What the heat map and the lanes are of, and how times on them are written.
import { element } from "./dom.js";
import { MILLISECOND, SECOND, duration, quantity, seconds, timestamp } from "./format.js";
import { gridFor, hasTracedTimes } from "./grid.js";
import { overlap } from "./numbers.js";
import { shownDataset } from "./picker.js";
import { sampleTypeIn } from "./queries.js";
import { gapsOf, spreadWindows } from "./windows.js";

/**
 * The part of a timeline that is on the screen.
 * @param {Dataset} dataset
 * @param {State} state
 * @returns {Span}
 */
export function visibleSpan(dataset, { visible }) {
  const whole = { start: 0, end: Math.max(1, dataset.span_ns) };

  return visible && overlap(visible, whole)
    ? { start: visible.start, end: Math.min(visible.end, whole.end) }
    : whole;
}

export class Scene {
  // These are private so that a scene, as JSON, is small enough to compare.
  #backend;
  #dataset;

  /**
   * @param {App} app
   * @param {number} width In pixels.
   */
  constructor({ backend, summary, store: { state } }, width) {
    this.#backend = backend;
    this.#dataset = shownDataset(summary, state);
    this.of = this.#dataset === summary.main ? "main" : "base";
    this.type = sampleTypeIn(this.#dataset, state.type);
    this.grid = gridFor(this.#dataset, this.type.type, visibleSpan(this.#dataset, state), width);
    this.strip = this.grid.asStrip(width);
    // A GPU's gaps are exact, and are worth narrower cells.
    this.fineStrip = this.grid.asStrip(1.4 * width, Infinity);
  }

  get dataset() {
    return this.#dataset;
  }

  /** @returns {Query} */
  get query() {
    return { of: this.of, type: this.type.type };
  }

  /**
   * @param {import("./grid.js").Grid} grid
   * @param {Query} filters
   */
  async loadCells(grid, filters) {
    const answer = await this.#backend.heatmap({ ...this.query, ...grid.query, ...filters });

    return grid.foldTail(spreadWindows(this.#dataset, grid, answer));
  }

  /**
   * Those that are long enough to see.
   * @param {string} host Empty for all.
   */
  gaps(host) {
    return gapsOf(this.#dataset, host).filter(
      (gap) => overlap(gap, this.grid) >= this.grid.cellTime / 2,
    );
  }

  /** An agent's timeline goes by the clock. This is what to add to a time on it. */
  get clockOffset() {
    return this.#dataset.windows.length ? this.#dataset.start_ns : 0;
  }

  /**
   * A time on the timeline, with as many digits as `precision` needs.
   * @param {number} time
   * @param {number} precision
   */
  formatTime(time, precision) {
    if (this.clockOffset && precision < MILLISECOND) return this.#preciseClockTime(time);
    if (this.clockOffset)
      return timestamp(this.clockOffset + time).slice(11, precision < SECOND ? 23 : 19);
    if (hasTracedTimes(this.#dataset) && this.#dataset.span_ns < SECOND)
      return `${time / MILLISECOND} ms`;
    if (precision < 60 * SECOND) return `${seconds(time)} s`;
    const minutes = Math.floor(time / (60 * SECOND));
    const parts = [
      [Math.floor(minutes / 60), "h"],
      [minutes % 60, "min"],
      [(time / SECOND) % 60, "s"],
    ];

    return (
      parts
        .filter(([count]) => count)
        .flat()
        .join(" ") || "0"
    );
  }

  /**
   * To the microsecond, which is as much as a number holds of such a time.
   * @param {number} time
   */
  #preciseClockTime(time) {
    const micros = Math.round(((this.clockOffset % SECOND) + time) / 1e3);
    const second =
      this.clockOffset - (this.clockOffset % SECOND) + Math.floor(micros / 1e6) * SECOND;

    return timestamp(second).slice(11, 20) + String(micros % 1e6).padStart(6, "0");
  }

  /**
   * The first line of a tooltip.
   * @param {Span} span
   */
  heading({ start, end }, precision = end - start) {
    return element(
      "strong",
      {},
      `${this.formatTime(start, precision)}, for ${duration(end - start)}`,
    );
  }

  /**
   * A cell's tooltip.
   * @param {Span} span
   * @param {number} value
   * @param {string} host
   */
  describe(span, value, host) {
    const length = span.end - span.start;
    const { type, unit } = this.type;
    const isGap = !value && this.gaps(host).some((gap) => overlap(gap, span) > length / 2);
    const load =
      type === "cpu" && unit === "nanoseconds" && value
        ? `, or ${(value / length).toFixed(2)} CPUs`
        : "";

    return [
      this.heading(span),
      element("div", {}, isGap ? "Not recorded" : quantity(value, type, unit) + load),
    ];
  }
}
