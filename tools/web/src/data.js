// Unpacks the profile that tools/src/web/data.rs has put into the page.

/** @import { Unit } from "./format.js" */
/** @import { SlowRequest } from "./requests.js" */

/**
 * @typedef {object} Fn
 * @property {string} name unique
 * @property {string} kind such as user, builtin, script or query. One that the page does not know is a plain frame.
 * @property {string | null} path
 * @property {number} line
 * @property {number} owner
 * @property {[number, string][] | string | null} source numbered lines, or why there are none
 *
 * @typedef {object} Timeline
 * @property {string} id
 * @property {string} title
 * @property {string} labels
 * @property {number} duration
 * @property {number} grain the time that one sample stands for
 * @property {[end: number, node: number, wall: number, cpu: number][]} samples
 * @property {[time: number, bytes: number][]} memory each value holds until the next
 * @property {Lane[]} lanes
 *
 * @typedef {object} Lane
 * @property {number} fiber 0 in the lane of a stack, which stands for any number of fibers
 * @property {[start: number, end: number, node: number, fibers: number][]} spans
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} title
 * @property {string} text
 * @property {string} gain
 * @property {string} remedy
 * @property {number} share
 * @property {string | null} file
 * @property {number | null} line
 * @property {number | null} fn
 * @property {{fn: number, line: number}[]} stack innermost first
 *
 * @typedef {object} Basis What the figures are of.
 * @property {number} count
 * @property {string} noun request or run
 * @property {number} elapsed of all together
 * @property {number | null} processes how many there are, if a run has several
 * @property {boolean} filtered
 *
 * @typedef {object} MetricRow
 * @property {string} name
 * @property {string} noun
 * @property {Unit} unit
 * @property {number} count how many requests have this metric
 * @property {string | null} whyEmpty
 *
 * @typedef {object} Head
 * @property {string} title
 * @property {number} started milliseconds since 1970
 * @property {string[]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string} metric the one to start with
 * @property {MetricRow[]} metrics
 * @property {Basis} basis
 * @property {{name: string, time: number}[]} split how the time divides
 * @property {number} gapShare the share of the cost whose outer frames are not known
 * @property {number} peakMemory
 * @property {number} memoryLimit
 * @property {Finding[]} findings costliest first
 * @property {string | null} noFindings
 * @property {{callee: number, caller: number, line: number, calls: number, time: number, timePerRequest: number}[]}
 *   repeats likely N+1 patterns, the costliest first, with the calls in one request
 * @property {{name: string, kind: string}[]} owners
 * @property {Fn[]} functions
 * @property {string[]} oplines
 * @property {SlowRequest[]} slowest
 * @property {Timeline[]} timelines slowest first
 * @property {string | null} whyNoTimeline
 * @property {number} size the number of nodes
 * @property {string | null} home where prof serve is, if it sent this page
 *
 * @typedef {object} Tree Nodes are in depth-first order, and node 0 stands above all stacks.
 * @property {Int32Array} parent
 * @property {Int32Array} end the first node that is not below this one
 * @property {Int32Array} fn
 * @property {Int32Array} line
 * @property {Int32Array} lastLine the end of a range of lines, or 0
 * @property {Int32Array} op one more than a position in `oplines`, or 0
 * @property {Int32Array} payer the owner that is charged for the node's own cost
 * @property {Int32Array} blame the node whose line answers for this one
 * @property {Int32Array} activity
 * @property {Partial<Record<string, Float64Array>>} values by metric
 *
 * @typedef {Head & Tree} Profile
 */

/** @param {string} base64 @returns {Promise<Profile>} */
export async function loadProfile(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(inflated).arrayBuffer());

  const headEnd = bytes.indexOf(0);
  /** @type {Head} */
  const head = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headEnd)));
  const column = columnReader(bytes, headEnd + 1, head.size);
  const links = linksOf(column());
  const [fn, line, lastLine, op, payer, blame, activity] = Array.from({ length: 7 }, () => new Int32Array(column()));
  fn[0] = -1;
  // The file has the distance to the blamed node, which packs better.
  for (let node = 0; node < head.size; node++) blame[node] = node - blame[node];
  const values = Object.fromEntries(head.metrics.map(({ name }) => [name, column()]));
  return { ...head, ...links, fn, line, lastLine, op, payer, blame, activity, values };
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
