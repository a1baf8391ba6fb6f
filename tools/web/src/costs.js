// What each stack and each function costs, in one metric, over the whole profile or a range of one run's timeline.

import { UNITS, formatShare } from "./format.js";

/** @import { Profile, Timeline } from "./data.js" */
/** @typedef {{timeline: Timeline, from: number, to: number}} Range */
/** @typedef {{key: number, self: number, total: number}} Group */

export class Costs {
  /** @param {Profile} profile @param {string} metric @param {Range} [range] only with wall and CPU time */
  constructor(profile, metric, range) {
    this.profile = profile;
    this.metric = metric;
    this.range = range;
    const row = profile.metrics.find(({ name }) => name === metric);
    this.noun = row?.noun ?? "wall time";
    /** How many requests the values are the sum of. They are shown as the mean of one. */
    this.count = (!range && row?.count) || 1;
    /** What to put after the name of a figure. */
    this.base = !range && profile.basis.count > 1 ? ` per ${profile.basis.noun}` : "";
    /** Whether the stacks are a snapshot's paths to values, and not calls. */
    this.isOfHeap = metric === "retained" || metric === "values";
    this.formatEach = UNITS[row?.unit ?? "nanoseconds"];
    /** Of each node alone. */
    this.self = range ? sampled(profile, metric, range) : (profile.values[metric] ?? new Float64Array(profile.size));
    /** Of each node with everything below it. */
    this.total = subtreeSums(this.self, profile.parent);
    this.sum = this.total[0];
    this.functions = this.tally(profile.functions.length, profile.fn);
  }

  /** @param {number} sum */
  format(sum) {
    return this.formatEach(sum / this.count);
  }

  /** A function's total, which is only a lower bound where stacks were cut. @param {number} sum */
  formatTotal(sum) {
    return (this.profile.gapShare > 0.001 && sum < this.sum ? "≥ " : "") + this.format(sum);
  }

  /** @param {number} value */
  share(value) {
    return formatShare(value, this.sum);
  }

  /**
   * Sums the nodes by their keys, which are below `count`. A stack that passes through a key several times counts
   * once in its total.
   * @param {number} count @param {Int32Array} keys
   */
  tally(count, keys) {
    const [self, total] = [new Float64Array(count), new Float64Array(count)];
    addByKey(self, keys, this.self);
    addOutermostByKey(total, keys, this.total, this.profile.end);
    return { self, total };
  }

  /**
   * The same for a few nodes, given in rising order.
   * @param {number[]} nodes @param {(node: number) => number} keyOf @returns {Group[]} the greatest total first
   */
  group(nodes, keyOf) {
    /** @type {Map<number, Group & {coveredUntil: number}>} */
    const groups = new Map();
    for (const node of nodes) {
      const key = keyOf(node);
      let group = groups.get(key);
      if (!group) groups.set(key, (group = { key, self: 0, total: 0, coveredUntil: 0 }));
      group.self += this.self[node];
      if (node < group.coveredUntil) continue;
      group.total += this.total[node];
      group.coveredUntil = this.profile.end[node];
    }
    return [...groups.values()].sort((a, b) => b.total - a.total);
  }

  /**
   * The cost of the stacks that pass through any of these functions: the sum of their outermost nodes' values.
   * @param {Uint8Array} marked by function
   * @param {Float64Array} values
   */
  through(marked, values = this.total) {
    const { size, end, fn } = this.profile;
    let sum = 0;
    for (let node = 1; node < size;) {
      if (marked[fn[node]]) sum += values[node];
      node = marked[fn[node]] ? end[node] : node + 1;
    }
    return sum;
  }
}

/** @param {Float64Array} own @param {Int32Array} parent */
function subtreeSums(own, parent) {
  const sums = own.slice();
  for (let node = sums.length - 1; node > 0; node--) sums[parent[node]] += sums[node];
  return sums;
}

/** @param {Float64Array} sums @param {Int32Array} keys @param {Float64Array} values */
function addByKey(sums, keys, values) {
  for (let node = 1; node < keys.length; node++) sums[keys[node]] += values[node];
}

/** @param {Float64Array} sums @param {Int32Array} keys @param {Float64Array} values @param {Int32Array} end */
function addOutermostByKey(sums, keys, values, end) {
  const coveredUntil = new Int32Array(sums.length);
  for (let node = 1; node < keys.length; node++) {
    const key = keys[node];
    if (node < coveredUntil[key]) continue;
    sums[key] += values[node];
    coveredUntil[key] = end[node];
  }
}

/** @param {Profile} profile @param {string} metric @param {Range} range */
function sampled(profile, metric, { timeline, from, to }) {
  const values = new Float64Array(profile.size);
  for (const [time, node, wall, cpu] of timeline.samples) {
    const overlap = Math.min(time, to) - Math.max(time - wall, from);
    if (overlap > 0) values[node] += metric === "cpu" ? (cpu * overlap) / wall : overlap;
  }
  return values;
}

/** The positions of the greatest positive values, greatest first. @param {Float64Array} values @param {number} count */
export function greatest(values, count) {
  /** @type {number[]} */
  const best = [];
  values.forEach((value, index) => {
    if (value <= 0 || (best.length === count && value <= values[best[count - 1]])) return;
    best.splice(best.findLastIndex((known) => values[known] >= value) + 1, 0, index);
    best.length = Math.min(best.length, count);
  });
  return best;
}
