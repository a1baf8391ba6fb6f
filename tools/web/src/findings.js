// The top of the summary: a few figures, and sentences that say where the cost went.

import { greatest } from "./costs.js";
import { h } from "./dom.js";
import { METRICS, counted, formatBytes, formatCount, formatShare, formatTime } from "./format.js";
import { hotSpots } from "./relations.js";
import { functionLink, place } from "./widgets.js";

/** @import { App } from "./app.js" */
/** @import { Child } from "./dom.js" */
/** @import { Metric } from "./format.js" */

/** Below this share, a cost is not worth a sentence. */
const NOTABLE = 0.15;

/** Wall and CPU time: of the range, or else by the runs' own clocks. @param {App} app */
function timesOf(app) {
  const { range, profile } = app;
  if (!range) return { wall: profile.duration, cpu: profile.cpu, per: profile.runs };
  return { wall: range.to - range.from, cpu: app.costsIn("cpu").sum, per: 1 };
}

/** @param {string} label @param {string} value @param {string} detail @param {number} [share] */
function tile(label, value, detail, share) {
  const meter = share !== undefined && h("div", { class: "meter", style: `--share: ${Math.min(1, share)}` });
  return h("div", { class: "tile" }, h("dt", {}, label), h("dd", {}, h("b", {}, value), meter, h("small", {}, detail)));
}

/** The statements and hosts that cost anything. @param {App} app */
export function externalCalls(app) {
  const [wall, calls] = [app.costsIn("wall").functions.total, app.also("calls")?.functions.self];
  const isExternal = (/** @type {number} */ fn) => ["query", "http"].includes(app.profile.functions[fn].kind);
  return [...app.profile.functions.keys()]
    .filter(isExternal)
    .map((fn) => ({ fn, time: wall[fn], calls: calls?.[fn] }))
    .filter(({ time, calls }) => time > 0 || calls);
}

/** @param {App} app */
export function tiles(app) {
  const { profile, costs } = app;
  const { wall, cpu, per } = timesOf(app);
  const waiting = Math.max(0, wall - cpu);
  const split = `${formatShare(Math.min(cpu, wall), wall)} CPU, ${formatShare(waiting, wall)} waiting`;
  const label = app.range ? "Selected time" : per > 1 ? "Mean time per run" : "Wall time";
  const time = tile(label, formatTime(wall / per), split, cpu / (wall || 1));

  const { peakMemory, memoryLimit, gcRuns } = profile;
  const limit = memoryLimit > 0 ? `${formatShare(peakMemory, memoryLimit)} of ${formatBytes(memoryLimit)}` : "no limit";
  const memoryDetail = limit + (gcRuns > 0 ? `, ${counted(gcRuns, "GC run")}` : "");
  const memory = tile("Peak memory", formatBytes(peakMemory), memoryDetail, memoryLimit ? peakMemory / memoryLimit : 0);

  const external = externalCalls(app);
  const spent = external.reduce((sum, { time }) => sum + time, 0);
  const calls = external.reduce((sum, { calls }) => sum + (calls ?? 0), 0);
  const sampled = app.costsIn("wall").sum;
  const detail =
    calls > 0 ? `${counted(calls, "call")}, ${external.length} distinct` : `${formatShare(spent, sampled)} of the time`;
  const each = per > 1 ? " per run" : "";
  const queries =
    external.length > 0 && tile(`Queries and HTTP${each}`, formatTime(spent / per), detail, spent / (sampled || 1));

  const wishes = /** @type {Metric[]} */ ([costs.metric, "calls", "ops", "alloc"]);
  const metric = wishes.find((wish) => wish !== "wall" && wish !== "cpu" && app.offers(wish));
  const other = metric && app.costsIn(metric);
  const spread = other && counted(other.functions.self.filter(Boolean).length, "function");
  const count = other && tile(METRICS[other.metric].label + each, other.format(other.sum / per), `in ${spread}`);
  return h("dl", { class: "tiles" }, time, memory, queries, count);
}

/** `name (Repo.php:41)`, or for a built-in `name, called by caller (Repo.php:41)`.
 * @param {App} app @param {number} fn @param {{fn: number, line: number}} spot */
function blame(app, fn, spot) {
  const owner = app.profile.functions[spot.fn];
  const where = place(owner, spot.line || owner.line);
  const caller = spot.fn === fn ? [] : [" from ", functionLink(app, spot.fn)];
  return [functionLink(app, fn), ...caller, where && " at ", where];
}

/** @param {App} app @returns {Child[] | undefined} */
function waitingFinding(app) {
  const [wall, cpu] = [app.costsIn("wall"), app.also("cpu")];
  if (!cpu || app.metric !== "wall" || wall.sum - cpu.sum < NOTABLE * wall.sum) return undefined;
  const waits = wall.functions.self.map((time, fn) => time - cpu.functions.self[fn]);
  const [fn] = greatest(waits, 1);
  const waited = wall.sum - cpu.sum;
  const lead = h("b", {}, `${wall.share(waited)} of the time was spent waiting`);
  // PHP's own code does not block, so time that it spent off the CPU was taken from it.
  const starved = waits.reduce((sum, wait, id) => sum + (app.profile.functions[id].kind === "user" ? wait : 0), 0);
  if (starved > Math.max(waited / 2, NOTABLE * wall.sum)) {
    return [lead, ", mostly in the middle of PHP code: the machine was probably short of CPU"];
  }
  if (fn === undefined || waits[fn] < NOTABLE * waited) return [lead, ", spread over many places"];
  if (fn === greatest(wall.functions.self, 1)[0]) return [lead, `, ${formatTime(waits[fn])} of it there`];
  return [lead, `, ${formatTime(waits[fn])} of it in `, ...blame(app, fn, hotSpots(wall, [fn])[0])];
}

/** @param {App} app @returns {Child[] | undefined} */
function repeatFinding(app) {
  const [worst, ...others] = app.range ? [] : app.profile.repeats;
  if (!worst) return undefined;
  const times = ` ran ${formatCount(worst.calls)} times${app.profile.runs > 1 ? " per run" : ""} from `;
  const more = others.length > 0 && `, and there ${others.length > 1 ? "are" : "is"} ${others.length} more like it`;
  return [h("b", {}, "Likely N+1: "), functionLink(app, worst.callee), times, functionLink(app, worst.caller), more];
}

/** @param {App} app @returns {Child[] | undefined} */
function ownerFinding({ owners, costs }) {
  const { self } = owners.tally(costs);
  const [owner, second] = greatest(self, 2);
  if (second === undefined || self[owner] < NOTABLE * costs.sum) return undefined;
  const lead = `${owners.names[owner]} accounts for ${costs.share(self[owner])} of the ${METRICS[costs.metric].noun}`;
  const next = self[second] >= costs.sum / 20 && `; next is ${owners.names[second]} with ${costs.share(self[second])}`;
  return [h("b", {}, lead), next];
}

/** @param {App} app @returns {Child[] | undefined} */
function hottestFinding(app) {
  const { costs } = app;
  const [fn] = greatest(costs.functions.self, 1);
  const value = costs.functions.self[fn];
  const amount = `${costs.share(value)} of the ${METRICS[costs.metric].noun}`;
  const words =
    value >= costs.sum / 20
      ? [h("b", {}, amount), " is in "]
      : [h("b", {}, "No function stands out"), `: the most, ${costs.share(value)}, is in `];
  return [...words, ...blame(app, fn, hotSpots(costs, [fn])[0])];
}

/** @param {App} app */
export function findings(app) {
  const sentences = [hottestFinding, waitingFinding, repeatFinding, ownerFinding].map((finding) => finding(app));
  return h(
    "ul",
    { class: "findings" },
    sentences.map((words) => words && h("li", {}, words)),
  );
}
