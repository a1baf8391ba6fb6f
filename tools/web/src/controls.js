// The page's header, and the keys that work everywhere.

import { button, fill, h, whenChanged } from "./dom.js";
import { capitalised, counted, formatDate } from "./format.js";
import { TABS } from "./state.js";
import { theme } from "./theme.js";
import { identity, itemList } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { State } from "./state.js" */

const SHORTCUTS = [
  ["1 2 3 4", "Summary, flame graph, timeline, functions"],
  ["/", "Search"],
  ["m", "Next metric"],
  ["i", "Invert the flame graph"],
  ["t", "Next theme"],
  ["← ↑ → ↓", "Move in a graph or a table; on the timeline, change the range"],
  ["Enter", "Zoom to a box, or open a function"],
  ["Space", "Open the details of a box"],
  ["Esc", "Clear the details, then the search, the zoom and the range"],
];

/** @template T @param {T[]} items @param {T} current */
function following(items, current) {
  return items[(items.indexOf(current) + 1) % items.length];
}

/** @param {App} app @param {string} metric */
function chooseMetric(app, metric) {
  app.go({ metric: app.metricInUrl(metric) });
}

/** Takes back one thing that narrows the view. @param {App} app */
function stepBack(app) {
  /** @type {Record<string, (keyof State)[]>} */
  const inView = {
    flame: app.state.inverted ? ["invertedZoom", "zoom", "focus"] : ["zoom", "focus"],
    functions: ["package"],
  };
  /** @type {(keyof State)[]} */
  const keys = ["fn", "search", ...(inView[app.state.view] ?? []), "range"];
  const key = keys.find((candidate) => app.state[candidate]);
  if (key) app.go({ [key]: "" });
}

/** @param {App} app @param {Record<string, () => void>} own keys that need the header's elements */
function listenForKeys(app, own) {
  const metrics = () => app.profile.metrics.map(({ name }) => name).filter((name) => app.offers(name));
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    ...own,
    ...Object.fromEntries(Object.keys(TABS).map((view, index) => [index + 1, () => app.go({ view })])),
    m: () => chooseMetric(app, following(metrics(), app.metric) ?? ""),
    i: () => app.go({ view: "flame", inverted: app.state.inverted ? "" : "1" }),
    Escape: () => stepBack(app),
  };
  addEventListener("keydown", (event) => {
    const isBusy = event.target instanceof HTMLInputElement || document.querySelector("dialog[open]");
    const action = actions[event.key];
    if (!action || isBusy || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
}

function helpDialog() {
  const rows = SHORTCUTS.flatMap(([keys, meaning]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, meaning),
  ]);
  const dialog = h("dialog", { "aria-label": "Keys" }, h("h2", {}, "Keys"), h("dl", {}, rows));
  dialog.addEventListener("click", () => dialog.close());
  return dialog;
}

/** @param {App} app @param {() => void} leave moves the focus to the results */
function searchBox(app, leave) {
  const input = h("input", {
    type: "search",
    placeholder: "Search functions  /",
    "aria-label": "Search",
    spellcheck: "false",
  });
  input.addEventListener("input", () => {
    app.adjust({ search: input.value, view: app.state.view === "summary" ? "functions" : app.state.view, package: "" });
  });
  input.addEventListener("keydown", (event) => {
    if (!["Escape", "Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") app.go({ search: "" });
    input.blur();
    leave();
  });
  return input;
}

/** @param {App} app @param {() => void} focusView @returns {Widget} */
export function controls(app, focusView) {
  const { profile } = app;
  const tabs = Object.entries(TABS).map(([view, label]) => button({ value: view }, () => app.go({ view }), label));
  const options = profile.metrics.map(({ name, noun }) => h("option", { value: name }, capitalised(noun)));
  const metric = h("select", { "aria-label": "Metric", hidden: options.length < 2 }, options);
  metric.addEventListener("change", () => chooseMetric(app, metric.value));
  const [search, found, help] = [searchBox(app, focusView), h("output", { class: "muted" }), helpDialog()];
  listenForKeys(app, { "/": () => search.select(), "?": () => help.showModal(), t: () => theme.next() });

  const element = h(
    "header",
    { class: "top" },
    identity(profile.title, [...profile.facts, formatDate(profile.started)], profile.home),
    h(
      "div",
      { class: "bar" },
      h("nav", {}, tabs),
      found,
      search,
      metric,
      theme.button,
      button({ class: "icon", "aria-label": "Keys", title: "Keys (?)" }, () => help.showModal(), "?"),
    ),
    itemList("warnings", profile.warnings),
    help,
  );

  const foundGate = whenChanged();
  function render() {
    const { state, matches, costs } = app;
    for (const tab of tabs) tab.setAttribute("aria-current", `${tab.value === state.view}`);
    profile.metrics.forEach(({ name }, index) => (options[index].disabled = !app.offers(name)));
    metric.value = app.metric;
    if (search.value !== state.search) search.value = state.search;
    foundGate([matches, costs], () => {
      const count = matches?.filter((isMatch, fn) => isMatch && costs.functions.total[fn] > 0).length ?? 0;
      fill(found, matches && `${counted(count, "match", "matches")}, ${costs.share(costs.through(matches))}`);
    });
  }
  return { element, render };
}
