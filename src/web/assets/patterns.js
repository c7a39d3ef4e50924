// The regular expressions that clicks put into focus, ignore and hide.

const SPECIAL = /[\\^$.|?*+()[\]{}]/g;
const LITERAL = /\^((?:\\\W|[^\\^$.|?*+()[\]{}])*)\$/g;

/**
 * A pattern that matches only this text.
 * @param {string} text
 */
export function literalPattern(text) {
  return `^${text.replace(SPECIAL, "\\$&")}$`;
}

/**
 * Gives such patterns as their texts again, and paths without their folders. Others stay as typed.
 * @param {string} pattern
 */
export function patternInWords(pattern) {
  const found = [...pattern.matchAll(LITERAL)];

  if (found.map(([whole]) => whole).join("|") !== pattern) return pattern;
  return found.map(([, text]) => text.replace(/\\(.)/gs, "$1").replace(/^\/.*\//, "")).join(", ");
}
