// Fitting a function's name into little room. Its own name says most, so all else goes first.
import { printable } from "./format.js";

const MAX_LENGTH = 600;

/** With less room, an ellipsis at each end would leave little of the name. */
const NARROW = 10;

/** A bracket, or what only looks like one. */
const BRACKET = /\boperator ?(<=>|<<=?|>>=?|[<>]=?|->\*?|\(\))|->|[<>()]/g;
/** What is between shorter brackets is hardly longer than an ellipsis. */
const SHORT_GROUP = 5;

/** @typedef {{start: number, end: number}} Group With its brackets. */

/**
 * The outermost brackets. Between parentheses, an angle may be a comparison.
 * @param {string} name
 */
function groupsIn(name) {
  /** @type {Group[]} */
  const groups = [];
  const open = [];

  for (const { 0: sign, index } of name.matchAll(BRACKET)) {
    if (sign === "(" || (sign === "<" && open.at(-1) !== "(")) {
      if (open.push(sign) === 1) groups.push({ start: index, end: name.length });
    } else if (["()", "<>"].includes(open.at(-1) + sign)) {
      open.pop();
      if (!open.length) groups[groups.length - 1].end = index + 1;
    }
  }
  return groups;
}

/**
 * Gives a cut that empties the brackets with these surroundings.
 * @param {"()" | "<>"} brackets
 * @param {RegExp} before
 * @param {RegExp} after
 */
function emptying([left, right], before, after) {
  return (/** @type {string} */ name) => {
    let [text, reached] = ["", 0];

    for (const { start, end } of groupsIn(name)) {
      if (name[start] !== left || end - start <= SHORT_GROUP) continue;
      if (!before.test(name.slice(Math.max(0, start - 2), start))) continue;
      if (!after.test(name.slice(end, end + 2))) continue;
      text += `${name.slice(reached, start)}${left}…${right}`;
      reached = end;
    }
    return text + name.slice(reached);
  };
}

/** @type {(pattern: RegExp, replacement: string) => (name: string) => string} */
const replacing = (pattern, replacement) => (name) =>
  name.slice(0, MAX_LENGTH).replace(pattern, replacement);

const withoutParameters = emptying("()", /[^\s.:]$/, /^/);
const withoutScopeArguments = emptying("<>", /^/, /^::/);
const withoutArguments = emptying("<>", /[^\s.]$|\W $/, /^/);

/** What to do, in this order, until the name fits. */
const CUTS = [
  (/** @type {string} */ name) => name.replaceAll(".<locals>", ""),
  withoutParameters,
  withoutScopeArguments,
  withoutArguments,
  replacing(/\(anonymous namespace\)::|\[abi:\w+\]|(?<=\)) const\b/g, ""),
  // Only a template's name has a return type.
  replacing(/^(?!.*\boperator \w).*[\w>*&)] (?=[\w:]+(<|::operator))/, ""),
  // A lambda goes by the function that it is in.
  replacing(/(<…>)?(\(.{0,3}\))?::\{lambda.*/, " {lambda}"),
  // The path of a Go or Java package, but not that of a file after a space.
  replacing(/^[\w.@/-]+\/(?=\w)/, "…"),
  // Namespaces and packages, down to the class, and then to the function.
  replacing(/^.+::(?=[^:]+::[^:]+$)/, "…"),
  replacing(/^.+::(?=[^:]+$)/, "…"),
  replacing(/^…?([\w$-]+\.)+(?=[\w$<…>(*);]+\.[\w$~<]{3})/, "…"),
  replacing(/^[\w$<…>(*);-]+\.(?=[\w$~]{3})(?!cold|part|isra|constprop)/, "…"),
];

/** The instance of a template, as most GPU kernels are. Only its arguments tell it from others. */
const INSTANCE = /^void ([^<]*::)?(?=(?!operator\b)\w+<)/;
const NAMESPACES = /(\(anonymous namespace\)|\b[a-z_][a-z\d_]*)::/g;
/** Most of PyTorch's kernels start like this, and then name what they do. */
const ELEMENTWISE = /^\w*elementwise_kernel<(\d+, )*(gpu_kernel_impl\w*<)?/;

/**
 * What is still too long is left for the browser to cut, and so is OBJECT+0xADDRESS.
 * @param {string} name
 * @param {number} room In characters.
 * @param {(text: string) => number} [lengthOf] In the same, where not all are equally wide.
 */
export function fitName(name, room, lengthOf = (text) => text.length) {
  let text = name;

  if (lengthOf(name) > room && INSTANCE.test(name) && !isMember(name))
    return printable(
      replacing(INSTANCE, "")(name).replace(NAMESPACES, "").replace(ELEMENTWISE, "elementwise…<"),
    );
  for (const cut of name.includes("+0x") ? [] : CUTS) if (lengthOf(text) > room) text = cut(text);
  text = text.slice(0, MAX_LENGTH);
  return printable(room < NARROW && text.length > room ? text.replace(/^…/, "") : text);
}

/**
 * Whether the first template in it is a class, and so not the function.
 * @param {string} name
 */
function isMember(name) {
  return groupsIn(name).some(({ start, end }) => name[start] === "<" && name[end] === ":");
}
