// The part of a flame tree that a screen can show, as src/web/excerpt.c chooses it.
import { hashText } from "./numbers.js";
import { matcherFor } from "./search.js";

/** @typedef {import("./snapshot_flame.js").Tree} Tree */

const DEFAULT_PIXELS = 2500;

/**
 * @param {Tree} tree
 * @param {((name: string) => boolean) | null} matches
 */
function study(tree, matches) {
  /** @type {Map<Frame, {hash: number, matches: boolean}>} */
  const frames = new Map();
  const keys = new Uint32Array(tree.length);
  const isMatched = new Uint8Array(tree.length);
  const widths = Float64Array.from(tree, (node) => Math.abs(node.self));
  let matched = 0;

  for (let id = 1; id < tree.length; id++) {
    const { frame, parent, total } = tree[id];
    const facts = frames.get(frame) ?? {
      hash: hashText([frame.name, frame.libtype, frame.file, frame.line].join("\0")),
      matches: Boolean(matches?.(frame.name)),
    };
    const mixed = Math.imul(keys[parent] ^ facts.hash, 0x9e3779b1);

    frames.set(frame, facts);
    keys[id] = mixed ^ (mixed >>> 15);
    isMatched[id] = isMatched[parent] || Number(facts.matches);
    if (facts.matches && !isMatched[parent]) matched += total;
  }
  for (let id = tree.length - 1; id > 0; id--) widths[tree[id].parent] += widths[id];
  return { frames, keys, widths, matched };
}

/**
 * The zoomed node's callers, itself, and what is wide enough under it.
 * @param {Tree} tree
 * @param {Float64Array} widths
 * @param {number} zoom
 * @param {number} pixels
 */
function chooseNodes(tree, widths, zoom, pixels) {
  const shown = new Set([zoom]);
  const callers = [];

  for (let id = zoom + 1; id < tree.length; id++)
    if (widths[id] > widths[zoom] / pixels && shown.has(tree[id].parent)) shown.add(id);
  for (let id = zoom; id; id = tree[id].parent) callers.push(tree[id].parent);
  return [...callers.reverse(), ...shown];
}

/**
 * Numbers things from 0, in the order in which they first come.
 * @template T
 * @param {T[]} things
 */
function numbered(things) {
  return new Map([...new Set(things)].map((thing, number) => [thing, number]));
}

/**
 * @param {Tree} tree
 * @param {Query} query
 * @returns {Excerpt}
 */
export function excerptOf(tree, query) {
  const matches = matcherFor(query.search, query.match);
  const { frames, keys, widths, matched } = study(tree, matches);
  const wanted = Number(query.zoom ?? 0);
  const zoom = Math.max(
    0,
    keys.findIndex((key, id) => key === wanted && widths[id] > 0),
  );
  const ids = chooseNodes(tree, widths, zoom, Number(query.pixels) || DEFAULT_PIXELS);
  const nodeNumbers = numbered(ids);
  const frameNumbers = numbered(ids.map((id) => tree[id].frame));

  return {
    zoom: ids.indexOf(zoom),
    ...(matches && { matched }),
    frames: [...frameNumbers.keys()].map((frame) => {
      const { name, libtype, file, line } = frame;

      return { name, libtype, file, line, matches: Boolean(frames.get(frame)?.matches) };
    }),
    nodes: ids.map((id) => {
      const { parent, frame, children: _, ...rest } = tree[id];

      return {
        ...rest,
        parent: nodeNumbers.get(parent) ?? 0,
        frame: frameNumbers.get(frame) ?? 0,
        key: keys[id],
        width: widths[id],
      };
    }),
  };
}
