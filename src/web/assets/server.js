// The backend that asks `ctprof view`. The token in the page's address lets it in.
import { sharedLabels } from "./labels.js";
import { withSearch } from "./server_search.js";

const token = new URLSearchParams(location.search).get("token") ?? "";

/**
 * @param {string} path
 * @param {Query} query
 */
function addressOf(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    /^(base\.)?labels$/.test(name)
      ? sharedLabels(value).map((label) => [name.slice(0, -1), label.join("=")])
      : [[name, value]],
  );
  const parameters = new URLSearchParams(pairs);

  // The page chooses one name, and the server would take this one for a list.
  if (pairs.some(([name, value]) => !/[pt]id$/.test(name) && value.includes(",")))
    parameters.set("exact", "1");
  return new URL(`${path}?${parameters}`, location.href).href;
}

/**
 * @param {string} path
 * @param {Query} query
 */
async function get(path, query) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(addressOf(path, query), { headers }).catch(() => {
    throw new Error("ctprof does not answer. If it has ended, run `ctprof view` again.");
  });

  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {string} name */
function view(name) {
  return async (/** @type {Query} */ query) => (await get(`api/${name}`, query)).json();
}

/** @returns {Promise<Backend>} */
export async function connectToServer() {
  return {
    summary: await view("summary")({}),
    isServer: true,
    canFilter: () => true,
    panel: (name, query) => view(name === "groups" ? "top" : name)(query),
    flame: withSearch(view("flame")),
    top: view("top"),
    threads: view("threads"),
    heatmap: view("heatmap"),
    busy: view("busy"),
    pprofFile: async (query) => (await get("profile.pb.gz", { ...query, timeline: "1" })).blob(),
    svgFile: async (query) => (await get("flame.svg", query)).blob(),
    pprofAddress: (query) => addressOf("pprof/", { token, ...query }),
  };
}
