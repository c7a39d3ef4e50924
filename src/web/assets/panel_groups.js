// The selection by line, file, object or label. A row filters by itself, or becomes the base.
import { changeText } from "./comparison.js";
import { element } from "./dom.js";
import { changeClass } from "./flame_look.js";
import { printable } from "./format.js";
import { labelKeyOf, labelOf, splitLabel, withLabel } from "./labels.js";
import { goTo } from "./panel_function.js";
import {
  actionButton,
  aside,
  placeOf,
  remark,
  remarksOnCut,
  shareCell,
  shortName,
  tableOf,
} from "./panel_table.js";
import { literalPattern } from "./patterns.js";
import { hasBase, topQuery } from "./queries.js";

/** These have a self and a total. All other groups go by labels. */
const FRAME_GROUPS = ["line", "file", "object"];
const NUMBERS_WIDTH = 240;

/**
 * @param {Summary} summary
 * @param {State} state
 */
function groupOf({ panels }, { group }) {
  return [...FRAME_GROUPS, ...panels.label_groups].includes(group) ? group : FRAME_GROUPS[0];
}

/**
 * A label's values all stay in view while one of them is the filter, or the base of the others.
 * @param {State} state
 * @param {string} group
 * @returns {State}
 */
function scopeOf(state, group) {
  const key = FRAME_GROUPS.includes(group) ? "" : labelKeyOf(group);
  const compares = state.graph !== "flame" && splitLabel(state.base_label)?.key !== key;

  return {
    ...state,
    ...(key && withLabel(state, key, "")),
    graph: compares ? "differential" : "flame",
  };
}

/**
 * All values together would be no match for one, so the heaviest other one is chosen if none is.
 * @param {App} app
 * @param {string} key
 * @param {string} value
 * @param {GroupRow[]} rows
 */
function baseButton({ store, summary }, key, value, rows) {
  const label = `${key}=${value}`;
  const isBase = store.state.base_label === label;

  function toggle() {
    const { state } = store;
    const chosen = labelOf(state, key);
    const rival = rows.find(({ name, missing }) => name !== value && !missing)?.name ?? "";
    const needsRival = !isBase && !summary.base && (!chosen || chosen === value);
    const change = {
      base_label: isBase ? "" : label,
      ...(needsRival && withLabel(state, key, rival)),
    };
    const graph = state.graph === "flame" ? "differential" : state.graph;

    store.set({ ...change, graph: hasBase(summary, { ...state, ...change }) ? graph : "flame" });
  }

  return actionButton(`base ${label}`, "Base", printable(`Compare with ${label}`), toggle, isBase);
}

/**
 * What a row does, and whether that is done.
 * @param {App} app
 * @param {string} group
 * @param {GroupRow} row
 */
function actionOf(app, group, row) {
  const { store, backend } = app;

  if (row.missing) return {};
  if (group === "line") return { act: () => goTo(app, row, { panel: "source" }) };
  if (FRAME_GROUPS.includes(group)) {
    const pattern = literalPattern(row.name);
    const isPressed = store.state.focus === pattern;

    return backend.isServer
      ? { isPressed, act: () => store.set({ focus: isPressed ? "" : pattern }) }
      : {};
  }
  const key = labelKeyOf(group);
  const isPressed = labelOf(store.state, key) === row.name;

  return {
    isPressed,
    act: () => store.set(withLabel(store.state, key, isPressed ? "" : row.name)),
  };
}

/**
 * @param {string} group
 * @param {GroupRow} row
 * @param {number} pixels
 */
function nameOf(group, { name, file, line, missing, task_name: task }, pixels) {
  if (missing) return [aside(printable(name))];
  if (group === "line" && file)
    return [placeOf(file, line ?? 0), " ", aside(shortName(name, pixels / 2))];
  if (group === "line") return [shortName(name, pixels)];
  const end = FRAME_GROUPS.includes(group) ? name.lastIndexOf("/") + 1 : 0;

  return [printable(name.slice(end)), " ", aside(printable(task ?? name.slice(0, end)))];
}

/**
 * @param {boolean} isLabel
 * @param {boolean} isCompared
 * @returns {[keyof Weights, string][]}
 */
function columnsOf(isLabel, isCompared) {
  /** @type {[keyof Weights, string][]} */
  const all = isLabel
    ? [
        ["total", "Total"],
        ["total_change", "Δ"],
      ]
    : [
        ["self", "Self"],
        ["total", "Total"],
        ["self_change", "Δ Self"],
        ["total_change", "Δ Total"],
      ];

  return all.slice(0, isCompared ? undefined : all.length / 2);
}

/**
 * @param {App} app
 * @param {GroupsAnswer} answer
 * @param {Query} query
 * @param {number} width
 */
function tableOfGroups(app, answer, { group, by }, width) {
  const { store } = app;
  const isCompared = Boolean(answer.total && answer.base_total);
  const isLabel = !FRAME_GROUPS.includes(group);
  const key = labelKeyOf(group);
  const columns = columnsOf(isLabel, isCompared);
  const [order] =
    columns.find(([column]) => column === store.state.sort) ??
    columns[isCompared ? columns.length / 2 : 0];
  const rows = answer.functions
    .filter((row) => isCompared || row.total)
    .toSorted((a, b) => Math.abs(b[order] ?? 0) - Math.abs(a[order] ?? 0));
  const headings = columns.map(([sort, label]) =>
    element(
      "th",
      {
        scope: "col",
        className: sort.endsWith("change") ? "change" : "",
        ariaSort: sort === order ? "descending" : null,
      },
      actionButton(`sort ${sort}`, label, "Sort by this", () => store.set({ sort })),
    ),
  );

  /** @type {(row: GroupRow, column: keyof Weights) => HTMLElement} */
  const cellOf = (row, column) => {
    const value = row[column] ?? 0;

    return column.endsWith("change")
      ? element(
          "td",
          { className: changeClass(value, answer.total) },
          changeText(value, { ...answer, by }),
        )
      : shareCell(value, answer.total, isCompared && !isLabel ? "" : answer.unit);
  };

  return tableOf(
    isLabel ? "by-label" : isCompared ? "compares" : "",
    [printable(key), ...headings, ...(isLabel ? [""] : [])],
    rows,
    (row) => ({
      id: `row ${row.name} ${row.file} ${row.line}`,
      title: [row.name, row.file].filter(Boolean).join("  "),
      content: nameOf(group, row, width - NUMBERS_WIDTH),
      cells: [
        ...columns.map(([column]) => cellOf(row, column)),
        ...(isLabel
          ? [
              element(
                "td",
                { className: "base" },
                row.missing ? "" : baseButton(app, key, row.name, rows),
              ),
            ]
          : []),
      ],
      ...actionOf(app, group, row),
    }),
  );
}

/** @type {Panel<GroupsAnswer>} */
export const groupsPanel = {
  ask(summary, state) {
    const group = groupOf(summary, state);
    const query = topQuery(summary, { ...scopeOf(state, group), flavor: "standard" });

    return { ...query, group };
  },

  options: ({ group }) => ["--by", group],

  controls({ store, summary }) {
    const buttons = [...FRAME_GROUPS, ...summary.panels.label_groups].map((group) =>
      actionButton(
        `by ${group}`,
        printable(group),
        "",
        () => store.set({ group }),
        group === groupOf(summary, store.state),
      ),
    );

    return [
      element(
        "div",
        { id: "group-keys", role: "group", ariaLabel: "Group by" },
        aside("By"),
        ...buttons,
      ),
    ];
  },

  draw(app, answer, query, width) {
    const lacksBase = query.compare && app.backend.isServer && !answer.base_total;

    if (!answer.total) return { body: [remark("The selection has no samples of this type.")] };
    return {
      subject: query.group,
      hasFigures: true,
      body: [
        ...(lacksBase ? [remark("The base has no such samples, so nothing is compared.")] : []),
        tableOfGroups(app, answer, query, width),
        ...remarksOnCut(app, answer.functions),
      ],
    };
  },
};
