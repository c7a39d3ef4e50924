// The backend that asks `ctprof view`. The token in the page's address lets it in.
import { NO_FILTERS } from "./queries.js";
import { withSearch } from "./server_search.js";

const token = new URLSearchParams(location.search).get("token") ?? "";

/**
 * @param {string} path
 * @param {Query} query
 */
function addressOf(path, query) {
  const parameters = new URLSearchParams(query);

  // The page chooses one name, and the server would take this one for a list.
  if (Object.keys(NO_FILTERS).some((key) => query[key]?.includes(",")))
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
    flame: withSearch(view("flame")),
    top: view("top"),
    threads: view("threads"),
    heatmap: view("heatmap"),
    busy: view("busy"),
    pprofFile: async (query) => (await get("profile.pb.gz", { ...query, timeline: "1" })).blob(),
    pprofAddress: (query) => addressOf("pprof/", { token, ...query }),
  };
}
