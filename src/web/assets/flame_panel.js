// The flame graph of the selection, with the words around it.
import { byId, onResize } from "./dom.js";
import { FlameGraph } from "./flame_graph.js";
import { layOut } from "./flame_layout.js";
import { legendOf, lookOf } from "./flame_look.js";
import { follow } from "./follow.js";
import { amount, counted, percent, quantity, timestamp, typeName } from "./format.js";
import { baseType, filterQuery, flameQuery, isByPackage, sampleTypeIn } from "./queries.js";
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
    query.compare === "elided" && `${percent(answer.nodes[0].total, answer.total)} of it is gone`,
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
  if (query.compare === "elided" && answer.total)
    return "No stack of the base is gone from the selection.";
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
    const layout = layOut(answer, isByPackage(query));
    const isEmpty = !answer.nodes[0].width;

    showLegend = () => byId("legend").replaceChildren(...legendOf(answer, layout));
    showLegend();
    byId("status").textContent = statusOf(app, answer, query);
    byId("matched").textContent = matchOf(answer, query);
    byId("reset-zoom").hidden = !answer.zoom;
    byId("empty").textContent = isEmpty ? whyEmpty(app, answer, query) : "";
    byId("empty").hidden = !isEmpty;
    byId("flame-sheet").hidden = isEmpty;
    graph.show(layout, lookOf(answer, layout, summary.main));
  }

  const pixels = () => String(Math.ceil(byId("flame").clientWidth / WIDTH_STEP) * WIDTH_STEP);
  const check = follow(
    store,
    (state) => ({ ...flameQuery(summary, state), pixels: pixels() }),
    update,
  );

  onResize(byId("flame"), check);
  onThemeChange(() => {
    graph.draw();
    showLegend();
  });
}
