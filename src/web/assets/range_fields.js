// The selection and the base as text, and the buttons that say which a drag sets.
import { byId, element, onKeys, setDisabled, setPressed } from "./dom.js";
import { afterPicking, picked, targetOf } from "./picker.js";
import { visibleSpan } from "./scene.js";
import { hasClock, parseTime, timeText } from "./times.js";

/** @typedef {import("./picker.js").Target} Target */
/** @typedef {{field: number, text: string}} Problem */

/** The two fields of a range. An empty one stands for that end of the timeline. */
class RangeFields {
  #message = element("span", { className: "problem", role: "alert", hidden: true });
  /** @type {Span | null} */
  #shown = null;
  /** @type {Span | null} What the fields say, to the nanosecond and before windows widen it. */
  #meant = null;
  #isTaking = false;
  #fields;
  #app;
  #target;
  #dataset;

  /**
   * @param {App} app
   * @param {Target} target
   * @param {Dataset} dataset
   * @param {HTMLElement} group
   */
  constructor(app, target, dataset, group) {
    this.#app = app;
    this.#target = target;
    this.#dataset = dataset;
    this.#fields = [...group.querySelectorAll("input")];
    group.append(this.#message);
    for (const field of this.#fields) {
      field.addEventListener("change", () => this.#take());
      field.addEventListener("focus", () => field.select());
      field.addEventListener("input", () => (this.#message.hidden = true));
      field.addEventListener("keydown", (event) => {
        if (event.key !== "Escape" || !this.#isEdited()) return;
        event.preventDefault();
        this.show();
      });
    }
    app.store.watch((state) => {
      // The user may be about to type into the other field, so theirs are left as they are.
      if (state[target] !== this.#shown && !this.#isTaking) this.show();
      this.#shown = state[target];
    });
  }

  /** Drops what was typed. */
  show() {
    const span = (this.#meant = this.#app.store.state[this.#target]);

    [span?.start, span?.end].forEach((time, i) => {
      const field = this.#fields[i];

      field.value = field.defaultValue = time === undefined ? "" : timeText(this.#dataset, time);
    });
    this.#tell(null);
  }

  #isEdited() {
    return this.#fields.some((field) => field.value !== field.defaultValue);
  }

  /** @param {Problem | null} problem */
  #tell(problem) {
    this.#message.textContent = problem?.text ?? "";
    this.#message.hidden = !problem;
    this.#fields.forEach((field, i) => (field.ariaInvalid = i === problem?.field ? "true" : null));
  }

  /**
   * @param {"start" | "end"} end
   * @param {Span} near
   */
  #timeOf(end, near) {
    const { value, defaultValue } = this.#fields[Number(end === "end")];

    if (!value.trim()) return end === "end" ? this.#dataset.span_ns : 0;
    // A clock time is shown rounded.
    if (this.#meant && value === defaultValue) return this.#meant[end];
    return parseTime(this.#dataset, value.trim(), near);
  }

  /** @returns {Span | Problem} */
  #read() {
    const dataset = this.#dataset;
    const { span_ns: length } = dataset;
    const start = this.#timeOf("start", visibleSpan(dataset, this.#app.store.state));
    const end = this.#timeOf("end", { start: Math.max(0, start ?? 0), end: length });
    const clock = hasClock(dataset) ? ", or a time in UTC, such as 03:12:07" : "";
    const [first, last] = [0, length].map((time) => timeText(dataset, time));
    const extent = `The timeline runs from ${first} to ${last} ${unitOf(dataset)}.`;

    if (start === null || end === null)
      return {
        field: Number(start !== null),
        text: `Type a time from the start, such as 1.5 or 500ms${clock}.`,
      };
    if (start >= length || end <= 0) return { field: Number(start < length), text: extent };
    if (start >= end) return { field: 1, text: "The end must be after the start." };
    return { start: Math.max(0, start), end: Math.min(end, length) };
  }

  #take() {
    const app = this.#app;
    const read = this.#fields.some(({ value }) => value.trim()) ? this.#read() : null;

    if (read && "text" in read) return this.#tell(read);
    for (const field of this.#fields) field.defaultValue = field.value;
    this.#meant = read;
    this.#isTaking = true;
    app.store.set({
      ...picked(app, this.#target, read),
      ...(read && this.#target === "base" && afterPicking(app)),
    });
    this.#isTaking = false;
    this.#tell(null);
  }
}

/** @param {Dataset} dataset */
function unitOf({ windows }) {
  return windows.length ? "UTC" : "s";
}

/**
 * @param {App} app
 * @param {Target} target
 * @param {Dataset} dataset
 */
function mountRange(app, target, dataset) {
  const { store, summary } = app;
  const group = byId(`${target}-range`);
  const [choose, clear] = group.querySelectorAll("button");
  const fields = new RangeFields(app, target, dataset, group);

  group.hidden = !dataset.has_times;
  group.classList.toggle("clock", dataset.windows.length > 0);
  clear.before(element("span", { className: "unit" }, unitOf(dataset)));
  choose.addEventListener("click", () =>
    store.set({ picking: target, ...(summary.base && { visible: null }) }),
  );
  clear.addEventListener("click", () => {
    if (store.state[target]) store.set(picked(app, target, null));
    fields.show();
  });
  store.watch(({ [target]: span }) => {
    setPressed(choose, targetOf(app) === target);
    setDisabled(clear, !span);
  });
}

/** @param {App} app */
export function mountRangeFields(app) {
  const { store, summary } = app;

  function makeSelectionTheBase() {
    const { selection } = store.state;

    if (selection && !summary.base)
      store.set({
        ...picked(app, "base", selection),
        base: selection,
        selection: null,
        picking: "selection",
      });
  }

  mountRange(app, "selection", summary.main);
  mountRange(app, "base", summary.base ?? summary.main);
  onKeys(document.body, { b: makeSelectionTheBase });
}
