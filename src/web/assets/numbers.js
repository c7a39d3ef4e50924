// Small sums that several modules need.

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * The largest size, whatever its sign.
 * @param {number[]} values
 */
export function peak(values) {
  return values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
}

/**
 * FNV-1a, in 32 bits.
 * @param {string} text
 */
export function hashText(text, seed = 0x811c9dc5) {
  let hash = seed;

  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}

/**
 * The smallest span that holds them all.
 * @param {Span[]} spans
 * @returns {Span}
 */
export function hull(spans) {
  return spans.reduce((a, b) => ({
    start: Math.min(a.start, b.start),
    end: Math.max(a.end, b.end),
  }));
}

/**
 * @param {Span} a
 * @param {Span} b
 */
export function overlap(a, b) {
  return Math.max(0, Math.min(a.end, b.end) - Math.max(a.start, b.start));
}

/**
 * @param {Span} span
 * @param {number} time
 */
export function holds(span, time) {
  return time >= span.start && time < span.end;
}

/** @param {Span} span */
export function middle(span) {
  return span.start + Math.floor((span.end - span.start) / 2);
}
