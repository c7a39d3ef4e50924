// Turns gestures on the timeline into the selection, or the base.
import { hull } from "./numbers.js";
import { hasOwnBase } from "./queries.js";
import { hideTooltip } from "./tooltip.js";
import { snapToWindows } from "./windows.js";

/** @typedef {"selection" | "base"} Target */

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
 * @returns {Partial<State>}
 */
export function picked({ summary, store: { state } }, target, span) {
  const dataset = target === "base" ? (summary.base ?? summary.main) : summary.main;
  const snapped = span && snapToWindows(dataset, span, state.host);

  if (target === "selection") return { selection: snapped };
  if (!span) return { base: null, graph: hasOwnBase(summary) ? state.graph : "flame" };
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
 * The views follow a drag as it goes, and the address once it ends.
 * @param {App} app
 * @param {HTMLElement} surface
 * @param {(event: MouseEvent) => Span | null} spanAt The cell under the pointer, or the nearest.
 * @param {Partial<Filters>} [filters] What else a drag here means.
 */
export function pickByDragging(app, surface, spanAt, filters = {}) {
  surface.addEventListener("pointerdown", (down) => {
    const anchor = spanAt(down);

    if (down.button !== 0 || !anchor) return;
    const before = app.store.state;
    const target = targetOf(app, down.shiftKey);
    const drag = new AbortController();
    const changesAt = (/** @type {MouseEvent} */ event) =>
      picked(app, target, hull([anchor, spanAt(event) ?? anchor]));
    /** @type {(type: "pointermove" | "pointerup" | "pointercancel", listener: (event: PointerEvent) => void) => void} */
    const on = (type, listener) =>
      surface.addEventListener(type, listener, { signal: drag.signal });

    dragEnd = new Promise((resolve) => drag.signal.addEventListener("abort", () => resolve()));
    surface.setPointerCapture(down.pointerId);
    on("pointermove", (event) => app.store.preview({ ...filters, ...changesAt(event) }));
    on("pointerup", (event) => {
      drag.abort();
      hideTooltip();
      app.store.preview(filters);
      app.store.set({ ...changesAt(event), ...afterPicking(app) });
    });
    on("pointercancel", () => {
      drag.abort();
      app.store.preview(before);
    });
  });
}
