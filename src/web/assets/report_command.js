// What to run where a file from --html has no answer. Whoever was sent the file lacks the profile,
// so the command works on a download of the selection.
import { element } from "./dom.js";
import { showWhileBusy } from "./follow.js";
import { printable } from "./format.js";
import { downloadSelection, fileName, forShell } from "./handoff.js";

/**
 * @param {App} app
 * @param {string} command Such as report.
 * @param {string[]} options
 */
export function adviceFor(app, command, options) {
  const words = ["ctprof", command, fileName(app), ...options];
  const button = element(
    "button",
    { className: "quiet link", value: "download" },
    "Download the selection",
  );

  button.addEventListener("click", () => showWhileBusy(() => downloadSelection(app)));
  // A terminal acts on the control characters in what is pasted, even between quotes.
  return [button, ", and run ", element("code", {}, words.map(printable).map(forShell).join(" "))];
}
