// Unpacks the profile that tools/src/web/data.rs has put into the page.

import { embeddedText } from "./dom.js";

/** @import { Metric } from "./format.js" */

/**
 * @typedef {object} Fn
 * @property {string} name unique
 * @property {"user" | "builtin" | "script" | "engine" | "span" | "query" | "http"} kind
 * @property {string | null} path
 * @property {number} line
 * @property {string | null} package
 * @property {[number, string][] | string | null} source numbered lines, or why there are none
 *
 * @typedef {object} Timeline
 * @property {string} title
 * @property {number} duration
 * @property {[end: number, node: number, wall: number, cpu: number][]} samples
 * @property {[time: number, bytes: number][]} memory
 *
 * @typedef {object} Head
 * @property {string} title
 * @property {number} started milliseconds since 1970
 * @property {string[]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {Metric} metric the one to start with
 * @property {{name: Metric, whyEmpty: string | null}[]} metrics
 * @property {number} runs
 * @property {number} duration of all runs together, like `cpu` and `gcRuns`
 * @property {number} cpu
 * @property {number} gcRuns
 * @property {number} peakMemory
 * @property {number} memoryLimit
 * @property {{callee: number, caller: number, calls: number, time: number}[]} repeats likely N+1 patterns, the
 *   costliest first: the function that loops, the calls in one run, and the time in all
 * @property {Fn[]} functions
 * @property {Timeline[]} timelines slowest first
 * @property {number} size the number of nodes
 * @property {string | null} home the list that leads here
 *
 * @typedef {object} Tree Nodes are in depth-first order, and node 0 stands above all stacks.
 * @property {Int32Array} parent
 * @property {Int32Array} end the first node that is not below this one
 * @property {Int32Array} fn
 * @property {Int32Array} line
 * @property {Partial<Record<Metric, Float64Array>>} values
 *
 * @typedef {Head & Tree} Profile
 */

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  const text = atob(embeddedText());
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(inflated).arrayBuffer());

  const headEnd = bytes.indexOf(0);
  /** @type {Head} */
  const head = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headEnd)));
  const column = columnReader(bytes, headEnd + 1, head.size);
  const links = linksOf(column());
  const [fn, line] = Array.from({ length: 7 }, () => new Int32Array(column()));
  fn[0] = -1;
  return { ...head, ...links, fn, line, values: Object.fromEntries(head.metrics.map(({ name }) => [name, column()])) };
}

/** Reads one varint for each node but the root. @param {Uint8Array} bytes @param {number} start @param {number} size */
function columnReader(bytes, start, size) {
  return () => {
    const values = new Float64Array(size);
    let at = start;
    for (let node = 1; node < size; node++) {
      let value = 0;
      let scale = 1;
      for (; bytes[at] >= 128; scale *= 128) value += (bytes[at++] - 128) * scale;
      values[node] = value + bytes[at++] * scale;
    }
    start = at;
    return values;
  };
}

/** @param {Float64Array} depths 0 for an outermost frame */
function linksOf(depths) {
  const parent = new Int32Array(depths.length);
  const end = new Int32Array(depths.length).fill(depths.length);
  const open = [0];
  for (let node = 1; node < depths.length; node++) {
    while (open.length > depths[node] + 1) end[open.pop() ?? 0] = node;
    parent[node] = open[open.length - 1];
    open.push(node);
  }
  return { parent, end };
}
