// The controls that choose what is compared.

import { trafficCard } from "./charts.js";
import { button, h } from "./dom.js";
import { urlOf } from "./traffic.js";

/** @import { Selection, Span, Traffic } from "./traffic.js" */
/**
 * @typedef {object} Choice
 * @property {Selection} selection as the URL gives it
 * @property {boolean} isTail whether slow requests stand against usual ones, within one time
 * @property {Span[]} spans the times of the two sides
 * @property {Traffic} traffic at all times
 */

const SIDES = ["before", "after"];

/** A field for a moment, in the reader's time zone. @param {number} at @param {string} label */
function momentField(at, label) {
  const local = new Date(at - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  return h("input", { type: "datetime-local", step: 1, value: local, "aria-label": label, required: true });
}

/** @param {Choice} choice */
export function sidesCard({ selection, isTail, spans, traffic }) {
  const { endpoint } = selection;
  let dragged = new URLSearchParams(location.search).get("drag") === "after" ? 1 : 0;

  /** @param {Span[]} chosen @param {string} [drag] the side that the next drag sets */
  function compare(chosen, drag) {
    const [before, after] = chosen.map(({ from, to }) => `${from}-${to}`);
    location.assign(urlOf("compare", isTail ? { endpoint, ...chosen[0], tail: 1 } : { endpoint, before, after, drag }));
  }

  const names = isTail ? ["Compared"] : ["Before", "After"];
  const switches = names.map((name, side) => button({}, () => pick(side), name));
  /** @param {number} side */
  function pick(side) {
    dragged = side;
    switches.forEach((element, at) => (element.ariaPressed = `${at === side}`));
  }
  pick(isTail ? 0 : dragged);

  const hint = h("small", {}, isTail ? "Drag to choose a time" : "A drag sets");
  const chart = trafficCard({
    choose: (span) => compare(spans.with(dragged, span), SIDES[1 - dragged]),
    releaseUrl: (at) => urlOf("compare", { endpoint, at }),
    actions: [h("span", { class: "tools" }, hint, !isTail && h("div", { class: "segments" }, switches))],
    bands: names.map((label, side) => ({ ...spans[side], label, colour: side === 0 ? "muted" : "accent" })),
  });
  chart.show(traffic);

  const fields = names.map((name, side) => [
    momentField(spans[side].from, `${name}, from`),
    momentField(spans[side].to, `${name}, until`),
  ]);
  function compareTyped() {
    if (!fields.flat().every((field) => field.reportValidity())) return;
    compare(fields.map(([from, to]) => ({ from: new Date(from.value).getTime(), to: new Date(to.value).getTime() })));
  }
  const rows = fields.map(([from, to], side) => h("span", {}, h("b", {}, names[side]), from, "to", to));
  const form = h("div", { class: "times" }, rows, button({ class: "link" }, compareTyped, "Compare"));
  form.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && event.target instanceof HTMLInputElement && compareTyped(),
  );
  chart.element.append(form);
  chart.element.classList.add("sides");

  const time = { endpoint, from: selection.from, to: selection.to };
  const kinds = [
    h("a", { href: urlOf("compare", time), "aria-current": `${!isTail}` }, "Two times"),
    h("a", { href: urlOf("compare", { ...time, tail: 1 }), "aria-current": `${isTail}` }, "Slow against usual"),
  ];
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const everyEndpoint =
    endpoint &&
    h(
      "a",
      { class: "chip", href: urlOf("compare", { ...query, endpoint: null }), title: "Compare all endpoints" },
      endpoint,
    );
  return { element: chart.element, tools: [everyEndpoint, h("div", { class: "segments" }, kinds)] };
}
