// The colour that stands for each owner of code, everywhere in the page.

import { greatest } from "./costs.js";
import { OWNER_COLOURS, PACKAGE_COLOURS } from "./theme.js";

/** @import { Costs } from "./costs.js" */

export class Owners {
  /** @type {WeakMap<Costs, ReturnType<Costs["tally"]>>} */
  #tallies = new WeakMap();
  #profile;

  /** @param {Costs} costs those that decide which packages get a colour of their own */
  constructor(costs) {
    const { owners, functions } = (this.#profile = costs.profile);
    this.names = owners.map(({ name }) => name);
    this.colours = owners.map(({ kind }) => (OWNER_COLOURS.includes(kind) ? kind : "other"));
    const weights = this.tally(costs).self.slice();
    functions.forEach(({ owner }, fn) => (weights[owner] += costs.functions.self[fn]));
    const ofPackages = weights.map((weight, owner) => (this.colours[owner] === "other" ? weight : 0));
    greatest(ofPackages, PACKAGE_COLOURS.length).forEach(
      (owner, rank) => (this.colours[owner] = PACKAGE_COLOURS[rank]),
    );
  }

  /** What each owner is charged. @param {Costs} costs */
  tally(costs) {
    const tally = this.#tallies.get(costs) ?? costs.tally(this.names.length, this.#profile.payer);
    this.#tallies.set(costs, tally);
    return tally;
  }

  /** @param {number} fn */
  colourOf(fn) {
    return this.colours[this.#profile.functions[fn].owner];
  }

  /** @param {number} fn */
  nameOf(fn) {
    return this.names[this.#profile.functions[fn].owner];
  }
}
