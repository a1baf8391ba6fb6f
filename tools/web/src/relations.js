// A function's callers, callees and lines.

/** @import { Costs } from "./costs.js" */
/** @import { Profile } from "./data.js" */

/** The nodes of a function, in rising order. @param {Profile} profile @param {number} wanted */
export function nodesOf({ fn }, wanted) {
  const nodes = [];
  for (let node = fn.indexOf(wanted); node >= 0; node = fn.indexOf(wanted, node + 1)) nodes.push(node);
  return nodes;
}

/** By calling function; -1 stands for no caller. @param {Costs} costs @param {number[]} nodes */
export function callersOf(costs, nodes) {
  const { fn, parent } = costs.profile;
  return costs.group(nodes, (node) => fn[parent[node]]);
}

/** The nodes that a function called, in rising order. @param {Profile} profile @param {number} caller */
export function childrenOf({ fn, parent, size }, caller) {
  const children = [];
  for (let node = 1; node < size; node++) if (fn[parent[node]] === caller) children.push(node);
  return children;
}

/** By line; 0 stands for an unknown one. @param {Costs} costs @param {number[]} nodes */
export function linesOf(costs, nodes) {
  return costs.group(nodes, (node) => costs.profile.line[node]);
}

/**
 * Where to look first: for each of these functions, the line of PHP that most of its own cost comes from. For one that
 * has no source, such as a built-in or a query, that is a line of its nearest caller that has.
 * @param {Costs} costs @param {number[]} functions @returns {{fn: number, line: number}[]}
 */
export function hotSpots({ profile, self }, functions) {
  const { fn, line, parent, size } = profile;
  const LINES = 2 ** 24;
  const hasSource = Uint8Array.from(profile.functions, ({ path }) => Number(path !== null));
  /** @type {(Map<number, number> | undefined)[]} */
  const sums = new Array(profile.functions.length).fill(undefined);
  for (const wanted of functions) sums[wanted] = new Map();
  for (let node = 1; node < size; node++) {
    const bySpot = sums[fn[node]];
    if (!bySpot) continue;
    let at = node;
    while (at > 0 && !hasSource[fn[at]]) at = parent[at];
    const spot = fn[at] * LINES + (line[at] % LINES);
    if (at > 0) bySpot.set(spot, (bySpot.get(spot) ?? 0) + self[node]);
  }
  return functions.map((wanted) => {
    const [spot] = [...(sums[wanted] ?? [])].sort((a, b) => b[1] - a[1])[0] ?? [wanted * LINES];
    return { fn: Math.floor(spot / LINES), line: spot % LINES };
  });
}
