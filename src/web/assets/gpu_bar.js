// How busy and how idle the GPUs were in the selection, and which of the two the graph explains.
import { byId, onKeys, setPressed } from "./dom.js";
import { follow } from "./follow.js";
import { duration, percent, typeName } from "./format.js";
import {
  BUSY_TYPE,
  IDLE_TYPE,
  gpusWithin,
  hasType,
  knownTimeOf,
  nameOfGpus,
  showingType,
} from "./gpus.js";
import { sum } from "./numbers.js";
import { filterQuery, selectionQuery } from "./queries.js";

/** @typedef {{busy: number, idle: number}} Use */

/** A total that differs from its button by a smaller part needs no explaining. */
const NOTABLE = 0.01;

/**
 * It is null where the profile does not tell.
 * @param {App} app
 * @param {Gpu[]} gpus
 * @param {Span | null} span
 * @returns {Promise<Use | null>}
 */
async function useOf({ backend, summary: { main } }, gpus, span) {
  if (!main.has_gpu_times) {
    if (span || gpus.some(({ busy_ns: busy }) => busy === undefined)) return null;
    return {
      busy: sum(gpus.map((gpu) => gpu.busy_ns ?? 0)),
      idle: sum(gpus.map((gpu) => gpu.idle_ns ?? 0)),
    };
  }
  const { start, end } = span ?? { start: 0, end: main.span_ns || 1 };
  const answer = await backend.busy({
    from_ns: String(start),
    column_ns: String(end - start),
    columns: "1",
    rows: "1",
  });
  const busy = sum(gpus.map((gpu) => answer.gpus[main.gpus.indexOf(gpu)].busy[0]));
  const known = sum(gpus.map((gpu) => knownTimeOf(main, gpu)({ start, end })));

  return { busy, idle: Math.max(0, known - busy) };
}

/**
 * What the graph shows, and why its total is not the amount on the button.
 * @param {string} type
 * @param {number} total Of the graph.
 * @param {Use | null} use It is null if the two cannot be compared.
 */
function explain(type, total, use) {
  const { busy, idle } = use ?? { busy: total, idle: total };

  if (type === BUSY_TYPE)
    return [
      "Below are the operations, under the code that launched them.",
      total - busy > NOTABLE * busy && `They overlap, and add up to ${duration(total)}.`,
    ];
  if (type !== IDLE_TYPE) return [`The graph below shows neither, but ${typeName(type)}.`];
  return [
    "Below is what the host did while the GPU waited for it.",
    idle - total > NOTABLE * idle &&
      `For ${duration(idle - total)} more, the next operation was launched already, or its launch is unknown.`,
  ];
}

/**
 * @param {App} app
 * @param {{type: string, span: Span | null, filters: Query, query: Query}} request
 */
async function update(app, { type, span, filters, query }) {
  const { main } = app.summary;
  const gpus = gpusWithin(main, filters);
  const [use, { total }] = await Promise.all([
    gpus.length ? useOf(app, gpus, span) : null,
    app.backend.threads({ ...query, type, limit: "1" }),
  ]);
  // A GPU is busy whichever thread launched the work.
  const isOfTask = Object.keys(filters).some((key) => !["device", "host", "rank"].includes(key));
  const isWhole = !isOfTask && !gpus.some((gpu) => gpu.is_part);

  byId("gpu-name").textContent =
    (gpus.length ? nameOfGpus(main, gpus) : "No GPU within the filters") +
    (use && span ? ", in the selection" : "") +
    (use && isOfTask ? ", for all threads" : "");
  for (const key of /** @type {const} */ (["busy", "idle"]))
    byId(`gpu-${key}`).textContent = use
      ? `${duration(use[key])} (${percent(use[key], use.busy + use.idle)})`
      : "";
  byId("gpu-meaning").textContent = [
    ...explain(type, total, isWhole ? use : null),
    gpus.length && !use && "Without the operations' times, busy time is unknown.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {App} app */
export function mountGpuBar(app) {
  const { store, summary } = app;
  const { main } = summary;
  const show = (/** @type {string} */ type) => store.set(showingType(main, store.state, type));

  if (!main.gpus.length) return;
  byId("gpu-bar").hidden = byId("gpu-help").hidden = false;
  for (const button of byId("gpu-bar").querySelectorAll("button")) {
    button.hidden = !hasType(main, button.value);
    button.addEventListener("click", () => show(button.value));
    store.watch(({ type }) => setPressed(button, type === button.value));
  }
  onKeys(document.body, {
    g() {
      const wantsIdle = store.state.type === BUSY_TYPE && hasType(main, IDLE_TYPE);

      show(wantsIdle ? IDLE_TYPE : BUSY_TYPE);
    },
  });
  follow(
    store,
    (state) => ({
      type: state.type,
      span: main.has_times ? state.selection : null,
      filters: filterQuery(state),
      query: selectionQuery(summary, state),
    }),
    (request) => update(app, request),
  );
}
