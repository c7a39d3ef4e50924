// Choosing a snapshot's samples, as src/analysis/filter/filter.c and query.c do.
import { parseSeconds } from "./format.js";
import { sharedLabels } from "./labels.js";
import { middle } from "./numbers.js";
import { sampleTypeIn } from "./queries.js";

/** @param {string} text */
export function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);

  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/**
 * As folded stacks would have it, by which it pairs with theirs.
 * @param {string} name
 */
export function pairingName(name) {
  return name.replaceAll(";", ":");
}

/**
 * To the nearest whole number, and a half to the even one.
 * @param {number} value
 */
export function roundValue(value) {
  return (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value)) || 0;
}

/**
 * Ids may be lists, while a name is one, whatever commas it holds.
 * @param {Task} task
 * @param {Query} query
 */
function takesTask(task, query) {
  const { pid, tid, comm, thread, host, rank } = task;
  const names = { comm, thread, host, rank, device: task.device || "cpu" };

  return (
    Object.entries({ pid, tid }).every(
      ([key, id]) => !query[key] || query[key].split(",").includes(String(id)),
    ) && Object.entries(names).every(([key, name]) => !query[key] || query[key] === name)
  );
}

export class Samples {
  /**
   * @param {SnapshotProfile} profile
   * @param {Dataset} dataset
   */
  constructor(profile, dataset) {
    let time = 0;

    this.profile = profile;
    this.dataset = dataset;
    this.times = new Float64Array(profile.sample_stacks.length);
    profile.time_steps.forEach((step, i) => (this.times[i] = time += step));
    // The time of a whole window tells nothing of when its spans were.
    const middles = new Set(dataset.spans.filter((span) => span.is_whole).map(middle));

    /** The type that has each sample's length, or -1. */
    this.spanTypes = new Int32Array(this.times.length).fill(-1);
    profile.span_types.toReversed().forEach((type) =>
      profile.values[type].forEach((length, i) => {
        if (length > 0 && !middles.has(this.times[i])) this.spanTypes[i] = type;
      }),
    );
  }
}

export class Selection {
  #takesTasks;

  /**
   * @param {Samples} samples
   * @param {Query} query
   */
  constructor({ profile, dataset, times, spanTypes }, query) {
    this.profile = profile;
    this.dataset = dataset;
    this.times = times;
    this.type = sampleTypeIn(dataset, query.type);
    this.typeIndex = dataset.sample_types.indexOf(this.type);
    this.spanTypes = spanTypes;
    this.start = parseSeconds(query.start) ?? -Infinity;
    this.end = parseSeconds(query.end) ?? Infinity;
    const labelled = sharedLabels(query.labels).map(
      (label) => new Set(profile.labelled[label.join("=")]),
    );

    this.#takesTasks = profile.tasks.map(
      (task, id) => takesTask(task, query) && labelled.every((ids) => ids.has(id)),
    );
  }

  /** @param {(sample: number) => void} visit */
  forEach(visit) {
    const { times, start, end } = this;
    const tasks = this.profile.sample_tasks;

    for (let i = 0; i < times.length; i++)
      if (times[i] < end && this.#takesTasks[tasks[i]] && (times[i] >= start || this.spanOf(i)))
        visit(i);
  }

  /**
   * The part of a span, such as a wait, that is within the range. It is null for any other sample.
   * @param {number} sample
   * @returns {Span | null}
   */
  spanOf(sample) {
    const type = this.spanTypes[sample];

    if (type < 0) return null;
    const start = Math.max(this.times[sample], this.start);
    const end = Math.min(this.times[sample] + this.profile.values[type][sample], this.end);

    return start < end ? { start, end } : null;
  }

  /**
   * Whether a sample's value of a type is the length of its span.
   * @param {number} sample
   */
  isLength(sample, type = this.typeIndex) {
    const isWall = this.dataset.sample_types[type]?.type === "wall";

    return isWall ? this.profile.values[type][sample] > 0 : type === this.spanTypes[sample];
  }

  /** @param {number} sample */
  weightOf(sample, type = this.typeIndex) {
    const span = this.isLength(sample, type) && this.spanOf(sample);

    return span ? span.end - span.start : (this.profile.values[type]?.[sample] ?? 0);
  }

  /** @returns {import("./comparison.js").Side} */
  get side() {
    return { dataset: this.dataset, type: this.type, span: { start: this.start, end: this.end } };
  }

  /**
   * @param {number} total
   * @returns {Measured}
   */
  measured(total) {
    return { sample_type: this.type.type, unit: this.type.unit, total };
  }

  /** What the tables tell of the time that the sampler missed. */
  get unsampled() {
    const { unsampled_cpu_ns, used_cpu_ns } = this.dataset;

    return unsampled_cpu_ns ? { unsampled_cpu_ns, used_cpu_ns } : {};
  }

  /** The weights by process name and stack, in the order in which those first came. */
  sumStacks() {
    const {
      sample_stacks: stacks,
      sample_tasks: taskIds,
      tasks,
      stack_callers: callers,
    } = this.profile;
    /** @type {Map<number, {comm: number, stack: number, weight: number}>} */
    const sums = new Map();

    this.forEach((i) => {
      const weight = this.weightOf(i);

      if (!weight) return;
      const comm = tasks[taskIds[i]].frame;
      const key = comm * callers.length + stacks[i];
      const entry = sums.get(key);

      if (entry) entry.weight += weight;
      else sums.set(key, { comm, stack: stacks[i], weight });
    });
    return [...sums.values()];
  }

  /**
   * Innermost first.
   * @param {number} stack
   */
  framesOf(stack) {
    const {
      stack_callers: callers,
      stack_locations: locations,
      location_frames: lists,
    } = this.profile;
    const frames = [];

    for (let id = stack; id; id = callers[id]) {
      const list = lists[locations[id]];

      for (let i = list.length - 1; i >= 0; i--) frames.push(list[i]);
    }
    return frames;
  }
}
