// Draws a layout, and follows the pointer and the keys in it. The boxes are on a canvas, for speed;
// their labels are elements, so that names are text that the browser can find and read out.
import { byId, element, freshContext, onKeys, onResize, placeAcross } from "./dom.js";
import { NARROW } from "./flame_layout.js";
import { fitName } from "./names.js";
import { clamp } from "./numbers.js";
import { matchEdgeColor } from "./palette.js";
import { hideTooltip, showTooltip, speakTooltip } from "./tooltip.js";

/** @typedef {import("./flame_layout.js").Box} Box */
/** @typedef {import("./flame_layout.js").Layout} Layout */

/**
 * @typedef {object} Look
 * @property {(box: Box) => string} color
 * @property {(box: Box) => boolean} isFaint
 * @property {(box: Box) => Node[]} describe
 */

/** @typedef {{shape: boolean, samples: boolean, search: boolean}} News What has changed. */
/** @typedef {{zoom: (box: Box) => void, mark: (box: Box) => void}} Actions */

const ROW_HEIGHT = 18;
const MIN_LABEL_WIDTH = 30;
const CHARACTER_WIDTH = 6.4;
const FAINT_OPACITY = 0.35;
const MIN_MATCH_WIDTH = 2;

/** A stack can be taller than a canvas may be, so only the rows near the screen are drawn. */
const SPARE_ROWS = 16;

export class FlameGraph {
  #view = byId("flame");
  #sheet = byId("flame-sheet");
  #outline = byId("flame-cursor");
  #canvas = /** @type {HTMLCanvasElement} */ (this.#sheet.firstElementChild);
  #drawn = { first: 0, end: 0 };
  /** @type {{layout: Layout, look: Look} | null} */
  #shown = null;
  /** @type {Box | null} */
  #cursor = null;

  /** @param {Actions} actions */
  constructor(actions) {
    onResize(this.#view, () => this.draw());
    this.#view.addEventListener("scroll", () => this.#drawIfScrolledOut());
    this.#view.addEventListener("blur", () => this.#point(null));
    this.#sheet.addEventListener("pointermove", (event) => this.#point(this.#boxAt(event), event));
    this.#sheet.addEventListener("pointerleave", () => this.#point(null));
    this.#sheet.addEventListener("click", (event) => {
      const box = this.#boxAt(event);

      // After the first click of two, another frame is under the pointer.
      if (box && event.detail < 2) actions.zoom(frameFor(box));
    });
    this.#bindKeys(actions);
  }

  /**
   * @param {Layout} layout
   * @param {Look} look
   * @param {News} news
   */
  show(layout, look, news) {
    const previous = this.#cursor;
    const hasZoomed = this.#shown?.layout.zoomed.node.key !== layout.zoomed.node.key;

    this.#shown = { layout, look };
    this.#sheet.style.height = `${layout.rows.length * ROW_HEIGHT}px`;
    if (news.shape) this.#view.scrollTop = 0;
    if (hasZoomed || news.shape) this.#scrollToZoom(layout.zoomed);
    else if (news.samples) this.#scrollOffNothing(layout);
    if (news.search) this.#scrollToMatch(layout);
    this.draw();
    if (!previous) return;
    this.#point(null);
    this.#cursor =
      layout.rows[previous.depth]?.find((box) => box.node.key === previous.node.key) ?? null;
    if (this.#view.matches(":focus-visible")) this.#move((box) => box);
  }

  draw() {
    if (!this.#shown) return;
    const { layout, look } = this.#shown;
    const { first, end } = (this.#drawn = this.#rowsOnScreen(SPARE_ROWS));
    const boxes = layout.rows.slice(first, end).flat();
    const pixels = this.#sheet.clientWidth;

    this.#canvas.style.top = `${first * ROW_HEIGHT}px`;
    this.#canvas.style.height = `${(end - first) * ROW_HEIGHT}px`;
    paint(freshContext(this.#canvas), boxes, first, look);
    byId("flame-labels").replaceChildren(
      ...boxes
        .filter((box) => box.width * pixels >= MIN_LABEL_WIDTH)
        .map((box) => labelOf(box, box.width * pixels, look)),
    );
  }

  /** @param {number} spare */
  #rowsOnScreen(spare) {
    const { scrollTop, clientHeight } = this.#view;
    const count = this.#shown?.layout.rows.length ?? 0;

    return {
      first: clamp(Math.floor(scrollTop / ROW_HEIGHT) - spare, 0, count),
      end: clamp(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + spare, 0, count),
    };
  }

  #drawIfScrolledOut() {
    const { first, end } = this.#rowsOnScreen(SPARE_ROWS / 4);

    if (first < this.#drawn.first || end > this.#drawn.end) this.draw();
  }

  /**
   * Leaves room for the callees, which are what a zoom is for.
   * @param {Box} zoomed
   */
  #scrollToZoom(zoomed) {
    const y = zoomed.depth * ROW_HEIGHT - this.#view.scrollTop;

    if (y < 0 || y > this.#view.clientHeight / 2) this.#view.scrollTop += y - 3 * ROW_HEIGHT;
  }

  /**
   * Comes up from rows that have nothing left that is wide enough for a name.
   * @param {Layout} layout
   */
  #scrollOffNothing({ rows }) {
    const least = MIN_LABEL_WIDTH / this.#sheet.clientWidth;
    const end = rows.findLastIndex((row) => row.some(({ width }) => width >= least)) + 1;

    if (end <= this.#rowsOnScreen(0).first + 1)
      this.#view.scrollTop = (end + 1) * ROW_HEIGHT - this.#view.clientHeight;
  }

  /**
   * Goes to the widest match, unless one like it is on the screen, or the cursor is on one.
   * @param {Layout} layout
   */
  #scrollToMatch({ rows }) {
    const { first, end } = this.#rowsOnScreen(-1);
    const matches = rows.flat().filter(({ frame }) => frame.matches);
    const [widest] = matches.toSorted((a, b) => b.width - a.width);
    const isSeen = (/** @type {Box} */ { node, depth, width }) =>
      node.key === this.#cursor?.node.key ||
      (depth >= first && depth < end && 2 * width >= widest.width);

    if (widest && !matches.some(isSeen))
      this.#view.scrollTop = widest.depth * ROW_HEIGHT - this.#view.clientHeight / 2;
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const sheet = this.#sheet.getBoundingClientRect();
    const x = (event.clientX - sheet.left) / sheet.width;
    const row = this.#shown?.layout.rows[Math.floor((event.clientY - sheet.top) / ROW_HEIGHT)];
    const least = MIN_MATCH_WIDTH / sheet.width;

    return (
      row?.find(({ left, frame }) => frame.matches && x >= left && x < left + least) ??
      row?.find(({ left, width }) => x >= left && x < left + width) ??
      null
    );
  }

  /**
   * @param {Box | null} box
   * @param {{x: number, y: number}} [pointer] Without one, the box is scrolled to.
   */
  #point(box, pointer) {
    this.#cursor = box;
    this.#outline.hidden = !box;
    if (!box || !this.#shown) return hideTooltip();
    place(this.#outline, box);
    if (!pointer) this.#outline.scrollIntoView({ block: "nearest" });
    const { left, bottom } = this.#outline.getBoundingClientRect();

    showTooltip(pointer ?? { x: left, y: bottom - 8 }, this.#shown.look.describe(box));
  }

  /** @param {(box: Box, rows: Box[][]) => Box | null | undefined} step */
  #move(step) {
    if (!this.#shown) return;
    const { zoomed, rows } = this.#shown.layout;
    const from = this.#cursor ?? zoomed;

    this.#point(step(from, rows) ?? from);
    speakTooltip();
  }

  /** @param {Actions} actions */
  #bindKeys(actions) {
    const sideways = (/** @type {number} */ by) => () =>
      this.#move((box, rows) => rows[box.depth][rows[box.depth].indexOf(box) + by]);
    const withBox =
      (/** @type {() => Box | null | undefined} */ find, /** @type {(box: Box) => void} */ act) =>
      () => {
        const box = find();

        if (box) act(box);
      };
    const cursor = () => (this.#cursor?.kind === NARROW ? null : this.#cursor);

    onKeys(this.#view, {
      ArrowUp: () => this.#move((box) => box.parent),
      ArrowDown: () => this.#move((box) => box.children.toSorted((a, b) => b.width - a.width)[0]),
      ArrowLeft: sideways(-1),
      ArrowRight: sideways(1),
      Enter: withBox(() => this.#cursor && frameFor(this.#cursor), actions.zoom),
      Backspace: withBox(() => this.#shown?.layout.zoomed.parent, actions.zoom),
    });
    // These also go by the pointer, wherever the focus is.
    onKeys(document.body, {
      s: withBox(cursor, actions.mark),
      c: withBox(cursor, (box) => navigator.clipboard?.writeText(box.frame.name)),
    });
  }
}

/**
 * To zoom to narrow frames is to zoom to their parent.
 * @param {Box} box
 */
function frameFor(box) {
  return (box.kind === NARROW && box.parent) || box;
}

/**
 * @param {HTMLElement} target
 * @param {Box} box
 */
function place(target, box) {
  placeAcross(target, box.left, box.width);
  target.style.top = `${box.depth * ROW_HEIGHT}px`;
}

/**
 * @param {Box} box
 * @param {number} pixels
 * @param {Look} look
 */
function labelOf(box, pixels, look) {
  const label = element("div", {}, fitName(box.frame.name, pixels / CHARACTER_WIDTH));

  label.classList.toggle("faint", look.isFaint(box));
  place(label, box);
  return label;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Box[]} boxes
 * @param {number} firstRow
 * @param {Look} look
 */
function paint(context, boxes, firstRow, look) {
  const height = Math.round((ROW_HEIGHT - 1) * devicePixelRatio);
  const pixel = Math.ceil(devicePixelRatio);
  const edge = matchEdgeColor();

  for (const box of boxes.toSorted((a, b) => Number(a.frame.matches) - Number(b.frame.matches))) {
    const left = Math.round(box.left * context.canvas.width);
    const width = Math.round((box.left + box.width) * context.canvas.width) - left;
    const top = Math.round((box.depth - firstRow) * ROW_HEIGHT * devicePixelRatio);
    const isThin = width < 2 * MIN_MATCH_WIDTH * pixel;

    context.globalAlpha = look.isFaint(box) ? FAINT_OPACITY : 1;
    context.fillStyle = look.color(box);
    if (box.kind === NARROW)
      for (let x = left; x + 2 * pixel <= left + width; x += 3 * pixel)
        context.fillRect(x, top, 2 * pixel, height);
    else context.fillRect(left, top, width > 2 ? width - 1 : Math.max(width, 1), height);
    if (!box.frame.matches || (!isThin && box.node.total_change === undefined)) continue;
    context.fillStyle = context.strokeStyle = edge;
    context.lineWidth = 2 * pixel;
    if (isThin) context.fillRect(left, top, Math.max(width, MIN_MATCH_WIDTH * pixel), height);
    else context.strokeRect(left + pixel, top + pixel, width - 1 - 2 * pixel, height - 2 * pixel);
  }
}
