// What a flame graph's colours mean, and what its tooltip says.
import { changeText } from "./comparison.js";
import { element } from "./dom.js";
import { amount, percent, printable, signedPercent } from "./format.js";
import { peak } from "./numbers.js";
import { KINDS, changeColor, kindColor, matchColor } from "./palette.js";

/** @typedef {import("./flame_layout.js").Box} Box */
/** @typedef {import("./flame_layout.js").Layout} Layout */

/** Smaller changes never get the full colour, or noise would look like news. */
const MIN_FULL_CHANGE = 0.05;
/** A change of a smaller share is shown in grey. */
const MIN_SHOWN_CHANGE = 0.0005;

/**
 * @param {number} change
 * @param {number} whole
 */
export function changeClass(change, whole) {
  if (!change || Math.abs(change) < MIN_SHOWN_CHANGE * Math.abs(whole)) return "muted";
  return change > 0 ? "more" : "less";
}

/**
 * @param {Weights} weights
 * @param {Measured} measured
 */
export function describeWeights(weights, measured) {
  const { total, unit, by = "share" } = measured;
  const cells = (/** @type {(Node | string)[]} */ ...contents) =>
    element("tr", {}, ...contents.map((content) => element("td", {}, content)));
  const rows = /** @type {const} */ (["total", "self"]).map((key) => {
    const [value, change] = [weights[key], weights[`${key}_change`]];
    const own = [key === "self" ? "Self" : "Total", amount(value, unit), percent(value, total)];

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

  if (kind === "incomplete")
    return "These stacks do not reach their root, so their callers are unknown.";
  return [parent && KINDS[kind].label, place].filter(Boolean).join(" · ");
}

/**
 * @param {FlameAnswer} answer
 * @param {Layout} layout
 * @param {Dataset} dataset
 * @returns {import("./flame_graph.js").Look}
 */
export function lookOf(answer, { zoomed }, dataset) {
  const changes = answer.nodes.slice(answer.zoom).map((node) => node.total_change ?? 0);
  const fullChange = Math.max(peak(changes), MIN_FULL_CHANGE * zoomed.node.width) || 1;

  return {
    color({ node, frame, kind }) {
      if (node.total_change !== undefined) return changeColor(node.total_change / fullChange);
      return frame.matches ? matchColor() : kindColor(kind, frame.name);
    },
    isFaint: ({ frame, depth }) =>
      !frame.matches && (depth < zoomed.depth || Boolean(answer.matched)),
    describe: (box) => [
      element("strong", {}, printable(box.frame.name)),
      element("div", { className: "muted" }, originOf(box, dataset)),
      describeWeights(box.node, answer),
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
  if (answer.nodes[0].total_change !== undefined)
    return [
      swatch(`Smaller ${answer.by} than in the base`, changeColor(-0.8)),
      swatch("Same", changeColor(0)),
      swatch("Larger", changeColor(0.8)),
    ];
  const used = new Set(rows.slice(1).flatMap((row) => row.map((box) => box.kind)));
  const kinds = Object.keys(KINDS).filter((kind) => used.has(kind));

  return [
    ...kinds.map((kind) => swatch(KINDS[kind].label, kindColor(kind))),
    ...(answer.matched ? [swatch("Match", matchColor())] : []),
  ];
}
