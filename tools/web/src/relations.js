// A function's callers and callees, and the lines that cause its cost.

/** @import { Costs, Group } from "./costs.js" */
/** @import { Profile } from "./data.js" */
/** @typedef {Group & {fn: number, line: number}} Cause */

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

/** Lines are numbered by function and line together, in one number. */
const LINES = 2 ** 24;

/** The number of the line that answers for a node. @param {Profile} profile @param {number} node */
function blameKey({ fn, line, blame }, node) {
  return fn[blame[node]] * LINES + (line[blame[node]] % LINES);
}

/** @param {Group} group @returns {Cause} */
function causeOf(group) {
  return { ...group, fn: Math.floor(group.key / LINES), line: group.key % LINES };
}

/** The costs of these nodes by the lines that answer for them, the greatest total first.
 * @param {Costs} costs @param {number[]} nodes */
export function causesOf(costs, nodes) {
  return costs.group(nodes, (node) => blameKey(costs.profile, node)).map(causeOf);
}

/** For each of these functions, the line that answers for most of its own cost. @param {Costs} costs @param {number[]} functions */
export function mainCauses(costs, functions) {
  const { fn, size } = costs.profile;
  /** @type {(number[] | undefined)[]} */
  const nodes = new Array(costs.profile.functions.length).fill(undefined);
  for (const wanted of functions) nodes[wanted] = [];
  for (let node = 1; node < size; node++) if (costs.self[node] > 0) nodes[fn[node]]?.push(node);
  return functions.map((wanted) => causesOf(costs, nodes[wanted] ?? []).sort((a, b) => b.self - a.self)[0]);
}
