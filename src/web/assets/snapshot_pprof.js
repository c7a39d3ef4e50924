// A selection as a pprof file. Protobuf messages merge when they are concatenated, so this only
// appends the samples to the tables that came with the snapshot.
import { clamp } from "./numbers.js";
import { decodeBase64 } from "./snapshot_samples.js";

/** @typedef {import("./snapshot_samples.js").Selection} Selection */

/** Field numbers, from proto/profile.proto. */
const PROFILE = { sample: 2, time: 9, duration: 10 };
const SAMPLE = { locations: 1, values: 2, label: 3 };

/** @param {number} value */
function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));

  for (; rest > 0x7fn; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return [...bytes, Number(rest)];
}

/**
 * @param {number} field
 * @param {number} value
 */
function numberField(field, value) {
  return [field << 3, ...varint(value)];
}

/**
 * @param {number} field
 * @param {number[]} bytes
 */
function bytesField(field, bytes) {
  return [(field << 3) | 2, ...varint(bytes.length), ...bytes];
}

/**
 * Samples with one stack and one set of labels merge, and so lose their times.
 * @param {Selection} selection
 */
function mergeSamples(selection) {
  const {
    sample_stacks: stacks,
    sample_tasks: tasks,
    stack_callers: callers,
    values,
  } = selection.profile;
  /** @type {Map<number, {stack: number, task: number, sums: number[]}>} */
  const merged = new Map();

  selection.forEach((i) => {
    const key = tasks[i] * callers.length + stacks[i];
    const sample = merged.get(key) ?? {
      stack: stacks[i],
      task: tasks[i],
      sums: values.map(() => 0),
    };

    values.forEach((_, type) => (sample.sums[type] += selection.weightOf(i, type)));
    merged.set(key, sample);
  });
  return [...merged.values()];
}

/**
 * @param {SnapshotProfile} profile
 * @param {{stack: number, task: number, sums: number[]}} sample
 */
function encodeSample(profile, { stack, task, sums }) {
  const labels = profile.tasks[task].labels.map((fields) =>
    fields.flatMap((value, i) => numberField(i + 1, value)),
  );
  const locations = [];

  for (let id = stack; id; id = profile.stack_callers[id])
    locations.push(profile.stack_locations[id]);
  return bytesField(PROFILE.sample, [
    ...bytesField(SAMPLE.locations, locations.flatMap(varint)),
    ...bytesField(SAMPLE.values, sums.flatMap(varint)),
    ...labels.flatMap((label) => bytesField(SAMPLE.label, label)),
  ]);
}

/**
 * What is rounded off is carried forward, so that small counts keep their total.
 * @param {ReturnType<typeof mergeSamples>} samples
 * @param {number} scale
 */
function scaled(samples, scale) {
  /** @type {number[]} */
  const rests = [];

  for (const { sums } of scale === 1 ? [] : samples)
    sums.forEach((sum, type) => {
      const exact = (rests[type] ?? 0) + scale * sum;

      sums[type] = sum && Math.round(exact);
      rests[type] = exact - sums[type];
    });
  return samples;
}

/**
 * @param {Selection} selection
 * @param {number} scale For the values.
 */
export function pprofOf(selection, scale) {
  const { profile, dataset } = selection;
  const [start, end] = [selection.start, selection.end].map((time) =>
    clamp(time, 0, dataset.span_ns),
  );
  const parts = [
    [
      ...numberField(PROFILE.time, dataset.start_ns + start),
      ...numberField(PROFILE.duration, end - start),
    ],
    ...scaled(mergeSamples(selection), scale).map((sample) => encodeSample(profile, sample)),
  ];
  const file = new Blob([decodeBase64(profile.pprof_tables), Uint8Array.from(parts.flat())]);

  return new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob();
}
