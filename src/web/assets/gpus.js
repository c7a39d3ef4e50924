// GPUs as things to choose, and how their time divides into busy and idle.
import { counted, printable } from "./format.js";
import { overlap, sum } from "./numbers.js";
import { gapsOf } from "./windows.js";

/** The sample types of the operations, and of what the host did while the GPU waited for it. */
export const BUSY_TYPE = "gpu";
export const IDLE_TYPE = "gpu_idle";

/** @param {string} type */
export function isOfGpu(type) {
  return /^gpu(_operations|_queued|_idle)?$/.test(type);
}

/**
 * @param {Dataset} dataset
 * @param {string} type
 */
export function hasType(dataset, type) {
  return dataset.sample_types.some((own) => own.type === type);
}

/**
 * @param {Dataset} dataset
 * @param {Gpu} gpu
 * @returns {Partial<Filters>}
 */
export function gpuFilter({ hosts, gpus }, { device, rank, host }) {
  const hasOthers = hosts.length > 1 || gpus.some((gpu) => gpu.host !== host);

  return { device, ...(rank && { rank }), ...(host && hasOthers && { host }) };
}

/**
 * @param {Dataset} dataset
 * @param {Gpu} gpu
 */
export function gpuLabel(dataset, gpu) {
  const { rank, host } = gpuFilter(dataset, gpu);

  return printable(`${rank ? `rank ${rank} · ` : ""}${gpu.device}${host ? ` on ${host}` : ""}`);
}

/**
 * One by its name, and several by their number.
 * @param {Dataset} dataset
 * @param {Gpu[]} gpus
 */
export function nameOfGpus(dataset, gpus) {
  return gpus.length === 1 ? gpuLabel(dataset, gpus[0]) : counted(gpus.length, "GPU");
}

/**
 * The change of state that shows a sample type. Between a GPU's time and the CPU's, the device is
 * let go of: few CPU samples have a GPU as theirs, and no operation has the CPU.
 * @param {Dataset} dataset
 * @param {State} state
 * @param {string} type
 * @returns {Partial<State>}
 */
export function showingType({ gpus }, state, type) {
  const isGpu = gpus.some(({ device }) => device === state.device);
  const crosses = isOfGpu(type) !== isOfGpu(state.type) && isOfGpu(type) !== isGpu;

  return crosses ? { type, device: "" } : { type };
}

/**
 * The recorder's sentences on what is missing, and why.
 * @param {Dataset} dataset
 */
export function gpuProblemsOf({ losses, comments }) {
  return losses
    .filter(({ kind }) => kind === "gpu_problem")
    .map(({ comment }) => printable(comments[comment]));
}

/**
 * Those that the filters take. No time is in two of them.
 * @param {Dataset} dataset
 * @param {Partial<Filters>} filters
 */
export function gpusWithin({ gpus }, { device, host, rank }) {
  return gpus.filter(
    (gpu) =>
      (!device || gpu.device === device) &&
      (!host || gpu.host === host) &&
      (rank ? gpu.rank === rank : !gpu.is_part),
  );
}

/**
 * Gives how much of a range a GPU was either busy or idle. Nothing is known of the time before its
 * first operation and after its last, or of what was not recorded.
 * @param {Dataset} dataset
 * @param {Gpu} gpu
 * @returns {(span: Span) => number}
 */
export function knownTimeOf(dataset, gpu) {
  const all = dataset.windows.length ? gapsOf(dataset, gpu.host) : gpu.pauses;
  const gaps = all.filter((gap) => gap.end < gpu.end && overlap(gap, gpu));

  return ({ start, end }) => {
    const within = { start: Math.max(start, gpu.start), end: Math.min(end, gpu.end) };

    return overlap(within, gpu) - sum(gaps.map((gap) => overlap(gap, within)));
  };
}
