// A lane for each GPU and rank, which shows how busy it was. A range on one shows what fills most
// of it: the operations, or the cause of the gaps.
import { byId, element, onKeys, placeAcross } from "./dom.js";
import { follow } from "./follow.js";
import { duration, percent } from "./format.js";
import {
  BUSY_TYPE,
  IDLE_TYPE,
  gpuFilter,
  gpuLabel,
  gpusWithin,
  hasType,
  knownTimeOf,
} from "./gpus.js";
import { paintShares } from "./heat_paint.js";
import { LaneRow } from "./lane_row.js";
import { clamp, hull, middle, overlap, sum } from "./numbers.js";
import { dragEnd, pickByDragging, picked, targetOf } from "./picker.js";
import { NO_LABEL_FILTERS } from "./queries.js";
import { hideTooltip, showTooltip, speakTooltip } from "./tooltip.js";

/** @typedef {import("./scene.js").Scene} Scene */

/** Longer ones, such as those with a host, get a wider gutter. */
const SHORT_LABEL = 15;

/** @typedef {{span: Span, known: number, busy: number, collective: number}} Cell */

/**
 * @param {Cell[]} cells
 * @param {"known" | "busy" | "collective"} key
 */
function timeIn(cells, key) {
  return sum(cells.map((cell) => cell[key]));
}

/** @param {Cell[]} cells */
function isMostlyBusy(cells) {
  return 2 * timeIn(cells, "busy") >= timeIn(cells, "known");
}

/** @param {Cell[]} cells */
function spanOf(cells) {
  return hull(cells.map(({ span }) => span));
}

/**
 * The cells around one that are like it: mostly busy, mostly idle, or unknown.
 * @param {Cell[]} cells
 * @param {number} index
 */
function stretchAround(cells, index) {
  const kinds = cells.map((cell) => (cell.known ? isMostlyBusy([cell]) : null));
  const first = kinds.findLastIndex((kind, i) => i < index && kind !== kinds[index]) + 1;
  const end = kinds.findIndex((kind, i) => i > index && kind !== kinds[index]);

  return { first, end: end < 0 ? cells.length : end };
}

class GpuLane {
  /** @type {Cell[]} */
  cells = [];
  #app;
  #label;

  /**
   * @param {App} app
   * @param {Scene} scene
   * @param {Gpu} gpu
   */
  constructor(app, scene, gpu) {
    this.#app = app;
    this.#label = gpuLabel(scene.dataset, gpu);
    this.scene = scene;
    this.gpu = gpu;
    this.row = new LaneRow(app, this.#label, gpuFilter(scene.dataset, gpu), NO_LABEL_FILTERS);
    const { root, strip } = this.row;
    const indexAt = (/** @type {MouseEvent} */ event) => this.row.cellAt(event, this.cells.length);

    root.classList.add(gpu.is_part ? "part" : "place");
    root.classList.toggle("long", this.#label.length > SHORT_LABEL);
    strip.role = "application";
    strip.ariaLabel = `${this.#label}. Arrows move between busy time and gaps, and Enter selects.`;
    pickByDragging(app, strip, (event) => this.cells[indexAt(event)].span, {
      also: (span, target) => this.changesFor(span, target),
      clicked: (event) => spanOf(this.stretchAt(indexAt(event))),
    });
    strip.addEventListener("pointermove", (event) =>
      showTooltip(event, this.describe([this.cells[indexAt(event)]])),
    );
  }

  /**
   * @param {Scene} scene
   * @param {BusyAnswer["gpus"][number]} answer
   */
  fill(scene, answer) {
    const grid = scene.fineStrip;
    const knownIn = knownTimeOf(scene.dataset, this.gpu);
    const [busy, collective] = [answer.busy, answer.collective].map((all) => grid.foldTail(all));

    this.scene = scene;
    this.cells = busy.map((time, i) => {
      const span = grid.spanOf(i);

      return { span, known: Math.max(knownIn(span), time), busy: time, collective: collective[i] };
    });
    const known = timeIn(this.cells, "known");

    this.row.share.textContent = known ? `${percent(sum(busy), known)} busy` : "";
  }

  draw() {
    const context = this.row.clear(this.scene, this.gpu.host);
    /** @type {(color: string, share: (cell: Cell) => number) => void} */
    const paint = (color, share) => paintShares(context, this.cells.map(share), color);
    const length = this.scene.fineStrip.cellTime;

    paint("idle", ({ known }) => Number(known > 0));
    paint("collective", ({ busy }) => busy / length);
    paint("busy", ({ busy, collective }) => (busy - collective) / length);
  }

  /** @param {number} index */
  stretchAt(index) {
    const { first, end } = stretchAround(this.cells, index);

    return this.cells.slice(first, end);
  }

  /**
   * What a range on this lane means, besides itself. A base keeps to the selection's type.
   * @param {Span} span
   * @param {import("./picker.js").Target} target
   * @returns {Partial<State>}
   */
  changesFor(span, target) {
    const cells = this.cells.filter((cell) => overlap(cell.span, span));
    const isGap = !isMostlyBusy(cells) && hasType(this.scene.dataset, IDLE_TYPE);
    // The only GPU needs no filter, which a base from another rank would not pass.
    const filters = this.scene.dataset.gpus.length > 1 ? this.row.only : NO_LABEL_FILTERS;

    if (target === "base") return filters;
    return { ...filters, type: isGap ? IDLE_TYPE : BUSY_TYPE };
  }

  /** @param {Cell[]} cells */
  select(cells, continues = false) {
    const [span, target] = [spanOf(cells), targetOf(this.#app)];

    this.#app.store.set(
      { ...this.changesFor(span, target), ...picked(this.#app, target, span) },
      continues,
    );
  }

  /** @param {Cell[]} cells */
  describe(cells) {
    const [known, busy] = [timeIn(cells, "known"), timeIn(cells, "busy")];
    const collective = timeIn(cells, "collective");
    const lines = [
      busy && `Busy for ${duration(busy)} (${percent(busy, known)})`,
      collective && `Only in collectives for ${duration(collective)}`,
      known > busy && `Idle for ${duration(known - busy)} (${percent(known - busy, known)})`,
      !known && "No operations were recorded around this time",
    ];

    return [
      this.scene.heading(spanOf(cells), this.scene.fineStrip.cellTime),
      element("div", { className: "muted" }, this.#label),
      ...lines.flatMap((line) => (line ? [element("div", {}, line)] : [])),
    ];
  }
}

export class GpuLanes {
  #list = byId("gpu-lanes");
  #outline = element("b");
  /** @type {GpuLane[]} */
  #lanes = [];
  /** The keyboard's lane and time, and the time at which a selection by keys began. */
  #cursor = { lane: 0, time: 0, anchor: /** @type {number | null} */ (null) };
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    this.#bindKeys();
    this.#list.addEventListener("focusin", ({ target }) => {
      this.#enter(
        this.#lanes.findIndex(({ row }) => row.root.contains(/** @type {Node} */ (target))),
      );
    });
    this.#list.addEventListener("focusout", () => {
      this.#outline.remove();
      hideTooltip();
    });
    app.store.watch(() => this.#markChoices());
    follow(
      app.store,
      ({ host, rank, device }) => [host, rank, device],
      async () => this.#reveal(),
    );
  }

  /** @param {Scene} scene */
  async load(scene) {
    const gpus = scene.dataset.has_gpu_times ? scene.dataset.gpus : [];
    const query = { of: scene.of, ...scene.fineStrip.query };
    const answers = gpus.length ? (await this.#app.backend.busy(query)).gpus : [];
    const areNew = this.#lanes[0]?.gpu !== gpus[0];

    await dragEnd;
    if (areNew) {
      this.#lanes = gpus.map((gpu) => new GpuLane(this.#app, scene, gpu));
      this.#list.replaceChildren(...this.#lanes.map(({ row }) => row.root));
    }
    this.#lanes.forEach((lane, i) => lane.fill(scene, answers[i]));
    byId("gpu-legend").hidden = !gpus.length;
    byId("collective-key").hidden = !answers.some(({ collective }) => collective.some(Boolean));
    this.draw();
    this.#markChoices();
    if (areNew) this.#reveal();
    if (this.#outline.isConnected) this.#showCursor();
  }

  /** Where the keyboard's cursor is, if it is shown. */
  get cursorTime() {
    return this.#outline.isConnected ? this.#cursor.time : undefined;
  }

  draw() {
    for (const lane of this.#lanes) lane.draw();
  }

  #markChoices() {
    const { state } = this.#app.store;
    const taken = new Set(
      this.#lanes.length ? gpusWithin(this.#lanes[0].scene.dataset, state) : [],
    );

    for (const { row, scene, gpu } of this.#lanes) {
      const isPartOfTaken =
        gpu.is_part &&
        !state.rank &&
        [...taken].some(({ device, host }) => device === gpu.device && host === gpu.host);

      row.mark(scene, !taken.has(gpu) && !isPartOfTaken);
    }
  }

  /** Brings a lane that the filters take into view, unless the cursor's is one. */
  #reveal() {
    const isTaken = (/** @type {GpuLane | undefined} */ lane) => lane?.row.isLeftOut === false;
    const index = this.#cursor.lane;

    this.#enter(isTaken(this.#lanes[index]) ? index : Math.max(0, this.#lanes.findIndex(isTaken)));
    if (!isTaken(this.#lanes[index]))
      this.#lanes[this.#cursor.lane]?.row.root.scrollIntoView({ block: "nearest" });
  }

  /**
   * Tab stops at one lane only; the arrows reach the rest.
   * @param {number} index
   */
  #enter(index) {
    this.#cursor.lane = index;
    this.#lanes.forEach(({ row }, i) => {
      row.button.tabIndex = row.strip.tabIndex = i === index ? 0 : -1;
    });
  }

  /** The lane under the cursor, with the stretch there, and all since the anchor. */
  #here() {
    const lane = this.#lanes[this.#cursor.lane];
    const last = lane.cells.length - 1;
    const [at, from] = [this.#cursor.time, this.#cursor.anchor ?? this.#cursor.time].map((time) =>
      stretchAround(lane.cells, clamp(lane.scene.fineStrip.cellAt(time), 0, last)),
    );
    const cells = lane.cells.slice(Math.min(at.first, from.first), Math.max(at.end, from.end));

    return { lane, at, cells };
  }

  #showCursor() {
    const { lane, at, cells } = this.#here();

    lane.row.strip.focus();
    lane.row.strip.append(this.#outline);
    placeAcross(
      this.#outline,
      at.first / lane.cells.length,
      (at.end - at.first) / lane.cells.length,
    );
    const { left, bottom } = this.#outline.getBoundingClientRect();

    showTooltip({ x: left, y: bottom }, lane.describe(cells));
    speakTooltip();
  }

  /**
   * @param {(at: {first: number, end: number}) => number} step Gives the new cell.
   * @param {boolean} selects
   */
  #moveInTime(step, selects) {
    const { lane, at } = this.#here();
    const continues = this.#cursor.anchor !== null;

    this.#cursor.anchor = selects ? (this.#cursor.anchor ?? this.#cursor.time) : null;
    this.#cursor.time = middle(lane.cells[clamp(step(at), 0, lane.cells.length - 1)].span);
    this.#showCursor();
    if (selects) lane.select(this.#here().cells, continues);
  }

  /** @param {number} by */
  #moveToLane(by) {
    this.#cursor.anchor = null;
    this.#enter(clamp(this.#cursor.lane + by, 0, this.#lanes.length - 1));
    this.#showCursor();
  }

  #bindKeys() {
    onKeys(this.#list, {
      ArrowUp: () => this.#moveToLane(-1),
      ArrowDown: () => this.#moveToLane(1),
      PageUp: () => this.#moveToLane(-10),
      PageDown: () => this.#moveToLane(10),
      ArrowLeft: ({ shiftKey }) => this.#moveInTime(({ first }) => first - 1, shiftKey),
      ArrowRight: ({ shiftKey }) => this.#moveInTime(({ end }) => end, shiftKey),
      Home: ({ shiftKey }) => this.#moveInTime(() => 0, shiftKey),
      End: ({ shiftKey }) => this.#moveInTime(() => Infinity, shiftKey),
      Enter: ({ target }) => {
        const { lane, cells } = this.#here();

        if (target === lane.row.button) lane.row.button.click();
        else lane.select(cells);
      },
    });
  }
}
