// The timeline's panel: the heat map, its axis and the lanes.
import { byId, element, onResize } from "./dom.js";
import { follow } from "./follow.js";
import { MILLISECOND, counted, duration, printable, timestamp } from "./format.js";
import { GpuLanes } from "./gpu_lanes.js";
import { ROUND_TIMES } from "./grid.js";
import { HeatMap } from "./heat_map.js";
import { Lanes, laneScope } from "./lanes.js";
import { shownDataset, targetOf } from "./picker.js";
import { filterQuery } from "./queries.js";
import { mountRangeFields } from "./range_fields.js";
import { Scene } from "./scene.js";
import { onThemeChange } from "./theme.js";
import { mountTimeZoom } from "./time_zoom.js";

const MIN_TICK_PIXELS = 90;

/**
 * @param {Scene} scene
 * @param {number} width In pixels.
 */
function drawAxis(scene, width) {
  const { grid, clockOffset } = scene;
  const hasLongLabels = clockOffset && grid.columnTime < MILLISECOND;
  const least = ((grid.end - grid.start) * MIN_TICK_PIXELS * (hasLongLabels ? 1.3 : 1)) / width;
  const step =
    ROUND_TIMES.find((time) => time >= least && time % grid.columnTime === 0) ?? Infinity;
  // Ticks are at round times of the clock, if the timeline has one.
  const pastRound = ((clockOffset % step) + grid.start) % step;
  const first = grid.start + ((step - pastRound) % step);
  const lastPlace = 1 - MIN_TICK_PIXELS / 2 / width;
  const ticks = [];

  for (let time = first; grid.across(time) < lastPlace; time += step) {
    const tick = element("span", {}, scene.formatTime(time, step));

    tick.style.left = `${100 * grid.across(time)}%`;
    ticks.push(tick);
  }
  byId("axis").replaceChildren(...ticks);
  byId("axis-name").textContent = clockOffset
    ? `${timestamp(clockOffset + grid.start).slice(0, 10)} UTC`
    : "";
}

/**
 * How far the times can be trusted.
 * @param {Dataset} dataset
 */
function noteOn(dataset) {
  const { has_times: hasTimes, windows, stacks, untimed_files: untimed } = dataset;
  const lengths = windows
    .filter((window) => !window.has_times)
    .map(({ start, end }) => end - start);
  const typical = lengths.sort((a, b) => a - b)[lengths.length >> 1];

  if (!hasTimes && untimed.length) {
    const others = untimed.length > 1 ? ` and ${counted(untimed.length - 1, "other file")}` : "";

    return `There are no times in ${printable(untimed[0])}${others}, so the merge has no heat map.`;
  }
  if (!hasTimes && dataset.gpus.length)
    return "Its samples have no times, so there is no heat map, and no lane for a GPU.";
  if (!hasTimes)
    return stacks ? "Its samples have no times. For a heat map, record with --timeline." : "";
  return typical
    ? `Times are known to the window only (${duration(typical)}), so ranges take whole windows.`
    : "";
}

/** @param {App} app */
function hintFor(app) {
  const { summary, store } = app;
  const isOnBase = targetOf(app) === "base";

  if (isOnBase && summary.base) return `This is the base, ${printable(summary.base.title)}.`;
  if (isOnBase) return "Drag over the base.";
  if (!store.state.selection && summary.main.has_gpu_times)
    return "Drag over a gap in a GPU's lane to see its cause.";
  if (!store.state.selection) return "Drag to select a range.";
  return store.state.base || summary.base ? "" : "Shift-drag a base to compare.";
}

/** @param {App} app */
function mountPlots(app) {
  const { store } = app;
  const surface = byId("heat-map");
  const [heatMap, gpuLanes, lanes] = [new HeatMap(app), new GpuLanes(app), new Lanes(app)];
  let width = surface.clientWidth || innerWidth;
  const checkHeatMap = follow(
    store,
    (state) => ({ scene: new Scene(app, width), filters: filterQuery(state) }),
    async ({ scene, filters }) => {
      heatMap.show({
        scene,
        values: await scene.loadCells(scene.grid, filters),
        host: filters.host ?? "",
      });
      drawAxis(scene, width);
    },
  );
  const checkGpuLanes = follow(
    store,
    () => {
      const { of, fineStrip } = new Scene(app, width);

      return { of, fineStrip };
    },
    () => gpuLanes.load(new Scene(app, width)),
  );
  const checkLanes = follow(
    store,
    () => ({
      scene: new Scene(app, width),
      scope: laneScope(app.summary, store.committed),
    }),
    ({ scene, scope }) => lanes.load(scene, scope),
  );

  function redraw() {
    width = surface.clientWidth || width;
    heatMap.draw();
    gpuLanes.draw();
    lanes.draw();
    drawAxis(new Scene(app, width), width);
    checkHeatMap();
    checkGpuLanes();
    checkLanes();
  }

  onResize(surface, redraw);
  onThemeChange(redraw);
  mountTimeZoom(app, () => heatMap.cursorTime ?? gpuLanes.cursorTime);
}

/** @param {App} app */
export function mountTimeline(app) {
  const { store, summary } = app;

  store.watch((state) => {
    byId("note").textContent = byId("note").title = noteOn(shownDataset(summary, state));
  });
  if (![summary.main, summary.base].some((dataset) => dataset?.has_times && dataset.stacks)) return;
  byId("timeline").hidden = false;
  byId("collapse").addEventListener("click", () =>
    store.set({ collapsed: !store.state.collapsed }),
  );
  store.watch(({ collapsed }) => {
    byId("plots").hidden = collapsed;
    byId("collapse").ariaExpanded = String(!collapsed);
    byId("timeline-hint").textContent = collapsed ? "" : hintFor(app);
  });
  mountRangeFields(app);
  mountPlots(app);
}
