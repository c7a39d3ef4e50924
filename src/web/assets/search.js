// Finding functions by their names, for the table and for both backends.

/**
 * Null for a search that is empty or malformed.
 * @param {string | undefined} text
 * @param {string | undefined} mode text, regex or name.
 * @returns {((name: string) => boolean) | null}
 */
export function matcherFor(text, mode) {
  if (!text) return null;
  if (mode === "name") return (name) => name === text;
  if (mode !== "regex") return (name) => name.toLowerCase().includes(text.toLowerCase());
  try {
    const pattern = new RegExp(text, "is");

    return (name) => pattern.test(name);
  } catch {
    return null;
  }
}

/**
 * The change of state that marks one function, or unmarks it.
 * @param {State} state
 * @param {string} name
 */
export function toggledMark(state, name) {
  const isMarked = state.match === "name" && state.search === name;

  return isMarked ? { search: "", match: "text" } : { search: name, match: "name" };
}
