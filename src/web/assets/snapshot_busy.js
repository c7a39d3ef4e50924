// Busy time in the cells of a grid, from the stretches that src/analysis/lanes.c has worked out.

/**
 * @param {number[]} steps From 0 to the start of the first stretch, to its end, and so on.
 * @param {number[]} edges Of the cells, ascending.
 */
function timeBetween(steps, edges) {
  let [next, reached, busy] = [0, 0, 0];
  const sums = edges.map((edge) => {
    for (; next < steps.length && reached + steps[next] <= edge; reached += steps[next++])
      if (next % 2) busy += steps[next];
    return busy + (next % 2 ? edge - reached : 0);
  });

  return sums.slice(1).map((sum, i) => sum - sums[i]);
}

/**
 * @param {SnapshotProfile} profile
 * @param {Query} query
 * @returns {BusyAnswer}
 */
export function busyOf({ gpus }, query) {
  const [from, columnTime, rows] = [query.from_ns, query.column_ns, query.rows].map(Number);
  const edges = Array.from(
    { length: Number(query.columns) * rows + 1 },
    (_, cell) => from + Math.ceil((cell * columnTime) / rows),
  );

  return {
    gpus: gpus.map((gpu) => {
      const [busy, working] = [gpu.busy, gpu.working].map((steps) => timeBetween(steps, edges));

      return { busy, collective: busy.map((time, i) => time - working[i]) };
    }),
  };
}
