// The first screen.

import { callTree } from "./boxes.js";
import { greatest } from "./costs.js";
import { button, fill, h, whenChanged } from "./dom.js";
import { findingsCard } from "./findings.js";
import { capitalised, counted, formatCount, formatTime } from "./format.js";
import { functionLink } from "./names.js";
import { mainCauses } from "./relations.js";
import { slowestCard } from "./requests.js";
import { externalCalls, tiles } from "./tiles.js";
import { card, dataTable, notice, numberCell, place, shareCell, swatch, wideCell } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Box } from "./boxes.js" */
/** @import { Costs } from "./costs.js" */
/** @import { Basis } from "./data.js" */
/** @import { SlowRequest } from "./requests.js" */
/**
 * What an endpoint's page adds to a report.
 * @typedef {{title: string, toolbar: HTMLElement, tiles: HTMLElement[], charts: HTMLElement, slowest: SlowRequest[]}} Lead
 */

const CARD_ROWS = 8;

/** @param {App} app @param {Costs} costs @param {string} title */
function hottestCard(app, costs, title) {
  const { self } = costs.functions;
  const functions = greatest(self, CARD_ROWS);
  const causes = mainCauses(costs, functions);
  const rows = functions.map((fn, rank) => {
    const cause = causes[rank];
    const blamed = app.profile.functions[cause.fn];
    const where = place(blamed, cause.line || blamed.line);
    // A line that causes only a part of the cost gives its own share.
    const part = cause.line > 0 || cause.fn !== fn ? costs.share(cause.self) : costs.share(self[fn]);
    if (part !== costs.share(self[fn])) where?.prepend(`${part} ${cause.fn === fn ? "at" : "from"} `);
    else if (cause.fn !== fn) where?.prepend("from ");
    return [wideCell(functionLink(app, fn), where), numberCell(costs.format(self[fn])), shareCell(self[fn], costs.sum)];
  });
  const metric = app.metricInUrl(costs.metric);
  const all = button(
    { class: "link" },
    () => app.go({ view: "functions", sort: "self", package: "", metric }),
    "All functions",
  );
  return card(
    title,
    all,
    dataTable(
      [costs.isOfHeap ? "Type or origin" : "Function, and its costliest line", `Self${costs.base}`, "Share"],
      rows,
    ),
  );
}

/** @param {App} app */
function packagesCard(app) {
  const { owners, costs } = app;
  const { self } = owners.tally(costs);
  const ranked = greatest(self, CARD_ROWS);
  const rows = ranked.map((owner) => {
    const [name, colour] = [owners.names[owner], owners.colours[owner]];
    const open = () => app.go({ view: "functions", search: "", package: name });
    return [
      wideCell(button({ class: "function", title: name }, open, swatch(colour), h("span", { class: "rest" }, name))),
      numberCell(costs.format(self[owner])),
      shareCell(self[owner], costs.sum, colour),
    ];
  });
  const remark = h("small", {}, "Each is charged for what it makes others do");
  return card("Packages and plugins", remark, dataTable(["Package", `Charged${costs.base}`, "Share"], rows));
}

/** @param {App} app */
function queriesCard(app) {
  const { rows: external, times, counts, whole } = externalCalls(app);
  if (external.length === 0) return undefined;
  external.sort((a, b) => b.time - a.time);
  const isRepeated = (/** @type {{calls: number}} */ { calls }) => calls > (counts?.count ?? 1);
  const mostRepeated = external.filter(isRepeated).sort((a, b) => b.calls - a.calls);
  const chosen = new Set([...external.slice(0, CARD_ROWS / 2), ...mostRepeated.slice(0, CARD_ROWS / 2), ...external]);
  const shown = [...chosen].slice(0, CARD_ROWS).sort((a, b) => b.time - a.time);
  const rows = shown.map((row) => [
    wideCell(functionLink(app, row.fn)),
    counts && numberCell(row.calls > 0 ? counts.format(row.calls) : "", isRepeated(row) ? "repeated" : ""),
    numberCell(times.format(row.time)),
    shareCell(Math.min(row.time, whole), whole, "external"),
  ]);
  const open = () => app.go({ view: "functions", search: "", package: app.owners.nameOf(shown[0].fn) });
  const all = button({ class: "link" }, open, `All ${formatCount(external.length)}`);
  const titles = ["Statement or host", counts && `Calls${times.base}`, `Time${times.base}`, "Share"];
  const remark = !counts && h("small", {}, "These times come from samples, which miss quick calls.");
  return card("Queries and HTTP calls", all, dataTable(titles, rows), remark);
}

/** @param {App} app */
function repeatsCard(app) {
  const { repeats, functions } = app.profile;
  if (app.range || repeats.length === 0) return undefined;
  const wall = app.costsIn("wall");
  const rows = repeats
    .slice(0, CARD_ROWS)
    .map(({ callee, caller, line, calls, time, timePerRequest }) => [
      h(
        "td",
        { class: "wide" },
        h("div", {}, functionLink(app, caller, line), place(functions[caller], line)),
        h("div", {}, h("span", { class: "muted" }, "↳"), functionLink(app, callee)),
      ),
      numberCell(formatCount(calls), "repeated"),
      numberCell(formatTime(timePerRequest)),
      shareCell(time, wall.sum, "external"),
    ]);
  const titles = ["The loop, and what it calls", `Calls${wall.base}`, `Time${wall.base}`, "Share"];
  return card("Likely N+1", h("small", {}, "One stack makes the same call many times"), dataTable(titles, rows));
}

/** The hooks, events, views, jobs and tests that cost most, each with all that it runs. @param {App} app */
function contextCard(app) {
  const { costs, profile } = app;
  const isContext = (/** @type {number} */ fn) => ["context", "view"].includes(profile.functions[fn].kind);
  const totals = costs.functions.total.map((total, fn) => (isContext(fn) ? total : 0));
  const rows = greatest(totals, CARD_ROWS).map((fn) => [
    wideCell(functionLink(app, fn)),
    numberCell(costs.formatTotal(totals[fn])),
    shareCell(totals[fn], costs.sum),
  ]);
  if (rows.length === 0) return undefined;
  const remark = h("small", {}, "One may run inside another");
  return card("Hooks, views and jobs", remark, dataTable(["Name", `Total${costs.base}`, "Share"], rows));
}

/** Follows the heaviest callee from the root, and shows the steps at which the most cost branches off.
 * @param {App} app @param {Costs} costs */
function hotPathCard(app, costs) {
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
  const open = () =>
    app.go({
      view: "flame",
      metric: app.metricInUrl(costs.metric),
      inverted: "",
      focus: "",
      zoom: steps[0].path.join("."),
    });
  return card(
    costs.isOfHeap ? "Who holds the memory" : "Heaviest path",
    button({ class: "link" }, open, "Flame graph"),
    dataTable([costs.isOfHeap ? "Holder" : "Function", `Total${costs.base}`, "Share"], rows),
  );
}

/** The slowest requests of a merge, each with a way to its timeline. @param {App} app @param {SlowRequest[]} slowest */
function runsCard(app, slowest) {
  const { timelines, home, basis } = app.profile;
  if (basis.count < 2 || slowest.length === 0 || app.range) return undefined;
  return slowestCard(slowest.slice(0, 5), home, ({ key }) => {
    const run = timelines.findIndex(({ id }) => id === key);
    const open = () => app.go({ view: "timeline", run: `${run || ""}`, range: "" });
    return run < 0 ? undefined : button({ class: "link" }, open, "Timeline");
  });
}

/** @param {App} app @param {Lead} [lead] */
function cardsOf(app, lead) {
  const { metric } = app;
  if (app.costs.isOfHeap) return [hotPathCard(app, app.costs), hottestCard(app, app.costs, "What the memory is")];
  const retained = app.also("retained");
  const title = metric === "wall" ? "Hottest functions" : `Functions by ${app.costs.noun}`;
  const memory = ["peak", "live", "alloc"]
    .map((name) => app.also(name))
    .flatMap((costs) =>
      costs && costs.sum > 0 && costs.metric !== metric ? [hottestCard(app, costs, capitalised(costs.noun))] : [],
    );
  return [
    hottestCard(app, app.costs, title),
    lead && runsCard(app, lead.slowest),
    packagesCard(app),
    retained && hotPathCard(app, retained),
    ...memory,
    queriesCard(app),
    repeatsCard(app),
    contextCard(app),
    hotPathCard(app, app.costs),
    !lead && runsCard(app, app.profile.slowest),
  ];
}

/** @param {Basis} basis */
function baseNotes({ count, noun, processes }) {
  return [
    count > 1 &&
      `Amounts are means per ${noun}, over ${counted(count, noun)} or those of them that recorded the metric.`,
    processes !== null && `A run's stacks are summed over its processes, ${formatCount(processes)} in all.`,
  ].filter(Boolean);
}

/** @param {App} app @param {Lead} [lead] @returns {Widget} */
export function summaryView(app, lead) {
  const element = h("div", { class: "summary" });
  const gate = whenChanged();
  const render = () =>
    gate([app.costs], () => {
      const { whyEmpty } = app;
      fill(
        element,
        lead?.toolbar,
        tiles(app, app.range ? [] : (lead?.tiles ?? [])),
        lead?.charts,
        whyEmpty && notice(whyEmpty),
        (!whyEmpty || app.profile.findings.length > 0) && findingsCard(app),
        !whyEmpty && h("div", { class: "cards" }, cardsOf(app, lead)),
        h("footer", {}, [...baseNotes(app.profile.basis), ...app.profile.notes].join(" ")),
      );
    });
  return { element, render };
}
