// What a flame graph's colours mean, and what its tooltip says.
import { changeText } from "./comparison.js";
import { element } from "./dom.js";
import { NARROW } from "./flame_layout.js";
import { amount, percent, printable, signedPercent } from "./format.js";
import { fitName } from "./names.js";
import { peak } from "./numbers.js";
import { KINDS, changeColor, kindColor, matchColor } from "./palette.js";
import { isByPackage } from "./queries.js";
import { themeColor } from "./theme.js";

/** @typedef {import("./flame_layout.js").Box} Box */
/** @typedef {import("./flame_layout.js").Layout} Layout */

/** Smaller changes never get the full colour, or noise would look like news. */
const MIN_FULL_CHANGE = 0.05;
/** A change of a smaller share is shown in grey. */
const MIN_SHOWN_CHANGE = 0.0005;
/** In characters. */
const LEAF_ROOM = 30;

/**
 * @param {number} change
 * @param {number} whole
 */
export function changeClass(change, whole) {
  if (!change || Math.abs(change) < MIN_SHOWN_CHANGE * Math.abs(whole)) return "muted";
  return change > 0 ? "more" : "less";
}

/** @typedef {["total" | "self", string][]} Lines Which of the weights to tell, and as what. */

/** @type {Lines} */
const BOTH_WEIGHTS = [
  ["total", "Total"],
  ["self", "Self"],
];

/**
 * @param {Weights} weights
 * @param {Measured} measured
 */
export function describeWeights(weights, measured, lines = BOTH_WEIGHTS) {
  const { total, unit, by = "share" } = measured;
  const cells = (/** @type {(Node | string)[]} */ ...contents) =>
    element("tr", {}, ...contents.map((content) => element("td", {}, content)));
  const rows = lines.map(([key, label]) => {
    const [value, change] = [weights[key], weights[`${key}_change`]];
    const own = [label, amount(value, unit), percent(value, total)];

    if (change === undefined) return cells(...own);
    const before = value - change;
    const growth = by !== "share" && before && change ? ` (${signedPercent(change, before)})` : "";

    return cells(
      ...own,
      by === "share" ? percent(before, total) : amount(before, unit),
      element(
        "b",
        { className: changeClass(change, total) },
        changeText(change, measured) + growth,
      ),
    );
  });

  if (weights.self_change !== undefined)
    rows.unshift(cells("", "", "Now", by === "rate" ? "Base, in as long" : "Base", "Change"));
  return element("table", {}, ...rows);
}

/**
 * @param {Box} box
 * @param {Dataset} dataset
 */
function originOf({ node, frame, kind, parent }, dataset) {
  // Frames of V8's come with its own line numbers, which count from 0.
  const isV8 =
    node.kind === "interpreted" && dataset.mappings.some(({ file }) => file.startsWith("[v8:"));
  const line = frame.line + Number(isV8);
  const place = frame.file && printable(frame.file) + (line ? `:${line}` : "");

  if (kind === NARROW) return "Each is under a pixel wide. The table and the search find them.";
  if (kind === "incomplete")
    return "These stacks do not reach their root, so their callers are unknown.";
  return [parent && KINDS[kind].label, place].filter(Boolean).join(" · ");
}

/**
 * An inverted graph starts from the leaves, so all that is in it is some leaf's own weight.
 * @param {Box} box
 * @param {Query} query
 * @returns {Lines}
 */
function linesOf(box, query) {
  let leaf = box;

  if (query.inverted !== "1" && box.kind !== NARROW) return BOTH_WEIGHTS;
  if (query.inverted !== "1" || !box.parent || isByPackage(query)) return [["total", "Total"]];
  while (leaf.parent?.parent) leaf = leaf.parent;
  return [["total", leaf === box ? "Self" : `Self of ${fitName(leaf.frame.name, LEAF_ROOM)}`]];
}

/**
 * @param {FlameAnswer} answer
 * @param {Layout} layout
 * @param {Dataset} dataset
 * @param {Query} query
 * @returns {import("./flame_graph.js").Look}
 */
export function lookOf(answer, { zoomed }, dataset, query) {
  const changes = answer.nodes.slice(answer.zoom).map((node) => node.total_change ?? 0);
  const fullChange = Math.max(peak(changes), MIN_FULL_CHANGE * zoomed.node.width) || 1;

  return {
    color({ node, frame, kind }) {
      if (kind === NARROW) return themeColor("line");
      if (node.total_change !== undefined) return changeColor(node.total_change / fullChange);
      return frame.matches ? matchColor() : kindColor(kind, frame.name);
    },
    isFaint: ({ frame, depth }) =>
      !frame.matches && (depth < zoomed.depth || Boolean(answer.matched)),
    describe: (box) => [
      element("strong", {}, printable(box.frame.name)),
      element("div", { className: "muted" }, originOf(box, dataset)),
      describeWeights(box.node, answer, linesOf(box, query)),
    ],
  };
}

/**
 * @param {string} label
 * @param {string} color
 */
function swatch(label, color) {
  const patch = element("i");

  patch.style.background = color;
  return element("span", {}, patch, label);
}

/**
 * @param {FlameAnswer} answer
 * @param {Layout} layout
 */
export function legendOf(answer, { rows }) {
  const match = answer.matched ? [swatch("Match", matchColor())] : [];

  if (answer.nodes[0].total_change !== undefined)
    return [
      swatch(`Smaller ${answer.by} than in the base`, changeColor(-0.8)),
      swatch("Same", changeColor(0)),
      swatch("Larger", changeColor(0.8)),
      ...match,
    ];
  const used = new Set(rows.slice(1).flatMap((row) => row.map((box) => box.kind)));
  const kinds = Object.keys(KINDS).filter((kind) => used.has(kind));

  return [...kinds.map((kind) => swatch(KINDS[kind].label, kindColor(kind))), ...match];
}
