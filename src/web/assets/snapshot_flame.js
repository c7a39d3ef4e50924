// Flame trees from a snapshot, as src/analysis/flame/flame.c and flame_compare.c make them.
import { pairingName, roundValue } from "./snapshot_samples.js";

/** @typedef {import("./snapshot_samples.js").Selection} Selection */

/** @typedef {Weights & {frame: Frame, kind: string, parent: number, children: Map<Frame, number> | null}} TreeNode */

/** @typedef {TreeNode[]} Tree The root is first, and a node comes after its parent. */

/** @type {Frame} */
const ROOT = { name: "root", libtype: "", file: "", line: 0 };

/** @param {Tree} tree */
function addUp(tree) {
  for (const node of tree) node.total = node.self;
  for (let id = tree.length - 1; id > 0; id--) tree[tree[id].parent].total += tree[id].total;
  return tree;
}

/**
 * @param {Tree} tree
 * @param {number} parent
 * @param {Frame} frame
 * @param {string} kind
 */
function childOf(tree, parent, frame, kind) {
  const children = (tree[parent].children ??= new Map());
  let id = children.get(frame);

  if (id === undefined) {
    id = tree.push({ frame, kind, parent, children: null, self: 0, total: 0 }) - 1;
    children.set(frame, id);
  }
  return id;
}

/**
 * Gives a function that takes a stack from the root to its node, by the parts of its leaf's name.
 * @param {Tree} tree
 * @param {SnapshotProfile} profile
 * @param {Query} query
 * @returns {(frames: number[], comm: number) => number}
 */
function walkerByPackageName(tree, profile, query) {
  /** @type {Map<string, Frame>} */
  const made = new Map();

  return (frames, comm) => {
    const leaf = profile.frames[frames[0]];
    const names = leaf?.name.split(";")[0].split("/") ?? [];
    const libtype = comm ? "" : leaf?.libtype;

    return (query.inverted === "1" ? names.reverse() : names).reduce((node, part) => {
      const frame = { ...ROOT, name: part.trim(), libtype };
      const key = `${frame.name}\0${libtype}`;

      if (!made.has(key)) made.set(key, frame);
      return childOf(tree, node, made.get(key) ?? frame, "native");
    }, 0);
  };
}

/**
 * Likewise, by its frames as the flavor has them.
 * @param {Tree} tree
 * @param {SnapshotProfile} profile
 * @param {Query} query
 * @returns {(frames: number[]) => number}
 */
function walkerByFlavor(tree, profile, query) {
  const flavored = profile.flavors[query.flavor ?? "standard"];
  const isByPackage = query.flavor === "nodejs-package";

  /**
   * @param {number} node
   * @param {number} id
   */
  function descend(node, id) {
    const frame = profile.frames[flavored[id]];

    if (!frame || (isByPackage && tree[node].frame === frame)) return node;
    return childOf(tree, node, frame, profile.frames[id].kind);
  }

  return (frames) => {
    const top = isByPackage ? descend(0, profile.native_package) : 0;

    return query.inverted === "1" ? frames.reduce(descend, top) : frames.reduceRight(descend, top);
  };
}

/**
 * @param {Selection} selection
 * @param {Query} query
 * @param {boolean} omitsProcesses Whether stacks do not start with their process's name.
 */
export function buildTree(selection, query, omitsProcesses = false) {
  /** @type {Tree} */
  const tree = [{ frame: ROOT, kind: "native", parent: 0, children: null, self: 0, total: 0 }];
  const walk = (query.package_name === "1" ? walkerByPackageName : walkerByFlavor)(
    tree,
    selection.profile,
    query,
  );

  for (const { comm, stack, weight } of selection.sumStacks()) {
    const frames = selection.framesOf(stack);

    if (comm && !omitsProcesses) frames.push(comm);
    tree[walk(frames, omitsProcesses ? 0 : comm)].self += weight;
  }
  return addUp(tree);
}

/** Children match on their names. Where siblings share one, those that are most alike go first. */
const PAIRING_KEYS = [
  (/** @type {Frame} */ { name, libtype, file, lines_file: own = file, line }) =>
    `${pairingName(name)}\0${libtype}\0${own}\0${line}`,
  (/** @type {Frame} */ { name, libtype }) => `${pairingName(name)}\0${libtype}`,
  (/** @type {Frame} */ { name }) => pairingName(name),
];

/**
 * For each node of the tree that has one, the node of the base that matches it.
 * @param {Tree} tree
 * @param {Tree} base
 */
function pairNodes(tree, base) {
  const pairs = new Map([[0, 0]]);

  // This also visits the pairs that it adds.
  for (const [ours, theirs] of pairs) {
    const unpaired = new Map(base[theirs].children);

    for (const keyOf of PAIRING_KEYS) {
      const waiting = Map.groupBy(unpaired, ([frame]) => keyOf(frame));

      for (const [frame, id] of tree[ours].children ?? []) {
        const match = pairs.has(id) ? undefined : waiting.get(keyOf(frame))?.shift();

        if (!match) continue;
        pairs.set(id, match[1]);
        unpaired.delete(match[0]);
      }
    }
  }
  return pairs;
}

/**
 * Gives the tree, with each node's changes from a base whose values are multiplied by `scale`.
 * @param {Tree} tree
 * @param {Tree} base
 * @param {number} scale
 */
export function differentiate(tree, base, scale) {
  const pairs = pairNodes(tree, base);

  tree.forEach((node, id) => {
    const before = base[pairs.get(id) ?? -1] ?? { self: 0, total: 0 };

    node.self_change = roundValue(node.self - scale * before.self);
    node.total_change = roundValue(node.total - scale * before.total);
  });
  return tree;
}

/**
 * Gives the base, with weight only on the nodes that the tree lacks.
 * @param {Tree} tree
 * @param {Tree} base
 */
export function elide(tree, base) {
  const kept = new Set(pairNodes(tree, base).values());

  base.forEach((node, id) => (node.self = kept.has(id) ? 0 : node.self));
  return addUp(base);
}
