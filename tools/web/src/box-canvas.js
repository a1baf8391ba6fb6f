// Draws a tree of boxes in rows on a scrolling canvas, and lets the mouse and the keyboard walk through it.

import { freshContext, h } from "./dom.js";
import { theme } from "./theme.js";
import { hideTip, showTip } from "./widgets.js";

/** @import { Box } from "./boxes.js" */
/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Scene
 * @property {Box} root
 * @property {number} from the left edge of what is shown, in the unit of the boxes
 * @property {number} to
 * @property {(box: Box) => {colour: string, isMarked?: boolean}} look the name of a colour of the theme, or a colour of CSS
 * @property {(box: Box) => string[]} labels ever shorter forms of its name
 * @property {(box: Box) => Child[]} describe lines of a tooltip, the first of which is also spoken
 * @property {(box: Box) => void} zoom
 * @property {(box: Box) => void} [open]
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

  /** @param {string} label */
  constructor(label) {
    const attributes = { class: "boxes", tabindex: 0, role: "application" };
    const help = `${label}. The arrow keys move, Enter zooms, and Space opens the details.`;
    this.element = h("div", { ...attributes, "aria-label": help }, this.#extent, this.#spoken);
    new ResizeObserver(() => this.#draw()).observe(this.element);
    theme.addEventListener("change", () => this.#draw());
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
    for (let depth = Math.floor(top / ROW); depth <= lastRow; depth++) {
      for (const box of this.#row(depth)) this.#paint(context, box, this.#scene, depth * ROW - top);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {Box} box @param {Scene} scene @param {number} y */
  #paint(context, box, scene, y) {
    const { colours } = theme;
    const [left, right] = this.#edges(box);
    const width = right - left - (right - left > 3 ? 1 : 0);
    const { colour, isMarked } = scene.look(box);
    const isContext = box.depth < (scene.zoomDepth ?? 0);
    context.globalAlpha = isContext ? 0.4 : 1;
    context.fillStyle = colours[colour] ?? colour;
    context.fillRect(left, y, width, ROW - 1);
    context.globalAlpha = 1;
    if (box === this.#cursor || isMarked) {
      context.strokeStyle = colours.text;
      context.lineWidth = box === this.#cursor ? 2 : 1;
      const inset = context.lineWidth / 2;
      context.strokeRect(left + inset, y + inset, Math.max(width - 2 * inset, 0), ROW - 1 - 2 * inset);
    }
    if (width < 28) return;
    context.fillStyle = colours[isContext || colour === "root" || colour === "dimmed" ? "text" : "on-box"];
    context.fillText(this.#label(context, scene.labels(box), width - 9), left + 5, y + ROW / 2);
  }

  /** The longest form of a name that fits. @param {CanvasRenderingContext2D} context @param {string[]} forms @param {number} room */
  #label(context, forms, room) {
    const shortest = forms[forms.length - 1];
    const fits = (/** @type {string} */ text) => text.length * 3 < room && context.measureText(text).width <= room;
    const whole = forms.find(fits);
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
    return [h("b", {}, this.#scene?.labels(box)[0]), ...(this.#scene?.describe(box) ?? [])];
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
    else if (event.key === " ") this.#scene.open?.(cursor);
    else this.#draw();
    this.#reveal(cursor.depth, 0);
    const { left, top } = this.element.getBoundingClientRect();
    const y = top + (cursor.depth + 0.3) * ROW - this.element.scrollTop;
    if (document.activeElement === this.element) showTip(left + this.#edges(cursor)[0], y, this.#tipFor(cursor));
    this.#spoken.textContent = `${this.#scene.labels(cursor)[0]}: ${this.#scene.describe(cursor)[0]}`;
  }
}
