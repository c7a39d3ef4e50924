// The functions of the selection, as a table that sorts.
import { changeText } from "./comparison.js";
import { byId, element, onKeys, onResize, setPressed } from "./dom.js";
import { INCOMPLETE_PREFIX } from "./flame_layout.js";
import { changeClass, describeWeights } from "./flame_look.js";
import { follow } from "./follow.js";
import { amount, percent, printable } from "./format.js";
import { fitName } from "./names.js";
import { sum } from "./numbers.js";
import { topQuery } from "./queries.js";
import { isMarked, matcherFor, toggledMark } from "./search.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const PAGE_ROWS = 40;
const NAME_PADDING = 12;
const CHARACTER_WIDTH = 7;

/** Two words tell no more rows apart. */
const MAX_LOOKALIKES = 30;
/** One that is no namespace. */
const TYPE_WORD = /\b\w+\b(?!::)/g;

const MAX_MEASURED = 200;
const ruler = /** @type {CanvasRenderingContext2D} */ (element("canvas").getContext("2d"));

/**
 * In average characters. Those of C++ names, such as < and _, are wider than most.
 * @param {string} text
 */
function lengthOf(text) {
  return text.length > MAX_MEASURED ? text.length : ruler.measureText(text).width / CHARACTER_WIDTH;
}

/** @typedef {"name" | keyof Weights} Key */
/** @typedef {{key: Key, label: string}} Column */

/** @type {Column[]} */
const COLUMNS = [
  { key: "name", label: "Function" },
  { key: "self", label: "Self" },
  { key: "total", label: "Total" },
  { key: "self_change", label: "Δ Self" },
  { key: "total_change", label: "Δ Total" },
];

/** @typedef {{key: Key, isReversed: boolean}} Order */

/**
 * @param {string} sort
 * @param {Column[]} columns
 * @returns {Order}
 */
function orderOf(sort, columns) {
  const column = columns.find(({ key }) => key === sort.replace(/^-/, ""));

  if (column) return { key: column.key, isReversed: sort.startsWith("-") };
  return { key: columns === COLUMNS ? "self_change" : "self", isReversed: false };
}

/**
 * Names usually ascend. Numbers descend by their size, so a large fall is as near as a large rise.
 * @param {TopRow[]} rows
 * @param {Order} order
 */
function sorted(rows, { key, isReversed }) {
  const sign = isReversed ? -1 : 1;

  if (key === "name") return rows.toSorted((a, b) => sign * (a.name < b.name ? -1 : 1));
  return rows.toSorted((a, b) => sign * (Math.abs(b[key] ?? 0) - Math.abs(a[key] ?? 0)));
}

/**
 * @param {Column} column
 * @param {Order} order
 */
function headerOf({ key, label }, order) {
  const isSorted = key === order.key;
  const next = isSorted && !order.isReversed ? `-${key}` : key;
  const header = element("th", { scope: "col" }, element("button", { value: next }, label));

  if (isSorted)
    header.ariaSort = (key === "name") === order.isReversed ? "descending" : "ascending";
  return header;
}

/**
 * @param {number} value
 * @param {Measured} measured
 * @param {boolean} hasRoom
 */
function weightCell(value, { total, unit }, hasRoom) {
  const share = element("span", { className: "share" }, percent(value, total));
  const cell = element("td", { className: "meter" }, share);

  if (hasRoom && value) cell.prepend(element("span", { className: "muted" }, amount(value, unit)));
  cell.style.setProperty("--share", `${Math.min(100, Math.abs((100 * value) / total) || 0)}%`);
  return cell;
}

/**
 * As few of its last parts as tell a path from the others.
 * @param {string} path
 * @param {string[]} others
 */
function shortPath(path, others) {
  const parts = path.split("/");
  const ends = parts.map((_, i) => parts.slice(-i - 1).join("/"));

  return ends.find((end) => !others.some((other) => `/${other}`.endsWith(`/${end}`))) ?? path;
}

/**
 * The file, where the name alone would not say why the row is there.
 * @param {TopRow} row
 * @param {TopRow[]} namesakes The row too.
 * @param {State} state
 */
function fileHint(row, namesakes, { search, match }) {
  const { name, file } = row;
  const others = namesakes.flatMap((other) => (other === row ? [] : [other.file ?? ""]));
  const isByFile = matcherFor({ search, match })?.({ name }) === false;

  return file && (others.length || isByFile) ? shortPath(file, others) : "";
}

/**
 * A word or two that tell an instance of a template from those that are shortened to the same.
 * @param {TopRow} row
 * @param {TopRow[]} lookalikes The row too.
 */
function templateHint(row, lookalikes) {
  const wordsOf = (/** @type {TopRow} */ { name }) => new Set(name.match(TYPE_WORD));
  let others = lookalikes
    .slice(0, MAX_LOOKALIKES)
    .filter((other) => other !== row)
    .map(wordsOf);
  const telling = [];

  for (const word of others.length ? wordsOf(row) : []) {
    if (others.every((words) => words.has(word))) continue;
    others = others.filter((words) => words.has(word));
    telling.push(word);
  }
  return telling.slice(0, 2).join(", ");
}

/**
 * @param {TopRow} row
 * @param {string} hint It stands beside the name.
 * @param {State} state
 * @param {number} room In characters.
 */
function nameButton(row, hint, state, room) {
  const { name, file = "" } = row;
  const rest = Math.max(room - lengthOf(hint), room / 2);
  // An address says less than the caller beside it.
  const text = row.caller && lengthOf(name) > rest ? name.replace(/\+0x\w+$/, "+…") : name;
  const button = element(
    "button",
    { value: JSON.stringify({ name, file }), tabIndex: -1 },
    fitName(text, rest, lengthOf),
  );

  if (hint) button.append(element("small", { className: "muted" }, ` ${printable(hint)}`));
  setPressed(button, isMarked(state, row));
  return button;
}

/**
 * @param {TopRow} row
 * @param {TopAnswer} answer
 * @param {HTMLElement} name
 */
function rowOf(row, answer, name) {
  const changes = [row.self_change, row.total_change].filter((change) => change !== undefined);
  const line = element(
    "tr",
    {},
    element("td", {}, name),
    ...[row.self, row.total].map((value) => weightCell(value, answer, !changes.length)),
    ...changes.map((change) =>
      element("td", { className: changeClass(change, answer.total) }, changeText(change, answer)),
    ),
  );

  line.addEventListener("pointermove", (event) =>
    showTooltip(event, [
      element("strong", {}, printable(row.name)),
      element(
        "div",
        { className: "muted" },
        printable(row.file ?? (row.caller ? `No symbol; mostly under ${row.caller}` : "")),
      ),
      describeWeights(row, answer),
    ]),
  );
  return line;
}

class TopTable {
  #panel = byId("top");
  #table = /** @type {HTMLTableElement} */ (this.#panel.firstElementChild);
  #head = this.#table.createTHead();
  #body = this.#table.tBodies[0];
  #rowCount = PAGE_ROWS;
  /** @type {TopAnswer | null} */
  #answer = null;
  /** @type {Map<string, TopRow[]>} */
  #byName = new Map();
  #compares = false;
  /** That for which the names were shortened. */
  #width = 0;
  #store;

  /** @param {App["store"]} store */
  constructor(store) {
    this.#store = store;
    onButton(this.#head, (sort) => {
      store.set({ sort });
      this.#panel.scrollTop = 0;
    });
    onButton(this.#body, (named) => store.set(toggledMark(store.state, JSON.parse(named))));
    this.#body.addEventListener("pointerleave", hideTooltip);
    new IntersectionObserver(([end]) => end.isIntersecting && this.#showMore()).observe(
      byId("more-rows"),
    );
    onResize(this.#panel, () => this.#panel.clientWidth !== this.#width && this.draw());
    onKeys(this.#body, { ArrowDown: () => this.#moveFocus(1), ArrowUp: () => this.#moveFocus(-1) });
  }

  /**
   * @param {TopAnswer} answer
   * @param {boolean} compares
   */
  show(answer, compares) {
    this.#answer = answer;
    this.#byName = Map.groupBy(answer.functions, ({ name }) => name);
    this.#compares = compares;
    this.#rowCount = PAGE_ROWS;
    this.#panel.scrollTop = 0;
    this.draw();
  }

  draw() {
    const answer = this.#answer;

    if (!answer) return;
    const { state } = this.#store;
    const columns = this.#compares ? COLUMNS : COLUMNS.slice(0, 3);
    const order = orderOf(state.sort, columns);
    const matches = matcherFor({ search: state.search, match: state.match });
    const rows = sorted(matches ? answer.functions.filter(matches) : answer.functions, order);
    const focus = this.#buttons().findIndex((button) => button === document.activeElement);

    this.#width = this.#panel.clientWidth;
    this.#table.classList.toggle("compares", this.#compares);
    this.#head.replaceChildren(
      element("tr", {}, ...columns.map((column) => headerOf(column, order))),
    );
    const room = (this.#head.rows[0].cells[0].clientWidth - NAME_PADDING) / CHARACTER_WIDTH;
    const shown = rows.slice(0, this.#rowCount);

    ruler.font = `12px ${getComputedStyle(this.#table).fontFamily}`;
    const lookalikes = Map.groupBy(shown, ({ name }) => fitName(name, room, lengthOf));

    this.#body.replaceChildren(
      ...shown.map((row) => {
        const hint =
          fileHint(row, this.#byName.get(row.name) ?? [], state) ||
          templateHint(row, lookalikes.get(fitName(row.name, room, lengthOf)) ?? []) ||
          (row.caller ? `under ${fitName(row.caller, room / 2)}` : "");

        return rowOf(row, answer, nameButton(row, hint, state, room));
      }),
    );
    // Tab stops at one row only; the arrows reach the rest.
    this.#body.querySelector("button")?.removeAttribute("tabindex");
    this.#buttons()[focus]?.focus({ preventScroll: true });
    byId("more-rows").hidden = rows.length <= this.#rowCount;
  }

  #showMore() {
    this.#rowCount *= 3;
    this.draw();
  }

  #buttons() {
    return [...this.#table.querySelectorAll("button")];
  }

  /** @param {number} by */
  #moveFocus(by) {
    const buttons = [...this.#body.querySelectorAll("button")];

    buttons[buttons.findIndex((button) => button === document.activeElement) + by]?.focus();
  }
}

/**
 * @param {HTMLElement} parent
 * @param {(value: string) => void} listener Gets the value of the button of the cell or the row.
 */
function onButton(parent, listener) {
  parent.addEventListener("click", ({ target, detail }) => {
    const button = target instanceof Element && target.closest("th, tr")?.querySelector("button");

    // The second click of two would undo the first.
    if (button && (detail < 2 || button.closest("th"))) listener(button.value);
  });
}

/**
 * The table has these whichever way up the graph is.
 * @param {TopAnswer} answer
 */
function showIncompleteShare({ functions, total }) {
  const markers = functions.filter(({ name }) => name.startsWith(INCOMPLETE_PREFIX));
  const share = percent(sum(markers.map((row) => row.total)), total);

  byId("incomplete").textContent = markers.length ? `${share} in incomplete stacks` : "";
}

/** @param {App} app */
export function mountTopTable({ store, backend, summary }) {
  const table = new TopTable(store);

  /** @param {Query} query */
  async function update(query) {
    const answer = await backend.top(query);
    const compares = Boolean(answer.total && answer.base_total);
    const functions = compares
      ? answer.functions
      : answer.functions.flatMap(({ name, file, caller, self, total }) =>
          self || total || !query.compare ? [{ name, file, caller, self, total }] : [],
        );

    table.show({ ...answer, functions, by: query.by }, compares);
    showIncompleteShare(answer);
  }

  follow(
    store,
    // Which stacks are gone depends on the end from which they are paired.
    (state) => ({
      ...topQuery(summary, state),
      ...(state.graph === "elided" && state.inverted && { inverted: "1" }),
    }),
    update,
  );
  follow(
    store,
    ({ sort, search, match, mark, mark_file }) => [sort, search, match, mark, mark_file],
    async () => table.draw(),
  );
}
