// The filters that have no menu in the bar: any label, and those that go by frames. Each one that
// is in force shows there as a button that clears it.
import { byId, element, onKeys, setPressed } from "./dom.js";
import { showWhileBusy } from "./follow.js";
import { percent, printable } from "./format.js";
import {
  hasOwnFilter,
  labelKeyOf,
  labelOf,
  sharedLabels,
  splitLabel,
  withLabel,
} from "./labels.js";
import { patternInWords } from "./patterns.js";
import { NO_FRAME_FILTERS, hasBase, selectionQuery } from "./queries.js";

const MAX_VALUES = 300;
const PATTERN_KEYS = /** @type {const} */ (["focus", "ignore", "hide"]);

/** @typedef {{text: string, clear: Partial<State>, label?: string, isBase?: boolean}} Chip */

/**
 * @param {Summary} summary
 * @param {State} state
 * @returns {Chip[]}
 */
function chipsOf(summary, state) {
  const labels = sharedLabels(state.labels).map(([key, value]) => ({
    text: `${key}=${value}`,
    label: `${key}=${value}`,
    clear: withLabel(state, key, ""),
  }));
  const frames = Object.entries(state).flatMap(([key, value]) =>
    key in NO_FRAME_FILTERS && value
      ? [
          {
            text: `${key === "dso" ? "object" : key} ${patternInWords(String(value))}`,
            clear: { [key]: "" },
          },
        ]
      : [],
  );
  const base = {
    text: `base ${state.base_label}`,
    label: state.base_label,
    clear: {
      base_label: "",
      graph: hasBase(summary, { ...state, base_label: "" }) ? state.graph : "flame",
    },
    isBase: true,
  };

  return [...labels, ...frames, ...(splitLabel(state.base_label) ? [base] : [])];
}

/**
 * A file from --html would show wrong figures for a filter that it cannot apply, so that goes.
 * @param {App} app
 */
function dropImpossibleFilters({ store, summary, backend }) {
  const notice = byId("unapplied");
  let noticed = "";

  store.watch((state) => {
    const chip = chipsOf(summary, state).find(({ label }) => !(label && backend.canFilter(label)));

    if (chip) {
      const earlier = notice.hidden
        ? "Left out, as it needs ctprof view:"
        : `${notice.textContent},`;

      notice.textContent = `${earlier} ${printable(chip.text)}`;
      notice.hidden = false;
      noticed = JSON.stringify({ ...state, ...chip.clear });
      store.set(chip.clear, true);
    } else if (JSON.stringify(state) !== noticed) notice.hidden = true;
  });
}

/** @param {App} app */
function mountChips({ store, summary }) {
  const list = byId("chips");
  let shown = "";

  store.watch((state) => {
    const chips = chipsOf(summary, state);

    if (JSON.stringify(chips) === shown) return;
    shown = JSON.stringify(chips);
    if (list.contains(document.activeElement)) byId("open-filters").focus();
    list.replaceChildren(
      ...chips.map(({ text, clear, isBase }) => {
        const chip = element(
          "button",
          { className: isBase ? "base" : "", title: `Clear ${printable(text)}` },
          element("span", {}, printable(text)),
        );

        chip.addEventListener("click", () => store.set(clear));
        return chip;
      }),
    );
  });
}

/**
 * @param {App} app
 * @returns {() => void} Lists the values anew.
 */
function mountLabelMenus({ store, summary, backend }) {
  const [keys, values] = ["label-key", "label-value"].map((id) => byId(id, HTMLSelectElement));
  // Those that have a menu of their own come last.
  const groups = summary.panels.label_groups.toSorted(
    (a, b) => Number(hasOwnFilter(a)) - Number(hasOwnFilter(b)),
  );

  async function listValues() {
    const { state } = store;
    const group = keys.value;
    const chosen = labelOf(state, labelKeyOf(group));
    const others = selectionQuery(summary, {
      ...state,
      ...withLabel(state, labelKeyOf(group), ""),
    });

    values.replaceChildren(new Option("All", ""));
    const { functions, total } = /** @type {GroupsAnswer} */ (
      await backend.panel("groups", {
        type: state.type,
        ...others,
        group,
        limit: String(MAX_VALUES),
      })
    );
    // A file has only the shares of the whole profile.
    const isExact = backend.isServer || !Object.keys(others).length;
    const options = functions
      .filter((row) => !row.missing && row.name !== chosen)
      .map(
        (row) =>
          new Option(
            printable(row.name) + (isExact ? ` (${percent(row.total, total)})` : ""),
            row.name,
          ),
      );

    if (keys.value !== group) return;
    if (chosen) options.unshift(new Option(printable(chosen), chosen, false, true));
    values.replaceChildren(new Option("All", ""), ...options);
  }

  keys.append(...groups.map((group) => new Option(printable(labelKeyOf(group)), group)));
  byId("label-filter").hidden = !keys.length;
  keys.addEventListener("change", () => showWhileBusy(listValues));
  values.addEventListener("change", () =>
    store.set(withLabel(store.state, labelKeyOf(keys.value), values.value)),
  );
  return () => keys.length && showWhileBusy(listValues);
}

/**
 * Only the server knows which patterns it takes, so it is asked before one is put in force.
 * @param {App} app
 * @param {(typeof PATTERN_KEYS)[number]} key
 */
function mountPattern({ store, backend }, key) {
  const field = byId(key, HTMLInputElement);
  let shown = "";

  /** @param {string} problem */
  function complain(problem) {
    field.ariaInvalid = String(Boolean(problem));
    byId("pattern-problem").textContent = problem;
  }

  async function apply() {
    const pattern = field.value;
    const problem = await backend.threads({ ...(pattern && { [key]: pattern }), limit: "0" }).then(
      () => "",
      (error) => error.message,
    );

    complain(problem);
    if (!problem) store.set({ [key]: pattern });
  }

  field.addEventListener("change", () => showWhileBusy(apply));
  store.watch((state) => {
    if (state[key] === shown) return;
    field.value = shown = state[key];
    complain("");
  });
}

/** @param {App} app */
export function mountMoreFilters(app) {
  const { store, backend } = app;
  const [dialog, opener] = [byId("more-filters"), byId("open-filters")];
  const listValues = mountLabelMenus(app);

  if (!backend.isServer) dropImpossibleFilters(app);
  mountChips(app);
  for (const key of PATTERN_KEYS) mountPattern(app, key);
  for (const button of byId("code").querySelectorAll("button")) {
    button.addEventListener("click", () => store.set({ code: button.value }));
    store.watch(({ code }) => setPressed(button, code === button.value));
  }
  byId("frame-filters", HTMLFieldSetElement).disabled = !backend.isServer;
  byId("frames-need-server").hidden = backend.isServer;
  dialog.addEventListener("beforetoggle", (event) => {
    const { left, bottom } = opener.getBoundingClientRect();

    if (/** @type {ToggleEvent} */ (event).newState !== "open") return;
    dialog.style.setProperty("--left", `${left}px`);
    dialog.style.top = `${bottom + 4}px`;
    listValues();
  });
  onKeys(document.body, { m: () => opener.click() });
}
