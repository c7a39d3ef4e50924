// The flame graph of the selection, with the words around it.
import { byId, onResize } from "./dom.js";
import { FlameGraph } from "./flame_graph.js";
import { layOut } from "./flame_layout.js";
import { legendOf, lookOf } from "./flame_look.js";
import { follow } from "./follow.js";
import { amount, counted, percent, quantity, timestamp, typeName } from "./format.js";
import {
  baseLacksType,
  baseType,
  filterQuery,
  flameQuery,
  isByPackage,
  sampleTypeIn,
} from "./queries.js";
import { toggledMark } from "./search.js";
import { onThemeChange } from "./theme.js";
import { windowsIn } from "./windows.js";

/** Widths are rounded up to this, so that resizing seldom asks for the graph again. */
const WIDTH_STEP = 500;

/**
 * @param {App} app
 * @param {FlameAnswer} answer
 * @param {Query} query
 */
function statusOf({ summary, store: { state } }, answer, query) {
  const whole = sampleTypeIn(summary.main, answer.sample_type).total;
  const windows = state.selection && windowsIn(summary.main, state.selection, state.host).length;
  const base = baseType(summary, state);
  const parts = [
    quantity(answer.total, answer.sample_type, answer.unit),
    answer.total !== whole && `${percent(answer.total, whole)} of the profile`,
    windows &&
      state.selection &&
      `${counted(windows, "window")} from ${timestamp(summary.main.start_ns + state.selection.start).slice(0, 19)} UTC`,
    answer.base_total !== undefined &&
      `base ${base.type === answer.sample_type ? amount(answer.base_total, base.unit) : quantity(answer.base_total, base.type, base.unit)}`,
    answer.base_total === 0 && "so everything counts as new",
    query.compare === "elided" &&
      answer.base_total &&
      `${percent(answer.nodes[0].total, answer.base_total)} of it is gone`,
    state.graph !== "flame" &&
      baseLacksType(summary, state) &&
      `the base has no ${typeName(state.type)}, so nothing is compared`,
    query.zoom !== "0" && !answer.zoom && "the zoomed frame is not here",
  ];

  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {App} app
 * @param {FlameAnswer} answer
 * @param {Query} query
 */
function whyEmpty({ summary: { main }, store }, answer, query) {
  const hasFilters = Object.keys(filterQuery(store.state)).length > 0;

  if (!main.stacks && main.events)
    return "This trace has slices, but no samples. ctprof report --view events lists them.";
  if (!main.stacks) return "This profile has no samples.";
  if (query.compare === "elided")
    return answer.base_total
      ? "No stack of the base is gone from the selection."
      : "The base has no samples.";
  if (query.start)
    return `This range has no ${typeName(answer.sample_type)}${hasFilters ? " within the filters" : ""}.`;
  return hasFilters ? "No sample passes the filters." : "No sample is of this type.";
}

/**
 * @param {FlameAnswer} answer
 * @param {Query} query
 */
function matchOf({ matched, total, unit }, query) {
  if (matched === undefined) return query.search ? "Malformed pattern" : "";
  return matched ? `Matched ${percent(matched, total)} (${amount(matched, unit)})` : "No match";
}

/**
 * The elided graph is a part of the base, so its amounts and shares are the base's.
 * @param {App} app
 * @param {FlameAnswer} answer
 * @param {Query} query
 * @returns {FlameAnswer}
 */
function asDrawn({ summary }, answer, query) {
  if (query.compare !== "elided") return answer;
  const { type, unit } = sampleTypeIn(summary.base ?? summary.main, query.base_type);

  return { ...answer, sample_type: type, unit, total: answer.base_total ?? 0 };
}

/** @param {App} app */
export function mountFlamePanel(app) {
  const { store, backend, summary } = app;
  const graph = new FlameGraph({
    zoom: (box) => store.set({ zoom: box.node.key }),
    mark: (box) => store.set(toggledMark(store.state, box.frame.name)),
  });
  let showLegend = () => {};

  /** @param {Query} query */
  async function update(query) {
    const answer = await backend.flame(query);
    const drawn = asDrawn(app, answer, query);
    const layout = layOut(answer, isByPackage(query));
    const isEmpty = !answer.nodes[0].width;

    showLegend = () => byId("legend").replaceChildren(...legendOf(answer, layout));
    showLegend();
    byId("status").textContent = statusOf(app, answer, query);
    byId("matched").textContent = matchOf(drawn, query);
    byId("empty").textContent = isEmpty ? whyEmpty(app, answer, query) : "";
    byId("empty").hidden = !isEmpty;
    byId("flame-sheet").hidden = isEmpty;
    graph.show(layout, lookOf(drawn, layout, summary.main));
  }

  const pixels = () => String(Math.ceil(byId("flame").clientWidth / WIDTH_STEP) * WIDTH_STEP);
  const check = follow(
    store,
    // The graph that was asked for shows in the status, even where it cannot be had.
    (state) => ({ query: { ...flameQuery(summary, state), pixels: pixels() }, graph: state.graph }),
    ({ query }) => update(query),
  );

  onResize(byId("flame"), check);
  onThemeChange(() => {
    graph.draw();
    showLegend();
  });
}
