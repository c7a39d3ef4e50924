// The tabs beside the flame graph, and all that the panels behind them have in common.
import { opening } from "./chosen.js";
import { byId, element, onKeys, onResize } from "./dom.js";
import { follow } from "./follow.js";
import { printable } from "./format.js";
import { callersPanel } from "./panel_callers.js";
import { functionOptions } from "./panel_function.js";
import { groupsPanel } from "./panel_groups.js";
import { instructionsPanel, sourcePanel } from "./panel_source.js";
import { remark, tableKeys } from "./panel_table.js";
import { waitsPanel } from "./panel_waits.js";
import { compares, selectionQuery } from "./queries.js";
import { adviceFor } from "./report_command.js";

/** The table of functions, which is the first tab, draws itself. */
const FUNCTIONS = "functions";

/** @type {Record<string, Panel<any>>} */
const PANELS = {
  groups: groupsPanel,
  waits: waitsPanel,
  callers: callersPanel,
  source: sourcePanel,
  instructions: instructionsPanel,
};

/**
 * @param {Summary} summary
 * @param {string} type
 */
function isOfWaiting({ panels }, type) {
  return panels.wait_types.includes(type);
}

/**
 * Time spent waiting opens on the waits, since all of its stacks end in the same function. Only the
 * table of functions can compare, though.
 * @param {Summary} summary
 * @param {State} state
 */
function usualPanel(summary, state) {
  return isOfWaiting(summary, state.type) && !compares(summary, state) ? "waits" : FUNCTIONS;
}

/**
 * @param {Summary} summary
 * @param {State} state
 */
function shownPanel(summary, state) {
  const isPossible = state.panel !== "waits" || isOfWaiting(summary, state.type);

  return (isPossible && state.panel) || usualPanel(summary, state);
}

/**
 * @param {App} app
 * @param {string} name
 */
function open({ store, summary }, name) {
  const needsWaits = name === "waits" && !isOfWaiting(summary, store.state.type);
  const type = needsWaits ? summary.panels.waits_type : store.state.type;
  const isUsual = name === usualPanel(summary, { ...store.state, type });

  store.set({ ...opening(store.state, isUsual ? "" : name), type });
}

/** @param {App} app */
function mountTabs(app) {
  const { store, summary } = app;
  const all = [...byId("tabs").querySelectorAll("button")];
  const tabs = all.filter(({ value }) => value !== "waits" || summary.panels.waits_type);
  const choose = (/** @type {HTMLButtonElement} */ tab) => {
    open(app, tab.value);
    tab.focus();
  };
  const step = (/** @type {number} */ by) => () => {
    const index = tabs.findIndex((tab) => tab === document.activeElement);

    choose(tabs[(index + by + tabs.length) % tabs.length]);
  };

  for (const [i, tab] of all.entries()) {
    tab.hidden = !tabs.includes(tab);
    if (tab.hidden) continue;
    tab.addEventListener("click", () => choose(tab));
    onKeys(document.body, { [i + 1]: () => choose(tab) });
  }
  onKeys(byId("tabs"), {
    ArrowLeft: step(-1),
    ArrowRight: step(1),
    ArrowDown: () =>
      /** @type {HTMLElement | null} */ (
        byId("side").querySelector("section:not([hidden]) td button:not([tabindex])")
      )?.focus(),
  });
  store.watch((state) => {
    const shown = shownPanel(summary, state);

    for (const tab of tabs) {
      tab.ariaSelected = String(tab.value === shown);
      tab.tabIndex = tab.value === shown ? 0 : -1;
    }
    byId("top").hidden = shown !== FUNCTIONS;
    byId("panel").hidden = shown === FUNCTIONS;
    byId("panel").ariaLabel = shown;
    byId("side").dataset.panel = shown;
  });
}

/**
 * The command that gives what a file from --html cannot.
 * @param {App} app
 * @param {string} name
 * @param {Query} query
 * @param {string[]} options Those that only the answer tells.
 */
function commandFor(
  app,
  name,
  query,
  options = functionOptions(query.function ?? (name === "instructions" ? "NAME" : ""), query.file),
) {
  return adviceFor(app, "report", [
    ...PANELS[name].options(query),
    ...options,
    "--sample-type",
    query.type,
  ]);
}

/**
 * Where a panel's figures are not those of the graph beside it, this says so.
 * @param {App} app
 * @param {string} name
 * @param {Query} query
 * @param {Drawing} drawing
 */
function caveatsOf(app, name, query, drawing) {
  const {
    backend,
    summary,
    store: { state },
  } = app;
  const isNarrowed = Object.keys(selectionQuery(summary, state)).some((key) => key in query);

  if (!drawing.hasFigures) return [];
  return [
    !backend.isServer &&
      isNarrowed && [
        "This is the whole profile: the file has no such table for the selection. ",
        ...commandFor(app, name, query, drawing.options),
      ],
    compares(summary, state) &&
      !(backend.isServer && name === "groups") && [
        name === "groups"
          ? "This file cannot compare groups. ctprof view on both profiles can."
          : "This is the selection alone, and not compared with the base.",
      ],
  ].flatMap((parts) => (parts ? [element("p", { className: "caveat" }, ...parts)] : []));
}

class PanelView {
  #root = byId("panel");
  #head = byId("panel-head");
  #body = byId("panel-body");
  /** @type {{key: string, answer?: unknown, problem?: string}} */
  #last = { key: "" };
  #subject = "";
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    onKeys(this.#body, tableKeys(this.#body));
  }

  /**
   * @param {string} name
   * @param {Query} query
   */
  async show(name, query) {
    const key = JSON.stringify([name, query]);

    if (this.#root.dataset.drawn !== name) this.#root.classList.add("stale");
    if (key !== this.#last.key)
      this.#last = await this.#app.backend.panel(name, query).then(
        (answer) => ({ key, answer }),
        (error) => ({ key: "", problem: error.message }),
      );
    const { answer, problem } = this.#last;
    const panel = PANELS[name];
    const advice = this.#app.backend.isServer ? [] : [" ", ...commandFor(this.#app, name, query)];
    /** @type {Drawing} */
    const drawing =
      problem === undefined
        ? panel.draw(this.#app, answer, query, this.#body.clientWidth)
        : { body: [remark(printable(problem), ...advice)] };

    this.#root.dataset.drawn = name;
    this.#root.classList.remove("stale");
    this.#replace(
      [...(panel.controls?.(this.#app) ?? []), ...(drawing.head ?? [])].concat(
        caveatsOf(this.#app, name, query, drawing),
      ),
      drawing.body,
      JSON.stringify([name, drawing.subject]),
    );
  }

  /**
   * The focus and the scroll position stay, unless the panel has turned to something else.
   * @param {Node[]} head
   * @param {Node[]} body
   * @param {string} subject
   */
  #replace(head, body, subject) {
    const focused = document.activeElement;
    const hadFocus = focused instanceof HTMLButtonElement && this.#root.contains(focused);
    const { scrollTop } = this.#body;

    this.#head.replaceChildren(...head);
    this.#body.replaceChildren(...body);
    const start = this.#body.querySelector(".start");
    const buttons = [...this.#root.querySelectorAll("button")];

    this.#body.scrollTop = subject === this.#subject ? scrollTop : 0;
    if (subject !== this.#subject && start instanceof HTMLElement)
      this.#body.scrollTop = start.offsetTop - this.#body.clientHeight / 2;
    this.#subject = subject;
    if (!hadFocus) return;
    const heir =
      buttons.find(({ value }) => value === focused.value) ??
      (start ?? this.#body).querySelector("td button") ??
      byId("tabs").querySelector("[aria-selected=true]");

    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  }
}

/** @param {App} app */
export function mountPanels(app) {
  const { store, summary } = app;
  const view = new PanelView(app);

  mountTabs(app);
  const check = follow(
    store,
    () => {
      // A drag would ask for more than is ever read, and instructions are slow to get.
      const state = store.committed;
      const name = shownPanel(summary, state);

      if (name === FUNCTIONS) return null;
      // Whatever else changes only has the last answer drawn again.
      return {
        name,
        query: PANELS[name].ask(summary, state),
        state: { ...state, visible: null },
        width: byId("side").clientWidth,
      };
    },
    async (request) => void (request && (await view.show(request.name, request.query))),
  );

  onResize(byId("side"), check);
}
