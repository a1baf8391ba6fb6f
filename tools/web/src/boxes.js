// The trees that the canvas draws. A box works out its children when first asked, so the cost of a picture follows
// what is visible in it, and not the size of the profile.

/** @import { Costs } from "./costs.js" */
/** @import { Profile, Timeline } from "./data.js" */
/** @typedef {{fn: number, total: number, start?: number, expand: () => Part[]}} Part */

export class Box {
  /** @type {Box[] | undefined} */
  #children;
  #expand;

  /** @param {Part} part @param {Box} [parent] */
  constructor({ fn, total, start = 0, expand }, parent) {
    /** Its function, or -1 for the root. */
    this.fn = fn;
    this.total = total;
    /** Its left edge, in the unit of `total`. */
    this.start = start;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.#expand = expand;
  }

  /** From left to right. @returns {Box[]} */
  get children() {
    let edge = this.start;
    return (this.#children ??= this.#expand().map((part) => {
      part.start ??= edge;
      edge += part.total;
      return new Box(part, this);
    }));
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

/** Nodes of one function that are drawn as one box. @implements {Part} */
class Bundle {
  total = 0;
  /** @type {number[]} */
  nodes = [];
  /** @type {number[]} */
  weights = [];

  /** @param {number} fn @param {(bundle: Bundle) => Part[]} grow */
  constructor(fn, grow) {
    this.fn = fn;
    this.expand = () => grow(this);
  }

  /** @param {number} node @param {number} weight */
  add(node, weight) {
    this.total += weight;
    if (this.nodes.at(-1) === node) {
      this.weights[this.weights.length - 1] += weight;
    } else {
      this.nodes.push(node);
      this.weights.push(weight);
    }
  }
}

/**
 * Bundles by function the nodes that `each` names, heaviest first.
 * @param {Profile} profile @param {(bundle: Bundle) => Part[]} grow
 * @param {(add: (node: number, weight: number) => void) => void} each
 */
function bundled({ fn }, grow, each) {
  /** @type {Map<number, Bundle>} */
  const bundles = new Map();
  each((node, weight) => {
    if (node === 0 || weight <= 0) return;
    let bundle = bundles.get(fn[node]);
    if (!bundle) bundles.set(fn[node], (bundle = new Bundle(fn[node], grow)));
    bundle.add(node, weight);
  });
  return [...bundles.values()].sort((a, b) => b.total - a.total || a.fn - b.fn);
}

/** @param {Part[]} parts */
function rootOf(parts) {
  return new Box({ fn: -1, total: parts.reduce((sum, part) => sum + part.total, 0), expand: () => parts });
}

/** Names the outermost nodes of a function. @param {Costs} costs @param {number} focus */
function callsOf({ profile: { size, fn, end }, total }, focus) {
  return (/** @type {(node: number, weight: number) => void} */ add) => {
    for (let node = 1; node < size; node = fn[node] === focus ? end[node] : node + 1) {
      if (fn[node] === focus) add(node, total[node]);
    }
  };
}

/** Callers above their callees; with `focus`, all calls of that function as one. @param {Costs} costs */
export function callTree(costs, focus = -1) {
  const { profile, total } = costs;
  const { end } = profile;
  /** @type {(bundle: {nodes: number[]}) => Part[]} */
  const grow = ({ nodes }) =>
    bundled(profile, grow, (add) => {
      for (const node of nodes) {
        for (let child = node + 1; child < end[node]; child = end[child]) add(child, total[child]);
      }
    });
  return rootOf(focus < 0 ? grow({ nodes: [0] }) : bundled(profile, grow, callsOf(costs, focus)));
}

/** Functions by their own cost above their callers; with `focus`, that function by its total. @param {Costs} costs */
export function invertedTree(costs, focus = -1) {
  const { profile, self } = costs;
  const { parent, size } = profile;
  /** @type {(bundle: Bundle) => Part[]} */
  const grow = ({ nodes, weights }) =>
    bundled(profile, grow, (add) => {
      for (let index = 0; index < nodes.length; index++) add(parent[nodes[index]], weights[index]);
    });
  /** @type {ReturnType<typeof callsOf>} */
  const leaves = (add) => {
    for (let node = 1; node < size; node++) add(node, self[node]);
  };
  return rootOf(bundled(profile, grow, focus < 0 ? leaves : callsOf(costs, focus)));
}

/** A run's stacks in the order in which they were seen. @param {Profile} profile @param {Timeline} timeline */
export function timeTree({ parent, fn }, { samples, duration }) {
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
  /** @type {(first: number, end: number, depth: number) => Part[]} */
  const grow = (first, end, depth) => {
    const functionAt = (/** @type {number} */ sample) => stackOf(samples[sample][1]).at(depth);
    /** @type {Part[]} */
    const parts = [];
    for (let next = first; next < end;) {
      const [from, running] = [next, functionAt(next)];
      while (next < end && functionAt(next) === running) next++;
      if (running === undefined) continue;
      const [to, start] = [next, Math.max(0, samples[from][0] - samples[from][2])];
      parts.push({ fn: running, start, total: samples[to - 1][0] - start, expand: () => grow(from, to, depth + 1) });
    }
    return parts;
  };
  return new Box({ fn: -1, total: duration, expand: () => grow(0, samples.length, 0) });
}
