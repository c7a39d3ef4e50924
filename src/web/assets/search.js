// Finding functions by their names and files, for the table and for both backends.

export const NO_MARK = { mark: "", mark_file: "" };

/**
 * Null for a search that is empty or malformed.
 * @param {{search?: string, match?: string, mark?: string, mark_file?: string}} wanted
 * @returns {((named: Named) => boolean) | null}
 */
export function matcherFor({ search, match, mark, mark_file: markFile }) {
  if (mark) return ({ name, file }) => name === mark && (!markFile || file === markFile);
  if (!search) return null;
  try {
    const [pattern, lower] = [match === "regex" && new RegExp(search, "is"), search.toLowerCase()];
    const fits = (/** @type {string} */ text) =>
      pattern ? pattern.test(text) : text.toLowerCase().includes(lower);

    return ({ name, file }) => fits(name) || Boolean(file && fits(file));
  } catch {
    return null;
  }
}

/**
 * @param {State} state
 * @param {Named} named
 */
export function isMarked({ mark, mark_file: markFile }, { name, file }) {
  return name === mark && (!file || !markFile || file === markFile);
}

/**
 * The change of state that marks one function, or unmarks it.
 * @param {State} state
 * @param {Named} named
 */
export function toggledMark(state, named) {
  return isMarked(state, named) ? NO_MARK : { mark: named.name, mark_file: named.file ?? "" };
}
