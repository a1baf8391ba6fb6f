// The large figures at the top of the summary. Each label says what its figure is of.

import { h } from "./dom.js";
import { capitalised, counted, formatBytes, formatMean, formatShare, formatTime } from "./format.js";
import { swatch, tile } from "./widgets.js";

/** @import { App } from "./app.js" */

/** The values of a node's `activity`. */
const [RUNS, MAY_BLOCK, COMPILES, COLLECTS] = [0, 1, 2, 3];
const PART_COLOURS = new Map([
  ["computing", "accent"],
  ["waiting", "builtin"],
  ["compiling", "engine"],
  ["collecting", "p3"],
  ["short of CPU", "bad"],
]);

/** @param {number} share */
function meter(share) {
  return h("div", { class: "meter" }, h("i", { style: `width: ${100 * Math.min(1, share)}%` }));
}

/** How the selected range divides, from the sums of its times by activity. @param {App} app */
function splitOfRange(app) {
  const [wall, cpu] = ["wall", "cpu"].map((metric) => app.costsIn(metric).tally(4, app.profile.activity).self);
  const offCpu = (/** @type {number} */ activity) => Math.max(0, wall[activity] - cpu[activity]);
  return [
    { name: "computing", time: wall[RUNS] + wall[MAY_BLOCK] - offCpu(RUNS) - offCpu(MAY_BLOCK) },
    { name: "waiting", time: offCpu(MAY_BLOCK) },
    { name: "compiling", time: wall[COMPILES] },
    { name: "collecting", time: wall[COLLECTS] },
    { name: "short of CPU", time: offCpu(RUNS) },
  ];
}

/** @param {App} app */
function timeTile(app) {
  const { basis } = app.profile;
  const wall = app.costsIn("wall");
  const split = app.range ? splitOfRange(app) : app.profile.split;
  const sum = split.reduce((sum, { time }) => sum + time, 0);
  const parts = split.filter(({ time }) => time > 0 && time >= sum / 200);
  const colourOf = (/** @type {string} */ name) => PART_COLOURS.get(name) ?? "other";
  const bar = parts.map(({ name, time }) =>
    h("i", { style: `flex: ${time / sum}; --colour: var(--${colourOf(name)})` }),
  );
  const key = parts.map(({ name, time }) => h("span", {}, swatch(colourOf(name)), `${formatShare(time, sum)} ${name}`));
  const details = [h("div", { class: "meter" }, bar), h("small", { class: "parts" }, key)];
  const elapsed = app.range ? app.range.to - app.range.from : basis.elapsed / basis.count;
  if (basis.filtered) {
    return tile(`Filtered time${wall.base}, of ${formatTime(elapsed)}`, wall.format(wall.sum), ...details);
  }
  return tile(app.range ? "Selected time" : `Wall time${wall.base}`, formatTime(elapsed), ...details);
}

/** @param {App} app */
function memoryTile({ profile, range }) {
  const { peakMemory, memoryLimit, basis } = profile;
  const ofLimit = (/** @type {number} */ bytes) => [
    meter(memoryLimit > 0 ? bytes / memoryLimit : 0),
    memoryLimit > 0 ? `${formatShare(bytes, memoryLimit)} of ${formatBytes(memoryLimit)}` : "no limit",
  ];
  if (range) {
    const { memory } = range.timeline;
    const first = memory.findLastIndex(([time]) => time <= range.from);
    const seen = memory.slice(Math.max(first, 0)).flatMap(([time, bytes]) => (time <= range.to ? [bytes] : []));
    if (seen.length > 0)
      return tile("Most memory in the range", formatBytes(Math.max(...seen)), ...ofLimit(Math.max(...seen)));
  }
  if (peakMemory === 0) return undefined;
  const whole = range || basis.filtered ? `, whole ${basis.noun}` : "";
  const label = basis.count > 1 ? `Peak memory, largest ${basis.noun}` : `Peak memory${whole}`;
  return tile(label, formatBytes(peakMemory), ...ofLimit(peakMemory));
}

/**
 * What the program waited for: statements, hosts and the like. Exact times and counts stand in for sampled ones where
 * the profile has them. `whole` is the wall time of the requests that `times` is the sum of.
 * @param {App} app
 */
export function externalCalls(app) {
  const { functions, owners } = app.profile;
  const wall = app.costsIn("wall");
  const exact = (/** @type {string} */ metric) => (app.also(metric)?.sum ? app.also(metric) : undefined);
  const [times, counts] = [exact("waited") ?? wall, exact("waits") ?? app.also("calls")];
  const marked = Uint8Array.from(functions, ({ owner }) => Number(owners[owner].kind === "external"));
  const rows = [...functions.keys()]
    .filter((fn) => marked[fn])
    .map((fn) => ({ fn, time: times.functions.total[fn], calls: counts?.functions.self[fn] ?? 0 }))
    .filter(({ time, calls }) => time > 0 || calls > 0);
  return { rows, marked, times, counts, whole: (wall.sum / wall.count) * times.count };
}

/** @param {App} app */
function externalTile(app) {
  const { rows, marked, times, counts, whole } = externalCalls(app);
  if (rows.length === 0) return undefined;
  const spent = times.through(marked);
  const calls = counts ? counts.through(marked, counts.self) / counts.count : 0;
  const count = calls > 0 ? `, ${formatMean(calls)} ${calls === 1 ? "call" : "calls"}` : "";
  const detail = `${formatShare(Math.min(spent, whole), whole)} of the time${count}`;
  return tile(`Queries and HTTP${times.base}`, times.format(spent), meter(spent / (whole || 1)), detail);
}

/** The chosen metric, or else the one that the mode is for. @param {App} app */
function metricTile(app) {
  const modes = app.profile.metrics.some(({ name }) => name === "ops") ? ["ops"] : ["alloc", "calls"];
  const metric = [app.metric, ...modes].find((wish) => wish !== "wall" && wish !== "cpu" && app.offers(wish));
  if (!metric) return undefined;
  const costs = app.costsIn(metric);
  const spread = costs.isOfHeap
    ? "in the snapshot"
    : `in ${counted(costs.functions.self.filter(Boolean).length, "function")}`;
  const { count, noun } = app.profile.basis;
  const some = costs.count < count ? `, from ${counted(costs.count, noun)}` : "";
  return tile(capitalised(costs.noun) + costs.base, costs.format(costs.sum), spread + some);
}

/** @param {App} app @param {HTMLElement[]} first */
export function tiles(app, first) {
  return h(
    "dl",
    { class: "tiles" },
    first,
    app.offers("wall") && timeTile(app),
    memoryTile(app),
    externalTile(app),
    metricTile(app),
  );
}
