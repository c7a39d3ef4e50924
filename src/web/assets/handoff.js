// Taking the selection to pprof: as a file, or to a pprof that the server starts.
import { byId, element } from "./dom.js";
import { showWhileBusy } from "./follow.js";
import { seconds, typeName } from "./format.js";
import { baseFilters } from "./labels.js";
import {
  baseScale,
  baseSpan,
  baseType,
  compares,
  filterQuery,
  selectionQuery,
  spanQuery,
} from "./queries.js";

/** @param {string} word */
function forShell(word) {
  return /^[\w=:./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {App} app */
function fileName({ summary, store: { state } }) {
  const stem = summary.main.title.replace(/(\.\w+)?(\.gz)?$/, "").replace(/^\W+|[^\w.-]+/g, "_");
  const range =
    state.selection && `${seconds(state.selection.start)}-${seconds(state.selection.end)}s`;

  return `${stem}.${range ?? "selection"}.pb.gz`;
}

/** @param {App} app */
async function download(app) {
  const name = fileName(app);
  const file = await app.backend.pprofFile(selectionQuery(app.summary, app.store.state));
  const link = element("a", { href: URL.createObjectURL(file), download: name });

  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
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
 * The sample type by which pprof can make the page's comparison, if there is one. There is none
 * where the base is no profile of its own, but another sample type of this one.
 * @param {Summary} summary
 * @param {State} state
 */
function comparedType(summary, state) {
  if (!compares(summary, state) || !(summary.base || state.base || state.base_label))
    return undefined;
  const common = commonTypes(summary).map(({ type }) => type);

  return [state.type, baseType(summary, state).type].find((type) => common.includes(type));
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

  return ["go", "tool", "pprof", "-http=:", "-taghide=.", ...flags, fileName(app)];
}

/**
 * What the server's pprof is to show. The parameters of the base have a prefix.
 * @param {App} app
 * @returns {Query}
 */
function pprofQuery({ summary, store: { state } }) {
  const selection = selectionQuery(summary, state);
  const type = comparedType(summary, state);

  if (type === undefined)
    return { ...selection, ...sampleIndex(summary.main.sample_types, state.type) };
  const scale = baseScale(summary, state);
  const base = {
    of: "base",
    common: "1",
    ...(scale !== undefined && { scale: String(scale) }),
    ...filterQuery(baseFilters(state)),
    ...spanQuery(summary.base ?? summary.main, baseSpan(summary, state)),
  };

  return {
    ...selection,
    common: "1",
    ...sampleIndex(commonTypes(summary), type),
    ...Object.fromEntries(Object.entries(base).map(([name, value]) => [`base.${name}`, value])),
  };
}

/** @param {App} app */
function explain(app) {
  const { backend, summary, store } = app;
  const { state } = store;
  const address = backend.pprofAddress?.(pprofQuery(app));
  const lacksBase =
    summary.base && state.graph !== "flame" && comparedType(summary, state) === undefined;
  const caveat = lacksBase ? `The base has no ${typeName(state.type)}, so it is left out. ` : "";

  byId("pprof-how").textContent = address
    ? `${caveat}ctprof runs pprof on the selection, with its range and filters. Like this page, it needs the token.`
    : "Download the selection, and then run this. On a host that others use, run ctprof view --pprof on the file instead, which keeps them out.";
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
  byId("download").addEventListener("click", () => showWhileBusy(() => download(app)));
  byId("open-pprof").addEventListener("click", () => explain(app));
  byId("copy-command").addEventListener("click", copyCommand);
}
