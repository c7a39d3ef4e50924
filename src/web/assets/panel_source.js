// A function's lines, or its instructions, with their amounts.
import { element } from "./dom.js";
import { printable } from "./format.js";
import { askAboutFunction, drawFunction, goTo } from "./panel_function.js";
import { aside, placeOf, remark, shareCell, shortName, tableOf } from "./panel_table.js";

/** A row with this much of the function stands out. */
const HOT_SHARE = 0.1;
const CALLEE_WIDTH = 240;
const MAX_TEXT = 300;

/** @param {string | null} text */
function codeOf(text) {
  return printable((text ?? "").slice(0, MAX_TEXT).replaceAll("\t", "    "));
}

/**
 * An interrupt is no call of the line's, so one with little below it has none.
 * @param {SourceLine} line
 */
function calleeOf({ self, total, callee }) {
  return self < (1 - HOT_SHARE) * total ? callee : undefined;
}

/**
 * Splits a list wherever the key changes.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
function runsOf(items, keyOf) {
  /** @type {Item[][]} */
  const runs = [];

  for (const [i, item] of items.entries())
    if (i && keyOf(item) === keyOf(items[i - 1])) runs[runs.length - 1].push(item);
    else runs.push([item]);
  return runs;
}

/**
 * Shares are of the function's total. The panel opens on the heaviest row of its first table.
 * @template {SourceLine} Item
 * @param {App} app
 * @param {SourceAnswer} answer
 * @param {string} heading
 * @param {Item[]} items
 * @param {(item: Item, before?: Item) => {id: string, content: (Node | string)[], callee?: string | null, followsGap: boolean}} describe
 */
function listingOf(app, answer, heading, items, describe) {
  const heaviest = items.reduce((best, { total }, i) => (total > items[best].total ? i : best), 0);
  const headings = [element("th", { scope: "col", title: printable(heading) }, printable(heading))];

  /** @type {(item: Item, index: number) => import("./panel_table.js").Row} */
  const rowOf = (item, index) => {
    const { id, content, callee, followsGap } = describe(item, items[index - 1]);
    const classes = {
      hot: item.total && item.total >= HOT_SHARE * answer.total,
      start: index === heaviest,
      gap: followsGap,
    };

    return {
      id,
      title: [codeOf(item.text).trim(), callee && `→ ${callee}`].filter(Boolean).join("  "),
      className: Object.entries(classes)
        .flatMap(([name, applies]) => (applies ? [name] : []))
        .join(" "),
      content: callee
        ? [
            ...content,
            element("span", { className: "callee" }, `→ ${shortName(callee, CALLEE_WIDTH)}`),
          ]
        : content,
      cells: [item.self, item.total].map((value) => shareCell(value, answer.total, answer.unit)),
      act: callee && item.total ? () => goTo(app, { name: callee }) : undefined,
    };
  };

  return tableOf("listing", [...headings, "Self", "Total"], items, rowOf, heaviest);
}

/**
 * What there is to say about a file's text.
 * @param {SourceAnswer} answer
 * @param {string} name
 */
function notesOn({ files }, name) {
  const { path, note } = files.find(({ file }) => file === name) ?? {};

  return [path && path !== name && `Read from ${path}.`, note].flatMap((text) =>
    text ? [remark(printable(text))] : [],
  );
}

/**
 * @param {App} app
 * @param {string} what
 */
function whyNoCode({ summary, backend }, what) {
  const where = backend.isServer ? "Off loopback, the viewer shows" : "This file holds";

  return summary.panels.shows_code
    ? []
    : [remark(`${where} no ${what} unless ctprof view is given --with-source.`)];
}

/** @type {Panel<SourceAnswer>} */
export const sourcePanel = {
  ask: askAboutFunction,
  options: () => ["--view", "source"],

  draw: (app, answer, _, width) =>
    drawFunction(app, answer, width, () => [
      ...runsOf(answer.lines, ({ file }) => file).flatMap((lines) => [
        ...notesOn(answer, lines[0].file),
        listingOf(app, answer, lines[0].file || "No file", lines, (line, before) => ({
          id: `line ${answer.function} ${line.file}:${line.line}`,
          content: [
            element("span", { className: "number" }, String(line.line || "?")),
            element("code", {}, codeOf(line.text)),
          ],
          callee: calleeOf(line),
          followsGap:
            line.text !== null && Boolean(before?.line) && line.line > Number(before?.line) + 1,
        })),
      ]),
      ...whyNoCode(app, "source text"),
    ]),
};

/**
 * @param {Instruction} at
 * @param {Instruction} [before]
 */
function describeInstruction(at, before) {
  const isNewLine = at.line && (at.line !== before?.line || at.file !== before.file);
  const place = `${placeOf(at.file, at.line)}  ${codeOf(at.text).trim()}`;
  const isCall = /^(call|bl)/.test(at.instruction) && !at.inlined;

  return {
    id: `instruction ${at.object} ${at.address}`,
    content: [
      ...(isNewLine ? [element("small", { className: "muted" }, place)] : []),
      element("span", { className: "number" }, at.address.slice(2)),
      element("code", {}, codeOf(at.instruction)),
      ...(at.inlined ? [aside(`  inlined ${shortName(at.inlined, CALLEE_WIDTH)}`)] : []),
    ],
    callee: at.target ?? (isCall ? at.callee : undefined),
    followsGap: at.follows_gap,
  };
}

/** @type {Panel<SourceAnswer>} */
export const instructionsPanel = {
  ask: askAboutFunction,
  options: () => ["--view", "source", "--asm"],

  draw: (app, answer, _, width) =>
    drawFunction(app, answer, width, () => [
      ...whyNoCode(app, "instructions"),
      ...(answer.notes ?? []).map((note) => remark(printable(note))),
      ...runsOf(answer.instructions ?? [], ({ symbol, object }) => `${symbol} ${object}`).map(
        (block) => {
          const [{ symbol, object }] = block;
          const within =
            symbol === answer.function ? "" : `Within ${shortName(symbol, width / 2)}, in `;

          return listingOf(app, answer, within + placeOf(object, 0), block, describeInstruction);
        },
      ),
    ]),
};
