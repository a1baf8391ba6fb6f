// Starts the page of `prof serve`: the list of profiles, which follows the directory.

import { arrowThrough, embeddedText, fill, h } from "./dom.js";
import { counted, formatBytes, formatCount, formatDate, formatShare, formatTime } from "./format.js";

/**
 * @typedef {object} Row
 * @property {string} key what stands for the profile in a URL
 * @property {number} started milliseconds since 1970
 * @property {string} request
 * @property {string} labels
 * @property {string} mode
 * @property {string} status
 * @property {boolean} failed
 * @property {number} duration
 * @property {number} cpu
 * @property {number} peakMemory
 *
 * @typedef {{places: string, total: number, matching: number, rows: Row[]}} Listing
 */

const POLL_MS = 1000;

/** @type {Listing} */
const firstListing = JSON.parse(embeddedText());
const query = new URLSearchParams(location.search);
const filter = h("input", {
  type: "search",
  placeholder: "Filter by request, label, mode or status  /",
  "aria-label": "Filter",
  value: query.get("filter") ?? "",
});
const order = h(
  "select",
  { "aria-label": "Order" },
  h("option", { value: "" }, "Newest first"),
  h("option", { value: "slowest" }, "Slowest first"),
);
order.value = query.get("order") === "slowest" ? "slowest" : "";
const [places, tally, merge] = [h("li"), h("output", { class: "muted" }), h("a", { class: "action" })];
const [rows, remark] = [h("tbody"), h("p", { class: "notice" })];
const offline = h(
  "ul",
  { class: "warnings", hidden: true },
  h("li", {}, "prof serve does not answer, so this list may be out of date."),
);
/** Rows are kept while they stay the same, so that focus and ticks survive an update. @type {Map<string, HTMLTableRowElement>} */
let known = new Map();
/** @type {Set<string>} */
const ticked = new Set();
let matching = 0;

function queryText() {
  return `${new URLSearchParams(
    [
      ["filter", filter.value],
      ["order", order.value],
    ].filter(([, value]) => value),
  )}`;
}

function showMergeLink() {
  merge.hidden = ticked.size === 0 && matching < 2;
  merge.href = ticked.size > 0 ? `report/${[...ticked].map(encodeURIComponent).join("+")}` : `merged?${queryText()}`;
  fill(merge, ticked.size > 0 ? `Merge ${ticked.size} ticked` : `Merge all ${formatCount(matching)}`);
}

/** @param {Row} row */
function rowOf({ key, started, request, labels, mode, status, failed, duration, cpu, peakMemory }) {
  const tick = h("input", { type: "checkbox", "aria-label": "Merge this one", checked: ticked.has(key) });
  tick.addEventListener("change", () => {
    if (tick.checked) ticked.add(key);
    else ticked.delete(key);
    showMergeLink();
  });
  const link = h("a", { href: `report/${encodeURIComponent(key)}`, title: request }, request || key);
  return h(
    "tr",
    { class: known.size > 0 && status !== "running" && "fresh" },
    h("td", {}, tick),
    h("td", { class: "muted" }, formatDate(started)),
    h("td", { class: "wide" }, h("div", {}, link, h("span", { class: "place", title: labels }, labels))),
    h("td", { class: "muted" }, mode),
    h("td", { class: failed && "failed" }, status),
    h("td", { class: "number" }, formatBytes(peakMemory)),
    h("td", { class: "number muted" }, formatShare(Math.min(cpu, duration), duration)),
    h("td", { class: "share long" }, h("span", {}, formatTime(duration))),
  );
}

/** @param {Listing} listing */
function showListing(listing) {
  const longest = Math.max(1, ...listing.rows.map(({ duration }) => duration));
  const current = new Map();
  for (const row of listing.rows) {
    const content = JSON.stringify(row);
    const element = known.get(content) ?? rowOf(row);
    element.style.setProperty("--share", `${row.duration / longest}`);
    current.set(content, element);
  }
  for (const [content, element] of known) if (!current.has(content)) element.remove();
  [...current.values()].forEach((element, index) => {
    if (rows.rows[index] !== element) rows.insertBefore(element, rows.rows[index] ?? null);
  });
  [known, matching] = [current, listing.matching];

  fill(places, listing.places);
  fill(tally, (matching < listing.total ? `${formatCount(matching)} of ` : "") + counted(listing.total, "profile"));
  const left = matching - listing.rows.length;
  const none =
    listing.total > 0
      ? "No profile matches."
      : "No profiles yet. They appear here as they are recorded, as by: prof run -- php script.php";
  fill(remark, matching === 0 ? none : left > 0 && `${formatCount(left)} more are left out. Filter to find them.`);
  showMergeLink();
}

async function update() {
  const asked = queryText();
  try {
    const listing = await (await fetch(`profiles.json?${asked}`)).json();
    if (asked === queryText()) showListing(listing);
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

async function poll() {
  if (!document.hidden) await update();
  setTimeout(poll, POLL_MS);
}

const titles = ["", "Started", "Request", "Mode", "Status", "Peak memory", "CPU", "Duration"];
const table = h(
  "table",
  {},
  h(
    "thead",
    {},
    h(
      "tr",
      {},
      titles.map((title, index) => h("th", { class: index > 4 && "number" }, title)),
    ),
  ),
  rows,
);
const identity = h(
  "div",
  { class: "identity" },
  h("span", { class: "brand" }, "prof"),
  h("h1", {}, "Profiles"),
  h("ul", { class: "facts" }, places),
);
fill(
  document.body,
  h("header", { class: "top" }, identity, h("div", { class: "bar list" }, filter, order, tally, merge), offline),
  h("main", { class: "scroller" }, table, remark),
);
document.title = "Profiles · prof";
arrowThrough(table, "a");
for (const control of [filter, order]) {
  control.addEventListener("input", () => {
    history.replaceState(null, "", `?${queryText()}`);
    update();
  });
}
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === filter) return;
  event.preventDefault();
  filter.select();
});
showListing(firstListing);
setTimeout(poll, POLL_MS);
