// The overview's table of endpoints.

import { arrowThrough, button, fill, h } from "./dom.js";
import { formatBytes, formatCount, formatLongTime, formatMean, formatTime } from "./format.js";
import { searchFor } from "./search.js";
import { aimDetector, focusOnSlash } from "./site.js";
import { card, notice, numberCell, shareCell, wideCell } from "./widgets.js";

/** @import { Figures, Traffic } from "./traffic.js" */

const FIRST_ENDPOINTS = 15;
/** An optional column gives way on a narrow screen.
 * @type {{key: keyof Figures, title: string, format: (value: number) => string, style?: string}[]} */
const ENDPOINT_COLUMNS = [
  { key: "requests", title: "Requests", format: formatCount },
  { key: "total", title: "Total time", format: formatLongTime },
  { key: "cpu", title: "Total CPU", format: formatLongTime, style: "optional" },
  { key: "p50", title: "p50", format: formatTime },
  { key: "p95", title: "p95", format: formatTime },
  { key: "p99", title: "p99", format: formatTime },
  { key: "errors", title: "Errors", format: formatCount },
  { key: "queries", title: "Queries each", format: formatMean, style: "optional" },
  { key: "peakMemory", title: "Peak memory", format: formatBytes, style: "optional" },
];

/** @param {(name: string) => string | undefined} pageOf the URL of an endpoint's page, if it has one */
export function endpointsCard(pageOf) {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter  /",
    "aria-label": "Filter endpoints",
    spellcheck: "false",
  });
  const headings = ENDPOINT_COLUMNS.map(({ key, title, style = "" }) => {
    const attributes = { scope: "col", class: `number ${style}` };
    return h(
      "th",
      attributes,
      button({}, () => change(() => (order = key)), title),
    );
  });
  const titles = headings.toSpliced(2, 0, h("th", { scope: "col", class: "number" }, "Share"));
  const [body, none] = [h("tbody"), notice("No endpoint matches.")];
  const table = h("table", {}, h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "Endpoint"), titles)), body);
  const more = button({ class: "link" }, () => change(() => (limit = Infinity)));
  const element = card("Endpoints", filter, table, none, more);
  element.classList.add("endpoints");
  const isAiming = aimDetector(body);
  /** @type {keyof Figures} */
  let order = "total";
  let limit = FIRST_ENDPOINTS;
  /** @type {Traffic | undefined} */
  let shown;
  /** @type {Map<string, HTMLTableRowElement>} */
  let rows = new Map();

  /** @param {Figures} figures @param {number} whole */
  const cellsOf = (figures, whole) =>
    ENDPOINT_COLUMNS.flatMap(({ key, format, style = "" }) => {
      const value = figures[key];
      const cell = numberCell(
        value === null ? "" : format(value),
        key !== "errors" ? style : value ? "failed" : "muted",
      );
      return key === "total" ? [cell, shareCell(figures.total, whole)] : [cell];
    });

  /** While the reader aims at a row, new figures change no row's place. @param {Traffic} traffic @param {boolean} mustMove */
  function show(traffic, mustMove) {
    shown = traffic;
    if (mustMove || rows.size === 0 || !isAiming()) {
      const finds = searchFor(filter.value);
      const found = traffic.endpoints.filter(({ name }) => finds?.(name, null) ?? true);
      const listed = found.sort((a, b) => (b[order] ?? 0) - (a[order] ?? 0)).slice(0, limit);
      const rowOf = (/** @type {string} */ name) => {
        const href = pageOf(name);
        return h("tr", {}, wideCell(h(href ? "a" : "span", { class: "name", href, title: name }, name)));
      };
      rows = new Map(listed.map(({ name }) => [name, rowOf(name)]));
      fill(body, [...rows.values()]);
      headings.forEach((heading, at) => (heading.ariaSort = ENDPOINT_COLUMNS[at].key === order ? "descending" : null));
      fill(more, `Show all ${formatCount(found.length)}`);
      [more.hidden, none.hidden] = [found.length === listed.length, found.length > 0];
    }
    for (const endpoint of traffic.endpoints) {
      const row = rows.get(endpoint.name);
      while (row && row.cells.length > 1) row.deleteCell(-1);
      row?.append(...cellsOf(endpoint, traffic.all.total));
    }
  }

  /** @param {() => unknown} [setting] */
  function change(setting) {
    const [hadFocus, count] = [document.activeElement === more, rows.size];
    setting?.();
    if (shown) show(shown, true);
    if (hadFocus) body.rows[count]?.querySelector("a")?.focus();
  }

  filter.addEventListener("input", () => change());
  filter.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    body.querySelector("a")?.focus();
  });
  focusOnSlash(filter);
  arrowThrough(table, "a");
  return { element, show };
}
