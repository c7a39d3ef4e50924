// The tables of the panels. A row is one button, so that a click or Enter anywhere on it acts.
import { element, setPressed } from "./dom.js";
import { amount, percent, printable } from "./format.js";
import { fitName } from "./names.js";
import { STORED_ROWS } from "./snapshot_panels.js";

const PAGE_ROWS = 100;
const CHARACTER_WIDTH = 6.6;

/**
 * @typedef {object} Row
 * @property {string} id Tells it from the others, so that it keeps the focus when it is redrawn.
 * @property {string} title
 * @property {(Node | string)[]} content Of the first cell.
 * @property {HTMLElement[]} cells The others.
 * @property {() => void} [act]
 * @property {boolean} [isPressed]
 * @property {string} [className]
 */

/**
 * @param {string} name
 * @param {number} pixels
 */
export function shortName(name, pixels) {
  return fitName(name, pixels / CHARACTER_WIDTH);
}

/**
 * Such as "train.py:12".
 * @param {string} file
 * @param {number} line 0 if it is unknown.
 */
export function placeOf(file, line) {
  return printable(file.slice(file.lastIndexOf("/") + 1)) + (file && line ? `:${line}` : "");
}

/** @param {(Node | string)[]} contents */
export function aside(...contents) {
  return element("span", { className: "muted" }, ...contents);
}

/** @param {(Node | string)[]} contents */
export function remark(...contents) {
  return element("p", { className: "remark" }, ...contents);
}

/**
 * Says so if a file from --html holds only a part of a table.
 * @param {App} app
 * @param {unknown[]} rows
 */
export function remarksOnCut({ backend }, rows) {
  const isCut = !backend.isServer && rows.length >= STORED_ROWS;

  return isCut
    ? [remark(`This file holds ${STORED_ROWS} rows, and none of the lighter ones.`)]
    : [];
}

/**
 * An amount and its share, over a bar. The cell is blank for 0.
 * @param {number} value
 * @param {number} whole
 * @param {string} unit Empty to give only the share.
 */
export function shareCell(value, whole, unit) {
  const cell = element("td", { className: "meter" });

  if (value)
    cell.append(
      aside(unit && amount(value, unit)),
      element("span", { className: "share" }, percent(value, whole)),
    );
  cell.style.setProperty("--share", `${Math.min(100, Math.abs((100 * value) / whole) || 0)}%`);
  return cell;
}

/**
 * @param {string} id As for a row.
 * @param {string} label
 * @param {string} title
 * @param {() => void} act
 * @param {boolean} [isPressed]
 */
export function actionButton(id, label, title, act, isPressed) {
  const button = element("button", { title, value: id }, label);

  if (isPressed !== undefined) setPressed(button, isPressed);
  button.addEventListener("click", (event) => {
    event.stopPropagation();
    act();
  });
  return button;
}

/** @param {Row} row */
function rowOf({ id, title, content, cells, act, isPressed, className = "" }) {
  const button = element("button", { value: id, title: printable(title) }, ...content);
  const line = element("tr", { className }, element("td", {}, button), ...cells);

  if (isPressed !== undefined) setPressed(button, isPressed);
  if (act) line.addEventListener("click", act);
  else button.ariaDisabled = "true";
  // Tab stops at one row only; the arrows reach the rest.
  for (const each of line.querySelectorAll("button")) each.tabIndex = -1;
  return line;
}

/**
 * @template Item
 * @param {string} name Its class.
 * @param {(string | HTMLElement)[]} headings
 * @param {Item[]} items
 * @param {(item: Item, index: number) => Row} describe
 * @param {number} atLeast How many rows to draw at first. More come as the user scrolls.
 */
export function tableOf(name, headings, items, describe, atLeast = 0) {
  const body = element("tbody");
  const headers = headings.map((heading) =>
    typeof heading === "string" ? element("th", { scope: "col" }, heading) : heading,
  );
  const observer = new IntersectionObserver(([last]) => last.isIntersecting && showMore());

  function showMore() {
    const first = body.rows.length;
    const end = Math.max(3 * first, atLeast + PAGE_ROWS);

    for (const [i, item] of items.slice(first, end).entries())
      body.append(rowOf(describe(item, first + i)));
    observer.disconnect();
    if (end < items.length) observer.observe(body.rows[end - 1]);
  }

  showMore();
  body.querySelector("button")?.removeAttribute("tabindex");
  return element(
    "table",
    { className: name },
    element("thead", {}, element("tr", {}, ...headers)),
    body,
  );
}

/**
 * Up and down go through the rows of all tables, and left and right through a row's buttons.
 * @param {HTMLElement} parent
 * @returns {Record<string, () => void>}
 */
export function tableKeys(parent) {
  const focusedRow = () => document.activeElement?.closest("tbody tr");
  /** @param {(index: number, count: number) => number} step */
  const toRow = (step) => () => {
    const rows = [...parent.querySelectorAll("tbody tr")];
    const index = rows.findIndex((row) => row === focusedRow());

    rows[step(index, rows.length)]?.querySelector("button")?.focus();
  };
  const toButton = (/** @type {number} */ index) => () =>
    [...(focusedRow()?.querySelectorAll("button") ?? [])].at(index)?.focus();

  return {
    ArrowDown: toRow((index) => index + 1),
    ArrowUp: toRow((index) => index - 1),
    Home: toRow(() => 0),
    End: toRow((_, count) => count - 1),
    ArrowLeft: toButton(0),
    ArrowRight: toButton(-1),
  };
}
