// Who calls a function, and what it calls. A row goes on to that function.
import { askAboutFunction, drawFunction, goTo } from "./panel_function.js";
import { remark, remarksOnCut, shareCell, shortName, tableOf } from "./panel_table.js";

const NUMBERS_WIDTH = 130;

/** @type {Panel<CallersAnswer>} */
export const callersPanel = {
  ask: askAboutFunction,
  options: () => ["--view", "callers"],

  draw(app, answer, _, width) {
    /** @type {(side: "callers" | "callees", heading: string, none: string) => Node} */
    const sideOf = (side, heading, none) =>
      answer[side].length
        ? tableOf(side, [heading, "Of its total"], answer[side], ({ name, file, value }) => ({
            id: `${side} ${answer.function} ${name} ${file}`,
            title: [name, file].filter(Boolean).join("  "),
            content: [shortName(name, width - NUMBERS_WIDTH)],
            cells: [shareCell(value, answer.total, answer.unit)],
            act: () => goTo(app, { name, file }),
          }))
        : remark(none);

    return drawFunction(app, answer, width, () => [
      sideOf("callers", "Called by", "No sample has a caller of it."),
      ...remarksOnCut(app, answer.callers),
      sideOf("callees", "Calls", "No sample has a call from it."),
      ...remarksOnCut(app, answer.callees),
    ]);
  },
};
