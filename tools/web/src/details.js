// The pane for one function: its figures, callers, callees and lines.

import { button, fill, h, whenChanged } from "./dom.js";
import { formatCount } from "./format.js";
import { functionLink } from "./names.js";
import { callersOf, causesOf, childrenOf, nodesOf } from "./relations.js";
import { linesPanel } from "./source.js";
import { dataTable, notice, numberCell, place, shareCell, swatch, wideCell } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Costs, Group } from "./costs.js" */

const MAX_RELATIVES = 50;
const MAX_CAUSES = 8;
/** The tables of a function with more stacks would hold up a zoom, so they follow once that is drawn. */
const MANY_NODES = 10_000;

/**
 * @param {App} app @param {string} title @param {(costs: Costs) => Group[]} find @param {number} whole
 * @param {(fn: number) => number} lineOf
 */
function relatives(app, title, find, whole, lineOf = () => 0) {
  const { costs } = app;
  const counts = costs.metric !== "calls" && app.also("calls");
  const calls = counts && new Map(find(counts).map(({ key, self }) => [key, self]));
  const groups = find(costs).filter(({ key, total }) => key >= 0 && (total > 0 || (calls && calls.get(key))));
  const rows = groups
    .slice(0, MAX_RELATIVES)
    .map(({ key, total }) => [
      wideCell(functionLink(app, key), lineOf(key) > 0 && place(app.profile.functions[key], lineOf(key))),
      calls && numberCell(calls.get(key) ? counts.format(calls.get(key) ?? 0) : ""),
      numberCell(costs.format(total)),
      shareCell(total, whole),
    ]);
  const left = groups.length - rows.length;
  const remark = rows.length === 0 ? notice("None") : left > 0 && notice(`and ${formatCount(left)} more`);
  return h("section", { "aria-label": title }, dataTable([title, calls && "Calls", "Total", "Share"], rows), remark);
}

/** The lines that answer for a function's cost, unless those are its own. @param {App} app @param {number} id @param {number[]} nodes */
function causes(app, id, nodes) {
  const { costs, profile } = app;
  if (nodes.every((node) => profile.blame[node] === node)) return undefined;
  const rows = causesOf(costs, nodes)
    .filter(({ total }) => total > 0)
    .slice(0, MAX_CAUSES)
    .map(({ fn, line, total }) => [
      wideCell(functionLink(app, fn, line), place(profile.functions[fn], line)),
      numberCell(costs.format(total)),
      shareCell(total, costs.functions.total[id]),
    ]);
  return h("section", { "aria-label": "Caused by" }, dataTable(["Caused by the line", "Total", "Share"], rows));
}

/** For each caller, the line from which most of the cost was called. @param {Costs} costs @param {number[]} nodes */
function callingLines(costs, nodes) {
  const { fn, line, parent, functions } = costs.profile;
  const count = functions.length;
  const inLines = nodes.filter((node) => line[parent[node]] > 0);
  const sites = costs.group(inLines, (node) => line[parent[node]] * count + fn[parent[node]]);
  return new Map(sites.reverse().map(({ key }) => [key % count, Math.floor(key / count)]));
}

/** @param {App} app @param {number} id */
function heading(app, id) {
  const { costs, owners } = app;
  const fn = app.profile.functions[id];
  const [self, total] = [costs.functions.self[id], costs.functions.total[id]];
  /** @type {(label: string, text: string, after?: string) => HTMLElement} */
  const figure = (label, text, after = "") => h("span", {}, `${label} `, h("b", {}, text), after);
  const counts = costs.metric === "calls" ? undefined : app.callCounts;
  const calls = counts?.functions.self[id];
  const showsOpcodes = app.state.opcodes !== "off";
  const toggleOpcodes = () => app.go({ opcodes: showsOpcodes ? "off" : "" });
  /** @type {(label: string, inverted: string) => HTMLElement} */
  const graph = (label, inverted) =>
    button(
      { class: "link" },
      () => app.go({ view: "flame", focus: fn.name, inverted, zoom: "", invertedZoom: "" }),
      label,
    );
  return h(
    "header",
    {},
    h("h2", {}, swatch(owners.colourOf(id)), fn.name),
    button({ class: "close", "aria-label": "Close the details", title: "Close (Esc)" }, () => app.go({ fn: "" }), "×"),
    h(
      "p",
      {},
      figure("Self", costs.format(self), ` ${costs.share(self)}`),
      figure("Total", costs.formatTotal(total), ` ${costs.share(total)}`),
      calls ? figure("Calls", counts.format(calls)) : undefined,
      costs.base && h("span", {}, costs.base.trim()),
      h("span", {}, owners.nameOf(id)),
      fn.path !== null && h("span", { class: "path" }, fn.line > 0 ? `${fn.path}:${fn.line}` : fn.path),
      app.profile.oplines.length > 0 &&
        fn.path !== null &&
        button({ class: "link" }, toggleOpcodes, showsOpcodes ? "Hide opcodes" : "Show opcodes"),
      graph("Graph of callers", "1"),
      graph("Graph of callees", ""),
    ),
  );
}

/** @param {HTMLElement} columns @param {App} app @param {number} id @param {number[]} nodes the function's */
function fillColumns(columns, app, id, nodes) {
  const { costs, profile } = app;
  const [fn, total, lines] = [profile.functions[id], costs.functions.total[id], callingLines(costs, nodes)];
  const children = childrenOf(profile, id);
  const lineOf = (/** @type {number} */ caller) => lines.get(caller) ?? 0;
  const callers = relatives(app, "Called by", (of) => callersOf(of, nodes), total, lineOf);
  const callees = relatives(app, "Calls to", (of) => of.group(children, (child) => profile.fn[child]), total);
  const source = fn.path !== null && h("section", { "aria-label": "Lines", tabindex: 0 }, linesPanel(app, id, nodes));
  fill(columns, h("div", {}, causes(app, id, nodes), callers, callees), source);
  const hottest = columns.querySelector(".hottest");
  if (source && hottest instanceof HTMLElement) source.scrollTop = hottest.offsetTop - source.clientHeight / 2;
}

/** @param {App} app @returns {Widget} */
export function detailsPane(app) {
  const element = h("aside", { class: "details", "aria-label": "Function details", tabindex: -1 });
  const gate = whenChanged();
  /** Gets the focus back when the pane closes. @type {Element | null} */
  let opener = null;
  app.onOpen = (from) => {
    if (from?.isConnected && from !== document.body && !element.contains(from)) opener = from;
    element.focus();
  };

  /** @param {number} id */
  function rebuild(id) {
    const hadFocus = element.contains(document.activeElement);
    element.hidden = id < 0;
    if (id < 0) {
      if (hadFocus && opener instanceof HTMLElement) opener.focus();
      opener = null;
      return fill(element);
    }
    const [nodes, columns] = [nodesOf(app.profile, id), h("div", { class: "columns" })];
    fill(element, heading(app, id), columns);
    if (hadFocus) element.focus();
    const complete = () => columns.isConnected && fillColumns(columns, app, id, nodes);
    if (nodes.length < MANY_NODES) complete();
    else requestAnimationFrame(() => setTimeout(complete, 50));
  }

  function render() {
    const id = app.idOf(app.state.fn);
    gate([id, app.costs, app.state.line, app.state.opcodes], () => rebuild(id));
  }
  return { element, render };
}
