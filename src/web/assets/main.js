// Starts the page. Each part below draws itself from the state, and changes only the state.
import { mountEscape } from "./escape.js";
import { mountFilters } from "./filters.js";
import { mountFlamePanel } from "./flame_panel.js";
import { showWhileBusy } from "./follow.js";
import { mountGpuBar } from "./gpu_bar.js";
import { mountGraphOptions } from "./graph_options.js";
import { mountHandoff } from "./handoff.js";
import { mountHeader } from "./header.js";
import { mountMoreFilters } from "./more_filters.js";
import { mountPanels } from "./panels.js";
import { connectToServer } from "./server.js";
import { openSnapshot } from "./snapshot.js";
import { Store } from "./store.js";
import { mountSvgDownload } from "./svg_download.js";
import { mountTheme } from "./theme.js";
import { mountTimeline } from "./timeline.js";
import { mountTopTable } from "./top_table.js";

async function start() {
  mountTheme();
  const snapshot = document.getElementById("snapshot")?.textContent;
  const backend = await (snapshot ? openSnapshot(snapshot) : connectToServer());
  const app = { backend, summary: backend.summary, store: new Store(backend.summary) };

  mountHeader(app);
  // Before the parts that ask the backend, since it drops the filters that a file cannot apply.
  mountMoreFilters(app);
  mountFlamePanel(app);
  mountTopTable(app);
  mountPanels(app);
  mountTimeline(app);
  mountGpuBar(app);
  mountFilters(app);
  mountGraphOptions(app);
  mountHandoff(app);
  mountSvgDownload(app);
  mountEscape(app);
}

showWhileBusy(start);
