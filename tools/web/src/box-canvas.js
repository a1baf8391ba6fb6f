// Draws a tree of boxes in rows on a scrolling canvas, and lets the mouse and the keyboard walk through it.

import { freshContext, h } from "./dom.js";
import { hideTip, place, showTip, splitName } from "./widgets.js";

/** @import { App } from "./app.js" */
/** @import { Box } from "./boxes.js" */
/**
 * @typedef {object} Scene
 * @property {Box} root
 * @property {number} from the left edge of what is shown, in the unit of the boxes
 * @property {number} to
 * @property {string} rootLabel
 * @property {(box: Box) => string} describe
 * @property {(box: Box) => void} zoom
 * @property {number} [zoomDepth] boxes above it are only there for context
 */

const ROW = 20;
/** A narrower box is left out, with all below it. */
const MIN_WIDTH = 0.6;

export class BoxCanvas {
  #canvas = h("canvas");
  #extent = h("div", { class: "extent" }, this.#canvas);
  #spoken = h("div", { class: "unseen", "aria-live": "polite" });
  /** @type {Scene | undefined} */
  #scene;
  /** The boxes that are wide enough, for as many rows as were needed so far. @type {Box[][]} */
  #rows = [];
  #width = 0;
  /** @type {Box | undefined} */
  #cursor;
  #app;

  /** @param {App} app @param {string} label */
  constructor(app, label) {
    this.#app = app;
    const attributes = { class: "boxes", tabindex: 0, role: "application" };
    const help = `${label}. The arrow keys move, Enter zooms, and Space opens the details.`;
    this.element = h("div", { ...attributes, "aria-label": help }, this.#extent, this.#spoken);
    new ResizeObserver(() => this.#draw()).observe(this.element);
    this.element.addEventListener("scroll", () => this.#draw());
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    this.element.addEventListener("blur", hideTip);
    this.#canvas.addEventListener("pointerleave", hideTip);
    this.#canvas.addEventListener("pointermove", (event) => {
      const box = this.#boxAt(event);
      this.#canvas.style.cursor = box ? "pointer" : "";
      if (box) showTip(event.clientX, event.clientY, this.#tipFor(box));
      else hideTip();
    });
    this.#canvas.addEventListener("click", (event) => {
      this.#cursor = this.#boxAt(event);
      if (this.#cursor) this.#scene?.zoom(this.#cursor);
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    const old = this.#scene;
    if (scene.root !== old?.root) this.#cursor = undefined;
    if (scene.root !== old?.root || scene.from !== old.from || scene.to !== old.to) this.#rows = [];
    this.#scene = scene;
    hideTip();
    this.#draw();
    if (scene.zoomDepth !== old?.zoomDepth) this.#reveal(scene.zoomDepth ?? 0, 6);
  }

  /** The left and right edge of a box in pixels, cut to the canvas. @param {Box} box */
  #edges({ start, total }) {
    const { from, to } = /** @type {Scene} */ (this.#scene);
    const scale = this.#width / (to - from);
    return [Math.max(0, (start - from) * scale), Math.min(this.#width, (start + total - from) * scale)];
  }

  /** @param {number} depth */
  #row(depth) {
    const rows = this.#rows;
    if (rows.length === 0 && this.#scene) rows.push([this.#scene.root]);
    const { from, to } = this.#scene ?? { from: 0, to: 0 };
    const least = ((to - from) * MIN_WIDTH) / this.#width;
    while (rows.length <= depth) {
      const next = [];
      for (const child of rows.at(-1)?.flatMap((box) => box.childrenFrom(least)) ?? []) {
        const [left, right] = this.#edges(child);
        if (right - left >= MIN_WIDTH) next.push(child);
      }
      if (next.length === 0) break;
      rows.push(next);
    }
    return rows[depth] ?? [];
  }

  #draw() {
    const { clientWidth, clientHeight, scrollTop } = this.element;
    if (!this.#scene || clientWidth === 0) return;
    if (clientWidth !== this.#width) [this.#width, this.#rows] = [clientWidth, []];
    const lastRow = Math.ceil((scrollTop + clientHeight) / ROW);
    // Laying out a little further than is shown leaves something to scroll to.
    this.#row(Math.max(lastRow, this.#scene.zoomDepth ?? 0) + 12);
    this.#extent.style.height = `${Math.max(this.#rows.length * ROW, clientHeight)}px`;
    this.#canvas.style.height = `${clientHeight}px`;

    const { context } = freshContext(this.#canvas);
    const top = this.element.scrollTop;
    const selected = this.#app.idOf(this.#app.state.fn);
    for (let depth = Math.floor(top / ROW); depth <= lastRow; depth++) {
      for (const box of this.#row(depth)) this.#paint(context, box, depth * ROW - top, selected);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {Box} box @param {number} y @param {number} selected */
  #paint(context, box, y, selected) {
    const { colours, matches, owners } = this.#app;
    const [left, right] = this.#edges(box);
    const width = right - left - (right - left > 3 ? 1 : 0);
    const isRoot = box.fn < 0;
    const colour = isRoot ? "root" : !matches ? owners.colourOf(box.fn) : matches[box.fn] ? "match" : "dimmed";
    const isContext = box.depth < (this.#scene?.zoomDepth ?? 0);
    context.globalAlpha = isContext ? 0.4 : 1;
    context.fillStyle = colours[colour];
    context.fillRect(left, y, width, ROW - 1);
    context.globalAlpha = 1;
    if (box === this.#cursor || (!isRoot && box.fn === selected)) {
      context.strokeStyle = colours.text;
      context.lineWidth = box === this.#cursor ? 2 : 1;
      const inset = context.lineWidth / 2;
      context.strokeRect(left + inset, y + inset, Math.max(width - 2 * inset, 0), ROW - 1 - 2 * inset);
    }
    if (width < 28) return;
    context.fillStyle = colours[isRoot || isContext || colour === "dimmed" ? "text" : "on-box"];
    context.fillText(this.#label(context, box, width - 9), left + 5, y + ROW / 2);
  }

  /** The longest form of a name that fits. @param {CanvasRenderingContext2D} context @param {Box} box @param {number} room */
  #label(context, box, room) {
    if (box.fn < 0) return this.#scene?.rootLabel ?? "";
    const fn = this.#app.profile.functions[box.fn];
    const short = splitName(fn)[1].slice(0, 500);
    const shortest = fn.kind === "user" || fn.kind === "script" ? short.replace(/^.*(::|\/)(?=.)/, "") : short;
    const fits = (/** @type {string} */ text) => text.length * 3 < room && context.measureText(text).width <= room;
    const whole = [fn.name, short, shortest].find(fits);
    if (whole) return whole;
    let length = Math.floor((shortest.length * room) / context.measureText(shortest).width);
    while (length > 0 && !fits(`${shortest.slice(0, length)}…`)) length--;
    return `${shortest.slice(0, length)}…`;
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    return this.#row(Math.floor((offsetY + this.element.scrollTop) / ROW)).find((box) => {
      const [left, right] = this.#edges(box);
      return left <= offsetX + 0.5 && offsetX + 0.5 < right;
    });
  }

  /** @param {Box} box */
  #tipFor(box) {
    const fn = this.#app.profile.functions[box.fn];
    const where = fn && h("span", { class: "muted" }, this.#app.owners.nameOf(box.fn), " ", place(fn, fn.line));
    return [h("b", {}, fn?.name ?? this.#scene?.rootLabel), this.#scene?.describe(box), where];
  }

  /** Scrolls to a row, if it or the rows just below it are out of sight. @param {number} depth @param {number} below */
  #reveal(depth, below) {
    const { scrollTop, clientHeight } = this.element;
    if (depth * ROW >= scrollTop && (depth + 1 + below) * ROW <= scrollTop + clientHeight) return;
    this.element.scrollTop = (depth - 3) * ROW;
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (!this.#scene || event.altKey || event.ctrlKey || event.metaKey) return;
    const known = this.#cursor && this.#row(this.#cursor.depth).includes(this.#cursor) ? this.#cursor : undefined;
    const box = known ?? this.#row(this.#scene.zoomDepth ?? 0)[0] ?? this.#scene.root;
    const row = this.#row(box.depth);
    const children = this.#row(box.depth + 1).filter((child) => child.parent === box);
    /** @type {Record<string, Box | undefined>} */
    const targets = {
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
      ArrowUp: box.parent,
      ArrowDown: children.sort((a, b) => b.total - a.total)[0],
      Enter: box,
      " ": box,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    const cursor = (this.#cursor = targets[event.key] ?? box);
    if (event.key === "Enter") this.#scene.zoom(cursor);
    else if (event.key === " ") this.#app.go({ fn: this.#app.nameOf(cursor.fn) });
    else this.#draw();
    this.#reveal(cursor.depth, 0);
    const { left, top } = this.element.getBoundingClientRect();
    const y = top + (cursor.depth + 0.3) * ROW - this.element.scrollTop;
    showTip(left + this.#edges(cursor)[0], y, this.#tipFor(cursor));
    this.#spoken.textContent = `${this.#app.nameOf(cursor.fn) || this.#scene.rootLabel}: ${this.#scene.describe(cursor)}`;
  }
}
