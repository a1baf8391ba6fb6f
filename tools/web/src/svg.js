// The script of a flame graph's SVG: zoom, search, and a bar that stays in view. tools/src/flame/svg.rs writes the
// elements that it works on. The zoom and the search are kept in the URL's query, as `x`, `y` and `s`.

import { searchFor } from "./search.js";

/**
 * @typedef {object} Block
 * @property {Element} group
 * @property {Element} rect
 * @property {Element} text
 * @property {string} name
 * @property {string} details
 * @property {string | null} path
 * @property {number} start its left edge, in the unit of `size`
 * @property {number} size
 * @property {number} y
 * @property {number} depth its distance from the root, in pixels
 */

const LETTER_WIDTH = 7.3;
const TITLE_LETTER_WIDTH = 9.1;
const MARGIN = 10;
const BAR_HEIGHT = 68;
const SEARCH_WIDTH = 220;
const HINT = "Click a box to zoom. Keys: / searches, the arrows move, Enter zooms, Esc goes back.";

const byId = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));
const svg = document.documentElement;
const [bar, title, hoverLine, matched, unzoom] = ["bar", "title", "details", "matched", "unzoom"].map(byId);
const [framesHolder, searchHolder] = ["frames", "search"].map(byId);
const fullTitle = title.textContent ?? "";
/** @type {string[]} */
const paths = JSON.parse(byId("paths").textContent ?? "[]");

/** @param {Element} group @returns {Block} */
function readBlock(group) {
  const [tip, rect, text] = group.children;
  const [start, size, y] = ["fg:x", "fg:w", "y"].map((name) => Number(rect.getAttribute(name)));
  const label = tip.textContent ?? "";
  const cut = label.lastIndexOf(" (");
  const path = paths[Number(text.getAttribute("data-path") ?? -1)] ?? null;
  return { group, rect, text, name: label.slice(0, cut), details: label.slice(cut), path, start, size, y, depth: 0 };
}

const blocks = Array.from(framesHolder.children, readBlock);
const blockOfGroup = new Map(blocks.map((block) => [block.group, block]));
const root = /** @type {Block} */ (blockOfGroup.get(byId("root")));
for (const block of blocks) block.depth = Math.abs(block.y - root.y);
blocks.sort((a, b) => a.start - b.start || a.depth - b.depth);
const growsUp = blocks.some(({ y }) => y < root.y);

const input = /** @type {HTMLInputElement} */ (document.createElementNS("http://www.w3.org/1999/xhtml", "input"));
let zoomed = root;
let cursor = root;

/** Whether `inner` is `outer` or stands on it. @param {Block} outer @param {Block} inner */
function holds(outer, inner) {
  return inner.depth >= outer.depth && inner.start >= outer.start && inner.start < outer.start + outer.size;
}

/** @param {string} text @param {number} letters */
function cutTo(text, letters) {
  return letters < 3 ? "" : text.length <= letters ? text : `${text.slice(0, Math.floor(letters) - 1)}…`;
}

function layOut() {
  const width = svg.getBoundingClientRect().width - 2 * MARGIN;
  framesHolder.setAttribute("width", `${Math.max(width, 1)}`);
  searchHolder.setAttribute("x", `${width + MARGIN - SEARCH_WIDTH}`);
  for (const element of [matched, unzoom]) element.setAttribute("x", `${width + MARGIN}`);
  title.textContent = cutTo(fullTitle, (width - SEARCH_WIDTH - MARGIN) / TITLE_LETTER_WIDTH);
  unzoom.classList.toggle("hide", zoomed === root);
  for (const block of blocks) {
    const { group, rect, text, name } = block;
    const isInside = holds(zoomed, block);
    const isAround = !isInside && holds(block, zoomed);
    group.classList.toggle("parent", isAround);
    group.classList.toggle("hide", !isInside && !isAround);
    if (!isInside && !isAround) continue;
    const [left, share] = isAround ? [0, 1] : [(block.start - zoomed.start) / zoomed.size, block.size / zoomed.size];
    rect.setAttribute("x", `${100 * left}%`);
    rect.setAttribute("width", `${100 * share}%`);
    text.setAttribute("x", `${100 * left + 300 / width}%`);
    const letters = Math.floor((share * width - 4) / LETTER_WIDTH);
    text.textContent = cutTo(name.length <= letters ? name : (text.getAttribute("data-short") ?? name), letters);
  }
}

/** Marks the matches, and gives their share of what is in view. A match that stands on another counts once. */
function search() {
  const finds = searchFor(input.value);
  let [sum, coveredUntil] = [0, 0];
  for (const block of blocks) {
    const isMatch = block !== root && Boolean(finds?.(block.name, block.path));
    block.group.classList.toggle("match", isMatch);
    if (!isMatch || !holds(zoomed, block) || block.start < coveredUntil) continue;
    sum += block.size;
    coveredUntil = block.start + block.size;
  }
  const share = `Matched: ${((100 * sum) / zoomed.size).toFixed(1)}%${zoomed === root ? "" : " of the zoom"}`;
  matched.textContent = !finds ? "" : sum > 0 ? share : "No match in view";
}

function saveInUrl() {
  const query = new URLSearchParams(zoomed === root ? {} : { x: `${zoomed.start}`, y: `${zoomed.y}` });
  if (input.value) query.set("s", input.value);
  history.replaceState(null, "", `?${query}`);
}

/** @param {Block} block */
function zoomTo(block) {
  zoomed = cursor = block;
  layOut();
  search();
  saveInUrl();
}

/** Fills the hover line. A long name gives way to its figures. @param {Block} [block] */
function describe(block) {
  const letters = (svg.getBoundingClientRect().width - 2 * MARGIN - 90) / LETTER_WIDTH;
  hoverLine.textContent = block ? cutTo(block.name, letters - block.details.length) + block.details : HINT;
}

/** @param {Block} block */
function reveal({ rect }) {
  const { top, bottom } = rect.getBoundingClientRect();
  if (top < BAR_HEIGHT || bottom > innerHeight) scrollBy(0, top - (growsUp ? innerHeight - 60 : BAR_HEIGHT + 40));
}

/** The block that an arrow key leads to from the cursor. @param {string} key */
function neighbour(key) {
  const shown = blocks.filter((block) => holds(zoomed, block) || holds(block, zoomed));
  const row = shown.filter(({ depth }) => depth === cursor.depth);
  if (key === "ArrowLeft" || key === "ArrowRight") return row[row.indexOf(cursor) + (key === "ArrowLeft" ? -1 : 1)];
  const others = shown.filter((block) => block !== cursor);
  if ((key === "ArrowUp") !== growsUp) return others.findLast((block) => holds(block, cursor));
  return others.filter((block) => holds(cursor, block)).sort((a, b) => a.depth - b.depth || b.size - a.size)[0];
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key } = event;
  const hasCommandKey = event.ctrlKey || event.metaKey;
  const isTyping = event.target === input;
  if (key === "F3" || (key === "f" && hasCommandKey) || (key === "/" && !isTyping)) {
    input.focus({ preventScroll: true });
    input.select();
  } else if (key === "Escape" && (isTyping || input.value)) {
    input.value = "";
    input.blur();
    zoomTo(zoomed);
  } else if (key === "Enter" && isTyping) {
    input.blur();
  } else if (isTyping || hasCommandKey || event.altKey) {
    return;
  } else if (key === "Escape" || key === "Enter") {
    zoomTo(key === "Enter" ? cursor : root);
  } else if (key.startsWith("Arrow")) {
    cursor = neighbour(key) ?? cursor;
    framesHolder.querySelector(".cursor")?.classList.remove("cursor");
    cursor.group.classList.add("cursor");
    describe(cursor);
    reveal(cursor);
  } else {
    return;
  }
  event.preventDefault();
}

function start() {
  const blockAt = (/** @type {Event} */ { target }) =>
    blockOfGroup.get(/** @type {Element} */ (target).closest("g") ?? svg);
  svg.setAttribute("width", "100%");
  svg.removeAttribute("viewBox");
  Object.assign(input, { type: "search", placeholder: "Search functions  /", ariaLabel: "Search", spellcheck: false });
  searchHolder.append(input);
  input.addEventListener("input", search);
  input.addEventListener("change", saveInUrl);
  unzoom.addEventListener("click", () => zoomTo(root));
  framesHolder.addEventListener("click", (event) => zoomTo(blockAt(event) ?? zoomed));
  svg.addEventListener("pointerover", (event) => describe(blockAt(event)));
  addEventListener("keydown", onKey);
  addEventListener("resize", layOut);
  addEventListener("scroll", () => bar.setAttribute("y", `${scrollY}`));

  const query = new URLSearchParams(location.search);
  zoomed = cursor = blocks.find(({ start, y }) => `${start}` === query.get("x") && `${y}` === query.get("y")) ?? root;
  input.value = query.get("s") ?? "";
  layOut();
  search();
  describe();
  // The wide boxes and the notes are at the root's end of the graph.
  history.scrollRestoration = "manual";
  if (growsUp) scrollTo(0, svg.getBoundingClientRect().height);
  reveal(zoomed);
}

addEventListener("load", start);
