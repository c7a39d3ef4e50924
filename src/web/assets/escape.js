// Esc takes back one thing at a time, wherever the focus is.
import { afterPicking, picked, shownTargets } from "./picker.js";
import { NO_MARK } from "./search.js";

/**
 * In the order in which they go. Those of the part that has the focus come before the others.
 * @param {App} app
 * @returns {{part: string, applies: unknown, changes: Partial<State>}[]}
 */
function stepsOf(app) {
  const { summary, store } = app;
  const { state } = store;
  const onTimeline = shownTargets(summary, state).toReversed();

  return [
    {
      part: "body",
      applies: state.picking === "base" && !summary.base,
      changes: { ...picked(app, "base", null), ...afterPicking(app) },
    },
    { part: "#flame", applies: state.zoom, changes: { zoom: 0 } },
    { part: "#side", applies: state.mark, changes: NO_MARK },
    { part: "#top, #search", applies: state.search, changes: { search: "" } },
    ...onTimeline.map((target) => ({
      part: "#timeline",
      applies: state[target],
      changes: picked(app, target, null),
    })),
    { part: "#timeline", applies: state.visible, changes: { visible: null } },
  ].filter(({ applies }) => applies);
}

/** @param {App} app */
export function mountEscape(app) {
  // On the document, so that a part that has its own use for the key is asked first.
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    if (document.querySelector("dialog[open], :popover-open")) return;
    const steps = stepsOf(app);
    const step = steps.find(({ part }) => document.activeElement?.closest(part)) ?? steps[0];

    event.preventDefault();
    if (step) app.store.set(step.changes);
  });
}
