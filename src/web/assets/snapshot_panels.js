// The panels of a file from --html. It holds answers for the whole profile, and works out none.

/** A table has no more than this, as in src/web/panel/stored.c. */
export const STORED_ROWS = 200;

/** @type {Record<string, string>} */
const LACKS = {
  callers: "This file holds the callers of only the heaviest functions.",
  source: "This file holds the lines of only the heaviest functions.",
  instructions: "This file holds no instructions.",
};

/**
 * @param {StoredAnswer[]} stored
 * @param {string} panel
 * @param {Query} query
 */
export function storedAnswer(stored, panel, query) {
  const found = stored.find(
    (entry) =>
      entry.panel === panel &&
      entry.type === query.type &&
      entry.group === (query.group ?? null) &&
      entry.function === (query.function ?? null) &&
      (!query.file || !entry.file || entry.file === query.file),
  );

  if (!found) throw new Error(LACKS[panel] ?? "This file had no room for this panel.");
  return found.answer;
}
