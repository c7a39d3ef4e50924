// Searching a tree that the server has. It numbers the names, and we say which of them match.
// src/web/search.h is the other end.
import { matcherFor } from "./search.js";

const MARKS_PER_DIGIT = 4;

/**
 * @param {Named[]} names
 * @param {(named: Named) => boolean} matches
 */
function marksOf(names, matches) {
  const digits = new Uint8Array(Math.ceil(names.length / MARKS_PER_DIGIT));

  names.forEach((name, i) => {
    if (matches(name)) digits[Math.floor(i / MARKS_PER_DIGIT)] |= 1 << (i % MARKS_PER_DIGIT);
  });
  return Array.from(digits, (digit) => digit.toString(16)).join("");
}

/**
 * @param {(query: Query) => Promise<FlameAnswer & {new_names: string[], new_files: string[]}>} ask
 * @returns {Backend["flame"]}
 */
export function withSearch(ask) {
  /** @type {Named[]} */
  let names = [];
  // A drag asks many times with one search.
  let last = { key: "", marks: "" };

  return async ({ search, match, mark, mark_file, ...query }) => {
    const wanted = { search, match, mark, mark_file };
    const matches = matcherFor(wanted);

    while (matches) {
      const known = names;
      const key = JSON.stringify([known.length, wanted]);

      if (key !== last.key) last = { key, marks: marksOf(known, matches) };
      const answer = await ask({ ...query, known: String(known.length), marks: last.marks });

      if (!answer.new_names.length) return answer;
      names = known.concat(
        answer.new_names.map((name, i) => ({ name, file: answer.new_files[i] })),
      );
    }
    return ask(query);
  };
}
