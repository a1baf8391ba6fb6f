// Numbers and names as people read them.

/** @typedef {"wall" | "cpu" | "calls" | "ops" | "alloc" | "allocs" | "live" | "peak" | "compiled" | "retained" | "values"} Metric */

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

/** @param {number} bytes */
export function formatBytes(bytes) {
  return scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} count */
export function formatCount(count) {
  return grouped.format(count);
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

/** @type {Record<Metric, {label: string, noun: string, format: (value: number) => string}>} */
export const METRICS = {
  wall: { label: "Wall time", noun: "time", format: formatTime },
  cpu: { label: "CPU time", noun: "CPU time", format: formatTime },
  calls: { label: "Calls", noun: "calls", format: formatCount },
  ops: { label: "Opcodes run", noun: "opcodes run", format: formatCount },
  alloc: { label: "Bytes allocated", noun: "bytes allocated", format: formatBytes },
  allocs: { label: "Allocations", noun: "allocations", format: formatCount },
  live: { label: "Live memory", noun: "live memory", format: formatBytes },
  peak: { label: "Memory at the peak", noun: "memory at the peak", format: formatBytes },
  compiled: { label: "Compiled code", noun: "compiled code", format: formatBytes },
  retained: { label: "Retained memory", noun: "retained memory", format: formatBytes },
  values: { label: "Values held", noun: "values", format: formatCount },
};

/** The last part of a path. @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
