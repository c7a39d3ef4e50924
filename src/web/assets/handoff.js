// Taking the selection to pprof: as a file, or to a pprof that the server starts.
import { byId, element } from "./dom.js";
import { showWhileBusy } from "./follow.js";
import { seconds, typeName } from "./format.js";
import { baseFilters } from "./labels.js";
import {
  areSameWindows,
  baseScale,
  baseSpan,
  baseType,
  compares,
  filterQuery,
  hasBase,
  selectionQuery,
  spanQuery,
} from "./queries.js";

const BASE_EXTENSION = "base.pb.gz";

/** @param {string} word */
export function forShell(word) {
  return /^[\w=:./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {App} app */
export function fileName({ summary, store: { state } }, extension = "pb.gz") {
  const stem = summary.main.title.replace(/(\.\w+)?(\.gz)?$/, "").replace(/^\W+|[^\w.-]+/g, "_");
  const range =
    state.selection && `${seconds(state.selection.start)}-${seconds(state.selection.end)}s`;

  return `${stem}.${range ?? "selection"}.${extension}`;
}

/**
 * @param {string} name
 * @param {Blob} file
 */
export function saveFile(name, file) {
  const link = element("a", { href: URL.createObjectURL(file), download: name });

  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {App} app */
export async function downloadSelection(app) {
  saveFile(
    fileName(app),
    await app.backend.pprofFile(selectionQuery(app.summary, app.store.state)),
  );
}

/**
 * pprof compares only sample types of one name and unit, and `common=1` leaves it those.
 * @param {Summary} summary
 */
function commonTypes({ main, base = main }) {
  return main.sample_types.filter((ours) =>
    base.sample_types.some(({ type, unit }) => type === ours.type && unit === ours.unit),
  );
}

/**
 * The sample type by which pprof can make the page's comparison, or else why it cannot. Both are
 * missing if the page is not meant to compare.
 * @param {App} app
 * @returns {{type?: string, obstacle?: string}}
 */
function comparisonFor({ backend, summary, store: { state } }) {
  const { main, base = main } = summary;
  const common = commonTypes(summary).map(({ type }) => type);
  const shared = [state.type, baseType(summary, state).type].find((type) => common.includes(type));
  const kindOf = (/** @type {Dataset} */ { sample_types: types, period }) =>
    JSON.stringify([...types, period].map(({ type, unit }) => [type, unit]));

  if (state.graph === "flame" || !hasBase(summary, state)) return {};
  if (areSameWindows(summary, state)) return { obstacle: "the base is the same window" };
  if (!compares(summary, state) || !shared)
    return { obstacle: `the base has no ${typeName(state.type)}` };
  if (!(summary.base || state.base || state.base_label))
    return { obstacle: "the base is only another sample type, “before”, of the same profile" };
  if (!backend.pprofAddress && kindOf(main) !== kindOf(base))
    return { obstacle: "the two have different sample types, which only ctprof view can match up" };
  return { type: shared };
}

/**
 * @param {App} app
 * @returns {Query}
 */
function baseQuery({ summary, store: { state } }) {
  const scale = baseScale(summary, state);

  return {
    of: "base",
    common: "1",
    ...(scale !== undefined && { scale: String(scale) }),
    ...filterQuery(baseFilters(state)),
    ...spanQuery(summary.base ?? summary.main, baseSpan(summary, state)),
  };
}

/**
 * A terminal acts on the control characters in what is pasted, even between quotes. pprof also
 * takes a type's number.
 * @param {SampleType[]} types
 * @param {string} wanted
 * @returns {Query}
 */
function sampleIndex(types, wanted) {
  const index = types.findIndex(({ type }) => type === wanted);

  if (index < 0) return {};
  return { sample_index: /^(?!-?\d+$)[\w.:-]+$/.test(wanted) ? wanted : String(index) };
}

/**
 * The file's name is plain ASCII already.
 * @param {App} app
 */
function commandOf(app) {
  const type = sampleIndex(app.summary.main.sample_types, app.store.state.type);
  const flags = Object.entries(type).map(([name, value]) => `-${name}=${value}`);

  if (comparisonFor(app).type) {
    flags.push(`-diff_base=${fileName(app, BASE_EXTENSION)}`);
    if (!baseQuery(app).scale) flags.push("-normalize");
  }
  return ["go", "tool", "pprof", "-http=:", "-taghide=.", ...flags, fileName(app)];
}

/**
 * What the server's pprof is to show. The parameters of the base have a prefix.
 * @param {App} app
 * @returns {Query}
 */
function pprofQuery(app) {
  const { summary } = app;
  const { state } = app.store;
  const selection = selectionQuery(summary, state);
  const { type } = comparisonFor(app);

  if (type === undefined)
    return { ...selection, ...sampleIndex(summary.main.sample_types, state.type) };
  const base = baseQuery(app);

  return {
    ...selection,
    common: "1",
    ...sampleIndex(commonTypes(summary), type),
    ...Object.fromEntries(Object.entries(base).map(([name, value]) => [`base.${name}`, value])),
  };
}

/** @param {App} app */
function explain(app) {
  const address = app.backend.pprofAddress?.(pprofQuery(app));
  const { type, obstacle } = comparisonFor(app);
  const what = type ? "the selection and the base" : "the selection";
  const sentences = [
    address
      ? `ctprof runs pprof on ${what}, with ranges and filters. Like this page, it needs the token.`
      : `Download ${what}, and then run this. On a host that others use, run ctprof view --pprof instead, which keeps them out.`,
    type && type !== app.store.state.type && `It compares ${typeName(type)}, which both have.`,
    type && app.store.state.graph === "elided" && "It has no elided graph, and shows all changes.",
  ];

  byId("pprof-caveat").textContent = obstacle ? `pprof will compare nothing: ${obstacle}.` : "";
  byId("pprof-how").textContent = sentences.filter(Boolean).join(" ");
  byId("pprof-selection").hidden = Boolean(address);
  byId("pprof-base").hidden = Boolean(address) || !type;
  byId("pprof-command").textContent = address ? "" : commandOf(app).map(forShell).join(" ");
  byId("copy-command").textContent = "Copy the command";
  byId("pprof-command").hidden = byId("copy-command").hidden = Boolean(address);
  Object.assign(byId("pprof-address"), { href: address ?? "", hidden: !address });
  byId("pprof", HTMLDialogElement).showModal();
}

/** Off loopback there is no clipboard for a page without TLS, so the text is selected as well. */
async function copyCommand() {
  const command = byId("pprof-command");

  getSelection()?.selectAllChildren(command);
  byId("copy-command").textContent = await Promise.resolve()
    .then(() => navigator.clipboard.writeText(command.innerText))
    .then(
      () => "Copied",
      () => "Press Ctrl-C",
    );
}

/** @param {App} app */
export function mountHandoff(app) {
  for (const id of ["download", "pprof-selection"])
    byId(id).addEventListener("click", () => showWhileBusy(() => downloadSelection(app)));
  byId("pprof-base").addEventListener("click", () =>
    showWhileBusy(async () =>
      saveFile(fileName(app, BASE_EXTENSION), await app.backend.pprofFile(baseQuery(app))),
    ),
  );
  byId("open-pprof").addEventListener("click", () => explain(app));
  byId("copy-command").addEventListener("click", copyCommand);
}
