// What the panels of one function share: their question, and their heading.
import { noteShownFunction } from "./chosen.js";
import { element } from "./dom.js";
import { amount, percent, printable } from "./format.js";
import { actionButton, aside, placeOf, remark, shortName } from "./panel_table.js";
import { literalPattern } from "./patterns.js";
import { selectionQuery } from "./queries.js";
import { NO_MARK } from "./search.js";

/** @type {["focus" | "ignore" | "hide", string, string][]} */
const ACTIONS = [
  ["focus", "Focus", "Keep only the stacks that have this function"],
  ["ignore", "Ignore", "Drop the stacks that have this function"],
  ["hide", "Hide", "Leave out this function, and keep its stacks"],
];

/**
 * Turns the panel to another function, and marks that in the graph.
 * @param {App} app
 * @param {Named} named
 * @param {Partial<State>} more
 */
export function goTo({ store }, { name, file }, more = {}) {
  store.set({ ...more, function: name, file: file ?? "", mark: name, mark_file: file ?? "" });
}

/**
 * Those of `ctprof report` that name a function.
 * @param {string} [name]
 * @param {string} [file]
 */
export function functionOptions(name, file) {
  return name ? ["--function", file ? `${name} (${placeOf(file, 0)})` : name] : [];
}

/** @type {Panel<unknown>["ask"]} */
export function askAboutFunction(summary, state) {
  return {
    type: state.type,
    ...selectionQuery(summary, state),
    ...(state.function && { function: state.function }),
    ...(state.function && state.file && { file: state.file }),
  };
}

/**
 * @param {App} app
 * @param {string} name
 */
function filterButtons({ store }, name) {
  const pattern = literalPattern(name);

  return ACTIONS.map(([key, label, title]) => {
    const earlier = store.state[key];
    const isDone = key === "focus" && earlier === pattern;
    // What is ignored or hidden has nothing more to show.
    const change =
      key === "focus"
        ? { focus: isDone ? "" : pattern, function: name }
        : {
            [key]: earlier ? `${earlier}|${pattern}` : pattern,
            function: "",
            file: "",
            ...NO_MARK,
          };

    return actionButton(key, label, title, () => store.set(change), isDone);
  });
}

/**
 * @param {App} app
 * @param {FunctionAnswer & {lines?: SourceLine[]}} answer
 * @param {number} width
 * @param {() => Node[]} drawBody It is called only for a function that has samples.
 * @returns {Drawing}
 */
export function drawFunction(app, answer, width, drawBody) {
  const files = new Set(answer.lines?.map(({ file }) => file));

  noteShownFunction({
    name: answer.function,
    file: answer.file ?? (files.size === 1 ? [...files][0] : ""),
  });
  if (!answer.function) return { body: [remark("The selection has no samples of this type.")] };
  const { function: name, unit } = answer;
  const selected = answer.selection_total ?? answer.profile_total ?? 0;
  const weight = (/** @type {number} */ value) =>
    `${amount(value, unit)} (${percent(value, selected)})`;
  const title = element(
    "h2",
    { title: printable(name) },
    shortName(name, 2 * width - 160),
    " ",
    aside(placeOf(answer.file ?? app.store.state.file, 0)),
  );
  const flavor =
    app.store.state.flavor === "standard"
      ? ""
      : " A flavor's names are not the profile's: choose Standard.";

  if (!answer.total && !answer.self)
    return { head: [title], body: [remark(`This function has no samples here.${flavor}`)] };
  return {
    subject: `${name} ${app.store.state.file}`,
    hasFigures: true,
    options: functionOptions(name, answer.file),
    head: [
      title,
      element(
        "div",
        { className: "group" },
        element(
          "span",
          { id: "function-weights" },
          aside("Self "),
          weight(answer.self),
          aside(" Total "),
          weight(answer.total),
        ),
        element(
          "span",
          { className: "segments end" },
          ...(app.backend.isServer ? filterButtons(app, name) : []),
        ),
      ),
    ],
    body: drawBody(),
  };
}
