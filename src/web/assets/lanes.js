// A strip of time for each host, each device, and each of the busiest threads.
import { byId, element, freshContext, placeAcross, setPressed } from "./dom.js";
import { counted, percent, printable } from "./format.js";
import { heatScaleFor, outlineOf, paintBackground, paintStrip } from "./heat_paint.js";
import { clamp, sum } from "./numbers.js";
import { dragEnd, pickByDragging, shownTargets } from "./picker.js";
import { filterQuery, spanQuery } from "./queries.js";
import { FEW_LANES } from "./store.js";
import { asProcess, asThread, choicesOf, isInForce, threadsByHost } from "./tasks.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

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
export function laneScope(dataset, { host, pid, comm, lanes }) {
  const filters = filterQuery(dataset.threads ? { host, pid, comm } : { host });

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
  /** @type {{lane: Lane, row: HTMLElement, scene: Scene, host: string}[]} */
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
    const { hosts, devices } = scene.dataset;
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

    await dragEnd;
    this.#shown = lanes.map((lane) => {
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

    for (const { lane, row, scene, host } of this.#shown) {
      const context = freshContext(row.getElementsByTagName("canvas")[0]);

      paintBackground(
        context,
        scene.gaps(host).map((gap) => outlineOf(context.canvas, scene.strip, gap, false)),
      );
      paintStrip(
        context,
        lane.values,
        lane.kind === "device" ? heatScaleFor(lane.values) : shared[lane.kind],
      );
    }
  }

  #replaceRows() {
    const buttons = byId("lanes").getElementsByTagName("button");
    const focus = [...buttons].findIndex((button) => button === document.activeElement);

    byId("lanes").replaceChildren(...this.#shown.map(({ row }) => row));
    buttons[focus]?.focus();
  }

  /**
   * @param {Lane} lane
   * @param {Scene} scene
   * @param {string} host
   * @param {number} total
   */
  #rowOf({ kind, label, filter, values }, scene, host, total) {
    const { store } = this.#app;
    const only = { ...LANE_FILTERS, ...filter };
    const none = Object.fromEntries(Object.keys(filter).map((key) => [key, ""]));
    const button = element(
      "button",
      { className: "gutter", title: `Show only ${label}` },
      element("span", { className: "name" }, label),
      element("span", { className: "muted" }, percent(sum(values), total)),
    );
    const strip = element(
      "div",
      { className: "strip" },
      element("canvas"),
      element("i", { className: "base" }),
      element("i"),
    );

    /** @param {MouseEvent} event */
    function cellAt({ clientX }) {
      const { left, width } = strip.getBoundingClientRect();

      return clamp(Math.floor(((clientX - left) / width) * values.length), 0, values.length - 1);
    }

    button.addEventListener("click", () => store.set(isInForce(filter, store.state) ? none : only));
    pickByDragging(this.#app, strip, (event) => scene.strip.spanOf(cellAt(event)), only);
    strip.addEventListener("pointermove", (event) =>
      showTooltip(
        event,
        scene.describe(scene.strip.spanOf(cellAt(event)), values[cellAt(event)], host),
      ),
    );
    strip.addEventListener("pointerleave", hideTooltip);
    return element(
      "div",
      { className: `plot-row lane ${kind === "task" ? "" : "place"}` },
      button,
      strip,
    );
  }

  #markChoices() {
    const {
      summary,
      store: { state },
    } = this.#app;
    const chosen = this.#shown
      .map(({ lane }) => lane)
      .filter(({ filter }) => isInForce(filter, state));
    const targets = shownTargets(summary, state);

    for (const { lane, row, scene } of this.#shown) {
      const marks = row.querySelectorAll("i");

      setPressed(row.children[0], chosen.includes(lane));
      row.classList.toggle(
        "left-out",
        !chosen.includes(lane) && chosen.some(({ kind }) => kind === lane.kind),
      );
      markSpan(marks[0], scene, targets.includes("base") ? state.base : null);
      markSpan(marks[1], scene, targets.includes("selection") ? state.selection : null);
    }
  }
}

/**
 * @param {HTMLElement} mark
 * @param {Scene} scene
 * @param {Span | null} span
 */
function markSpan(mark, { grid }, span) {
  mark.hidden = !span;
  if (span)
    placeAcross(mark, grid.across(span.start), grid.across(span.end) - grid.across(span.start));
}
