// Filters by label. Some labels have a filter of their own in the state, and the rest share one.

const OWN_KEYS = ["host", "pid", "comm", "tid", "thread", "device", "rank"];

/**
 * The key of the label that one of the summary's `label_groups` goes by.
 * @param {string} group
 */
export function labelKeyOf(group) {
  return group.replace(/^label:/, "");
}

/** @param {string} key */
export function hasOwnFilter(key) {
  return OWN_KEYS.includes(key);
}

/**
 * Those that share the filter `labels`, as keys and values.
 * @param {string | undefined} labels
 */
export function sharedLabels(labels) {
  return [...new URLSearchParams(labels)].filter(([key, value]) => key && value);
}

/**
 * The value that a label must have, or an empty text.
 * @param {Partial<Filters>} filters
 * @param {string} key
 */
export function labelOf(filters, key) {
  if (OWN_KEYS.includes(key)) return filters[/** @type {keyof Filters} */ (key)] ?? "";
  return new URLSearchParams(filters.labels).get(key) ?? "";
}

/**
 * The change that asks for a value in place of any other. An empty one takes all.
 * @param {Partial<Filters>} filters
 * @param {string} key
 * @param {string} value
 * @returns {Partial<Filters>}
 */
export function withLabel(filters, key, value) {
  if (OWN_KEYS.includes(key)) return { [key]: value };
  const others = sharedLabels(filters.labels).filter(([own]) => own !== key);

  return { labels: new URLSearchParams(value ? [...others, [key, value]] : others).toString() };
}

/**
 * The key and the value of KEY=VALUE. It is null for any other text.
 * @param {string | undefined} pair
 */
export function splitLabel(pair) {
  const [, key, value] = /^([^=]+)=(.+)$/s.exec(pair ?? "") ?? [];

  return key ? { key, value } : null;
}

/**
 * The base has the selection's filters, but for the label that makes it the base.
 * @template {Partial<Filters> & {base_label?: string}} T
 * @param {T} filters
 * @returns {T}
 */
export function baseFilters(filters) {
  const label = splitLabel(filters.base_label);

  return label ? { ...filters, ...withLabel(filters, label.key, label.value) } : filters;
}
