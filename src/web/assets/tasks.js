// Threads and processes as things to choose, from the backend's rows.
import { printable } from "./format.js";
import { sum } from "./numbers.js";

/** @typedef {{label: string, filter: Partial<Filters>, value: number}} Choice */
/** @typedef {(row: ThreadRow) => Omit<Choice, "value"> | null} Describer */

/** More than are offered, so that the shares of processes add up. */
const MAX_THREADS = 20000;
const MAX_KEPT_ANSWERS = 8;

/** @type {Map<string, Promise<ThreadsAnswer>>} The lanes and the menus often ask the same. */
const keptAnswers = new Map();

/**
 * The busiest threads of each host apart, since an id means something only on its host.
 * @param {Backend} backend
 * @param {string[]} hosts Those of the dataset.
 * @param {Query} query
 * @returns {Promise<ThreadsAnswer>}
 */
export function threadsByHost(backend, hosts, query) {
  const whole = { of: "main", limit: String(MAX_THREADS), ...query };
  const key = JSON.stringify([hosts.length > 1, Object.entries(whole).sort()]);
  const answer =
    keptAnswers.get(key) ??
    askEachHost(backend, hosts, whole).then((found) => withReuse(backend, found));

  keptAnswers.delete(key);
  keptAnswers.set(key, answer);
  for (const old of [...keptAnswers.keys()].slice(0, -MAX_KEPT_ANSWERS)) keptAnswers.delete(old);
  answer.catch(() => keptAnswers.delete(key));
  return answer;
}

/**
 * @param {Backend} backend
 * @param {ThreadsAnswer} answer
 */
function withReuse(backend, answer) {
  const { reused_pids: pids, reused_tids: tids } = backend.summary.main;
  /** @type {Set<number | null>[]} */
  const [reusedPids, reusedTids] = [new Set(pids), new Set(tids)];
  const threads = answer.threads.map((row) => ({
    ...row,
    isPidReused: reusedPids.has(row.pid),
    isTidReused: reusedTids.has(row.tid),
  }));

  return { ...answer, threads };
}

/** @type {typeof threadsByHost} */
async function askEachHost(backend, hosts, query) {
  if (hosts.length < 2) return backend.threads(query);
  const all = query.host ? null : await backend.threads(query);

  // Rows tell their host only where they are of several, and the limit may have cut a host's.
  if (all && all.threads.length < Number(query.limit) && all.threads.every((row) => row.host))
    return all;
  const asked = query.host ? [query.host] : hosts;
  const answers = await Promise.all(asked.map((host) => backend.threads({ ...query, host })));
  const rows = answers.flatMap(({ threads }, i) =>
    threads.map((row) => ({ ...row, host: asked[i] })),
  );

  return {
    ...answers[0],
    total: sum(answers.map(({ total }) => total)),
    threads: rows.sort((a, b) => b.value - a.value),
  };
}

/**
 * @param {ThreadRow["host"]} host
 * @param {string} label
 * @param {Partial<Filters>} filter
 */
function onHost(host, label, filter) {
  return host ? { label: `${label} on ${host}`, filter: { ...filter, host } } : { label, filter };
}

/** @type {Describer} */
export function asThread({ pid, tid, name, comm, host, isTidReused }) {
  const title = name ?? comm ?? "thread";
  // A trace's names often tell the id already.
  const hasId = title.startsWith(`thread ${tid} `) || title.endsWith(`/${tid}`);
  const label = hasId ? title : `${title} ${tid}`;
  const process = [title !== comm && comm, pid !== tid && pid].filter(Boolean).join(" ");

  if (tid === null) return name ? { label: name, filter: { thread: name } } : null;
  if (!isTidReused) return onHost(host, label, { tid: String(tid) });
  return onHost(host, process ? `${label} in ${process}` : label, {
    tid: String(tid),
    ...(pid !== null && { pid: String(pid) }),
    ...(comm && { comm }),
  });
}

/** @type {Describer} */
export function asProcess({ pid, comm, host, isPidReused }) {
  const filter = { pid: String(pid), ...(isPidReused && comm && { comm }) };

  if (pid !== null) return onHost(host, `${comm ?? "process"} ${pid}`, filter);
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
