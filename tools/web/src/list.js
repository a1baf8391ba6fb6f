// The list of profiles, which follows the directory. Its filter, order and ticks live in the URL.

import { arrowThrough, button, fill, h } from "./dom.js";
import { counted, formatBytes, formatCount, formatDate, formatShare, formatTime } from "./format.js";
import { reportUrl } from "./requests.js";
import { adviceCard, aimDetector, focusOnSlash, follow, siteHeader } from "./site.js";
import { selectedTime, timeInUrl, urlOf } from "./traffic.js";
import { notice, numberCell, wideCell } from "./widgets.js";

/** @import { SlowRequest } from "./requests.js" */
/** @import { Server } from "./site.js" */
/**
 * @typedef {SlowRequest & {mode: string, cpu: number, peakMemory: number}} Row
 *
 * @typedef {object} Listing
 * @property {number} total
 * @property {number} matching of those that had arrived by `upto`
 * @property {number} newer how many match that arrived later
 * @property {number} upto
 * @property {Row[]} rows
 */

const LIST_TITLES = ["", "Started", "Request", "Mode", "Status", "Peak memory", "CPU", "Duration"];

/** The cells after a row's link, which change while its request runs. @param {Row} row */
function figureCells({ mode, status, failed, duration, cpu, peakMemory }) {
  return [
    h("td", { class: "muted optional" }, mode),
    h("td", { class: failed && "failed" }, status),
    numberCell(formatBytes(peakMemory), "optional"),
    numberCell(formatShare(Math.min(cpu, duration), duration), "muted optional"),
    h("td", { class: "share long" }, h("span", {}, formatTime(duration))),
  ];
}

/** @param {Listing} firstListing @param {Server} server */
export function showList(firstListing, server) {
  const query = new URLSearchParams(location.search);
  const time = timeInUrl();
  // Left to itself, a browser would put the last visit's values back into the controls, and ticks into other rows.
  const fresh = { autocomplete: "off" };
  const placeholder = "Filter by URL, id, label, mode or status  /";
  const filter = h("input", {
    type: "search",
    placeholder,
    "aria-label": "Filter",
    value: query.get("filter") ?? "",
    ...fresh,
  });
  const orders = [h("option", { value: "" }, "Newest first"), h("option", { value: "slowest" }, "Slowest first")];
  const order = h("select", { "aria-label": "Order", ...fresh }, orders);
  order.value = query.get("order") === "slowest" ? "slowest" : "";
  const ticked = new Set(query.getAll("tick"));
  const [tally, merge, body, remark] = [
    h("output", { class: "muted" }),
    h("a", { class: "action" }),
    h("tbody"),
    notice(),
  ];
  const showNewer = button({ class: "link" }, () => reload());
  const untick = button({ class: "link" }, () => setTicks([...ticked], false), "Clear ticks");
  const advice = adviceCard(server);
  const isAiming = aimDetector(body);
  /** @type {Map<string, {element: HTMLTableRowElement, tick: HTMLInputElement, content: string}>} */
  let rows = new Map();
  let shown = firstListing;
  /** Whether the next answer is to be shown whole, although the reader may be aiming. */
  let isReloading = false;

  const fields = () => ({ ...time, filter: filter.value, order: order.value });
  const isHeld = () => !isReloading && shown.matching > 0 && (ticked.size > 0 || isAiming() || scroller.scrollTop > 0);
  const question = () => urlOf("profiles.json", { ...fields(), upto: isHeld() ? shown.upto : null });

  /** @param {string[]} keys @param {boolean} isTicked */
  function setTicks(keys, isTicked) {
    for (const key of keys) ticked[isTicked ? "add" : "delete"](key);
    for (const [key, { tick }] of rows) tick.checked = ticked.has(key);
    // With `upto`, Back finds the ticked rows however many have arrived since.
    const url = new URL(urlOf("profiles", { ...fields(), upto: ticked.size > 0 ? shown.upto : null }), location.href);
    for (const key of ticked) url.searchParams.append("tick", key);
    if (url.href !== location.href) history.replaceState(null, "", url);
    untick.hidden = ticked.size === 0;
    merge.hidden = ticked.size === 0 && shown.matching < 2;
    merge.href =
      ticked.size > 0
        ? reportUrl("", [...ticked])
        : urlOf("merged", { ...time, filter: filter.value, upto: shown.upto });
    fill(merge, ticked.size > 0 ? `Merge ${ticked.size} ticked` : `Merge all ${formatCount(shown.matching)}`);
  }

  /** @param {Row} row @param {boolean} isNew */
  function rowOf({ key, started, request, labels }, isNew) {
    const tick = h("input", { type: "checkbox", "aria-label": "Merge this one", ...fresh });
    tick.addEventListener("change", () => setTicks([key], tick.checked));
    const link = h("a", { class: "name", href: reportUrl("", [key]), title: `${request}\n${key}` }, request || key);
    const name = wideCell(link, h("span", { class: "place", title: labels }, labels));
    const element = h(
      "tr",
      { class: isNew && "fresh" },
      h("td", {}, tick),
      h("td", { class: "muted" }, formatDate(started)),
      name,
    );
    return { element, tick, content: "" };
  }

  /** While the list is held, no row comes, goes or moves: one that was deleted is only struck out. @param {Listing} listing */
  function show(listing, mayMove = !isHeld()) {
    const current = new Map(listing.rows.map((row) => [row.key, row]));
    if (mayMove) {
      const isLive = !isReloading && rows.size > 0;
      rows = new Map(listing.rows.map((row) => [row.key, rows.get(row.key) ?? rowOf(row, isLive)]));
      const elements = [...rows.values()].map(({ element }) => element);
      if (elements.length !== body.rows.length || elements.some((row, at) => row !== body.rows[at]))
        fill(body, elements);
    }
    [shown, isReloading] = [listing, false];
    const longest = Math.max(1, ...listing.rows.map(({ duration }) => duration));
    for (const [key, known] of rows) {
      const [row, { element, tick }] = [current.get(key), known];
      element.classList.toggle("gone", (tick.disabled = !row));
      element.style.setProperty("--share", `${(row?.duration ?? 0) / longest}`);
      if (!row || known.content === JSON.stringify(row)) continue;
      known.content = JSON.stringify(row);
      while (element.cells.length > 3) element.deleteCell(-1);
      element.append(...figureCells(row));
    }
    setTicks(
      [...ticked].filter((key) => !current.has(key)),
      false,
    );

    const { total, matching, newer } = listing;
    fill(tally, (matching < total ? `${formatCount(matching)} of ` : "") + counted(total, "profile"));
    fill(showNewer, `Show ${formatCount(newer)} new`);
    const left = matching - listing.rows.length;
    fill(
      remark,
      total > 0 && matching === 0
        ? "No profile matches."
        : left > 0 && `${formatCount(left)} more are left out. Filter to find them.`,
    );
    [showNewer.hidden, advice.hidden, table.hidden] = [newer === 0, total > 0, rows.size === 0];
  }

  function reload() {
    isReloading = true;
    scroller.scrollTop = 0;
    setTicks([], false);
    update();
  }

  const styleOf = (/** @type {number} */ at) => `${at > 4 ? "number" : ""} ${[3, 5, 6].includes(at) ? "optional" : ""}`;
  const titles = LIST_TITLES.map((title, at) => h("th", { class: styleOf(at) }, title));
  const table = h("table", {}, h("thead", {}, h("tr", {}, titles)), body);
  const scroller = h("div", { class: "scroller" }, table, advice, remark);
  const span = selectedTime(time);
  const header = siteHeader(
    { page: "Profiles", title: "Profiles", facts: [], server },
    span ? h("a", { class: "chip", href: "profiles" }, span) : null,
  );
  header.keep(time);
  const toolbar = h(
    "div",
    { class: "toolbar" },
    filter,
    order,
    tally,
    showNewer,
    h("span", { class: "tools" }, untick, merge),
  );
  fill(document.body, header.element, h("main", { class: "list" }, toolbar, scroller));
  const update = follow(question, (/** @type {Listing} */ listing) => show(listing), header.offline);
  arrowThrough(table, "a");
  focusOnSlash(filter);
  for (const control of [filter, order]) control.addEventListener("input", reload);
  show(firstListing, true);
}
