// Functions' names, as links and as labels.

import { button, h } from "./dom.js";
import { swatch } from "./widgets.js";

/** @import { App } from "./app.js" */

/** What comes before the part of a name that tells most: its namespace, or its folders. Other kinds stay whole. */
const QUALIFIERS = new Map([
  ["user", /^[^ (:{]*\\/],
  ["builtin", /^[^ (:]*\\/],
  ["script", /^.*\/(?=[^/]+\/[^/]+$)/],
]);

/** A name as its namespace or folder, and the rest. @param {{name: string, kind: string}} fn */
export function splitName({ name, kind }) {
  const prefix = QUALIFIERS.get(kind)?.exec(name)?.[0] ?? "";
  return [prefix, name.slice(prefix.length)];
}

/** Ever shorter forms of a name, for a box. @param {{name: string, kind: string}} fn */
export function labelsOf(fn) {
  const short = splitName(fn)[1].slice(0, 500);
  return [fn.name, short, fn.kind === "user" || fn.kind === "script" ? short.replace(/^.*(::|\/)(?=.)/, "") : short];
}

/** Opens a function's details. Where room is short, its namespace gives way first. @param {App} app @param {number} fn */
export function functionLink(app, fn, line = 0) {
  const { name, kind } = app.profile.functions[fn];
  const [prefix, rest] = splitName({ name, kind });
  return button(
    { class: "function", "data-kind": kind, title: name },
    () => app.open(fn, line),
    swatch(app.owners.colourOf(fn)),
    prefix && h("span", { class: "prefix" }, prefix),
    h("span", { class: "rest" }, rest),
  );
}
