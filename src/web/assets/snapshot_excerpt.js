// The part of a flame tree that a screen can show, as src/web/excerpt.c chooses it.
import { hashText } from "./numbers.js";
import { matcherFor } from "./search.js";

/** @typedef {import("./snapshot_flame.js").Tree} Tree */

const DEFAULT_PIXELS = 2500;
const MAX_NARROW_MATCHES = 100;

/**
 * @param {Tree} tree
 * @param {((named: Named) => boolean) | null} matches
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
      hash: hashText(
        [frame.name, frame.libtype, frame.lines_file ?? frame.file, frame.line].join("\0"),
      ),
      matches: Boolean(matches?.(frame)),
    };
    const mixed = Math.imul(keys[parent] ^ facts.hash, 0x9e3779b1);

    frames.set(frame, facts);
    keys[id] = mixed ^ (mixed >>> 15);
    isMatched[id] = isMatched[parent] || Number(facts.matches);
    if (facts.matches && !isMatched[parent]) matched += total;
  }
  for (let id = tree.length - 1; id > 0; id--) widths[tree[id].parent] += widths[id];
  return { frames, keys, widths, isMatched, matched };
}

/**
 * The zoomed node's callers, itself, and under it what is wide enough or leads to a match.
 * @param {Tree} tree
 * @param {ReturnType<typeof study>} facts
 * @param {number} zoom
 * @param {number} pixels
 */
function chooseNodes(tree, { widths, isMatched }, zoom, pixels) {
  const isInZoom = new Uint8Array(tree.length).fill(1, zoom, zoom + 1);
  const narrow = new Uint32Array(tree.length);
  const shown = new Set([0]);
  const matches = [];

  for (let id = zoom + 1; id < tree.length; id++) {
    const { parent } = tree[id];

    isInZoom[id] = isInZoom[parent];
    if (!isInZoom[id] || !widths[id]) continue;
    if (widths[id] > widths[zoom] / pixels) {
      shown.add(id);
      continue;
    }
    narrow[parent]++;
    if (isMatched[id] && !isMatched[parent]) matches.push(id);
  }
  for (let id = zoom; id; id = tree[id].parent) shown.add(id);
  for (const match of matches.sort((a, b) => widths[b] - widths[a]).slice(0, MAX_NARROW_MATCHES))
    for (let id = match; !shown.has(id); id = tree[id].parent) {
      shown.add(id);
      narrow[tree[id].parent]--;
    }
  return { ids: [...shown].sort((a, b) => a - b), narrow };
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
  const matches = matcherFor(query);
  const facts = study(tree, matches);
  const { frames, keys, widths, matched } = facts;
  const wanted = Number(query.zoom ?? 0);
  const zoom = Math.max(
    0,
    keys.findIndex((key, id) => key === wanted && widths[id] > 0),
  );
  const { ids, narrow } = chooseNodes(tree, facts, zoom, Number(query.pixels) || DEFAULT_PIXELS);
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
        narrow: narrow[id],
      };
    }),
  };
}
