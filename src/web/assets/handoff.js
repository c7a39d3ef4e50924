// Taking the selection to pprof: as a file, or as an address that pprof fetches.
import { byId, element } from "./dom.js";
import { showWhileBusy } from "./follow.js";
import { seconds } from "./format.js";
import { compares, filterQuery, selectionQuery, spanQuery } from "./queries.js";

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
 * Null where the base is no profile of its own, but another sample type of this one.
 * @param {Summary} summary
 * @param {State} state
 */
function baseQuery(summary, state) {
  if (!compares(summary, state) || !(summary.base || state.base)) return null;
  return {
    of: "base",
    ...filterQuery(state),
    ...spanQuery(summary.base ?? summary.main, state.base),
  };
}

/** @param {App} app */
function explain(app) {
  const { backend, summary, store } = app;
  const address = backend.pprofAddress?.(selectionQuery(summary, store.state));
  const base = baseQuery(summary, store.state);
  const baseAddress = base && backend.pprofAddress?.(base);
  const words = [
    ...["go", "tool", "pprof", "-http=:", "-taghide=.", `-sample_index=${store.state.type}`],
    ...(baseAddress ? ["-normalize", `-diff_base=${baseAddress}`] : []),
    address ?? fileName(app),
  ];

  byId("pprof-how").textContent = address
    ? "pprof fetches it from here, with its range and filters, for as long as ctprof runs:"
    : "Download the selection, and then run:";
  byId("pprof-command").textContent = words.map(forShell).join(" ");
  byId("copy-command").textContent = "Copy the command";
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
