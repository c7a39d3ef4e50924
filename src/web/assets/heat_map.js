// The heat map, with the ranges on it and a cursor for the keyboard.
import { byId, freshContext, onKeys } from "./dom.js";
import { amount, duration } from "./format.js";
import { heatScaleFor, outlineOf, paintBackground, paintColumns } from "./heat_paint.js";
import { clamp, hull } from "./numbers.js";
import { heatColors } from "./palette.js";
import { pickByDragging, picked, shownTargets, targetOf } from "./picker.js";
import { themeColor } from "./theme.js";
import { hideTooltip, showTooltip, speakTooltip } from "./tooltip.js";

/** @typedef {{scene: import("./scene.js").Scene, values: number[], host: string}} Heat */

export class HeatMap {
  #surface = byId("heat-map");
  #canvases = this.#surface.querySelectorAll("canvas");
  /** @type {Heat | null} */
  #heat = null;
  /** The cursor's. As a time, it stays where it is when the cells change. */
  #time = 0;
  #showsCursor = false;
  /** @type {PointerEvent | undefined} If the cursor is the pointer's. */
  #pointer;
  /** @type {number | null} Where a selection by keys began. */
  #anchor = null;
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    pickByDragging(
      app,
      this.#surface,
      (event) => this.#heat?.scene.grid.spanOf(this.#cellAt(event)) ?? null,
    );
    this.#surface.addEventListener("pointermove", (event) =>
      this.#point(this.#cellAt(event), event),
    );
    for (const type of ["pointerleave", "blur"])
      this.#surface.addEventListener(type, () => this.#hideCursor());
    this.#bindKeys();
    app.store.watch(() => this.#drawRanges());
  }

  /** @param {Heat} heat */
  show(heat) {
    this.#heat = heat;
    this.#anchor = null;
    this.draw();
    if (!this.#showsCursor) return;
    if (this.#pointer) this.#point(this.#cellAt(this.#pointer), this.#pointer);
    else this.#showCursor();
  }

  /** Where the keyboard's cursor is, if it is shown. */
  get cursorTime() {
    return this.#showsCursor && !this.#pointer ? this.#time : undefined;
  }

  /** The cursor's cell, or the nearest. */
  get #cursor() {
    if (!this.#heat) return 0;
    return clamp(this.#heat.scene.grid.cellAt(this.#time), 0, this.#heat.values.length - 1);
  }

  draw() {
    if (!this.#heat) return;
    const { scene, values, host } = this.#heat;
    const context = freshContext(this.#canvases[0]);
    const scale = heatScaleFor(values);

    paintBackground(
      context,
      scene.gaps(host).map((gap) => this.#outline(scene.grid, gap)),
    );
    paintColumns(context, scene.grid, values, scale);
    drawScale(scene, scale);
    this.#drawRanges();
  }

  /**
   * @param {import("./grid.js").Grid} grid
   * @param {Span} span
   */
  #outline(grid, span) {
    return outlineOf(this.#canvases[0], grid, span, grid.rows > 1);
  }

  #drawRanges() {
    if (!this.#heat) return;
    const { grid } = this.#heat.scene;
    const { summary, store } = this.#app;
    const context = freshContext(this.#canvases[1]);
    const ranges = shownTargets(summary, store.state).flatMap((target) => {
      const span = store.state[target];

      return span
        ? [{ path: this.#outline(grid, span), color: target === "base" ? "base" : "accent" }]
        : [];
    });

    veilAllBut(
      context,
      ranges.map(({ path }) => path),
    );
    if (this.#showsCursor)
      ranges.push({ path: this.#outline(grid, grid.spanOf(this.#cursor)), color: "text" });
    for (const { path, color } of ranges) {
      context.lineWidth = (color === "text" ? 1 : 2) * devicePixelRatio;
      context.strokeStyle = themeColor(color);
      context.stroke(path);
    }
  }

  /** @param {MouseEvent} event */
  #cellAt({ clientX, clientY }) {
    if (!this.#heat) return 0;
    const { columns, rows } = this.#heat.scene.grid;
    const { left, bottom, width, height } = this.#surface.getBoundingClientRect();
    const column = clamp(Math.floor(((clientX - left) / width) * columns), 0, columns - 1);

    return column * rows + clamp(Math.floor(((bottom - clientY) / height) * rows), 0, rows - 1);
  }

  /**
   * @param {number} cell
   * @param {PointerEvent} [pointer]
   */
  #point(cell, pointer) {
    if (!this.#heat) return;
    const { scene, values } = this.#heat;

    this.#time = scene.grid.spanOf(clamp(cell, 0, values.length - 1)).start;
    this.#pointer = pointer;
    this.#showCursor();
  }

  #showCursor() {
    if (!this.#heat) return;
    const { scene, values, host } = this.#heat;
    const { left, bottom, width } = this.#surface.getBoundingClientRect();
    const span = scene.grid.spanOf(this.#cursor);

    this.#showsCursor = true;
    showTooltip(
      this.#pointer ?? { x: left + width * scene.grid.across(span.start), y: bottom },
      scene.describe(span, values[this.#cursor], host),
    );
    this.#drawRanges();
  }

  #hideCursor() {
    this.#showsCursor = false;
    this.#anchor = null;
    hideTooltip();
    this.#drawRanges();
  }

  /**
   * @param {number} from
   * @param {boolean} continues
   */
  #selectToCursor(from, continues) {
    if (!this.#heat) return;
    const { grid } = this.#heat.scene;
    const span = hull([grid.spanOf(from), grid.spanOf(this.#cursor)]);

    this.#app.store.set(
      picked(this.#app, targetOf(this.#app), span, { grain: grid.cellTime }),
      continues,
    );
  }

  /**
   * @param {number} cell
   * @param {boolean} selects
   */
  #move(cell, selects) {
    const continues = this.#anchor !== null;

    this.#anchor = selects ? (this.#anchor ?? this.#cursor) : null;
    this.#point(cell);
    speakTooltip();
    if (this.#anchor !== null) this.#selectToCursor(this.#anchor, continues);
  }

  #bindKeys() {
    /** @type {(columns: number, rows: number) => (event: KeyboardEvent) => void} */
    const by = (columns, rows) => (event) =>
      this.#move(
        this.#cursor + columns * (this.#heat?.scene.grid.rows ?? 1) + rows,
        event.shiftKey,
      );

    onKeys(this.#surface, {
      ArrowUp: by(0, 1),
      ArrowDown: by(0, -1),
      ArrowRight: by(1, 0),
      ArrowLeft: by(-1, 0),
      PageDown: by(10, 0),
      PageUp: by(-10, 0),
      Home: by(-Infinity, 0),
      End: by(Infinity, 0),
      Enter: () => this.#selectToCursor(this.#anchor ?? this.#cursor, false),
    });
  }
}

/**
 * @param {import("./scene.js").Scene} scene
 * @param {import("./heat_paint.js").HeatScale} scale
 */
function drawScale({ grid, type }, { most, heatOf }) {
  const top = amount(most, type.unit);
  const ramp = heatColors().map((_, i, colors) => {
    const last = colors.length - 1;

    return colors[most ? Math.round(heatOf((most * i) / last) * last) : i];
  });

  byId("scale-cell").textContent =
    `${grid.rows > 1 ? "Cells" : "Bars"} of ${duration(grid.cellTime)}`;
  byId("scale-ramp").style.background = `linear-gradient(to right, ${ramp})`;
  byId("scale-max").textContent = `0 to ${top} in each`;
  byId("scale-top").textContent = grid.rows > 1 ? `+${duration(grid.columnTime)}` : top;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Path2D[]} paths
 */
function veilAllBut(context, paths) {
  if (!paths.length) return;
  context.save();
  context.fillStyle = themeColor("page");
  context.globalAlpha = 0.4;
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  context.globalAlpha = 1;
  context.globalCompositeOperation = "destination-out";
  for (const path of paths) context.fill(path);
  context.restore();
}
