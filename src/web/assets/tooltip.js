// The one tooltip, for the pointer and for the keyboard's cursor.
import { byId } from "./dom.js";
import { clamp } from "./numbers.js";

const GAP = 14;

/**
 * @param {{x: number, y: number}} at In the window.
 * @param {Node[]} content
 */
export function showTooltip({ x, y }, content) {
  const tooltip = byId("tooltip");

  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = clamp(x + GAP, 0, document.documentElement.clientWidth - width - 4);
  const top = y + GAP + height < innerHeight ? y + GAP : Math.max(0, y - GAP - height);

  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** Has a screen reader say it. */
export function speakTooltip() {
  byId("spoken").textContent = byId("tooltip").innerText;
}
