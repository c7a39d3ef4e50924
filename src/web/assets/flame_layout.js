// Where each node of a flame graph goes.
import { counted } from "./format.js";
import { sum } from "./numbers.js";

/** The kind of a box that stands for all of a frame's children that are too narrow to draw. */
export const NARROW = "narrow";
/** Less of the graph than this is not missed. */
const MIN_NARROW_SHARE = 0.002;

export const INCOMPLETE_PREFIX = "[incomplete: ";

/** The runtime's own scripts have no folder, or one of these starts. */
const RUNTIME_SCRIPT = /^(node:|internal\/|native |extensions::|[^/\\]*$)/;

/**
 * @typedef {object} Box
 * @property {FlameNode} node
 * @property {Excerpt["frames"][number]} frame
 * @property {string} kind One of the palette's, or NARROW.
 * @property {Box | null} parent
 * @property {Box[]} children
 * @property {number} depth
 * @property {number} left The graph runs from 0 to 1.
 * @property {number} width
 */

/** @typedef {{rows: Box[][], zoomed: Box}} Layout */

/**
 * V8's frames have FlameScope's libtypes, where "kernel" is any script that is not a file: URL.
 * @param {Frame} frame
 */
function scriptKindOf({ libtype, file }) {
  if (libtype === "user") return "dependency";
  if (libtype !== "kernel") return "interpreted";
  if (file.includes("node_modules")) return "dependency";
  return RUNTIME_SCRIPT.test(file) ? "builtin" : "interpreted";
}

/**
 * @param {FlameNode} node
 * @param {Frame} frame
 * @param {boolean} isByPackage
 */
function kindOf(node, frame, isByPackage) {
  if (frame.name.startsWith(INCOMPLETE_PREFIX)) return "incomplete";
  if (frame.libtype === "gpu") return "gpu";
  if (node.kind === "interpreted") return scriptKindOf(frame);
  if (frame.libtype || node.kind !== "native") return node.kind;
  return isByPackage ? "package" : "process";
}

/**
 * Callees go by name, so that they keep their places from one selection to the next.
 * @param {Excerpt} excerpt
 * @param {boolean} isByPackage
 * @returns {Layout}
 */
export function layOut({ nodes, frames, zoom }, isByPackage) {
  /** @type {Box[]} */
  const boxes = [];

  for (const node of nodes) {
    const frame = frames[node.frame];
    const parent = boxes[node.parent] ?? null;
    const kind = parent ? kindOf(node, frame, isByPackage) : "process";
    const box = {
      node,
      frame,
      kind,
      parent,
      children: [],
      depth: parent ? parent.depth + 1 : 0,
      left: 0,
      width: 1,
    };

    parent?.children.push(box);
    boxes.push(box);
  }
  const rows = [];

  for (let row = [boxes[0]]; row.length; row = row.flatMap((box) => box.children)) {
    rows.push(row);
    for (const box of row) placeChildren(box, nodes[zoom].width);
  }
  return { rows, zoomed: boxes[zoom] };
}

/**
 * @param {Box} box
 * @param {number} fullWidth
 */
function placeChildren(box, fullWidth) {
  let left = box.left;

  box.children.sort(({ frame: a }, { frame: b }) =>
    a.name < b.name ? -1 : Number(a.name > b.name),
  );
  for (const child of box.children) {
    child.left = left;
    child.width = Math.min(1, child.node.width / fullWidth);
    left += child.width;
  }
  if (box.node.narrow) addNarrowBox(box, left, fullWidth);
}

/**
 * Without it, their room would look like the parent's own time.
 * @param {Box} parent
 * @param {number} left
 * @param {number} fullWidth
 */
function addNarrowBox(parent, left, fullWidth) {
  const { node, children, depth } = parent;
  const width = node.width - Math.abs(node.self) - sum(children.map((box) => box.node.width));
  const total = node.total - node.self - sum(children.map((box) => box.node.total));
  const name = counted(node.narrow, "narrow frame");

  if (width < MIN_NARROW_SHARE * fullWidth) return;
  children.push({
    node: {
      parent: 0,
      frame: 0,
      key: -node.key - 1,
      kind: NARROW,
      self: 0,
      total,
      width,
      narrow: 0,
    },
    frame: { name, libtype: "", file: "", line: 0, matches: false },
    kind: NARROW,
    parent,
    children: [],
    depth: depth + 1,
    left,
    width: width / fullWidth,
  });
}
