// Turns gestures on the timeline into the selection, or the base.
import { hull } from "./numbers.js";
import { hasBase } from "./queries.js";
import { hideTooltip } from "./tooltip.js";
import { snapToWindows } from "./windows.js";

/** @typedef {"selection" | "base"} Target */

const MIN_DRAG_PIXELS = 2;

/**
 * The profile whose timeline is shown. A base file has its own.
 * @param {Summary} summary
 * @param {State} state
 */
export function shownDataset({ main, base }, state) {
  return base?.has_times && (state.picking === "base" || !main.has_times) ? base : main;
}

/**
 * The ranges that lie on the timeline that is shown.
 * @param {Summary} summary
 * @param {State} state
 * @returns {Target[]}
 */
export function shownTargets(summary, state) {
  if (!summary.base) return ["base", "selection"];
  return [shownDataset(summary, state) === summary.base ? "base" : "selection"];
}

/**
 * @param {App} app
 * @param {boolean} [wantsBase]
 * @returns {Target}
 */
export function targetOf({ summary, store: { state } }, wantsBase) {
  const targets = shownTargets(summary, state);

  return wantsBase || state.picking === "base" ? targets[0] : targets[targets.length - 1];
}

/**
 * The change of state that sets or clears a range. A base is chosen to be compared with.
 * @param {App} app
 * @param {Target} target
 * @param {Span | null} span
 * @param {{host?: string, grain?: number}} [how] The grain is the length of a cell.
 * @returns {Partial<State>}
 */
export function picked({ summary, store: { state } }, target, span, { host, grain } = {}) {
  const dataset = target === "base" ? (summary.base ?? summary.main) : summary.main;
  const snapped = span && snapToWindows(dataset, span, host ?? state.host, grain);

  if (target === "selection") return { selection: snapped };
  if (!span)
    return {
      base: null,
      graph: hasBase(summary, { ...state, base: null }) ? state.graph : "flame",
    };
  return { base: snapped, graph: state.graph === "flame" ? "differential" : state.graph };
}

/**
 * After one base, the next drag is a selection again, unless the base has a timeline of its own.
 * @param {App} app
 */
export function afterPicking({ summary }) {
  return summary.base ? {} : { picking: "selection" };
}

/** Resolves once no drag is under way. Replacing its surface earlier would end the drag. */
export let dragEnd = Promise.resolve();

/**
 * @typedef {object} Meaning
 * @property {(span: Span, target: Target) => Partial<State>} [also] What else a range here sets.
 * @property {(event: MouseEvent) => Span} [clicked] What a click selects, if not its cell.
 */

/**
 * The views follow a drag as it goes, and the address once it ends.
 * @param {App} app
 * @param {HTMLElement} surface
 * @param {(event: MouseEvent) => Span | null} spanAt The cell under the pointer, or the nearest.
 * @param {Meaning} [meaning]
 */
export function pickByDragging(app, surface, spanAt, { also, clicked } = {}) {
  surface.addEventListener("pointerdown", (down) => {
    const anchor = spanAt(down);

    if (down.button !== 0 || !anchor) return;
    // What was typed counts first, since it decides what this drag sets.
    if (document.activeElement instanceof HTMLInputElement) document.activeElement.blur();
    const before = app.store.state;
    const grain = anchor.end - anchor.start;
    const target = targetOf(app, down.shiftKey);
    const drag = new AbortController();
    const draggedTo = (/** @type {MouseEvent} */ event) => hull([anchor, spanAt(event) ?? anchor]);
    /** @type {(type: "pointermove" | "pointerup" | "pointercancel", listener: (event: PointerEvent) => void) => void} */
    const on = (type, listener) =>
      surface.addEventListener(type, listener, { signal: drag.signal });

    /** @param {Span} span */
    function changesFor(span) {
      const more = also?.(span, target);

      return { ...more, ...picked(app, target, span, { host: more?.host, grain }) };
    }

    dragEnd = new Promise((resolve) => drag.signal.addEventListener("abort", () => resolve()));
    surface.setPointerCapture(down.pointerId);
    on("pointermove", (event) => app.store.preview(changesFor(draggedTo(event))));
    on("pointerup", (event) => {
      const isClick = clicked && Math.abs(event.clientX - down.clientX) < MIN_DRAG_PIXELS;

      drag.abort();
      hideTooltip();
      app.store.set({
        ...changesFor(isClick ? clicked(down) : draggedTo(event)),
        ...afterPicking(app),
      });
    });
    on("pointercancel", () => {
      drag.abort();
      app.store.preview(before);
    });
  });
}
