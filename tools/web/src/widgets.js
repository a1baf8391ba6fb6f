// Small pieces that all pages use.

import { arrowThrough, fill, h } from "./dom.js";
import { baseName, formatShare } from "./format.js";

/** @import { Child } from "./dom.js" */

/** @param {string} colour */
export function swatch(colour) {
  return h("i", { class: "swatch", style: `--colour: var(--${colour})` });
}

/** `Repo.php:41`, with the whole path as its title. @param {{path: string | null}} of @param {number | string} line */
export function place({ path }, line) {
  const suffix = line ? `:${line}` : "";
  if (path === null) return undefined;
  return h("span", { class: "place at", title: path + suffix }, h("span", {}, baseName(path)), suffix);
}

/** A cell with a share of the whole as a number and a bar. @param {number} part @param {number} whole */
export function shareCell(part, whole, colour = "accent") {
  const style = `--share: ${whole > 0 ? Math.min(1, part / whole) : 0}; --colour: var(--${colour})`;
  return h("td", { class: "share", style }, h("span", {}, formatShare(part, whole)));
}

/** @param {string} text */
export function numberCell(text, style = "") {
  return h("td", { class: `number ${style}` }, text);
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
  arrowThrough(table, "a, button");
  return table;
}

/** @param {string} title @param {Child} action @param {...Child} content */
export function card(title, action, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), action), content);
}

/** One large figure. @param {string} label @param {string} value @param {...Child} details */
export function tile(label, value, ...details) {
  const parts = details.map((detail) => (typeof detail === "string" ? h("small", {}, detail) : detail));
  return h("div", { class: "tile" }, h("dt", {}, label), h("dd", {}, h("b", {}, value), parts));
}

/** @param {...Child} words */
export function notice(...words) {
  return h("p", { class: "notice" }, words);
}

/** A sentence from the prof command, with code spans as in Markdown. @param {string} text */
export function prose(text) {
  // Each span yields its fence and its content, so every third part is plain text.
  return text.split(/(`+)(?!`)(.*?[^`])\1(?!`)/).map((part, index) => {
    if (index % 3 === 0) return part;
    return index % 3 === 2 && h("code", {}, part.replace(/^ (.*) $/, "$1"));
  });
}

/** The first row of a page's header. @param {string} title @param {string[]} facts @param {string | null} home */
export function identity(title, facts, home) {
  const brand = h("a", { class: "brand", href: home ?? undefined, title: home !== null && "Overview" }, "prof");
  return h("div", { class: "identity" }, brand, h("h1", { title }, title), itemList("facts", facts));
}

/** @param {string} style @param {string[]} items */
export function itemList(style, items) {
  const rows = items.map((item) => h("li", {}, item));
  return h("ul", { class: style, hidden: items.length === 0 }, rows);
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

/** Takes the place of a page that could not be built. @param {unknown} error */
export function showFailure(error) {
  fill(document.body, notice(`This page cannot be shown (${error}). It may be damaged, or this browser too old.`));
  throw error;
}
