// Single requests, as rows that lead to their reports.

import { h } from "./dom.js";
import { formatDate, formatTime } from "./format.js";
import { card, dataTable, numberCell, wideCell } from "./widgets.js";

/**
 * @typedef {object} SlowRequest
 * @property {string} key its profile's id
 * @property {number} started milliseconds since 1970
 * @property {string} request
 * @property {string} labels
 * @property {number} duration
 * @property {string} [status]
 * @property {boolean} [failed]
 */

/** @param {string} home @param {string[]} keys */
export function reportUrl(home, keys) {
  return `${home}report/${keys.map(encodeURIComponent).join("+")}`;
}

/**
 * @param {SlowRequest[]} slowest @param {string | null} home where prof serve is, if it sent this page
 * @param {(row: SlowRequest) => HTMLElement | undefined} [action] something more to do with a request
 */
export function slowestCard(slowest, home, action) {
  const rows = slowest.map((row) => {
    const { key, request, labels, started, status, failed, duration } = row;
    const name = h(
      home === null ? "span" : "a",
      { class: "name", href: home !== null && reportUrl(home, [key]), title: request },
      request,
    );
    const about = h("span", { class: "place", title: labels }, labels);
    const cell = wideCell(name, failed && h("span", { class: "failed" }, status), about, action?.(row));
    cell.append(h("small", {}, h("span", { class: "id" }, key), ` · ${formatDate(started)}`));
    return [cell, numberCell(formatTime(duration))];
  });
  const remark = home === null && h("small", {}, "Open one with ", h("code", {}, "prof report ID"));
  return card("Slowest requests", remark, dataTable(["Request and id", "Duration"], rows));
}
