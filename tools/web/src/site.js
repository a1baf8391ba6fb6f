// What the overview, the comparison and the list share: their header, and following the directory.

import { h } from "./dom.js";
import { theme } from "./theme.js";
import { urlOf } from "./traffic.js";
import { identity, itemList } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Selection } from "./traffic.js" */
/**
 * What only prof serve puts into a page. A file has none.
 * @typedef {object} Server
 * @property {string} places its directories
 * @property {{text: string, code: string}[]} advice how to get profiles into them
 */

const PAGES = { Overview: "./", Compare: "compare", Profiles: "profiles" };
const POLL_MS = 1000;
/** A large directory takes the server long to sum, and it then rests this many times as long. */
const REST_FACTOR = 4;
/** For this long after the pointer has moved, the reader may be aiming at a row. */
const AIM_MS = 2500;

/**
 * @param {{page: keyof PAGES, title: string, facts: string[], server: Server | null, warnings?: string[]}} about
 * @param {...Child} tools
 */
export function siteHeader({ page, title, facts, server, warnings = [] }, ...tools) {
  const links = Object.keys(PAGES).map((name) => h("a", { "aria-current": `${name === page}` }, name));
  const offline = itemList("warnings", ["prof serve does not answer, so this page may be out of date."]);
  offline.hidden = true;
  const bar = h(
    "div",
    { class: "bar" },
    server && h("nav", {}, links),
    h("div", { class: "tools" }, tools, theme.button),
  );
  const top = identity(title, [...facts, ...(server?.places ? [server.places] : [])], server && "./");
  const element = h("header", { class: "top site" }, top, bar, itemList("warnings", warnings), offline);
  document.title = `${title} · prof`;

  /** Makes the links to the other pages keep the selected time. @param {Selection} selection */
  const keep = ({ from, to }) =>
    Object.values(PAGES).forEach((url, index) => (links[index].href = urlOf(url, { from, to })));
  keep({});
  return { element, offline, keep };
}

/** @param {Server} server */
export function adviceCard({ places, advice }) {
  const steps = advice.flatMap(({ text, code }) => [h("p", {}, text), h("pre", {}, code)]);
  return h(
    "section",
    { class: "card advice" },
    h("h2", {}, "No profiles yet"),
    h("p", {}, `They appear here as they arrive in ${places || "the default directories"}.`),
    steps,
  );
}

/**
 * Asks the server again and again while the page is in view. An answer to a question that has since changed is dropped.
 * @template T @param {() => string} question a URL @param {(answer: T, isAsked: boolean) => void} show
 * @param {HTMLElement} offline is shown while the server does not answer
 * @returns {() => Promise<void>} asks at once, for a change that the reader made
 */
export function follow(question, show, offline) {
  async function ask(isAsked = true) {
    const url = question();
    const answer = await fetch(url)
      .then((response) => (response.ok ? response.text() : undefined))
      .catch(() => undefined);
    offline.hidden = answer !== undefined;
    if (answer === undefined || url !== question()) return;
    show(JSON.parse(answer), isAsked);
  }
  async function poll() {
    const start = performance.now();
    if (!document.hidden) await ask(false);
    setTimeout(poll, Math.max(POLL_MS, REST_FACTOR * (performance.now() - start)));
  }
  setTimeout(poll, POLL_MS);
  return ask;
}

/** Tells whether the reader may be about to pick one of these rows, which must then hold still. @param {HTMLElement} rows */
export function aimDetector(rows) {
  let movedAt = -Infinity;
  addEventListener("pointermove", () => (movedAt = performance.now()));
  return () => performance.now() - movedAt < AIM_MS || rows.matches(":hover") || rows.contains(document.activeElement);
}

/** Lets `/` move the focus to a filter. @param {HTMLInputElement} filter */
export function focusOnSlash(filter) {
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === filter || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    filter.select();
  });
}
