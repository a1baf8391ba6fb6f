// The trees that the canvas draws. A box works out its children when first asked, so the cost of a picture follows
// what is visible in it, and not the size of the profile.

/** @import { Costs } from "./costs.js" */
/** @import { Profile, Timeline } from "./data.js" */
/**
 * @typedef {object} Part
 * @property {number} fn
 * @property {number} total
 * @property {number} [start]
 * @property {number[]} [nodes] those that it stands for
 * @property {(least: number) => Part[]} expand its children; those at the end may be left out if they are below `least`
 */

export class Box {
  /** @type {Box[]} */
  #children = [];
  #least = Infinity;
  #expand;

  /** @param {Part} part @param {Box} [parent] */
  constructor({ fn, total, start = 0, nodes = [], expand }, parent) {
    /** Its function, or -1 for the root. */
    this.fn = fn;
    this.total = total;
    this.nodes = nodes;
    /** Its left edge, in the unit of `total`. */
    this.start = start;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.#expand = expand;
  }

  /** From left to right. @returns {Box[]} */
  get children() {
    return this.childrenFrom(0);
  }

  /** The children whose total is at least `least`, and maybe smaller ones. @param {number} least */
  childrenFrom(least) {
    const children = this.#children;
    if (least >= this.#least) return children;
    this.#least = least;
    for (const part of this.#expand(least).slice(children.length)) {
      const last = children.at(-1);
      part.start ??= last ? last.start + last.total : this.start;
      children.push(new Box(part, this));
    }
    return children;
  }

  /** The functions from below the root down to this box. */
  get path() {
    const path = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) path.push(box.fn);
    return path.reverse();
  }

  /** The box at the end of `path`, or as far along it as this tree goes. @param {number[]} path */
  follow(path) {
    let box = /** @type {Box} */ (this);
    for (const fn of path) {
      const next = box.children.find((child) => child.fn === fn);
      if (!next) break;
      box = next;
    }
    return box;
  }
}

/**
 * Names some nodes, each with a weight.
 * @typedef {(add: (node: number, weight: number) => void) => void} Each
 *
 * Nodes of one function that are drawn as one box.
 * @typedef {{nodes: number[], weights: number[]}} Bundle
 */

/**
 * Makes a function that turns nodes into one part per function, heaviest first.
 * @param {Profile} profile @param {(bundle: Bundle) => Each} below the nodes from which a part's children come
 */
function bundler({ fn, functions }, below) {
  const totals = new Float64Array(functions.length);
  /** @type {(Bundle | undefined)[]} */
  const bundles = new Array(functions.length).fill(undefined);

  /** @param {Each} each @param {number} least @returns {Part[]} */
  function partsOf(each, least) {
    /** @type {number[]} */
    const seen = [];
    each((node, weight) => {
      if (node === 0 || weight <= 0) return;
      if (totals[fn[node]] === 0) seen.push(fn[node]);
      totals[fn[node]] += weight;
    });
    const kept = seen.filter((id) => totals[id] >= least).sort((a, b) => totals[b] - totals[a] || a - b);
    /** @type {Part[]} */
    const parts = kept.map((id) => {
      const bundle = (bundles[id] = { nodes: [], weights: [] });
      return { fn: id, total: totals[id], nodes: bundle.nodes, expand: (least) => partsOf(below(bundle), least) };
    });
    if (kept.length > 0) {
      each((node, weight) => {
        const bundle = node > 0 && weight > 0 && bundles[fn[node]];
        if (!bundle) return;
        bundle.nodes.push(node);
        bundle.weights.push(weight);
      });
    }
    for (const id of seen) totals[id] = 0;
    for (const id of kept) bundles[id] = undefined;
    return parts;
  }
  return partsOf;
}

/** @param {Part[]} parts */
function rootOf(parts) {
  return new Box({ fn: -1, total: parts.reduce((sum, part) => sum + part.total, 0), expand: () => parts });
}

/** Names the outermost nodes of a function. @param {Costs} costs @param {number} focus @returns {Each} */
function callsOf({ profile: { size, fn, end }, total }, focus) {
  return (add) => {
    for (let node = 1; node < size; node = fn[node] === focus ? end[node] : node + 1) {
      if (fn[node] === focus) add(node, total[node]);
    }
  };
}

/** Callers above their callees; with `focus`, all calls of that function as one. @param {Costs} costs */
export function callTree(costs, focus = -1) {
  const { profile, total } = costs;
  const { end } = profile;
  /** @type {(bundle: {nodes: number[]}) => Each} */
  const callees = (bundle) => (add) => {
    for (const node of bundle.nodes) {
      for (let child = node + 1; child < end[node]; child = end[child]) add(child, total[child]);
    }
  };
  return rootOf(bundler(profile, callees)(focus < 0 ? callees({ nodes: [0] }) : callsOf(costs, focus), 0));
}

/**
 * Functions by their own cost above their callers; with `focus`, that function by its total.
 * @param {Costs} costs @param {number} focus
 * @param {number[]} within if not empty, only the stacks through these nodes count, whatever the focus
 */
export function invertedTree(costs, focus, within) {
  const { profile, self } = costs;
  const { parent, end } = profile;
  /** @type {(bundle: Bundle) => Each} */
  const callers = (bundle) => (add) => {
    const { nodes, weights } = bundle;
    for (let index = 0; index < nodes.length; index++) add(parent[nodes[index]], weights[index]);
  };
  /** @type {Each} */
  const leaves = (add) => {
    for (const top of within.length > 0 ? within : [0]) {
      for (let node = top; node < end[top]; node++) add(node, self[node]);
    }
  };
  return rootOf(bundler(profile, callers)(focus < 0 || within.length > 0 ? leaves : callsOf(costs, focus), 0));
}

/** A run's stacks in the order in which they were seen. @param {Profile} profile @param {Timeline} timeline */
export function timeTree({ parent, fn }, { samples, duration, grain }) {
  /** @type {Map<number, number[]>} */
  const stacks = new Map();
  const stackOf = (/** @type {number} */ leaf) => {
    let stack = stacks.get(leaf);
    if (stack) return stack;
    stack = [];
    for (let node = leaf; node > 0; node = parent[node]) stack.push(fn[node]);
    stacks.set(leaf, stack.reverse());
    return stack;
  };
  /** Whether time that has no sample, as after a filter, lies before this one. @param {number} sample */
  const followsGap = (sample) => samples[sample][0] - samples[sample][2] - samples[sample - 1][0] > 2 * grain;
  /** @type {(first: number, end: number, depth: number) => Part[]} */
  const grow = (first, end, depth) => {
    const functionAt = (/** @type {number} */ sample) => stackOf(samples[sample][1]).at(depth);
    /** @type {Part[]} */
    const parts = [];
    for (let next = first; next < end;) {
      const [from, running] = [next, functionAt(next)];
      do next++;
      while (next < end && functionAt(next) === running && !followsGap(next));
      if (running === undefined) continue;
      const [to, start] = [next, Math.max(0, samples[from][0] - samples[from][2])];
      parts.push({ fn: running, start, total: samples[to - 1][0] - start, expand: () => grow(from, to, depth + 1) });
    }
    return parts;
  };
  return new Box({ fn: -1, total: duration, expand: () => grow(0, samples.length, 0) });
}
