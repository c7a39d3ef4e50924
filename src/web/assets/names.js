// Fitting a function's name into little room. Its end says most, so its start goes first.
import { printable } from "./format.js";

const MAX_LENGTH = 600;

/** With less room, an ellipsis at each end would leave little of the name. */
const NARROW = 10;

/** @type {[RegExp, string][]} What to replace, in this order, until the name fits. */
const CUTS = [
  // Parameters, and template arguments.
  [/(?<=[\w>])\(.{4,}\)( const)?$/, "(…)"],
  [/(?<=\w)<\w.{3,}>/, "<…>"],
  // The path of a Go or Java package, but not that of a file after a space.
  [/^[\w.@/-]+\/(?=\w)/, "…"],
  // Namespaces and packages, down to the class, and then to the function.
  [/^…?([\w$-]+(::|\.))+(?=[\w$<…>(*);]+(::|\.)[\w$~<]{3})/, "…"],
  [/^[\w$<…>(*);-]+(::|\.)(?=[\w$~]{3})(?!cold|part|isra|constprop)/, "…"],
];

/** The instance of a template, as most GPU kernels are. Only its arguments tell it from others. */
const INSTANCE = /^void (?=[^<]+<)/;
const NAMESPACES = /(\(anonymous namespace\)|\b[a-z_][a-z\d_]*)::/g;
/** Most of PyTorch's kernels start like this, and then name what they do. */
const ELEMENTWISE = /^\w*elementwise_kernel<(\d+, )*(gpu_kernel_impl\w*<)?/;

/**
 * What is still too long is left for the browser to cut, and so is OBJECT+0xADDRESS.
 * @param {string} name
 * @param {number} room In characters.
 */
export function fitName(name, room) {
  let text = name.slice(0, MAX_LENGTH);

  if (text.length > room && INSTANCE.test(text))
    return printable(
      text.replace(INSTANCE, "").replace(NAMESPACES, "").replace(ELEMENTWISE, "elementwise…<"),
    );
  for (const [pattern, replacement] of name.includes("+0x") ? [] : CUTS)
    if (text.length > room) text = text.replace(pattern, replacement);
  return printable(room < NARROW && text.length > room ? text.replace(/^…/, "") : text);
}
