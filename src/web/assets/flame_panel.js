// The flame graph of the selection, with the words around it.
import { following, noteZoomedFrame } from "./chosen.js";
import { recordedTime } from "./comparison.js";
import { byId, onResize } from "./dom.js";
import { FlameGraph } from "./flame_graph.js";
import { layOut } from "./flame_layout.js";
import { legendOf, lookOf } from "./flame_look.js";
import { follow } from "./follow.js";
import {
  amount,
  counted,
  duration,
  percent,
  quantity,
  signedPercent,
  timestamp,
  typeName,
} from "./format.js";
import { IDLE_TYPE, gpuProblemsOf, isOfGpu } from "./gpus.js";
import {
  areSameWindows,
  baseLacksType,
  baseScale,
  baseType,
  filterQuery,
  flameQuery,
  isByPackage,
  sampleTypeIn,
  sidesOf,
} from "./queries.js";
import { toggledMark } from "./search.js";
import { onThemeChange } from "./theme.js";
import { windowsIn } from "./windows.js";

/** Widths are rounded up to this, so that resizing seldom asks for the graph again. */
const WIDTH_STEP = 500;

const SHAPE_KEYS = ["inverted", "flavor", "package_name", "type", "code"];
const SEARCH_KEYS = ["search", "match", "mark", "mark_file"];

/** @param {{kind: string}} box */
function isFunction({ kind }) {
  return kind !== "process";
}

/** @param {FlameAnswer} answer */
function isCompared(answer) {
  return Boolean(answer.total && answer.base_total);
}

/**
 * How the two sides are compared, and how their totals then differ.
 * @param {Summary} summary
 * @param {State} state
 * @param {FlameAnswer} answer
 */
function meaningOf(summary, state, { total, base_total: baseTotal = 0, by }) {
  const before = (baseScale(summary, state) ?? 0) * baseTotal;
  const times = sidesOf(summary, state).map((side) => duration(recordedTime(side)));

  if (by === "share") return "compared by share";
  return `${signedPercent(total - before, before)} by ${by}${by === "rate" ? `, in ${times.join(" and ")}` : ""}`;
}

/**
 * The parts of the status that tell of the base.
 * @param {Summary} summary
 * @param {State} state
 * @param {FlameAnswer} answer
 * @param {Query} query
 */
function comparisonOf(summary, state, answer, query) {
  const base = baseType(summary, state);

  return [
    answer.base_total !== undefined &&
      `base ${base.type === answer.sample_type ? amount(answer.base_total, base.unit) : quantity(answer.base_total, base.type, base.unit)}`,
    isCompared(answer) && meaningOf(summary, state, answer),
    query.compare === "elided" &&
      answer.base_total &&
      isCompared(answer) &&
      `${percent(answer.nodes[0].total, answer.base_total)} of it is gone`,
    state.graph !== "flame" &&
      baseLacksType(summary, state) &&
      `the base has no ${typeName(state.type)}, so nothing is compared`,
    state.graph !== "flame" &&
      areSameWindows(summary, state) &&
      "the base is the same window, whose samples have no times, so nothing is compared",
  ];
}

/**
 * A range cuts only the windows that have times.
 * @param {AgentWindow[]} windows
 * @param {State} state
 */
function startOf(windows, { selection }) {
  const starts = windows.map(({ start, has_times: isCut }) =>
    isCut ? Math.max(start, selection?.start ?? 0) : start,
  );

  return starts.reduce((a, b) => Math.min(a, b));
}

/**
 * @param {App} app
 * @param {FlameAnswer} answer
 * @param {Query} query
 */
function statusOf({ summary, store: { state } }, answer, query) {
  const whole = sampleTypeIn(summary.main, answer.sample_type).total;
  const windows = state.selection && windowsIn(summary.main, state.selection, state.host);
  const parts = [
    quantity(answer.total, answer.sample_type, answer.unit),
    answer.total !== whole && `${percent(answer.total, whole)} of the profile`,
    windows?.length &&
      `${counted(windows.length, "window")} from ${timestamp(summary.main.start_ns + startOf(windows, state)).slice(0, 19)} UTC`,
    ...comparisonOf(summary, state, answer, query),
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
  const within = Object.keys(filterQuery(store.state)).length ? " within the filters" : "";

  if (!main.stacks && main.events)
    return "This trace has slices, but no samples. ctprof report --view events lists them.";
  if (!main.stacks) return "This profile has no samples.";
  if (query.compare && !isCompared(answer))
    return `The ${answer.total ? "base" : "selection"} has no ${typeName(answer.sample_type)}${within}, so there is nothing to compare.`;
  if (query.compare === "elided") return "No stack of the base is gone from the selection.";
  if (isOfGpu(answer.sample_type) && !main.gpus.length)
    return gpuProblemsOf(main).join(". ") || "No operation on a GPU was recorded.";
  if (answer.sample_type === IDLE_TYPE) return "No GPU waited for the host here.";
  if (query.start) return `This range has no ${typeName(answer.sample_type)}${within}.`;
  return within ? "No sample passes the filters." : "No sample is of this type.";
}

/**
 * @param {FlameAnswer} answer
 * @param {Query} query
 */
function matchOf({ matched, total, unit, frames, zoom }, query) {
  if (matched === undefined) return query.search ? "Malformed pattern" : "";
  if (!matched && query.mark && query.compare === "differential") return "Gone: see Elided";
  if (!matched) return "No match";
  const where = zoom && !frames.some(({ matches }) => matches) ? ", outside the zoom" : "";

  return `Matched ${percent(matched, total)} (${amount(matched, unit)})${where}`;
}

/**
 * What a graph has that the last one had not, which decides where it is scrolled to.
 * @param {Query} query
 * @param {Query} last
 * @returns {import("./flame_graph.js").News}
 */
function newsIn(query, last) {
  const changed = Object.keys({ ...query, ...last }).filter((key) => query[key] !== last[key]);
  const isAnyOf = (/** @type {string[]} */ keys) => changed.some((key) => keys.includes(key));

  return {
    shape: isAnyOf(SHAPE_KEYS) || (query.compare === "elided") !== (last.compare === "elided"),
    samples: changed.some((key) => !SEARCH_KEYS.includes(key) && key !== "pixels"),
    search: isAnyOf(SEARCH_KEYS),
  };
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
    zoom: (box) =>
      store.set({ zoom: box.node.key, ...(isFunction(box) && following(store.state, box.frame)) }),
    mark: (box) =>
      store.set({
        ...toggledMark(store.state, box.frame),
        ...following(store.state, box.frame),
      }),
  });
  let showLegend = () => {};
  /** @type {Query | null} */
  let last = null;

  /** @param {Query} query */
  async function update(query) {
    const answer = { ...(await backend.flame(query)), by: query.by };
    const news = newsIn(query, last ?? {});
    const isMarkHidden = answer.zoom && answer.matched && !answer.frames.some((f) => f.matches);

    // A function is marked in order to be seen.
    if (last && news.search && query.mark && isMarkHidden) return store.set({ zoom: 0 }, true);
    last = query;
    const drawn = asDrawn(app, answer, query);
    const layout = layOut(answer, isByPackage(query));
    const isEmpty = !answer.nodes[0].width || Boolean(query.compare && !isCompared(answer));

    noteZoomedFrame(isFunction(layout.zoomed) ? layout.zoomed.frame : null);
    showLegend = () => byId("legend").replaceChildren(...legendOf(answer, layout));
    showLegend();
    byId("status").textContent = statusOf(app, answer, query);
    byId("matched").textContent = matchOf(drawn, query);
    byId("empty").textContent = isEmpty ? whyEmpty(app, answer, query) : "";
    byId("empty").hidden = !isEmpty;
    byId("flame-sheet").hidden = isEmpty;
    graph.show(layout, lookOf(drawn, layout, summary.main, query), news);
  }

  const pixels = () => String(Math.ceil(byId("flame").clientWidth / WIDTH_STEP) * WIDTH_STEP);
  const check = follow(
    store,
    // The graph that was asked for shows in the status, even where it cannot be had.
    (state) => ({
      query: { ...flameQuery(summary, state), pixels: pixels() },
      graph: state.graph,
      base: state.base,
    }),
    ({ query }) => update(query),
  );

  onResize(byId("flame"), check);
  onThemeChange(() => {
    graph.draw();
    showLegend();
  });
}
