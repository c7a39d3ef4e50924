// The backend of a page that `ctprof view --html` wrote. It answers from the samples in the page,
// with the numbers that the server would give.
import { fixedScale } from "./comparison.js";
import { baseFilters, hasOwnFilter, splitLabel } from "./labels.js";
import { busyOf } from "./snapshot_busy.js";
import { excerptOf } from "./snapshot_excerpt.js";
import { buildTree, differentiate, elide } from "./snapshot_flame.js";
import { storedAnswer } from "./snapshot_panels.js";
import { pprofOf } from "./snapshot_pprof.js";
import { Samples, Selection, decodeBase64 } from "./snapshot_samples.js";
import { compareTops, heatmapOf, threadsOf, topOf, topOfTree } from "./snapshot_tables.js";

/**
 * @param {string} text Gzipped JSON, in base64.
 * @returns {Promise<Backend>}
 */
export async function openSnapshot(text) {
  const stream = new Blob([decodeBase64(text)])
    .stream()
    .pipeThrough(new DecompressionStream("gzip"));
  /** @type {Snapshot} */
  const { summary, moved, answers, ...profiles } = await new Response(stream).json();
  const main = new Samples(profiles.main, summary.main);
  const base = profiles.base && summary.base ? new Samples(profiles.base, summary.base) : main;
  const selectionOf = (/** @type {Query} */ query) =>
    new Selection(query.of === "base" ? base : main, query);
  // Two values of a label may have no process in common, and then no stack would pair.
  const omitsProcessesIn = (/** @type {Query} */ query) =>
    Boolean(query.compare && (summary.omits_processes || query.base_label));
  const baseOf = (/** @type {Query} */ query) =>
    new Selection(base, {
      ...baseFilters(query),
      type: query.base_type ?? query.type,
      start: query.base_start,
      end: query.base_end,
    });

  /**
   * @param {Query} query
   * @param {number} total
   * @param {number} baseTotal
   */
  function scaleOf(query, total, baseTotal) {
    if (!total || !baseTotal) return 0;
    return fixedScale(query.by, selectionOf(query).side, baseOf(query).side) ?? total / baseTotal;
  }

  /**
   * The table beside the elided graph, in the base's amounts and out of its total.
   * @param {Query} query
   */
  function goneFrom(query) {
    const [tree, before] = [selectionOf(query), baseOf(query)].map((side) =>
      buildTree(side, query, omitsProcessesIn(query)),
    );
    const [{ total }] = before;
    const top = topOfTree(baseOf(query), elide(tree, before), query);
    const functions = top.functions.filter((row) => tree[0].total && (row.self || row.total));

    return { ...top, total, functions };
  }

  return {
    summary,
    isServer: false,
    canFilter: (label) =>
      hasOwnFilter(splitLabel(label)?.key ?? "") ||
      [main, base].every((side) => label in side.profile.labelled),
    panel: async (name, query) => storedAnswer(answers, name, query),
    async flame(query) {
      const selection = selectionOf(query);
      const omitsProcesses = omitsProcessesIn(query);
      const tree = buildTree(selection, query, omitsProcesses);
      const measured = selection.measured(tree[0].total);

      if (!query.compare) return { ...measured, ...excerptOf(tree, query) };
      const before = buildTree(baseOf(query), query, omitsProcesses);
      const totals = { ...measured, base_total: before[0].total };
      const scale = scaleOf(query, totals.total, totals.base_total);

      return {
        ...totals,
        ...excerptOf(
          (query.compare === "elided" ? elide : differentiate)(tree, before, scale),
          query,
        ),
      };
    },
    async top(query) {
      if (!query.compare) return topOf(selectionOf(query), query);
      if (query.compare === "elided") return goneFrom(query);
      const files = query.package_name === "1" ? undefined : moved[query.flavor ?? "standard"];
      const top = topOf(selectionOf(query), query, files?.main);
      const before = topOf(baseOf(query), query, files?.base);

      return compareTops(top, before, scaleOf(query, top.total, before.total));
    },
    threads: async (query) => threadsOf(selectionOf(query), query),
    heatmap: async (query) => heatmapOf(selectionOf(query), query),
    busy: async (query) => busyOf((query.of === "base" ? base : main).profile, query),
    pprofFile: (query) => pprofOf(selectionOf(query), Number(query.scale ?? 1)),
  };
}
