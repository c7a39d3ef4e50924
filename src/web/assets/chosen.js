// Which function the callers, the source and the instructions are of.

const FUNCTION_PANELS = ["callers", "source", "instructions"];

/** @type {Named | null} */
let zoomedFrame = null;
/** @type {Named | null} */
let shownFunction = null;

/**
 * The state has no name for the one that the backend chose.
 * @param {Named} named
 */
export function noteShownFunction(named) {
  shownFunction = named;
}

/**
 * The state has only a key for it, which takes the graph to look up.
 * @param {Named | null} frame
 */
export function noteZoomedFrame(frame) {
  zoomedFrame = frame;
}

/**
 * The change of state by which an open panel follows the user to a function.
 * @param {State} state
 * @param {Named} named
 * @returns {Partial<State>}
 */
export function following(state, { name, file = "" }) {
  return FUNCTION_PANELS.includes(state.panel) ? { function: name, file } : {};
}

/**
 * The change of state that opens a panel. One of a function opens on the marked one, or else on the
 * zoomed one. With neither, the backend takes the heaviest. From one such panel to the next, it stays.
 * @param {State} state
 * @param {string} panel
 * @returns {Partial<State>}
 */
export function opening(state, panel) {
  const pointed = state.mark ? { name: state.mark, file: state.mark_file } : zoomedFrame;
  const kept = state.function ? null : shownFunction;
  const wanted = FUNCTION_PANELS.includes(state.panel) ? kept : pointed;

  if (!FUNCTION_PANELS.includes(panel)) return { panel, function: "", file: "" };
  return { panel, ...(wanted?.name && following({ ...state, panel }, wanted)) };
}
