// The row of one lane: a button with its name, and a strip with the ranges marked on it.
import { element, freshContext, placeAcross, setPressed } from "./dom.js";
import { outlineOf, paintBackground } from "./heat_paint.js";
import { clamp } from "./numbers.js";
import { shownTargets } from "./picker.js";
import { isInForce } from "./tasks.js";
import { hideTooltip } from "./tooltip.js";

/** @typedef {import("./scene.js").Scene} Scene */

export class LaneRow {
  share = element("span", { className: "muted" });
  #canvas = element("canvas");
  #marks = { base: element("i", { className: "base" }), selection: element("i") };
  strip = element("div", { className: "strip" }, this.#canvas, ...Object.values(this.#marks));
  isLeftOut = false;
  #app;

  /**
   * @param {App} app
   * @param {string} label
   * @param {Partial<Filters>} filter
   * @param {Partial<Filters>} cleared What choosing it clears, before it sets its own.
   */
  constructor(app, label, filter, cleared) {
    const { store } = app;
    const none = Object.fromEntries(Object.keys(filter).map((key) => [key, ""]));

    this.#app = app;
    this.only = { ...cleared, ...filter };
    this.isChosen = () => isInForce(filter, store.state);
    this.button = element(
      "button",
      { className: "gutter", title: `Show only ${label}` },
      element("span", { className: "name" }, label),
      this.share,
    );
    this.root = element("div", { className: "plot-row lane" }, this.button, this.strip);
    this.button.addEventListener("click", () => store.set(this.isChosen() ? none : this.only));
    this.strip.addEventListener("pointerleave", hideTooltip);
  }

  /**
   * @param {MouseEvent} event
   * @param {number} count Of the strip's cells.
   */
  cellAt({ clientX }, count) {
    const { left, width } = this.strip.getBoundingClientRect();

    return clamp(Math.floor(((clientX - left) / width) * count), 0, count - 1);
  }

  /**
   * Leaves only the background on the canvas.
   * @param {Scene} scene
   * @param {string} host
   */
  clear(scene, host) {
    const context = freshContext(this.#canvas);

    paintBackground(
      context,
      scene.gaps(host).map((gap) => outlineOf(this.#canvas, scene.grid, gap, false)),
    );
    return context;
  }

  /**
   * @param {Scene} scene
   * @param {boolean} isLeftOut
   */
  mark({ grid }, isLeftOut) {
    const { summary, store } = this.#app;
    const targets = shownTargets(summary, store.state);

    this.isLeftOut = isLeftOut;
    setPressed(this.button, this.isChosen());
    this.root.classList.toggle("left-out", isLeftOut);
    for (const target of /** @type {const} */ (["base", "selection"])) {
      const [mark, span] = [this.#marks[target], targets.includes(target) && store.state[target]];

      mark.hidden = !span;
      if (span)
        placeAcross(mark, grid.across(span.start), grid.across(span.end) - grid.across(span.start));
    }
  }
}
