// The table of all functions.

import { arrowThrough, button, fill, h, whenChanged } from "./dom.js";
import { capitalised, counted } from "./format.js";
import { functionLink } from "./names.js";
import { notice, numberCell, place, shareCell, wideCell } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/**
 * @typedef {object} Column
 * @property {string} id
 * @property {string} title
 * @property {(fn: number) => number | string} value numbers sort downwards at first, and text upwards
 * @property {(fn: number) => HTMLElement[]} cells
 */

/** Rows are added this many at a time, as the reader scrolls. */
const PAGE_ROWS = 100;

/** @param {App} app @returns {Column[]} */
function columnsOf(app) {
  const { costs, profile, owners } = app;
  const { functions } = profile;
  /** @type {(id: "self" | "total", title: string) => Column} */
  const cost = (id, title) => {
    const values = costs.functions[id];
    return {
      id,
      title,
      value: (fn) => values[fn],
      cells: (fn) => [
        numberCell(id === "total" ? costs.formatTotal(values[fn]) : costs.format(values[fn])),
        shareCell(values[fn], costs.sum),
      ],
    };
  };
  /** @type {Column[]} */
  const columns = [
    {
      id: "name",
      title: "Function",
      value: (fn) => functions[fn].name.toLowerCase(),
      cells: (fn) => [wideCell(functionLink(app, fn), place(functions[fn], functions[fn].line))],
    },
    {
      id: "package",
      title: "Package",
      value: (fn) => owners.nameOf(fn).toLowerCase(),
      cells: (fn) => [h("td", { class: "muted package" }, owners.nameOf(fn))],
    },
    cost("self", "Self"),
    cost("total", "Total"),
  ];
  const counts = costs.metric !== "calls" && app.also("calls");
  if (!counts) return columns;
  const calls = counts.functions.self;
  const perCall = (/** @type {number} */ fn) =>
    calls[fn] > 0 ? costs.functions.total[fn] / costs.count / (calls[fn] / counts.count) : 0;
  return [
    ...columns,
    {
      id: "calls",
      title: "Calls",
      value: (fn) => calls[fn],
      cells: (fn) => [numberCell(calls[fn] > 0 ? counts.format(calls[fn]) : "")],
    },
    {
      id: "each",
      title: "Per call",
      value: perCall,
      cells: (fn) => [numberCell(calls[fn] > 0 ? costs.formatEach(perCall(fn)) : "")],
    },
  ];
}

/** @param {App} app @param {Column} column @param {boolean} isRising */
function sortedFunctions(app, column, isRising) {
  const { costs, matches, owners, state } = app;
  const calls = app.callCounts?.functions.self;
  const isListed = (/** @type {number} */ fn) =>
    (costs.functions.total[fn] > 0 || calls?.[fn]) &&
    (!matches || matches[fn]) &&
    (!state.package || owners.nameOf(fn) === state.package);
  const keyed = [...app.profile.functions.keys()].filter(isListed).map((fn) => ({ fn, key: column.value(fn) }));
  const sign = isRising ? 1 : -1;
  return keyed.sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : 0)).map(({ fn }) => fn);
}

/** @param {App} app @returns {Widget} */
export function functionsView(app) {
  const [head, body, count, empty] = [h("tr"), h("tbody"), h("span", { class: "muted" }), notice()];
  const table = h("table", {}, h("thead", {}, head), body);
  const anyPackage = button({ class: "chip" }, () => app.go({ package: "" }));
  const scroller = h("div", { class: "scroller" }, table, empty);
  const element = h("div", { class: "functions" }, h("div", { class: "toolbar" }, anyPackage, count), scroller);
  arrowThrough(table, "button");
  /** @type {number[]} */
  let listed = [];
  /** @type {Column[]} */
  let columns = [];

  function markSelected() {
    const selected = app.idOf(app.state.fn);
    [...body.rows].forEach((row, index) => row.classList.toggle("selected", listed[index] === selected));
  }

  function addRows() {
    const more = listed.slice(body.rows.length, body.rows.length + PAGE_ROWS);
    body.append(
      ...more.map((fn) =>
        h(
          "tr",
          {},
          columns.flatMap((column) => column.cells(fn)),
        ),
      ),
    );
    markSelected();
  }

  function rebuild() {
    const { sort, package: owner } = app.state;
    columns = columnsOf(app);
    const sorted = columns.find(({ id }) => id === sort.replace(/^-/, "")) ?? columns[2];
    const isText = (/** @type {Column} */ { id }) => id === "name" || id === "package";
    const isRising = isText(sorted) !== sort.startsWith("-");
    const hadFocus = head.contains(document.activeElement);
    const headings = columns.map((column) => {
      const order = column === sorted && (isRising ? "ascending" : "descending");
      const span = column.id === "self" || column.id === "total" ? 2 : 1;
      const toggle = () => app.go({ sort: sort === column.id ? `-${column.id}` : column.id });
      const attributes = {
        scope: "col",
        colspan: span,
        "aria-sort": order,
        class: isText(column) ? column.id : "number",
      };
      return h("th", attributes, button({}, toggle, column.title));
    });
    fill(head, headings);
    if (hadFocus) headings[columns.indexOf(sorted)].querySelector("button")?.focus();
    listed = sortedFunctions(app, sorted, isRising);
    fill(anyPackage, owner);
    anyPackage.hidden = !owner;
    fill(count, `${counted(listed.length, "function")}. ${capitalised(app.costs.noun)}${app.costs.base}.`);
    fill(empty, app.whyEmpty ?? (owner ? `No function of ${owner} matches.` : "No function matches."));
    empty.hidden = listed.length > 0;
    fill(body);
    scroller.scrollTop = 0;
    addRows();
  }

  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) addRows();
  });
  const gate = whenChanged();
  function render() {
    gate([app.costs, app.matches, app.state.sort, app.state.package], rebuild);
    markSelected();
  }
  return { element, render };
}
