// Numbers and names as people read them.

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
  const digits = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(digits)} ${units[unit]}`;
}

/** @param {number} ns */
export function formatTime(ns) {
  return ns === 0 ? "0" : scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
}

/** The time of many requests together, which may be hours. @param {number} ns */
export function formatLongTime(ns) {
  return ns < 600e9 ? formatTime(ns) : scaled(ns / 1e9, 60, ["s", "min", "h"]);
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  return scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} count */
export function formatCount(count) {
  return grouped.format(count);
}

/** A count that may be a mean, so that 0.3 does not become 0. @param {number} count */
export function formatMean(count) {
  return count >= 99.95 ? formatCount(count) : `${Number(count.toPrecision(count < 1 ? 2 : 3))}`;
}

/** @param {number} count @param {string} one @param {string} many */
export function counted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** @param {number} part @param {number} whole */
export function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return `${percent.toFixed(percent === 0 || percent >= 9.95 ? 0 : 1)}%`;
}

/** @param {number} ms since 1970 */
export function formatDate(ms) {
  return new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** @typedef {"nanoseconds" | "bytes" | "count"} Unit */
/** @type {Record<Unit, (value: number) => string>} */
export const UNITS = { nanoseconds: formatTime, bytes: formatBytes, count: formatMean };

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The last part of a path. @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
