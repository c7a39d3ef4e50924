// A strip of time for each host, each device, and each of the busiest threads.
import { byId } from "./dom.js";
import { counted, percent, printable } from "./format.js";
import { isOfGpu } from "./gpus.js";
import { heatScaleFor, paintStrip } from "./heat_paint.js";
import { LaneRow } from "./lane_row.js";
import { sum } from "./numbers.js";
import { dragEnd, pickByDragging, shownDataset } from "./picker.js";
import { filterQuery, spanQuery } from "./queries.js";
import { FEW_LANES } from "./store.js";
import { asProcess, asThread, choicesOf, isInForce, threadsByHost } from "./tasks.js";
import { showTooltip } from "./tooltip.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./tasks.js").Choice} Choice */

/**
 * @typedef {object} Lane
 * @property {"host" | "device" | "task"} kind
 * @property {string} label
 * @property {Partial<Filters>} filter
 * @property {number[]} values
 * @property {number} total In the selection, if there is one.
 */

const MANY_LANES = 40;

/**
 * What the lanes depend on. Choosing one does not change which others there are.
 * @param {Summary} summary
 * @param {State} state
 */
export function laneScope(summary, state) {
  const dataset = shownDataset(summary, state);
  const hasProcess = !dataset.threads || dataset.reused_tids.includes(parseInt(state.tid));
  /** Choosing a lane clears these filters before it sets its own. */
  const cleared = { tid: "", thread: "", device: "", ...(hasProcess && { pid: "", comm: "" }) };

  return {
    cleared,
    filters: filterQuery({ ...state, ...cleared }),
    span: dataset === summary.main ? state.selection : state.base,
    taskCount: Math.min(state.lanes, MANY_LANES),
  };
}

/** @typedef {ReturnType<typeof laneScope>} Scope */

/**
 * @param {Backend} backend
 * @param {Scene} scene
 * @param {Query} query
 */
async function busiestTasks(backend, scene, query) {
  const { threads, total } = await threadsByHost(backend, scene.dataset.hosts, query);
  // A filter holds for a base file too. Its ids differ, so lanes then go by name.
  const byName = (/** @type {ThreadRow} */ row) =>
    asThread({ ...row, tid: null }) ?? asProcess({ ...row, pid: null });

  const tasks = choicesOf(
    threads,
    (row) =>
      (backend.summary.base && byName(row)) ??
      asThread(row) ??
      (scene.dataset.threads ? null : asProcess(row)),
  );

  return { tasks, total };
}

/**
 * @param {{tasks: Choice[], total: number}} busiest
 * @param {Partial<Filters>} filter That of a task, or none for all.
 */
function weightIn({ tasks, total }, filter) {
  const key = JSON.stringify(filter);

  return key === "{}"
    ? total
    : (tasks.find((task) => JSON.stringify(task.filter) === key)?.value ?? 0);
}

/**
 * The busiest of the selection get the lanes, after the one that is chosen. They stand in the order
 * of the whole timeline, so that a new selection moves as few of them as it can.
 * @param {Choice[]} onScreen
 * @param {Choice[]} selected
 * @param {State} state
 * @param {number} count
 */
function tasksForLanes(onScreen, selected, state, count) {
  const byFilter = (/** @type {Choice[]} */ tasks) =>
    new Map(tasks.map((task) => [JSON.stringify(task.filter), task]));
  const chosen = onScreen.filter(({ filter }) => isInForce(filter, state));
  const keys = [...byFilter([...chosen, ...selected, ...onScreen]).keys()].slice(0, count);

  return [...byFilter([...onScreen, ...selected])].flatMap(([key, task]) =>
    keys.includes(key) ? [task] : [],
  );
}

export class Lanes {
  /** @type {{scene: string, cells: Map<string, number[]>}} They outlast a selection. */
  #known = { scene: "", cells: new Map() };
  /** @type {{lane: Lane, row: LaneRow, scene: Scene, host: string}[]} */
  #shown = [];
  #app;

  /** @param {App} app */
  constructor(app) {
    const { store } = app;

    this.#app = app;
    byId("more-lanes").addEventListener("click", () =>
      store.set({ lanes: store.state.lanes > FEW_LANES ? FEW_LANES : MANY_LANES }),
    );
    store.watch(() => this.#markChoices());
  }

  /**
   * @param {Scene} scene
   * @param {Scope} scope
   */
  async load(scene, scope) {
    const { gpus, has_gpu_times: hasGpuLanes } = scene.dataset;
    // The GPUs' own lanes show their time better.
    const { hosts, devices } =
      hasGpuLanes && isOfGpu(scene.type.type) ? { hosts: [], devices: [] } : scene.dataset;
    const { backend, store } = this.#app;
    const within = (/** @type {Span} */ span) => ({
      ...scene.query,
      ...scope.filters,
      ...spanQuery(scene.dataset, span),
    });
    const [{ tasks }, selected] = await Promise.all([
      busiestTasks(backend, scene, within(scene.grid)),
      scope.span && busiestTasks(backend, scene, within(scope.span)),
    ]);
    /** @type {(kind: Lane["kind"], label: string, filter: Partial<Filters>) => Promise<Lane>} */
    const load = async (kind, label, filter) => {
      const own = filterQuery(filter);
      const values = await this.#cellsOf(scene, { ...scope.filters, ...own });
      const lane = { kind, label: printable(label), filter, values, total: sum(values) };

      if (!scope.span || !selected) return lane;
      if (kind === "task") return { ...lane, total: weightIn(selected, filter) };
      const { total } = await backend.threads({ ...within(scope.span), ...own, limit: "1" });

      return { ...lane, total };
    };
    const [all, ...lanes] = await Promise.all([
      load("task", "", {}),
      ...(hosts.length > 1 ? hosts.map((host) => load("host", host, { host })) : []),
      ...devices.map((device) => load("device", device, { device })),
      ...tasksForLanes(tasks, selected?.tasks ?? [], store.committed, scope.taskCount).map(
        ({ label, filter }) => load("task", label, filter),
      ),
    ]);
    const everyHost = sum(lanes.map(({ kind, total }) => (kind === "host" ? total : 0)));
    const isWanted = (/** @type {Lane} */ { filter, values }) =>
      values.some(Boolean) || !gpus.some(({ device }) => device === filter.device);

    await dragEnd;
    this.#shown = lanes.filter(isWanted).map((lane) => {
      const host = lane.filter.host ?? scope.filters.host ?? "";
      const row = this.#rowOf(lane, scene, host, scope.cleared);

      row.share.textContent = percent(lane.total, lane.kind === "host" ? everyHost : all.total);
      row.share.title = scope.span ? "Of the selection" : "Of the time that is shown";
      return { lane, scene, host, row };
    });
    this.#replaceRows();
    byId("more-lanes").hidden = tasks.length <= FEW_LANES;
    byId("more-lanes").textContent =
      scope.taskCount > FEW_LANES
        ? "Fewer threads"
        : `More of the ${counted(tasks.length, "thread")}`;
    this.draw();
    this.#markChoices();
  }

  /** Threads share a scale, and so do hosts. A driver's time is too small to be seen on the CPU's. */
  draw() {
    const scaleOf = (/** @type {Lane["kind"]} */ kind) =>
      heatScaleFor(this.#shown.flatMap(({ lane }) => (lane.kind === kind ? lane.values : [])));
    const shared = { host: scaleOf("host"), task: scaleOf("task") };

    for (const { lane, row, scene, host } of this.#shown)
      paintStrip(
        row.clear(scene, host),
        lane.values,
        lane.kind === "device" ? heatScaleFor(lane.values) : shared[lane.kind],
      );
  }

  /**
   * @param {Scene} scene
   * @param {Query} filters
   */
  async #cellsOf(scene, filters) {
    if (this.#known.scene !== JSON.stringify(scene))
      this.#known = { scene: JSON.stringify(scene), cells: new Map() };
    const [{ cells }, key] = [this.#known, JSON.stringify(filters)];
    const values = cells.get(key) ?? (await scene.loadCells(scene.strip, filters));

    cells.set(key, values);
    return values;
  }

  #replaceRows() {
    const buttons = byId("lanes").getElementsByTagName("button");
    const focus = [...buttons].findIndex((button) => button === document.activeElement);

    byId("lanes").replaceChildren(...this.#shown.map(({ row }) => row.root));
    buttons[focus]?.focus();
  }

  /**
   * @param {Lane} lane
   * @param {Scene} scene
   * @param {string} host
   * @param {Partial<Filters>} cleared
   */
  #rowOf({ kind, label, filter, values }, scene, host, cleared) {
    const row = new LaneRow(this.#app, label, filter, cleared);
    const spanAt = (/** @type {MouseEvent} */ event) =>
      scene.strip.spanOf(row.cellAt(event, values.length));

    row.root.classList.toggle("place", kind !== "task");
    pickByDragging(this.#app, row.strip, spanAt, { also: () => row.only });
    row.strip.addEventListener("pointermove", (event) =>
      showTooltip(
        event,
        scene.describe(spanAt(event), values[row.cellAt(event, values.length)], host),
      ),
    );
    return row;
  }

  #markChoices() {
    const chosen = this.#shown.filter(({ row }) => row.isChosen());

    for (const { lane, row, scene } of this.#shown)
      row.mark(scene, !row.isChosen() && chosen.some((other) => other.lane.kind === lane.kind));
  }
}
