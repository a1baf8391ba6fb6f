// Small pieces that several parts of the page use.

import { arrowThrough, button, h } from "./dom.js";
import { baseName, formatShare } from "./format.js";
import { swatch } from "./owners.js";

/** @import { App } from "./app.js" */
/** @import { Fn } from "./data.js" */
/** @import { Child } from "./dom.js" */

/** A name as its namespace or folder, and the rest. @param {Fn} fn */
export function splitName({ name, kind }) {
  const qualifier = { user: /^[^ (:{]*\\/, builtin: /^[^ (:]*\\/, script: /^.*\/(?=[^/]+\/[^/]+$)/ };
  const prefix = qualifier[/** @type {keyof typeof qualifier} */ (kind)]?.exec(name)?.[0] ?? "";
  return [prefix, name.slice(prefix.length)];
}

/** Opens a function's details. Where room is short, its namespace gives way first. @param {App} app @param {number} fn */
export function functionLink(app, fn) {
  const { name, kind } = app.profile.functions[fn];
  const [prefix, rest] = splitName(app.profile.functions[fn]);
  return button(
    { class: `function ${kind}`, title: name },
    () => app.go({ fn: name }),
    swatch(app.owners.colourOf(fn)),
    prefix && h("span", { class: "prefix" }, prefix),
    h("span", { class: "rest" }, rest),
  );
}

/** `Repo.php:41`, with the whole path as its title. @param {Fn} fn @param {number} line */
export function place({ path }, line) {
  const suffix = line > 0 ? `:${line}` : "";
  return path === null ? undefined : h("span", { class: "place", title: path + suffix }, baseName(path) + suffix);
}

/** A cell with a share of the whole as a number and a bar. @param {number} part @param {number} whole */
export function shareCell(part, whole, colour = "accent") {
  const style = `--share: ${whole > 0 ? Math.min(1, part / whole) : 0}; --colour: var(--${colour})`;
  return h("td", { class: "share", style }, h("span", {}, formatShare(part, whole)));
}

/** @param {string} text */
export function numberCell(text) {
  return h("td", { class: "number" }, text);
}

/** The cell that takes the room that the others leave. @param {...(Child | Child[])} children */
export function wideCell(...children) {
  return h("td", { class: "wide" }, h("div", {}, ...children));
}

/** The first title belongs to a wide cell, the others to numbers. @param {Child[]} titles @param {Child[][]} rows */
export function dataTable(titles, rows) {
  const head = titles.map((title, index) => title && h("th", { class: index > 0 && "number", scope: "col" }, title));
  const body = rows.map((cells) => h("tr", {}, cells));
  const table = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  arrowThrough(table, "button");
  return table;
}

/** @param {...Child} words */
export function notice(...words) {
  return h("p", { class: "notice" }, words);
}

const tip = h("div", { class: "tip", hidden: true });

/** Shows a tooltip near a point of the window. @param {number} x @param {number} y @param {Child[]} lines */
export function showTip(x, y, lines) {
  tip.replaceChildren(...lines.flatMap((line) => (line ? [h("div", {}, line)] : [])));
  tip.hidden = false;
  document.body.append(tip);
  const left = Math.max(4, Math.min(x + 12, innerWidth - tip.offsetWidth - 8));
  const top = y + 20 + tip.offsetHeight < innerHeight ? y + 18 : y - tip.offsetHeight - 12;
  tip.style.translate = `${left}px ${top}px`;
}

export function hideTip() {
  tip.hidden = true;
}
