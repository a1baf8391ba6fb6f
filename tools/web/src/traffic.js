// The overview's data, as tools/src/traffic sums it, and the URLs of the pages that show it. Moments are in
// milliseconds since 1970, and durations in nanoseconds.

import { h } from "./dom.js";
import { counted, formatCount, formatMean, formatShare, formatTime } from "./format.js";
import { tile } from "./widgets.js";

/** @import { SlowRequest } from "./requests.js" */
/**
 * @typedef {object} Figures
 * @property {number} requests
 * @property {number} total
 * @property {number} cpu
 * @property {number} p50
 * @property {number} p95
 * @property {number} p99
 * @property {number} errors
 * @property {number | null} queries per request
 * @property {number} peakMemory
 *
 * @typedef {{from: number, to: number}} Span
 * @typedef {{from?: number | null, to?: number | null, endpoint?: string | null}} Selection
 *
 * @typedef {object} Traffic
 * @property {Selection} selection
 * @property {number} first the moment of the first request, selected or not
 * @property {number} last
 * @property {number} step the length of a bucket, in milliseconds
 * @property {(Figures & {start: number})[]} buckets
 * @property {{at: number, name: string}[]} releases
 * @property {Figures} all
 * @property {(Figures & {name: string})[]} endpoints costliest first
 * @property {{from: number, to: number, requests: number}[]} histogram
 * @property {SlowRequest[]} slowest
 */

/** @param {string} page @param {Record<string, string | number | null | undefined>} fields those without a value are left out */
export function urlOf(page, fields) {
  const given = Object.entries(fields).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, `${value}`]));
  return given.length > 0 ? `${page}?${query}` : page;
}

/** The time that this page's URL selects. A field that is no moment counts as missing. @returns {Selection} */
export function timeInUrl() {
  const query = new URLSearchParams(location.search);
  const [from, to] = ["from", "to"].map((name) => new Date(Number(query.get(name))).getTime() || null);
  return { from, to };
}

/** The time that the buckets cover. @param {Traffic} traffic @returns {Span} */
export function spanOf({ buckets, step }) {
  const from = buckets[0]?.start ?? 0;
  return { from, to: from + Math.max(1, buckets.length) * step };
}

/** @param {Span} span */
export function formatSpan({ from, to }) {
  const second = from % 60_000 || to % 60_000 ? "2-digit" : undefined;
  const format = new Intl.DateTimeFormat(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
    second,
  });
  return format.formatRange(from, Math.max(from, to));
}

/** The selected time in words, if one is selected. @param {Selection} selection */
export function selectedTime({ from, to }) {
  if (from && to) return formatSpan({ from, to });
  const edge = from ?? to;
  return edge ? `${from ? "Since" : "Until"} ${formatSpan({ from: edge, to: edge })}` : undefined;
}

/** Links to the comparisons that suit a selection. @param {Selection} selection */
export function comparisonLinks(selection) {
  const label = selection.from ? "Compare with the time before" : "Compare two times";
  return [
    h("a", { class: "link", href: urlOf("compare", selection) }, label),
    h("a", { class: "link", href: urlOf("compare", { ...selection, tail: 1 }) }, "Slow against usual"),
  ];
}

/** @param {Traffic} traffic */
export function requestsTile(traffic) {
  const { requests, errors } = traffic.all;
  const { from, to } = spanOf(traffic);
  const perSecond = requests / ((to - from) / 1000);
  const [rate, unit] =
    perSecond >= 1
      ? [perSecond, "a second"]
      : perSecond * 60 >= 1
        ? [perSecond * 60, "a minute"]
        : [perSecond * 3600, "an hour"];
  const failed = errors > 0 ? `${counted(errors, "error")}, ${formatShare(errors, requests)}` : "no errors";
  const pace = requests > 1 && `${formatMean(rate)} ${unit}`;
  return tile("Requests", formatCount(requests), pace, h("small", { class: errors > 0 && "failed" }, failed));
}

/** @param {Traffic} traffic @param {"p50" | "p95" | "p99"} percentile */
export function percentileTile({ all }, percentile) {
  const oneIn = { p50: 2, p95: 20, p99: 100 }[percentile];
  const meaning =
    all.requests < oneIn ? "Too few requests to tell" : oneIn === 2 ? "Half are slower" : `1 in ${oneIn} is slower`;
  return tile(percentile === "p50" ? "Median (p50)" : percentile, formatTime(all[percentile]), meaning);
}
