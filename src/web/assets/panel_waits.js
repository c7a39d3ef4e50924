// What threads wait for, and who ends their waits.
import { element } from "./dom.js";
import { amount, counted, percent, printable } from "./format.js";
import { sum } from "./numbers.js";
import { aside, placeOf, remark, shareCell, shortName, tableOf } from "./panel_table.js";
import { selectionQuery } from "./queries.js";
import { isMarked, toggledMark } from "./search.js";

const NUMBERS_WIDTH = 130;
const MAX_WAKERS = 5;
const MAX_WAITS = 500;
/** Waits with less than this of their table's longest are mostly those of a program's start. */
const MIN_SHARE = 0.001;

const HEADINGS = {
  blocked: ["Function, and what it waits in", "Blocked"],
  runnable: ["Function that waits for a CPU", "Runnable"],
  asleep: ["In threads that slept throughout", "Asleep"],
};

/** @param {string[]} names */
function namesOf(names) {
  return names.slice(0, 2).join(", ") + (names.length > 2 ? ", …" : "");
}

/** @param {(string | false | 0)[]} parts */
function details(...parts) {
  return element("small", { className: "muted" }, printable(parts.filter(Boolean).join(" · ")));
}

/**
 * Shares are of the threads that did something, which an idle pool would otherwise drown.
 * @param {WaitsAnswer} answer
 */
function wallTimeOf({ cpu, runnable, blocked, unit, threads, asleep_threads: asleep }) {
  const awake = (cpu ?? 0) + runnable + blocked;
  const parts = Object.entries({ "on a CPU": cpu ?? 0, "waiting for a CPU": runnable, blocked });
  const within = threads > asleep ? ` in ${counted(threads - asleep, "thread")}` : "";

  if (cpu === undefined || !awake) return [];
  return [
    element(
      "p",
      { id: "wall-time" },
      element("strong", {}, `${amount(awake, unit)} of wall time${within}: `),
      parts.map(([words, value]) => `${percent(value, awake)} ${words}`).join(", "),
    ),
  ];
}

/**
 * @param {App} app
 * @param {Wait} wait
 * @param {WaitsAnswer} answer
 * @param {number} room
 * @returns {import("./panel_table.js").Row}
 */
function waitRow({ store }, wait, answer, room) {
  const isWaitingIn = wait.state !== "runnable" && wait.in;
  const call = wait.call
    ? wait.in.replace(wait.call, () => shortName(wait.call, room / 2))
    : wait.in;
  const named = { name: wait.function, file: wait.file };
  const names = namesOf(wait.thread_names);
  const threads =
    wait.threads > 1 ? counted(wait.threads, "thread") + (names && `: ${names}`) : names;

  return {
    id: `${wait.state} ${wait.function} ${wait.file} ${wait.in}`,
    title: [wait.function, isWaitingIn && `in ${wait.in}`, wait.file, ...wait.thread_names]
      .filter(Boolean)
      .join("  "),
    content: [
      shortName(wait.function, room),
      " ",
      aside(placeOf(wait.file, wait.line)),
      details(isWaitingIn && `in ${call}`, threads),
    ],
    cells: [shareCell(wait.value, answer[wait.state], answer.unit)],
    className: "wait",
    isPressed: isMarked(store.state, named),
    act: () => store.set(toggledMark(store.state, named)),
  };
}

/**
 * A waker's frames are in the graph of `wakeup`, so that is what its row shows.
 * @param {App} app
 * @param {Wait} wait
 * @param {Waker} waker
 * @param {string} unit
 * @param {number} room
 * @returns {import("./panel_table.js").Row}
 */
function wakerRow({ store }, wait, waker, unit, room) {
  const whole = Math.max(wait.value, sum((wait.wakers ?? []).map(({ value }) => value)));
  const who = !waker.is_woken
    ? "not woken by the end of the recording"
    : `woken by ${namesOf(waker.thread_names)}${waker.in && ` (${waker.in})`}`;
  const where = waker.function && `from ${shortName(waker.function, room / 1.5)}`;

  return {
    id: `waker ${wait.function} ${wait.in} ${waker.function} ${who}`,
    className: "waker",
    title: `${who}  ${waker.function}  ${waker.file}`,
    content: [printable(who), details(where, placeOf(waker.file, waker.line))],
    cells: [shareCell(waker.value, whole, unit)],
    act: () =>
      store.set({
        type: "wakeup",
        mark: waker.function || wait.function,
        mark_file: waker.function ? waker.file : wait.file,
      }),
  };
}

/** @type {Panel<WaitsAnswer>} */
export const waitsPanel = {
  ask: (summary, state) => ({
    type: state.type,
    ...selectionQuery(summary, state),
    limit: String(MAX_WAITS),
  }),
  options: () => ["--view", "waits"],

  draw(app, answer, _, width) {
    const room = width - NUMBERS_WIDTH;
    const longest = new Map(answer.waits.toReversed().map(({ state, value }) => [state, value]));
    const shown = answer.waits.filter(
      ({ value, state }) => Math.abs(value) >= MIN_SHARE * Number(longest.get(state)),
    );
    // Each state comes where its first row is, so those of a hung job lead.
    const tables = [...Map.groupBy(shown, ({ state }) => state)].map(([state, waits]) =>
      tableOf(
        state,
        HEADINGS[state],
        waits.flatMap((wait) =>
          [null, ...(wait.wakers ?? []).slice(0, MAX_WAKERS)].map((waker) => ({ wait, waker })),
        ),
        ({ wait, waker }) =>
          waker ? wakerRow(app, wait, waker, answer.unit, room) : waitRow(app, wait, answer, room),
      ),
    );
    const rest = answer.total - sum(shown.map(({ value }) => value));
    const types = app.summary.main.sample_types.map(({ type }) => type);
    const lacksWakers = answer.blocked && types.includes("off_cpu") && !types.includes("wakeup");

    return {
      hasFigures: true,
      head: wallTimeOf(answer),
      body: [
        ...(tables.length ? tables : [remark("No thread waited here.")]),
        ...(rest > 1e-6 * answer.total
          ? [remark(`${amount(rest, answer.unit)} more are in shorter waits.`)]
          : []),
        ...(lacksWakers ? [remark("To see who ends each wait, record with --wakers.")] : []),
      ],
    };
  },
};
