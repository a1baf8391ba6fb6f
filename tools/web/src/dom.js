// Building elements. Strings only ever become text nodes, so no name in a profile can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined>} attributes
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...(Child | Child[])} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().flatMap((child) => (child ? [child] : [])));
}

/** @param {Parameters<typeof h>[1]} attributes @param {() => void} action @param {...(Child | Child[])} children */
export function button(attributes, action, ...children) {
  const element = h("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

/** The text of the data block that the prof command put into the page. */
export function embeddedText() {
  return document.getElementById("data")?.textContent ?? "";
}

/** Sizes a canvas's pixels to its box on the screen, and clears it. @param {HTMLCanvasElement} canvas */
export function freshContext(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return { context, width, height };
}

/** A function that runs `work` unless its inputs are those of the last call. */
export function whenChanged() {
  /** @type {unknown[] | undefined} */
  let last;
  return (/** @type {unknown[]} */ inputs, /** @type {() => void} */ work) => {
    if (last?.every((value, index) => value === inputs[index])) return;
    last = inputs;
    work();
  };
}

/** Lets the up and down arrows move between the rows of a table. @param {HTMLElement} table @param {string} target */
export function arrowThrough(table, target) {
  table.addEventListener("keydown", (event) => {
    const row = /** @type {Element} */ (event.target).closest("tbody tr");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    const element = next?.querySelector(target);
    if (!(element instanceof HTMLElement)) return;
    event.preventDefault();
    element.focus();
  });
}
