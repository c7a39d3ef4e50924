// What to ask the backend, for a state.
import { fixedScale, waysToCompare } from "./comparison.js";
import { seconds } from "./format.js";
import { isOfGpu } from "./gpus.js";
import { splitLabel } from "./labels.js";
import { windowsIn } from "./windows.js";

/** Folded stacks with two counts bring their own base, as this sample type. */
const BEFORE_TYPE = "before";

/** The filters that go by a sample's labels. */
export const NO_LABEL_FILTERS = {
  host: "",
  pid: "",
  comm: "",
  tid: "",
  thread: "",
  device: "",
  rank: "",
  labels: "",
};

/** The filters that go by its frames. Only a server can apply them. */
export const NO_FRAME_FILTERS = { dso: "", focus: "", ignore: "", hide: "", code: "" };

/** @type {Filters} */
export const NO_FILTERS = { ...NO_LABEL_FILTERS, ...NO_FRAME_FILTERS };

/**
 * Whether frames stand for packages, and not for functions.
 * @param {Query} query
 */
export function isByPackage(query) {
  return query.package_name === "1" || query.flavor === "nodejs-package";
}

/** @param {Dataset} dataset */
export function defaultType({ sample_types: types, default_sample_type: usual }) {
  const used = types.filter(({ total }) => total);

  return used.some(({ type }) => type === usual) ? usual : (used.at(-1)?.type ?? usual);
}

/**
 * A profile that lacks the chosen type goes by its own.
 * @param {Dataset} dataset
 * @param {string} wanted
 * @returns {SampleType}
 */
export function sampleTypeIn(dataset, wanted) {
  const [exact, usual] = [wanted, defaultType(dataset)].map((name) =>
    dataset.sample_types.find(({ type }) => type === name),
  );

  return exact ?? usual ?? { type: "samples", unit: "count", total: 0 };
}

/**
 * Whether there is something to compare with, even without a second range.
 * @param {Summary} summary
 */
export function hasOwnBase({ main, base }) {
  return Boolean(base) || main.sample_types.some(({ type }) => type === BEFORE_TYPE);
}

/**
 * @param {Summary} summary
 * @param {State} state
 */
export function hasBase(summary, state) {
  return hasOwnBase(summary) || Boolean(state.base || splitLabel(state.base_label));
}

/**
 * The base's range. Another label of the same profile is taken over the same time.
 * @param {Summary} summary
 * @param {State} state
 */
export function baseSpan(summary, state) {
  return state.base ?? (splitLabel(state.base_label) && !summary.base ? state.selection : null);
}

/**
 * @param {Summary} summary
 * @param {State} state
 */
export function compares(summary, state) {
  return (
    state.graph !== "flame" &&
    hasBase(summary, state) &&
    !baseLacksType(summary, state) &&
    !areSameWindows(summary, state)
  );
}

/**
 * Whether two ranges have the same samples, since they lie in the same windows without times.
 * @param {Summary} summary
 * @param {State} state
 */
export function areSameWindows({ main, base }, state) {
  if (base || !state.base || splitLabel(state.base_label)) return false;
  const [ours, theirs] = [state.selection ?? { start: 0, end: Infinity }, state.base].map((span) =>
    windowsIn(main, span, state.host),
  );

  return (
    ours.length > 0 &&
    ours.length === theirs.length &&
    ours.every((window, i) => !window.has_times && window === theirs[i])
  );
}

/**
 * @param {Summary} summary
 * @param {State} state
 * @returns {[import("./comparison.js").Side, import("./comparison.js").Side]}
 */
export function sidesOf(summary, state) {
  const { main, base = main } = summary;

  return [
    {
      dataset: main,
      type: sampleTypeIn(main, state.type),
      span: main.has_times ? state.selection : null,
    },
    {
      dataset: base,
      type: baseType(summary, state),
      span: base.has_times ? baseSpan(summary, state) : null,
    },
  ];
}

/**
 * amount, rate or share.
 * @param {Summary} summary
 * @param {State} state
 */
export function compareBy(summary, state) {
  const ways = waysToCompare(...sidesOf(summary, state));

  return ways.includes(state.by) ? state.by : ways[0];
}

/**
 * What the base is multiplied by. It is undefined where shares are compared.
 * @param {Summary} summary
 * @param {State} state
 */
export function baseScale(summary, state) {
  return fixedScale(compareBy(summary, state), ...sidesOf(summary, state));
}

/**
 * By share, one measure of CPU time can stand for another, and bare samples for anything that a
 * CPU does.
 * @param {Summary} summary
 * @param {State} state
 */
export function baseLacksType({ base }, { type }) {
  const types = [type, base ? sampleTypeIn(base, type).type : type];

  if (types[0] === types[1]) return false;
  if (types.some((name) => /^(off_cpu|runnable|wall$|wakeup)/.test(name) || isOfGpu(name)))
    return true;
  return !types.includes("samples") && !types.every((name) => /cpu|cycles|clock/.test(name));
}

/**
 * @param {Summary} summary
 * @param {State} state
 */
export function baseType(summary, state) {
  const wanted =
    summary.base || state.base || splitLabel(state.base_label) ? state.type : BEFORE_TYPE;

  return sampleTypeIn(summary.base ?? summary.main, wanted);
}

/**
 * Only those that are set.
 * @param {Partial<Filters>} filters
 * @returns {Query}
 */
export function filterQuery(filters) {
  return Object.fromEntries(
    Object.entries(filters).filter(([key, value]) => key in NO_FILTERS && value),
  );
}

/**
 * @param {Dataset} dataset
 * @param {Span | null} span
 * @returns {Query}
 */
export function spanQuery(dataset, span, prefix = "") {
  if (!span || !dataset.has_times) return {};
  return { [`${prefix}start`]: seconds(span.start), [`${prefix}end`]: seconds(span.end) };
}

/**
 * @param {Summary} summary
 * @param {State} state
 * @returns {Query}
 */
export function selectionQuery(summary, state) {
  return { ...filterQuery(state), ...spanQuery(summary.main, state.selection) };
}

/**
 * @param {Summary} summary
 * @param {State} state
 * @returns {Query}
 */
export function topQuery(summary, state) {
  /** @type {Query} */
  const flavor =
    state.flavor === "java-packages" ? { package_name: "1" } : { flavor: state.flavor };
  const query = { type: state.type, ...flavor, ...selectionQuery(summary, state) };

  if (!compares(summary, state)) return query;
  return {
    ...query,
    ...spanQuery(summary.base ?? summary.main, baseSpan(summary, state), "base_"),
    ...(splitLabel(state.base_label) && { base_label: state.base_label }),
    compare: state.graph,
    by: compareBy(summary, state),
    base_type: baseType(summary, state).type,
  };
}

/**
 * @param {Summary} summary
 * @param {State} state
 * @returns {Query}
 */
export function flameQuery(summary, state) {
  return {
    ...topQuery(summary, state),
    ...(state.search && { search: state.search, match: state.match }),
    ...(state.mark && { mark: state.mark, mark_file: state.mark_file }),
    inverted: String(Number(state.inverted)),
    zoom: String(state.zoom),
  };
}
