// Two times, or slow requests against usual ones: the real changes, and a differential flame graph.

import { BoxCanvas } from "./box-canvas.js";
import { Box } from "./boxes.js";
import { button, fill, h } from "./dom.js";
import { UNITS, capitalised, formatCount, formatShare } from "./format.js";
import { labelsOf } from "./names.js";
import { searchFor } from "./search.js";
import { sidesCard } from "./sides.js";
import { adviceCard, focusOnSlash, siteHeader } from "./site.js";
import { formatSpan, urlOf } from "./traffic.js";
import { card, dataTable, notice, numberCell, place, prose, tile, wideCell } from "./widgets.js";

/** @import { Part } from "./boxes.js" */
/** @import { Unit } from "./format.js" */
/** @import { Choice } from "./sides.js" */
/** @import { Server } from "./site.js" */
/**
 * @typedef {{before: number, after: number}} Pair the cost of one request on each side
 * @typedef {Pair & {name: string, isFunction: boolean, endpoint: string | null, through: string | null} & Place} Change
 * @typedef {{file: string | null, line: number | null}} Place
 *
 * @typedef {object} Outcome
 * @property {string} title
 * @property {Unit} unit
 * @property {{label: string, title: string}[]} sides
 * @property {Pair} total
 * @property {boolean} hasEnoughRuns
 * @property {string[]} warnings
 * @property {string} verdict
 * @property {string[]} notes
 * @property {{name: string, requests: number[], before: number | null, after: number | null, real: boolean}[]} endpoints
 * @property {Change[]} changes only the real ones
 *
 * @typedef {object} Differences
 * @property {[colour: string, meaning: string][]} legend
 * @property {[parent: number, width: number, look: number][]} blocks the root first, and parents before children
 * @property {[name: string, details: string, colour: string][]} looks
 *
 * @typedef {{outcome: Outcome, noun: string, per: string, names: string[], graph: Differences}} Comparison
 * @typedef {{comparison: Comparison | null, whyNone: string | null, choice: Choice | null}} CompareData
 */

const MAX_ENDPOINT_ROWS = 12;

/** @param {Pair} pair @param {(value: number) => string} format */
function changeCells({ before, after }, format, isReal = true) {
  const sign = after > before ? "+" : "−";
  const size = Math.abs(after - before);
  const relative = before === 0 ? "new" : after === 0 ? "gone" : sign + formatShare(size, before);
  const style = after > before ? "worse" : "better";
  const change = isReal
    ? [numberCell(sign + format(size), style), numberCell(relative, style)]
    : [h("td", { class: "number muted", colspan: 2 }, "no clear change")];
  return [numberCell(format(before)), numberCell(format(after)), ...change];
}

/** @param {Differences} graph */
function treeOf({ blocks }) {
  /** @type {number[][]} */
  const children = blocks.map(() => []);
  blocks.forEach(([parent], block) => children[parent]?.push(block));
  /** @type {(block: number) => Part} */
  const partOf = (block) => ({
    fn: block,
    total: blocks[block][1],
    expand: () => children[block].map(partOf).sort((a, b) => b.total - a.total),
  });
  return new Box(partOf(0));
}

/** @param {Differences} graph */
function differencesCard(graph) {
  const canvas = new BoxCanvas("Differential flame graph");
  const root = treeOf(graph);
  const lookOf = (/** @type {Box} */ box) => graph.looks[graph.blocks[box.fn][2]];
  const search = h("input", { type: "search", placeholder: "Search functions  /", "aria-label": "Search" });
  const unzoom = button({ class: "chip" }, () => zoom(root), "Zoomed");
  const key = graph.legend.map(([colour, meaning]) =>
    h("span", {}, h("i", { class: "swatch", style: `--colour: ${colour}` }), meaning),
  );
  const element = card("Differential flame graph", h("div", { class: "legend" }, key), canvas.element);
  element.firstElementChild?.append(unzoom, search);
  element.classList.add("differences");
  let zoomed = root;

  /** @param {Box} box */
  function zoom(box) {
    zoomed = box;
    unzoom.hidden = box === root;
    const finds = searchFor(search.value);
    canvas.show({
      root,
      from: box.start,
      to: box.start + box.total,
      zoomDepth: box.depth,
      look: (box) => ({ colour: lookOf(box)[2], isMarked: finds?.(lookOf(box)[0], null) }),
      labels: (box) => labelsOf({ name: lookOf(box)[0], kind: lookOf(box)[0].startsWith("/") ? "script" : "user" }),
      describe: (box) => [lookOf(box)[1]],
      zoom,
    });
  }

  /** Zooms to the widest box of a function. @param {string} name */
  function reveal(name) {
    const own = [...graph.blocks.keys()].filter((block) => graph.looks[graph.blocks[block][2]][0] === name);
    const path = [];
    const [widest] = own.sort((a, b) => graph.blocks[b][1] - graph.blocks[a][1]);
    for (let block = widest; block > 0; block = graph.blocks[block][0]) path.unshift(block);
    search.value = name;
    zoom(root.follow(path));
    element.scrollIntoView({ block: "nearest" });
    canvas.element.focus({ preventScroll: true });
  }

  search.addEventListener("input", () => zoom(zoomed));
  canvas.element.addEventListener("keydown", (event) => event.key === "Escape" && zoom(root));
  focusOnSlash(search);
  zoom(root);
  return { element, reveal };
}

/** @param {string} name @param {string | null | undefined} href */
function nameLink(name, href) {
  return h(href ? "a" : "span", { class: "name", href: href ?? undefined, title: name }, name);
}

/** Where prof serve shows a changed function's lines. @param {Change} change @param {Choice} choice */
function urlOfChange({ name, isFunction, line, after, ...change }, { selection, spans }) {
  const endpoint = change.endpoint ?? selection.endpoint;
  const details = isFunction ? urlOf("", { fn: name, line }).replace("?", "#") : "";
  return urlOf(endpoint ? "./" : "merged", { endpoint, ...spans[after > 0 ? 1 : 0] }) + details;
}

/** @param {Comparison} comparison @param {Choice | null} choice */
function comparisonParts({ outcome, noun, per, names, graph }, choice) {
  const { sides, total, verdict, changes, endpoints, notes } = outcome;
  const format = UNITS[outcome.unit];
  const tiles = [total.before, total.after].map((value, side) => {
    const what = choice && !choice.isTail ? formatSpan(choice.spans[side]) : sides[side].label;
    return tile(
      `${capitalised(names[side])}: ${noun}${per}`,
      format(value),
      sides[side].title,
      what !== names[side] && what,
    );
  });
  const differences = differencesCard(graph);

  const changeRows = changes.map((change) => {
    const { name, file, line, endpoint, through, isFunction } = change;
    const inGraph = isFunction && button({ class: "link" }, () => differences.reveal(name), "Graph");
    const cell = wideCell(
      nameLink(name, choice && urlOfChange(change, choice)),
      place({ path: file }, line ?? 0),
      inGraph,
    );
    const about = [
      through && `mostly in ${through}`,
      isFunction && endpoints.length > 1 && (endpoint ?? "all endpoints"),
    ].filter(Boolean);
    if (about.length > 0) cell.append(h("small", { title: about.join(" · ") }, about.join(" · ")));
    return [cell, ...changeCells(change, format)];
  });
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const endpointRows = endpoints
    .slice(0, MAX_ENDPOINT_ROWS)
    .map(({ name, requests, before, after, real }) => [
      wideCell(nameLink(name, choice && urlOf("compare", { ...query, endpoint: name }))),
      numberCell(requests.map(formatCount).join(" → "), "muted"),
      ...(before === null || after === null
        ? [h("td", { class: "number muted", colspan: 4 }, `only ${names[before === null ? 1 : 0]}`)]
        : changeCells({ before, after }, format, real)),
    ]);
  const titles = [...names.map(capitalised), " ", "Change"];
  const base = () => h("small", {}, capitalised(noun) + per);
  const none = outcome.hasEnoughRuns
    ? "No function has changed by more than the requests vary."
    : "There are too few runs to tell.";
  const left = endpoints.length - endpointRows.length;
  const words = [h("b", {}, prose(verdict)), ...notes.map((note) => h("small", {}, prose(note)))];
  return {
    top: h(
      "dl",
      { class: "tiles" },
      h("div", { class: "tile verdict" }, h("dt", {}, "Verdict"), h("dd", {}, words)),
      tiles,
    ),
    changes: card(
      "Changes",
      base(),
      changes.length > 0 ? dataTable(["Function, and its line", ...titles], changeRows) : notice(none),
    ),
    rest: [
      endpoints.length > 1 &&
        card(
          "Endpoints",
          base(),
          dataTable(["Endpoint", "Requests", ...titles], endpointRows),
          left > 0 && h("small", {}, `and ${formatCount(left)} that changed less`),
        ),
      differences.element,
    ],
  };
}

/** @param {CompareData} data @param {Server | null} server */
export function showComparison({ comparison, whyNone, choice }, server) {
  const parts = comparison && comparisonParts(comparison, choice);
  const subject = choice ? (choice.selection.endpoint ?? "All endpoints") : (comparison?.outcome.title ?? "");
  const title = `${subject}: ${choice?.isTail || comparison?.names[1] === "slow" ? "slow against usual" : "before and after"}`;
  const advice = server && choice?.traffic.last === 0 && adviceCard(server);
  const sides = choice && !advice ? sidesCard(choice) : undefined;
  const header = siteHeader(
    { page: "Compare", title, facts: [], server, warnings: comparison?.outcome.warnings },
    ...(sides?.tools ?? []),
  );
  if (choice) header.keep(choice.selection);
  const top = parts?.top || advice || h("section", { class: "card" }, notice(...prose(whyNone ?? "")));
  fill(
    document.body,
    header.element,
    h("main", {}, h("div", { class: "summary" }, top, parts?.changes, sides?.element, parts?.rest)),
  );
}
