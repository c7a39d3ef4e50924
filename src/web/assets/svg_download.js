// The flame graph as a file for a ticket. Only ctprof itself draws one.
import { byId } from "./dom.js";
import { showWhileBusy } from "./follow.js";
import { fileName, saveFile } from "./handoff.js";
import { sharedLabels } from "./labels.js";
import { flameQuery, selectionQuery } from "./queries.js";
import { adviceFor } from "./report_command.js";

/** @param {App} app */
async function download(app) {
  const { backend, summary, store } = app;
  const name = fileName(app, "svg");
  const query = flameQuery(summary, { ...store.state, search: "", mark: "", zoom: 0 });
  const filters = Object.entries(selectionQuery(summary, store.state)).map(([key, value]) =>
    key === "labels"
      ? sharedLabels(value)
          .map((label) => label.join("="))
          .join(" ")
      : `${key}=${value}`,
  );
  const base = query.base_label && `base ${query.base_label}`;
  const subtitle = [byId("status").textContent, ...filters, base].filter(Boolean).join(" · ");

  if (backend.svgFile) return saveFile(name, await backend.svgFile({ ...query, subtitle }));
  byId("svg-how").replaceChildren(
    `This file cannot draw an SVG. ${query.compare ? "For one of the selection without its base: " : ""}`,
    ...adviceFor(app, "convert", [
      "--sample-type",
      store.state.type,
      ...(store.state.inverted ? ["--inverted"] : []),
      "-o",
      name,
    ]),
  );
  byId("svg", HTMLDialogElement).showModal();
}

/** @param {App} app */
export function mountSvgDownload(app) {
  byId("download-svg").addEventListener("click", () => showWhileBusy(() => download(app)));
}
