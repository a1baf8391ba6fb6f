// Ties the state in the URL to the profile, and tells the parts of the page when it changes.

import { Costs } from "./costs.js";
import { whenChanged } from "./dom.js";
import { Owners } from "./owners.js";
import { searchFor } from "./search.js";
import { fragmentOf, parseState } from "./state.js";
import { theme } from "./theme.js";

/** @import { Profile, Timeline } from "./data.js" */
/** @import { State } from "./state.js" */
/** @typedef {{element: HTMLElement, render: () => void}} Widget */

/** Browsers refuse to change the URL more than a few times a second for long. */
const URL_DELAY_MS = 150;
/** A range of fewer samples would show chance, not the program. */
const MIN_RANGE_SAMPLES = 5;

export class App {
  state = parseState(location.hash);
  /** Which functions the search finds. @type {Uint8Array | undefined} */
  matches;
  /** @type {Timeline | undefined} */
  timeline;
  onChange = () => {};
  /** Called after the reader has asked for a function's details. @type {(opener: Element | null) => void} */
  onOpen = () => {};
  /** @type {Map<string, Costs>} */
  #costs = new Map();
  #gates = { range: whenChanged(), search: whenChanged() };
  #urlTimer = 0;
  /** What the current run of small changes is about. @type {string | undefined} */
  #adjusting;
  #ids;

  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.#ids = new Map(profile.functions.map(({ name }, fn) => [name, fn]));
    /** In the chosen metric and range. */
    this.costs = this.costsIn(profile.metric);
    this.owners = new Owners(this.costs);
    theme.addEventListener("change", () => this.refresh());
    addEventListener("popstate", () => {
      clearTimeout(this.#urlTimer);
      this.#adjusting = undefined;
      this.state = parseState(location.hash);
      this.refresh();
    });
  }

  /** A step that the browser's back button undoes. @param {Partial<State>} change */
  go(change) {
    this.#saveUrl();
    this.#adjusting = undefined;
    const before = fragmentOf(this.state);
    this.state = { ...this.state, ...("fn" in change && { line: "" }), ...change };
    if (fragmentOf(this.state) !== before) history.pushState(null, "", fragmentOf(this.state));
    this.refresh();
  }

  /** A small change, such as a typed letter. A run of them is one step. @param {Partial<State>} change */
  adjust(change) {
    const subject = Object.keys(change)[0];
    if (subject !== this.#adjusting) {
      this.go(change);
      this.#adjusting = subject;
      return;
    }
    this.state = { ...this.state, ...change };
    clearTimeout(this.#urlTimer);
    this.#urlTimer = window.setTimeout(() => this.#saveUrl(), URL_DELAY_MS);
    this.refresh();
  }

  /** Shows a function's details, and moves the focus there. @param {number} fn */
  open(fn, line = 0) {
    const opener = document.activeElement;
    this.go({ fn: this.nameOf(fn), line: `${line || ""}` });
    this.onOpen(opener);
  }

  #saveUrl() {
    clearTimeout(this.#urlTimer);
    if (fragmentOf(this.state) !== (location.hash || "#")) history.replaceState(null, "", fragmentOf(this.state));
  }

  refresh() {
    const { profile, state } = this;
    this.timeline = profile.timelines[Number(state.run)] ?? profile.timelines[0];
    const range = this.range;
    this.#gates.range([range?.timeline, range?.from, range?.to], () => {
      if (range || this.costs.range) this.#costs.clear();
    });
    this.costs = this.costsIn(this.metric);
    this.#gates.search([state.search], () => (this.matches = this.#search(state.search)));
    this.onChange();
  }

  /** @param {string} typed */
  #search(typed) {
    const finds = searchFor(typed);
    return finds && Uint8Array.from(this.profile.functions, ({ name, path }) => Number(finds(name, path)));
  }

  get range() {
    const [from, to] = this.state.range.split("-").map(Number);
    const { timeline } = this;
    return timeline && from < Math.min(to, timeline.duration) ? { timeline, from, to } : undefined;
  }

  /** Whether the page can show this metric now: a timeline knows only times. @param {string} metric */
  offers(metric) {
    return Object.hasOwn(this.profile.values, metric) && (!this.range || metric === "wall" || metric === "cpu");
  }

  get metric() {
    const wishes = [this.state.metric, this.profile.metric];
    return wishes.find((wish) => this.offers(wish)) ?? "wall";
  }

  /** The URL leaves out the metric that the page opens on. @param {string} metric */
  metricInUrl(metric) {
    return metric === this.profile.metric ? "" : metric;
  }

  /** @param {string} metric */
  costsIn(metric) {
    const costs = this.#costs.get(metric) ?? new Costs(this.profile, metric, this.range);
    this.#costs.set(metric, costs);
    return costs;
  }

  /** The costs in another metric, if there are any. @param {string} metric */
  also(metric) {
    return this.offers(metric) ? this.costsIn(metric) : undefined;
  }

  /** How often each function was called or, without a trace, each statement or host. */
  get callCounts() {
    return this.also("calls") ?? this.also("waits");
  }

  /** -1 if there is no such function. @param {string} name */
  idOf(name) {
    return this.#ids.get(name) ?? -1;
  }

  /** @param {number} fn */
  nameOf(fn) {
    return this.profile.functions[fn]?.name ?? "";
  }

  /** Selects a range of the timeline, widened and moved inside it if need be. @param {number} from @param {number} to */
  rangeChange(from, to) {
    const duration = this.timeline?.duration ?? 0;
    const length = Math.ceil(Math.max(to - from, MIN_RANGE_SAMPLES * (this.timeline?.grain ?? 0), 1000));
    const start = Math.round(Math.max(0, Math.min((from + to - length) / 2, duration - length)));
    return { range: length >= duration ? "" : `${start}-${start + length}` };
  }

  /** Why there is nothing to show, if that is so. */
  get whyEmpty() {
    if (this.costs.sum > 0) return undefined;
    if (this.range) return "Nothing was sampled in this range. Select a wider one.";
    const why = this.profile.metrics.find(({ name }) => name === this.metric)?.whyEmpty;
    return `Nothing to show: ${why ?? "the profile has no stacks"}.`;
  }
}
