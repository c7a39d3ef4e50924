// The selection and the base as numbers, and the buttons that say which a drag sets.
import { byId, onKeys, setDisabled, setPressed } from "./dom.js";
import { parseSeconds, seconds } from "./format.js";
import { picked, targetOf } from "./picker.js";

/**
 * @param {App} app
 * @param {import("./picker.js").Target} target
 * @param {Dataset} dataset
 */
function mountRange(app, target, dataset) {
  const { store, summary } = app;
  const group = byId(`${target}-range`);
  const [choose, clear] = group.querySelectorAll("button");
  const fields = [...group.querySelectorAll("input")];
  /** @type {Span | null | undefined} */
  let shown;

  /** @param {Event} event */
  function takeFields({ target: field }) {
    const [start, end] = fields.map(({ value }, i) =>
      value.trim() ? parseSeconds(value) : i * dataset.span_ns,
    );
    const isValid = start !== null && end !== null && start < end;

    if (field instanceof HTMLElement) field.ariaInvalid = String(!isValid);
    if (isValid)
      store.set(
        picked(app, target, fields.some(({ value }) => value.trim()) ? { start, end } : null),
      );
  }

  group.hidden = !dataset.has_times;
  group.addEventListener("change", takeFields);
  choose.addEventListener("click", () =>
    store.set({ picking: target, ...(summary.base && { visible: null }) }),
  );
  clear.addEventListener(
    "click",
    () => store.state[target] && store.set(picked(app, target, null)),
  );
  store.watch(({ [target]: span }) => {
    setPressed(choose, targetOf(app) === target);
    setDisabled(clear, !span);
    if (span === shown) return;
    shown = span;
    [span?.start, span?.end].forEach((time, i) => {
      fields[i].value = time === undefined ? "" : seconds(time);
      fields[i].ariaInvalid = null;
    });
  });
}

/** @param {App} app */
export function mountRangeFields(app) {
  const { store, summary } = app;

  function makeSelectionTheBase() {
    const { selection } = store.state;

    if (selection && !summary.base)
      store.set({ ...picked(app, "base", selection), selection: null, picking: "selection" });
  }

  mountRange(app, "selection", summary.main);
  mountRange(app, "base", summary.base ?? summary.main);
  onKeys(document.body, { b: makeSelectionTheBase });
}
