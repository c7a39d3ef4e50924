// The menus that say which samples count: their type, host, process, thread, device and rank.
import { byId, setHidden } from "./dom.js";
import { follow } from "./follow.js";
import { amount, percent, printable, typeName } from "./format.js";
import { showingType } from "./gpus.js";
import {
  NO_FILTERS,
  baseSpan,
  filterQuery,
  sampleTypeIn,
  selectionQuery,
  spanQuery,
} from "./queries.js";
import {
  asProcess,
  asProcessName,
  asThread,
  asThreadName,
  choicesOf,
  isInForce,
  threadsByHost,
} from "./tasks.js";

/** Of one kind, in a menu. */
const MAX_ENTRIES = 300;

/** The end of a task's entry. */
const SHARE = / \([^(]*%[^(]*\)$/;

/** @typedef {{label: string, filter: Partial<Filters>}} Entry */

/** A menu that owns some of the filters. */
class Menu {
  /** @type {Entry[]} */
  #entries = [];
  /** It stays, even for a selection that has nothing to offer, so that the page holds still. */
  #hasOffered = false;
  #select;
  #keys;
  #store;

  /**
   * @param {App["store"]} store
   * @param {string} id
   * @param {(keyof Filters)[]} keys
   * @param {(keyof Filters)[]} dependents Those that a new choice makes meaningless.
   */
  constructor(store, id, keys, dependents = []) {
    const cleared = Object.fromEntries([...keys, ...dependents].map((key) => [key, ""]));

    this.#store = store;
    this.#keys = keys;
    this.#select = byId(id, HTMLSelectElement);
    this.#select.addEventListener("change", () =>
      store.set({ ...cleared, ...JSON.parse(this.#select.value) }),
    );
    store.watch(() => this.#showChoice());
  }

  /** @param {Entry[]} entries */
  offer(entries) {
    const chosen = this.#chosenEntry();

    this.#entries = entries;
    this.#hasOffered ||= entries.length > 0;
    if (chosen && !this.#chosenEntry())
      this.#entries = [...entries, { ...chosen, label: chosen.label.replace(SHARE, " (0%)") }];
    this.#select.replaceChildren(
      ...[{ label: "All", filter: {} }, ...this.#entries].map(
        ({ label, filter }) => new Option(label, JSON.stringify(filter)),
      ),
    );
    this.#showChoice();
  }

  /** An entry may also set filters of other menus. */
  #chosenEntry() {
    const { state } = this.#store;

    return this.#entries.find(
      ({ filter }) =>
        isInForce(filter, state) && this.#keys.every((key) => key in filter || !state[key]),
    );
  }

  #showChoice() {
    const chosen = filterQuery(
      Object.fromEntries(this.#keys.map((key) => [key, this.#store.state[key]])),
    );
    const label = printable(Object.values(chosen).join(" "));
    const value = JSON.stringify(this.#chosenEntry()?.filter ?? chosen);

    this.#select.value = value;
    // An address can ask for what the menu does not list.
    if (this.#select.selectedIndex < 0)
      this.#select.add(new Option(label || "All", value, false, true));
    this.#select.classList.toggle("active", Boolean(label));
    this.#select.labels[0].hidden = !label && !this.#hasOffered;
  }
}

/**
 * What a menu of tasks goes by: the selection, but for what the menu itself narrows.
 * @param {Summary} summary
 * @param {State} state
 * @param {Partial<Filters>} own
 */
function queriesFor(summary, state, own) {
  const { main, base = main } = summary;
  const filters = filterQuery({ ...state, ...own });

  return {
    /** @type {Query} */
    query: { ...filters, type: state.type, ...spanQuery(main, state.selection) },
    baseQuery: {
      ...filters,
      of: "base",
      type: sampleTypeIn(base, state.type).type,
      ...spanQuery(base, summary.base ? baseSpan(summary, state) : null),
    },
  };
}

/**
 * Each task, after the names that several of them share. Ids differ from one run to the next, so
 * with a base file all names are offered, and a task that it lacks says so.
 * @param {App} app
 * @param {ReturnType<typeof queriesFor>} queries
 * @param {import("./tasks.js").Describer} asOne
 * @param {import("./tasks.js").Describer} asName
 */
async function entriesOf(
  { backend, summary: { main, base } },
  { query, baseQuery },
  asOne,
  asName,
) {
  // Once a host is chosen, its own menu shows it.
  const hosts = query.host ? [] : main.hosts;
  const { threads, total } = await threadsByHost(backend, hosts, query);
  const before = base && (await threadsByHost(backend, hosts, baseQuery));
  const inBase = new Set(
    before?.threads.flatMap((row) => [asOne, asName].map((as) => JSON.stringify(as(row)?.filter))),
  );
  /** @type {Map<string, Set<string>>} */
  const members = new Map();

  for (const row of threads) {
    const key = JSON.stringify(asName(row)?.filter);

    members.set(key, (members.get(key) ?? new Set()).add(JSON.stringify(asOne(row)?.filter)));
  }
  const shared = choicesOf(threads, asName).filter(
    ({ filter }) => base || Number(members.get(JSON.stringify(filter))?.size) > 1,
  );

  return [shared, choicesOf(threads, asOne)]
    .flatMap((choices) => choices.slice(0, MAX_ENTRIES))
    .map(({ label, filter, value }) => {
      const lack = base && !inBase.has(JSON.stringify(filter)) ? ", not in the base" : "";

      return { label: `${label} (${percent(value, total)}${lack})`, filter };
    });
}

/** @param {App} app */
function mountTypes({ backend, store, summary }) {
  const select = byId("type", HTMLSelectElement);
  const types = summary.main.sample_types;

  /**
   * @param {Query} query What choosing the type would show.
   * @param {number} i
   */
  async function showTotal(query, i) {
    const { type, unit, total: whole } = types[i];
    const isPart = whole && Object.keys(query).length;
    const total = isPart ? (await backend.threads({ ...query, type, limit: "1" })).total : whole;

    select.options[i].text = `${typeName(type)} (${amount(total, unit)})`;
  }

  for (const { type } of types) select.add(new Option(typeName(type), type));
  select.labels[0].hidden = !select.length;
  select.addEventListener("change", () =>
    store.set(showingType(summary.main, store.state, select.value)),
  );
  store.watch(({ type }) => (select.value = type));
  follow(
    store,
    () =>
      types.map(({ type }) =>
        selectionQuery(summary, {
          ...store.committed,
          ...showingType(summary.main, store.committed, type),
        }),
      ),
    async (queries) => void (await Promise.all(queries.map(showTotal))),
  );
}

/** @param {App} app */
export function mountFilters(app) {
  const { store, summary } = app;
  const { hosts, devices, ranks } = summary.main;
  const processes = new Menu(store, "process", ["pid", "comm"], ["tid", "thread"]);
  const threads = new Menu(store, "thread", ["tid", "thread"]);
  const byNumber = new Intl.Collator("en", { numeric: true }).compare;
  const anyThread = { tid: "", thread: "" };

  mountTypes(app);
  new Menu(store, "host", ["host"], ["pid", "tid"]).offer(
    hosts.length > 1 ? hosts.map((host) => ({ label: printable(host), filter: { host } })) : [],
  );
  new Menu(store, "device", ["device"]).offer(
    devices.map((device) => ({ label: printable(device), filter: { device } })),
  );
  new Menu(store, "rank", ["rank"], ["pid", "tid", "device", "host"]).offer(
    ranks.length > 1
      ? ranks.toSorted(byNumber).map((rank) => ({ label: printable(rank), filter: { rank } }))
      : [],
  );
  follow(
    store,
    () => queriesFor(summary, store.committed, { ...anyThread, pid: "", comm: "" }),
    async (queries) => processes.offer(await entriesOf(app, queries, asProcess, asProcessName)),
  );
  follow(
    store,
    () => queriesFor(summary, store.committed, anyThread),
    async (queries) => threads.offer(await entriesOf(app, queries, asThread, asThreadName)),
  );
  byId("clear-filters").addEventListener("click", () => store.set(NO_FILTERS));
  store.watch((state) =>
    setHidden(byId("clear-filters"), !Object.keys(filterQuery(state)).length, byId("type")),
  );
}
