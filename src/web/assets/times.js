// Times as people type them: what --start takes, or a time of the clock, which is in UTC here.
import { MICROSECOND, MILLISECOND, SECOND, seconds, timestamp } from "./format.js";

const DAY = 86400 * SECOND;

/** Earlier starts are those of a clock that counts from boot. */
const YEAR_2001 = 1e18;

const UNITS = new Map([
  ["", SECOND],
  ["ns", 1],
  ["us", MICROSECOND],
  ["µs", MICROSECOND],
  ["ms", MILLISECOND],
  ["s", SECOND],
  ["m", 60 * SECOND],
  ["min", 60 * SECOND],
  ["h", 3600 * SECOND],
  ["d", DAY],
]);

const OFFSET = /^(\d+\.?\d*|\.\d+) ?([a-zµ]*)$/;
const CLOCK =
  /^(?:(\d{4}-\d\d-\d\d)[ T])?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:Z|UTC|([+-])(\d\d):?(\d\d))?$/i;
/** As in the names of an agent's files. */
const COMPACT = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)/i;

/** @param {Dataset} dataset */
export function hasClock(dataset) {
  return dataset.start_ns > YEAR_2001;
}

/**
 * As the timeline's axis has it.
 * @param {Dataset} dataset
 * @param {number} time
 */
export function timeText(dataset, time) {
  if (!dataset.windows.length) return seconds(time);
  return timestamp(dataset.start_ns + time)
    .slice(11)
    .replace(/\.?0*$/, "");
}

/**
 * A time on the timeline, which may be off either end. It is null for any other text.
 * @param {Dataset} dataset
 * @param {string} text
 * @param {Span} near A time without a date is the first in this, or else the nearest to it.
 */
export function parseTime(dataset, text, near) {
  const [, count, unit] = OFFSET.exec(text) ?? [];
  const clock = hasClock(dataset) && CLOCK.exec(text.replace(COMPACT, "$1-$2-$3 $4:$5:"));

  if (UNITS.has(unit)) return Math.round(Number(count) * Number(UNITS.get(unit)));
  if (!clock) return null;
  const [, date, hour, minute, second = 0, sign, zoneHour = 0, zoneMinute = 0] = clock;
  const zone = (sign === "-" ? -1 : 1) * (60 * Number(zoneHour) + Number(zoneMinute));
  const ofDay = (3600 * Number(hour) + 60 * (Number(minute) - zone) + Number(second)) * SECOND;
  const midnight = date
    ? Date.parse(date) * MILLISECOND
    : dataset.start_ns - (dataset.start_ns % DAY);
  // A number holds a time since the epoch only to about a microsecond.
  const time = Math.round((midnight - dataset.start_ns + ofDay) / MICROSECOND) * MICROSECOND;

  if (date) return Number.isNaN(time) ? null : time;
  const next = time + Math.ceil((near.start - time) / DAY) * DAY;

  return next - near.end <= near.start - (next - DAY) ? next : next - DAY;
}
