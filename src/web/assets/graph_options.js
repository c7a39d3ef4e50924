// The controls above the flame graph.
import { waysToCompare } from "./comparison.js";
import { byId, onKeys, setHidden, setPressed } from "./dom.js";
import { compareBy, compares, hasBase, sidesOf } from "./queries.js";
import { NO_MARK } from "./search.js";

/** @param {App} app */
function mountGraphChoice({ store, summary }) {
  const buttons = [...byId("graphs").querySelectorAll("button")];

  /** @param {string} graph */
  function choose(graph) {
    const leavesBaseFile = summary.base && store.state.picking === "base";

    if (graph === "flame")
      store.set({ graph, picking: "selection", ...(leavesBaseFile && { visible: null }) });
    else if (hasBase(summary, store.state)) store.set({ graph });
    else if (summary.main.has_times) store.set({ graph, picking: "base", collapsed: false });
  }

  for (const button of buttons) {
    const { title } = button;

    button.addEventListener("click", () => choose(button.value));
    if (button.value === "flame" || summary.main.has_times) continue;
    store.watch((state) => {
      button.disabled = !hasBase(summary, state);
      button.title = button.disabled
        ? "This needs --base FILE, a base among the groups, or a profile with times"
        : title;
    });
  }
  onKeys(document.body, {
    f: () => choose("flame"),
    d: () => choose("differential"),
    e: () => choose("elided"),
  });
  store.watch((state) => {
    const shown = compares(summary, state) || state.picking === "base" ? state.graph : "flame";

    for (const button of buttons) setPressed(button, button.value === shown);
  });
}

/** @param {App} app */
function mountCompareBy({ store, summary }) {
  const menu = byId("by", HTMLSelectElement);

  menu.addEventListener("change", () => store.set({ by: menu.value }));
  store.watch((state) => {
    const ways = waysToCompare(...sidesOf(summary, state));

    byId("by-label").hidden = !compares(summary, state);
    for (const option of menu.options) option.disabled = !ways.includes(option.value);
    menu.value = compareBy(summary, state);
  });
}

/** @param {App} app */
function mountSearch({ store }) {
  const field = byId("search", HTMLInputElement);
  const isRegex = () => store.state.match === "regex";
  let isTyping = false;

  field.addEventListener("input", () => {
    store.set({ search: field.value, ...NO_MARK }, isTyping);
    isTyping = true;
  });
  field.addEventListener("blur", () => (isTyping = false));
  field.addEventListener("keydown", ({ key }) => {
    if (key === "Enter" || (key === "Escape" && !field.value)) byId("flame").focus();
  });
  byId("regex").addEventListener("click", () =>
    store.set({ match: isRegex() ? "text" : "regex", ...NO_MARK }),
  );
  onKeys(document.body, { "/": () => (field.focus(), field.select()) });
  store.watch(({ search }) => {
    if (field.value !== search) field.value = search;
    setPressed(byId("regex"), isRegex());
  });
}

/** @param {App} app */
export function mountGraphOptions(app) {
  const { store } = app;
  const flavor = byId("flavor", HTMLSelectElement);
  const invert = () => store.set({ inverted: !store.state.inverted, zoom: 0 });

  mountGraphChoice(app);
  mountCompareBy(app);
  mountSearch(app);
  byId("inverted").addEventListener("click", invert);
  onKeys(document.body, { i: invert });
  flavor.addEventListener("change", () => store.set({ flavor: flavor.value, zoom: 0 }));
  byId("reset-zoom").addEventListener("click", () => store.set({ zoom: 0 }));
  store.watch((state) => {
    setPressed(byId("inverted"), state.inverted);
    flavor.value = state.flavor;
    setHidden(byId("reset-zoom"), !state.zoom, byId("flame"));
  });
}
