// The menus that say which samples count: their type, host, process, thread, device and rank.
import { byId, setHidden } from "./dom.js";
import { follow } from "./follow.js";
import { amount, percent, printable, typeName } from "./format.js";
import { showingType } from "./gpus.js";
import { NO_FILTERS, filterQuery, sampleTypeIn } from "./queries.js";
import {
  asProcess,
  asProcessName,
  asThread,
  asThreadName,
  choicesOf,
  threadsByHost,
} from "./tasks.js";

/** The busiest threads, from which the menus are made, and the most entries of one kind. */
const MAX_THREADS = 20000;
const MAX_ENTRIES = 300;

/** @typedef {{label: string, filter: Partial<Filters>}} Entry */

/** A menu that owns some of the filters. */
class Menu {
  /** @type {Entry[]} */
  #entries = [];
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
    this.#entries = entries;
    this.#select.replaceChildren(
      ...[{ label: "All", filter: {} }, ...entries].map(
        ({ label, filter }) => new Option(label, JSON.stringify(filter)),
      ),
    );
    this.#showChoice();
  }

  #showChoice() {
    const chosen = filterQuery(
      Object.fromEntries(this.#keys.map((key) => [key, this.#store.state[key]])),
    );
    const label = printable(Object.values(chosen).join(" "));
    const value = JSON.stringify(chosen);

    this.#select.value = value;
    // An address can ask for what the menu does not list.
    if (this.#select.selectedIndex < 0)
      this.#select.add(new Option(label || "All", value, false, true));
    this.#select.classList.toggle("active", Boolean(label));
    this.#select.labels[0].hidden = !label && !this.#entries.length;
  }
}

/**
 * Each task, after the names that several of them share. Ids differ from one run to the next, so
 * with a base file all names are offered, and a task that it lacks says so.
 * @param {App} app
 * @param {Query} query
 * @param {import("./tasks.js").Describer} asOne
 * @param {import("./tasks.js").Describer} asName
 */
async function entriesOf({ backend, summary: { main, base } }, query, asOne, asName) {
  // Once a host is chosen, its own menu shows it.
  const hosts = query.host ? [] : main.hosts;
  const { threads, total } = await threadsByHost(backend, hosts, query);
  const before =
    base &&
    (await threadsByHost(backend, hosts, {
      ...query,
      of: "base",
      type: sampleTypeIn(base, query.type).type,
    }));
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
function mountTypes({ store, summary }) {
  const select = byId("type", HTMLSelectElement);

  for (const { type, unit, total } of summary.main.sample_types)
    select.add(new Option(`${typeName(type)} (${amount(total, unit)})`, type));
  select.labels[0].hidden = !select.length;
  select.addEventListener("change", () =>
    store.set(showingType(summary.main, store.state, select.value)),
  );
  store.watch(({ type }) => (select.value = type));
}

/** @param {App} app */
export function mountFilters(app) {
  const { store, summary } = app;
  const { hosts, devices, ranks } = summary.main;
  const processes = new Menu(store, "process", ["pid", "comm"], ["tid", "thread"]);
  const threads = new Menu(store, "thread", ["tid", "thread"]);
  const byNumber = new Intl.Collator("en", { numeric: true }).compare;
  const limit = String(MAX_THREADS);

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
    ({ type, host, rank }) => ({ type, limit, ...filterQuery({ host, rank }) }),
    async (query) => processes.offer(await entriesOf(app, query, asProcess, asProcessName)),
  );
  follow(
    store,
    ({ type, host, rank, pid, comm }) => ({
      type,
      limit,
      ...filterQuery({ host, rank, pid, comm }),
    }),
    async (query) => threads.offer(await entriesOf(app, query, asThread, asThreadName)),
  );
  byId("clear-filters").addEventListener("click", () => store.set(NO_FILTERS));
  store.watch((state) =>
    setHidden(byId("clear-filters"), !Object.keys(filterQuery(state)).length, byId("type")),
  );
}
