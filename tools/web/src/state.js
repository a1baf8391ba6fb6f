// What the reader is looking at. All of it lives in the URL's fragment, so a link or a reload shows the same.

export const TABS = { summary: "Summary", flame: "Flame graph", timeline: "Timeline", functions: "Functions" };

const DEFAULTS = {
  view: "summary",
  metric: "",
  /** The name of the function whose details are open. */
  fn: "",
  /** The line to show there, if not the hottest, and "off" to hide opcodes. */
  line: "",
  opcodes: "",
  search: "",
  inverted: "",
  /** The name of the function that the flame graph starts from. */
  focus: "",
  /** Function numbers from the root down, with dots between. The inverted graph shows the stacks within `zoom`. */
  zoom: "",
  invertedZoom: "",
  /** Which timeline, and `from-to` in its nanoseconds. */
  run: "",
  range: "",
  /** A column, with a leading `-` for the opposite of its usual order. */
  sort: "self",
  package: "",
};

/** @typedef {typeof DEFAULTS} State */
const KEYS = /** @type {(keyof State)[]} */ (Object.keys(DEFAULTS));

/** @param {string} fragment @returns {State} */
export function parseState(fragment) {
  const fields = new URLSearchParams(fragment.replace(/^#/, ""));
  const state = { ...DEFAULTS };
  for (const key of KEYS) state[key] = fields.get(key) ?? state[key];
  if (!Object.hasOwn(TABS, state.view)) state.view = DEFAULTS.view;
  return state;
}

/** @param {State} state */
export function fragmentOf(state) {
  return `#${new URLSearchParams(KEYS.filter((key) => state[key] !== DEFAULTS[key]).map((key) => [key, state[key]]))}`;
}
