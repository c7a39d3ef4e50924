// Threads and processes as things to choose, from the backend's rows.
import { printable } from "./format.js";

/** @typedef {{label: string, filter: Partial<Filters>, value: number}} Choice */
/** @typedef {(row: ThreadRow) => Omit<Choice, "value"> | null} Describer */

/** @type {Describer} */
export function asThread({ tid, name, comm }) {
  if (tid !== null)
    return { label: `${name ?? comm ?? "thread"} ${tid}`, filter: { tid: String(tid) } };
  return name ? { label: name, filter: { thread: name } } : null;
}

/** @type {Describer} */
export function asProcess({ pid, comm }) {
  if (pid !== null) return { label: `${comm ?? "process"} ${pid}`, filter: { pid: String(pid) } };
  return comm ? { label: comm, filter: { comm } } : null;
}

/** @type {Describer} */
export function asThreadName({ name }) {
  return name ? { label: `every ${name}`, filter: { thread: name } } : null;
}

/** @type {Describer} */
export function asProcessName({ comm }) {
  return comm ? { label: `every ${comm}`, filter: { comm } } : null;
}

/**
 * Heaviest first. Rows with one filter add up, under the label of the heaviest.
 * @param {ThreadRow[]} rows
 * @param {Describer} describe
 * @returns {Choice[]}
 */
export function choicesOf(rows, describe) {
  /** @type {Map<string, Choice>} */
  const choices = new Map();

  for (const row of rows) {
    const described = describe(row);

    if (!described) continue;
    const key = JSON.stringify(described.filter);
    const choice = choices.get(key) ?? {
      ...described,
      label: printable(described.label),
      value: 0,
    };

    choice.value += row.value;
    choices.set(key, choice);
  }
  return [...choices.values()].sort((a, b) => b.value - a.value);
}

/**
 * @param {Partial<Filters>} filter
 * @param {Filters} filters
 */
export function isInForce(filter, filters) {
  return Object.entries(filter).every(
    ([key, value]) => filters[/** @type {keyof Filters} */ (key)] === value,
  );
}
