// Light or dark: as the system has it, until the user says otherwise.
import { byId } from "./dom.js";

const changes = new EventTarget();

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/**
 * A colour of style.css, for a canvas.
 * @param {string} name
 */
export function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {() => void} listener */
export function onThemeChange(listener) {
  changes.addEventListener("change", listener);
}

/** @param {boolean} dark */
function apply(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  changes.dispatchEvent(new Event("change"));
}

/** A browser may forbid storage; the choice then lasts until a reload. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

export function mountTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");

  function settle() {
    const chosen = storage()?.getItem("theme");

    apply(chosen ? chosen === "dark" : system.matches);
  }

  settle();
  system.addEventListener("change", settle);
  byId("theme").addEventListener("click", () => {
    apply(!isDark());
    const theme = isDark() ? "dark" : "light";

    // Choosing the system's theme goes back to following the system.
    storage()?.setItem("theme", isDark() === system.matches ? "" : theme);
  });
}
