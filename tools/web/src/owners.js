// Whose code each cost belongs to, and the colour that stands for that owner everywhere in the page.

import { greatest } from "./costs.js";
import { h } from "./dom.js";

/** @import { Costs } from "./costs.js" */
/** @import { Fn } from "./data.js" */

const [APPLICATION, ENGINE, BUILTIN, EXTERNAL] = [0, 1, 2, 3];
const FIXED_OWNERS = ["Application", "PHP engine", "Built-in functions", "Queries and HTTP"];
const FIXED_COLOURS = ["application", "engine", "builtin", "external"];
const PACKAGE_COLOURS = ["p1", "p2", "p3", "p4", "p5", "p6"];
export const COLOURS = [...FIXED_COLOURS, ...PACKAGE_COLOURS, "other"];

export class Owners {
  names = [...FIXED_OWNERS];
  /** @type {WeakMap<Costs, ReturnType<Costs["tally"]>>} */
  #tallies = new WeakMap();

  /** @param {Costs} costs those that decide which packages get a colour of their own */
  constructor(costs) {
    const { functions, size, parent, fn } = costs.profile;
    /** @type {Map<string, number>} */
    const packages = new Map();
    const ownerOf = (/** @type {Fn} */ { kind, package: name }) => {
      if (kind === "engine") return ENGINE;
      if (kind === "builtin") return BUILTIN;
      if (kind === "query" || kind === "http") return EXTERNAL;
      if (name === null) return APPLICATION;
      if (!packages.has(name)) packages.set(name, this.names.push(name) - 1);
      return packages.get(name) ?? APPLICATION;
    };
    this.ofFunction = Int32Array.from(functions, ownerOf);

    /** Who pays for each node: a built-in or a query is charged to the code that called it. */
    this.ofNode = new Int32Array(size);
    for (let node = 1; node < size; node++) {
      const owner = this.ofFunction[fn[node]];
      const above = parent[node];
      const isCompiling = above > 0 && this.ofNode[above] === ENGINE && functions[fn[above]].name === "[compile]";
      const isCharged = above > 0 && (owner === BUILTIN || owner === EXTERNAL || isCompiling);
      this.ofNode[node] = isCharged ? this.ofNode[above] : owner;
    }

    this.colours = this.names.map((_, owner) => FIXED_COLOURS[owner] ?? "other");
    const heaviest = greatest(this.tally(costs).self.slice().fill(0, 0, FIXED_OWNERS.length), PACKAGE_COLOURS.length);
    heaviest.forEach((owner, rank) => (this.colours[owner] = PACKAGE_COLOURS[rank]));
  }

  /** @param {Costs} costs */
  tally(costs) {
    const tally = this.#tallies.get(costs) ?? costs.tally(this.names.length, this.ofNode);
    this.#tallies.set(costs, tally);
    return tally;
  }

  /** @param {number} fn */
  colourOf(fn) {
    return this.colours[this.ofFunction[fn]];
  }

  /** @param {number} fn */
  nameOf(fn) {
    return this.names[this.ofFunction[fn]];
  }
}

/** @param {string} colour */
export function swatch(colour) {
  return h("i", { class: "swatch", style: `--colour: var(--${colour})` });
}

/** The style sheet's colours in the current theme, for a canvas. @returns {Record<string, string>} */
export function themeColours() {
  const names = [...COLOURS, "text", "muted", "on-box", "root", "match", "dimmed", "waiting"];
  const probes = names.map((name) => h("i", { style: `color: var(--${name})` }));
  const holder = document.body.appendChild(h("div", { hidden: true }, probes));
  const colours = Object.fromEntries(names.map((name, index) => [name, getComputedStyle(probes[index]).color]));
  holder.remove();
  return colours;
}
