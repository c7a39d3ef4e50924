// The page's state, which lives in the fragment of its address.
import { parseSeconds, seconds } from "./format.js";
import { NO_FILTERS, defaultType, hasOwnBase } from "./queries.js";

/** How many threads have a lane until the user asks for more. */
export const FEW_LANES = 6;

/** @type {Record<string, [string, string]>} */
const SPAN_KEYS = {
  selection: ["start", "end"],
  base: ["base_start", "base_end"],
  visible: ["from", "to"],
};

/**
 * @param {Summary} summary
 * @returns {State}
 */
function defaultsFor(summary) {
  return {
    ...NO_FILTERS,
    type: defaultType(summary.main),
    selection: null,
    base: null,
    visible: null,
    picking: "selection",
    lanes: FEW_LANES,
    collapsed: false,
    graph: hasOwnBase(summary) ? "differential" : "flame",
    by: "",
    flavor: "standard",
    inverted: false,
    zoom: 0,
    search: "",
    match: "text",
    mark: "",
    mark_file: "",
    sort: "",
    base_label: "",
    panel: "",
    group: "",
    function: "",
    file: "",
  };
}

/**
 * @param {Summary} summary
 * @returns {Record<string, string[]>}
 */
function choicesFor(summary) {
  return {
    type: summary.main.sample_types.map(({ type }) => type),
    picking: ["selection", "base"],
    graph: ["flame", "differential", "elided"],
    by: ["amount", "rate", "share"],
    flavor: ["standard", "java", "java-packages", "nodejs", "nodejs-package"],
    match: ["text", "regex"],
    code: ["script", "user"],
    panel: ["functions", "groups", "waits", "callers", "source", "instructions"],
  };
}

/**
 * @param {URLSearchParams} parameters
 * @param {[string, string]} keys
 */
function readSpan(parameters, keys) {
  const [start, end] = keys.map((key) => parseSeconds(parameters.get(key)));

  return start !== null && end !== null && start < end ? { start, end } : null;
}

export class Store {
  /** @type {(() => void)[]} */
  #listeners = [];
  #defaults;
  #choices;
  /** After Back or Forward, the entry is not the one that was being written. */
  #hasTravelled = false;

  /** @param {Summary} summary */
  constructor(summary) {
    this.#defaults = defaultsFor(summary);
    this.#choices = choicesFor(summary);
    this.state = this.#read();
    /** The state without a change that is under way, for what is slow or must hold still. */
    this.committed = this.state;
    addEventListener("popstate", () => {
      this.#hasTravelled = true;
      this.preview((this.committed = this.#read()));
    });
  }

  /**
   * Calls the listener now, and after each change.
   * @param {(state: State) => void} listener
   */
  watch(listener) {
    this.#listeners.push(() => listener(this.state));
    listener(this.state);
  }

  /**
   * A change that is still under way, such as a drag. The address stays as it is.
   * @param {Partial<State>} changes
   */
  preview(changes) {
    this.state = { ...this.state, ...changes };
    for (const listener of this.#listeners) listener();
  }

  /**
   * A change that Back undoes. One that `continues` the last, as typing does, shares its entry.
   * @param {Partial<State>} changes
   */
  set(changes, continues = false) {
    this.preview((this.committed = { ...this.state, ...changes }));
    const address = new URL(location.href);

    address.hash = this.#write();
    if (address.href === location.href) return;
    history[continues && !this.#hasTravelled ? "replaceState" : "pushState"](null, "", address);
    this.#hasTravelled = false;
  }

  /** What makes no sense in an address, which anyone may have edited, falls back to its default. */
  #read() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    const entries = Object.entries(this.#defaults).map(([key, usual]) => {
      const text = parameters.get(key);

      if (key in SPAN_KEYS) return [key, readSpan(parameters, SPAN_KEYS[key])];
      if (text === null || this.#choices[key]?.includes(text) === false) return [key, usual];
      if (typeof usual === "number") return [key, /^\d+$/.test(text) ? Number(text) >>> 0 : usual];
      return [key, typeof usual === "boolean" ? text === "1" : text];
    });

    return /** @type {State} */ (Object.fromEntries(entries));
  }

  #write() {
    const defaults = new Map(Object.entries(this.#defaults));
    const pairs = Object.entries(this.state).flatMap(([key, value]) => {
      if (value === defaults.get(key)) return [];
      if (!(key in SPAN_KEYS)) return [[key, String(value === true ? 1 : value)]];
      return [value.start, value.end].map((time, i) => [SPAN_KEYS[key][i], seconds(time)]);
    });

    return new URLSearchParams(pairs).toString();
  }
}
