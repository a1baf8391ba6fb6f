// The first screen.

import { callTree } from "./boxes.js";
import { greatest } from "./costs.js";
import { button, fill, h, whenChanged } from "./dom.js";
import { externalCalls, findings, tiles } from "./findings.js";
import { METRICS, formatCount } from "./format.js";
import { swatch } from "./owners.js";
import { hotSpots } from "./relations.js";
import { dataTable, functionLink, notice, numberCell, place, shareCell, wideCell } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Box } from "./boxes.js" */
/** @import { Costs } from "./costs.js" */
/** @import { Child } from "./dom.js" */

const CARD_ROWS = 8;

/** @param {string} title @param {Child} action @param {...Child} content */
function card(title, action, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), action), content);
}

/** @param {App} app @param {Costs} costs @param {string} title */
function hottestCard(app, costs, title) {
  const { self } = costs.functions;
  const functions = greatest(self, CARD_ROWS);
  const spots = hotSpots(costs, functions);
  const rows = functions.map((fn, rank) => {
    const owner = app.profile.functions[spots[rank].fn];
    return [
      wideCell(functionLink(app, fn), place(owner, spots[rank].line || owner.line)),
      numberCell(costs.format(self[fn])),
      shareCell(self[fn], costs.sum),
    ];
  });
  const metric = costs.metric === app.profile.metric ? "" : costs.metric;
  const all = button(
    { class: "link" },
    () => app.go({ view: "functions", sort: "self", package: "", metric }),
    "All functions",
  );
  return card(
    title,
    all,
    dataTable([spots.some(({ line }) => line > 0) ? "Function and hottest line" : "Function", "Self", "Share"], rows),
  );
}

/** @param {App} app */
function packagesCard(app) {
  const { owners, costs } = app;
  const { self, total } = owners.tally(costs);
  const ranked = greatest(self, CARD_ROWS);
  const rows = ranked.map((owner) => {
    const [name, colour] = [owners.names[owner], owners.colours[owner]];
    const open = () => app.go({ view: "functions", package: name });
    return [
      wideCell(button({ class: "function", title: name }, open, swatch(colour), h("span", { class: "rest" }, name))),
      numberCell(costs.format(total[owner])),
      numberCell(costs.format(self[owner])),
      shareCell(self[owner], costs.sum, colour),
    ];
  });
  const remark = h("small", {}, "Self includes the built-ins and queries that it calls");
  return card("Packages and plugins", remark, dataTable(["Package", "Total", "Self", "Share"], rows));
}

/** @param {App} app */
function queriesCard(app) {
  const wall = app.costsIn("wall");
  const external = externalCalls(app).sort((a, b) => b.time - a.time);
  if (external.length === 0) return undefined;
  const isCounted = external[0].calls !== undefined;
  const repeated = external.filter(({ calls }) => (calls ?? 0) > app.profile.runs);
  const mostRepeated = repeated.sort((a, b) => (b.calls ?? 0) - (a.calls ?? 0)).slice(0, CARD_ROWS / 2);
  const shown = [...new Set([...mostRepeated, ...external])].slice(0, CARD_ROWS);
  const rows = shown.map(({ fn, time, calls }) => [
    wideCell(functionLink(app, fn)),
    calls !== undefined &&
      h("td", { class: calls > app.profile.runs ? "number repeated" : "number" }, formatCount(calls)),
    numberCell(wall.format(time)),
    shareCell(time, wall.sum, "external"),
  ]);
  const open = () => app.go({ view: "functions", package: app.owners.nameOf(shown[0].fn) });
  const all = button({ class: "link" }, open, `All ${formatCount(external.length)}`);
  const remark =
    !isCounted && !app.range && h("small", {}, "Sampling misses quick ones. PROF_MODE=trace counts them all.");
  return card(
    "Queries and HTTP calls",
    all,
    dataTable(["Statement or host", isCounted && "Calls", "Time", "Share"], rows),
    remark,
  );
}

/** @param {App} app */
function repeatsCard(app) {
  const { repeats, runs } = app.profile;
  if (app.range || repeats.length === 0) return undefined;
  const wall = app.costsIn("wall");
  const rows = repeats
    .slice(0, CARD_ROWS)
    .map(({ callee, caller, calls, time }) => [
      wideCell(functionLink(app, caller), h("span", { class: "muted" }, "→"), functionLink(app, callee)),
      h("td", { class: "number repeated" }, formatCount(calls)),
      numberCell(wall.format(time)),
      shareCell(time, wall.sum, "external"),
    ]);
  const titles = ["The loop, and what it calls", runs > 1 ? "Calls per run" : "Calls", "Time", "Share"];
  return card("Likely N+1", h("small", {}, "One stack makes the same call many times"), dataTable(titles, rows));
}

/** Follows the heaviest callee from the root, and shows the steps at which the most cost branches off. @param {App} app */
function hotPathCard(app) {
  const { costs } = app;
  /** @type {Box[]} */
  const path = [];
  for (let box = callTree(costs).children[0]; box && box.total >= costs.sum / 100; box = box.children[0])
    path.push(box);
  if (path.length < 2) return undefined;
  const drops = Float64Array.from(path, (box) => box.total - (box.children[0]?.total ?? 0) + Number.MIN_VALUE);
  const steps = greatest(drops, CARD_ROWS)
    .sort((a, b) => a - b)
    .map((step) => path[step]);
  const rows = steps.map((box, step) => {
    const skipped = box.depth - (steps[step - 1]?.depth ?? 0) - 1;
    const gap = skipped > 0 && h("span", { class: "place" }, `${skipped} deeper`);
    const arrow = step > 0 && h("span", { class: "muted" }, "↳");
    return [
      wideCell(arrow, functionLink(app, box.fn), gap),
      numberCell(costs.format(box.total)),
      shareCell(box.total, costs.sum),
    ];
  });
  const open = () => app.go({ view: "flame", inverted: "", focus: "", zoom: steps[0].path.join(".") });
  return card(
    "Heaviest path",
    button({ class: "link" }, open, "Flame graph"),
    dataTable(["Function", "Total", "Share"], rows),
  );
}

/** @param {App} app */
function cardsOf(app) {
  const { metric } = app;
  const title = metric === "wall" ? "Hottest functions" : `Functions by ${METRICS[metric].noun}`;
  const memory = [app.also("peak"), app.also("live"), app.also("alloc")].flatMap((costs) =>
    costs && costs.sum > 0 && costs.metric !== metric ? [hottestCard(app, costs, METRICS[costs.metric].label)] : [],
  );
  return [
    hottestCard(app, app.costs, title),
    packagesCard(app),
    ...memory,
    queriesCard(app),
    repeatsCard(app),
    hotPathCard(app),
  ];
}

/** @param {App} app @returns {Widget} */
export function summaryView(app) {
  const element = h("div", { class: "summary" });
  const gate = whenChanged();
  const render = () =>
    gate([app.costs], () => {
      const { whyEmpty } = app;
      fill(
        element,
        h("div", { class: "lead" }, whyEmpty ? notice(whyEmpty) : findings(app), tiles(app)),
        !whyEmpty && h("div", { class: "cards" }, cardsOf(app)),
        h("footer", {}, app.profile.notes.join(" ")),
      );
    });
  return { element, render };
}
