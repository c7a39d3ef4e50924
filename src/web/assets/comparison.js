// What a change from the base means, as src/analysis/comparison.c has it.
import { amount, signedPercent } from "./format.js";
import { middle, overlap } from "./numbers.js";

/** @typedef {{dataset: Dataset, type: SampleType, span: Span | null}} Side */

/** Samples whose weights differ by more than this factor were taken at different rates. */
const RATE_TOLERANCE = 1.1;

/**
 * For how long a side was being recorded. It is 0 if that is unknown.
 * @param {Side} side
 */
export function recordedTime({ dataset, span }) {
  const range = span ?? { start: -Infinity, end: Infinity };
  let [reached, time] = [-Infinity, 0];

  for (const own of dataset.spans.toSorted((a, b) => a.start - b.start)) {
    const within = own.is_whole ? own : range;

    if (own.is_whole && (middle(own) < range.start || middle(own) >= range.end)) continue;
    time += overlap({ start: Math.max(own.start, reached), end: own.end }, within);
    reached = Math.max(reached, own.end);
  }
  return time;
}

/** @param {Side} side */
function factsOf({ dataset, type }) {
  return dataset.type_facts[dataset.sample_types.indexOf(type)] ?? {};
}

/**
 * The ways in which two sides can be compared, the usual one first.
 * @param {Side} ours
 * @param {Side} base
 */
export function waysToCompare(ours, base) {
  const [facts, baseFacts] = [ours, base].map(factsOf);
  const isOneProfile = ours.dataset === base.dataset;
  const weights = [facts.sample_weight, baseFacts.sample_weight];
  const weighAlike = isOneProfile
    ? ours.type === base.type
    : Math.min(...weights) > 0 && Math.max(...weights) <= RATE_TOLERANCE * Math.min(...weights);
  const areWholeRuns = [ours, base].every(({ dataset, span }) => dataset.is_whole_run && !span);
  const hasRate = [ours, base].every(recordedTime);
  const ways = ["amount", ...(hasRate ? ["rate"] : []), "share"];

  if (ours.type.type !== base.type.type && !isOneProfile) return ["share"];
  if (ours.type.unit !== base.type.unit && !facts.is_count) return ["share"];
  let usual = hasRate ? "rate" : facts.is_count ? "share" : "amount";

  if (facts.is_level || areWholeRuns) usual = "amount";
  if (facts.is_count && !weighAlike) usual = "share";
  return [usual, ...ways.filter((way) => way !== usual)];
}

/**
 * What the base's values are multiplied by, where that does not go by the totals.
 * @param {string} by
 * @param {Side} ours
 * @param {Side} base
 */
export function fixedScale(by, ours, base) {
  if (by === "amount") return 1;
  return by === "rate" ? recordedTime(ours) / recordedTime(base) : undefined;
}

/**
 * In points of the total for shares, and else as an amount.
 * @param {number} change
 * @param {Measured} measured
 */
export function changeText(change, { total, unit, by = "share" }) {
  if (by === "share") return signedPercent(change, total);
  return `${change > 0 ? "+" : change < 0 ? "−" : ""}${amount(Math.abs(change), unit)}`;
}
