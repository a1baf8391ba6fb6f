// The light or dark theme, which all pages of one site share, and its colours for a canvas.

import { button, h } from "./dom.js";

const THEMES = ["auto", "light", "dark"];
const STORAGE_KEY = "prof-theme";
/** The colours that stand for owners of code, and those that only charts and graphs use. */
export const PACKAGE_COLOURS = ["p1", "p2", "p3", "p4", "p5", "p6"];
export const OWNER_COLOURS = ["application", "engine", "builtin", "external", ...PACKAGE_COLOURS, "other"];
const CHART_COLOURS = ["text", "muted", "line", "accent", "bad", "on-box", "root", "match", "dimmed", "waiting"];
const SERIES_COLOURS = ["bars", "p50", "p95", "p99"];

/** A browser may deny storage, as to a sandboxed page. The choice then lasts as long as the page.
 * @template T @param {(storage: Storage) => T} use */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

export class Theme extends EventTarget {
  /** A new object after each change. @type {Record<string, string>} */
  colours = {};
  button = button({ class: "icon theme" }, () => this.next());
  #name = THEMES.find((name) => name === withStorage((storage) => storage.getItem(STORAGE_KEY))) ?? "auto";

  constructor() {
    super();
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#apply());
    this.#apply();
  }

  next() {
    this.#name = THEMES[(THEMES.indexOf(this.#name) + 1) % THEMES.length];
    withStorage((storage) => storage.setItem(STORAGE_KEY, this.#name));
    this.#apply();
  }

  #apply() {
    document.documentElement.dataset.theme = this.#name;
    this.button.title = this.button.ariaLabel = `Theme: ${this.#name}`;
    const names = [...OWNER_COLOURS, ...CHART_COLOURS, ...SERIES_COLOURS];
    const probes = names.map((name) => h("i", { style: `color: var(--${name})` }));
    const holder = document.body.appendChild(h("div", { hidden: true }, probes));
    this.colours = Object.fromEntries(names.map((name, index) => [name, getComputedStyle(probes[index]).color]));
    holder.remove();
    this.dispatchEvent(new Event("change"));
  }
}

export const theme = new Theme();
