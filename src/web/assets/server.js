// The backend that asks `ctprof view`. The cookie that came with the page lets it in.

/**
 * @param {string} path
 * @param {Query} query
 */
function addressOf(path, query) {
  return new URL(`${path}?${new URLSearchParams(query)}`, location.href).href;
}

/**
 * @param {string} path
 * @param {Query} query
 */
async function get(path, query) {
  const response = await fetch(addressOf(path, query)).catch(() => {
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
  const { token, ...summary } = await view("summary")({});

  return {
    summary,
    flame: view("flame"),
    top: view("top"),
    threads: view("threads"),
    heatmap: view("heatmap"),
    pprofFile: async (query) => (await get("profile.pb.gz", { ...query, timeline: "1" })).blob(),
    pprofAddress: (query) => addressOf("profile.pb.gz", { token, ...query }),
  };
}
