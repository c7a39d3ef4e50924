// The colours of frames and of heat, in both themes.
import { clamp, hashText } from "./numbers.js";
import { isDark } from "./theme.js";

/** @type {Record<string, {label: string, hue: number, saturation: number}>} */
export const KINDS = {
  process: { label: "Process", hue: 220, saturation: 10 },
  package: { label: "Package", hue: 172, saturation: 50 },
  native: { label: "Native", hue: 30, saturation: 92 },
  inlined: { label: "Inlined", hue: 50, saturation: 80 },
  kernel: { label: "Kernel", hue: 206, saturation: 72 },
  jit: { label: "JIT", hue: 115, saturation: 48 },
  interpreted: { label: "Interpreted", hue: 258, saturation: 68 },
  gpu: { label: "GPU", hue: 165, saturation: 66 },
  dependency: { label: "node_modules", hue: 180, saturation: 52 },
  builtin: { label: "JavaScript runtime", hue: 24, saturation: 55 },
  incomplete: { label: "Incomplete stack", hue: 354, saturation: 88 },
};

const HEAT_STEPS = 64;
const LIGHT_HEAT = [
  [255, 240, 200],
  [253, 190, 105],
  [240, 115, 50],
  [190, 35, 35],
  [105, 10, 45],
];
const DARK_HEAT = [
  [58, 32, 58],
  [125, 42, 75],
  [205, 75, 55],
  [248, 155, 55],
  [255, 238, 165],
];

/**
 * A name always has the same shade, which tells it from its neighbours.
 * @param {string} kind
 * @param {string} [name]
 */
export function kindColor(kind, name) {
  const { hue, saturation } = KINDS[kind];
  const shade = name === undefined ? 0 : (hashText(name) % 101) / 50 - 1;

  if (isDark()) return `hsl(${hue + 5 * shade} ${0.66 * saturation}% ${31 + 3 * shade}%)`;
  return `hsl(${hue + 5 * shade} ${saturation}% ${75 + 4 * shade}%)`;
}

/**
 * Red for more and blue for less.
 * @param {number} change From -1 to 1.
 */
export function changeColor(change) {
  const strength = Math.sqrt(Math.min(1, Math.abs(change)));
  const hue = change > 0 ? 4 : 214;

  if (isDark()) return `hsl(${hue} ${66 * strength}% ${24 + 17 * strength}%)`;
  return `hsl(${hue} ${Math.min(90, 200 * strength)}% ${91 - 22 * strength}%)`;
}

export function matchColor() {
  return isDark() ? "hsl(312 62% 40%)" : "hsl(312 88% 76%)";
}

/** For where the fill is too narrow to see, or tells a change. */
export function matchEdgeColor() {
  return isDark() ? "hsl(312 90% 66%)" : "hsl(312 85% 46%)";
}

/** From the least heat to the most. */
export function heatColors() {
  const stops = isDark() ? DARK_HEAT : LIGHT_HEAT;

  return Array.from({ length: HEAT_STEPS }, (_, step) => {
    const at = (step / (HEAT_STEPS - 1)) * (stops.length - 1);
    const index = clamp(Math.floor(at), 0, stops.length - 2);
    const mixed = stops[index].map((low, i) => low + (stops[index + 1][i] - low) * (at - index));

    return `rgb(${mixed.map(Math.round).join(" ")})`;
  });
}
