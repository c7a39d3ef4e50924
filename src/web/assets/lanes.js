// A strip of time for each host, each device, and each of the busiest threads.
import { byId } from "./dom.js";
import { counted, percent, printable } from "./format.js";
import { isOfGpu } from "./gpus.js";
import { heatScaleFor, paintStrip } from "./heat_paint.js";
import { LaneRow } from "./lane_row.js";
import { sum } from "./numbers.js";
import { dragEnd, pickByDragging } from "./picker.js";
import { filterQuery, spanQuery } from "./queries.js";
import { FEW_LANES } from "./store.js";
import { asProcess, asThread, choicesOf, threadsByHost } from "./tasks.js";
import { showTooltip } from "./tooltip.js";

/** @typedef {import("./scene.js").Scene} Scene */

/**
 * @typedef {object} Lane
 * @property {"host" | "device" | "task"} kind
 * @property {string} label
 * @property {Partial<Filters>} filter
 * @property {number[]} values
 */

const MANY_LANES = 40;

/** Choosing a lane clears these filters before it sets its own. */
const LANE_FILTERS = { tid: "", thread: "", device: "" };

/**
 * Which lanes there are depends on these filters only, so that choosing one keeps the others.
 * @param {Dataset} dataset
 * @param {State} state
 */
export function laneScope(dataset, { host, rank, pid, comm, lanes }) {
  const filters = filterQuery(dataset.threads ? { host, rank, pid, comm } : { host, rank });

  return { filters, taskCount: Math.min(lanes, MANY_LANES) };
}

/** @typedef {ReturnType<typeof laneScope>} Scope */

/**
 * @param {Backend} backend
 * @param {Scene} scene
 * @param {Scope} scope
 */
async function busiestTasks(backend, scene, scope) {
  const query = { ...scene.query, ...scope.filters, ...spanQuery(scene.dataset, scene.grid) };
  const { threads } = await threadsByHost(backend, scene.dataset.hosts, {
    ...query,
    limit: "5000",
  });
  // A filter holds for a base file too. Its ids differ, so lanes then go by name.
  const byName = (/** @type {ThreadRow} */ row) =>
    asThread({ ...row, tid: null }) ?? asProcess({ ...row, pid: null });

  return choicesOf(
    threads,
    (row) =>
      (backend.summary.base && byName(row)) ??
      asThread(row) ??
      (scene.dataset.threads ? null : asProcess(row)),
  );
}

export class Lanes {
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
    const tasks = await busiestTasks(this.#app.backend, scene, scope);
    /** @type {(kind: Lane["kind"], label: string, filter: Partial<Filters>) => Promise<Lane>} */
    const load = async (kind, label, filter) => {
      const values = await scene.loadCells(scene.strip, {
        ...scope.filters,
        ...filterQuery(filter),
      });

      return { kind, label: printable(label), filter, values };
    };
    const [all, ...lanes] = await Promise.all([
      load("task", "", {}),
      ...(hosts.length > 1 ? hosts.map((host) => load("host", host, { host })) : []),
      ...devices.map((device) => load("device", device, { device })),
      ...tasks.slice(0, scope.taskCount).map(({ label, filter }) => load("task", label, filter)),
    ]);
    const everyHost = lanes.flatMap(({ kind, values }) => (kind === "host" ? values : []));
    const isWanted = (/** @type {Lane} */ { filter, values }) =>
      values.some(Boolean) || !gpus.some(({ device }) => device === filter.device);

    await dragEnd;
    this.#shown = lanes.filter(isWanted).map((lane) => {
      const host = lane.filter.host ?? scope.filters.host ?? "";

      return {
        lane,
        scene,
        host,
        row: this.#rowOf(lane, scene, host, sum(lane.kind === "host" ? everyHost : all.values)),
      };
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
   * @param {number} total
   */
  #rowOf({ kind, label, filter, values }, scene, host, total) {
    const row = new LaneRow(this.#app, label, filter, LANE_FILTERS);
    const spanAt = (/** @type {MouseEvent} */ event) =>
      scene.strip.spanOf(row.cellAt(event, values.length));

    row.root.classList.toggle("place", kind !== "task");
    row.share.textContent = percent(sum(values), total);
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
