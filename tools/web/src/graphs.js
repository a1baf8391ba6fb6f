// The two tabs that draw boxes: the flame graph, and the stacks in time order.

import { BoxCanvas } from "./box-canvas.js";
import { callTree, invertedTree, timeTree } from "./boxes.js";
import { greatest } from "./costs.js";
import { button, fill, h, whenChanged } from "./dom.js";
import { capitalised, formatTime } from "./format.js";
import { lanesView } from "./lanes.js";
import { labelsOf, splitName } from "./names.js";
import { notice, place, swatch } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Box } from "./boxes.js" */

/** @param {App} app */
function legend({ owners, costs, profile }) {
  const totals = new Float64Array(owners.names.length);
  costs.functions.total.forEach((value, fn) => (totals[profile.functions[fn].owner] += value));
  const colours = new Map(greatest(totals, totals.length).map((owner) => [owners.colours[owner], owners.names[owner]]));
  if (colours.delete("other")) colours.set("other", "Other packages");
  return [...colours].map(([colour, name]) => h("span", {}, swatch(colour), name));
}

/** How the boxes of a profile's functions look. @param {App} app @param {string} rootLabel @param {(box: Box) => string} figures */
function functionBoxes(app, rootLabel, figures) {
  const { matches, owners, profile } = app;
  const selected = app.idOf(app.state.fn);
  return {
    look(/** @type {Box} */ { fn }) {
      if (fn < 0) return { colour: "root" };
      return { colour: !matches ? owners.colourOf(fn) : matches[fn] ? "match" : "dimmed", isMarked: fn === selected };
    },
    labels: (/** @type {Box} */ { fn }) => (fn < 0 ? [rootLabel] : labelsOf(profile.functions[fn])),
    describe(/** @type {Box} */ box) {
      const fn = profile.functions[box.fn];
      return [figures(box), fn && h("span", { class: "muted" }, owners.nameOf(box.fn), " ", place(fn, fn.line))];
    },
    open: (/** @type {Box} */ { fn }) => fn >= 0 && app.open(fn),
  };
}

/** @param {string} zoom */
function pathOf(zoom) {
  return zoom.split(".").filter(Boolean).map(Number);
}

/** A toolbar and a legend over a canvas. @param {App} app @param {string} label @param {HTMLElement[]} tools */
function graphPanel(app, label, tools) {
  const canvas = new BoxCanvas(label);
  const [key, empty] = [h("div", { class: "legend" }), notice()];
  const element = h("div", { class: "graph" }, h("div", { class: "toolbar" }, tools, key), empty, canvas.element);
  const keyGate = whenChanged();
  const prepare = (/** @type {string | undefined} */ whyEmpty) => {
    keyGate([app.costs], () => fill(key, legend(app)));
    fill(empty, whyEmpty);
    [empty.hidden, canvas.element.hidden] = [!whyEmpty, Boolean(whyEmpty)];
    return !whyEmpty;
  };
  return { element, canvas, prepare };
}

/** @param {App} app @returns {Widget} */
export function flameView(app) {
  const orders = [
    button({ title: "Callers above what they call" }, () => app.go({ inverted: "" }), "Top down"),
    button({ title: "Functions above their callers (i)" }, () => app.go({ inverted: "1" }), "Inverted"),
  ];
  const unfocus = button({ class: "chip" }, () => app.go({ focus: "", zoom: "", invertedZoom: "" }));
  const unzoom = button({ class: "chip" }, () => app.go({ zoom: "", invertedZoom: "" }));
  const unzoomInverted = button({ class: "chip" }, () => app.go({ invertedZoom: "" }));
  const tools = [h("div", { class: "segments" }, orders), unfocus, unzoom, unzoomInverted];
  const { element, canvas, prepare } = graphPanel(app, "Flame graph", tools);
  const gates = { topDown: whenChanged(), inverted: whenChanged() };
  /** @type {Box} */
  let topDown;
  /** @type {Box} */
  let inverted;

  /** @param {HTMLElement} chip @param {string} words @param {number} fn */
  function showChip(chip, words, fn) {
    chip.hidden = fn < 0;
    if (fn >= 0) fill(chip, `${words} ${splitName(app.profile.functions[fn])[1]}`);
  }

  function render() {
    const { costs, state } = app;
    const focus = app.idOf(state.focus);
    orders.forEach((order, index) => order.setAttribute("aria-pressed", `${Boolean(index) === !!state.inverted}`));
    showChip(unfocus, "Only", focus);
    unzoom.hidden = unzoomInverted.hidden = true;
    const isAbsent = focus >= 0 && costs.functions.total[focus] === 0;
    if (!prepare(app.whyEmpty ?? (isAbsent ? `This function has no ${costs.noun} here.` : undefined))) return;
    gates.topDown([costs, focus], () => (topDown = callTree(costs, focus)));
    const within = topDown.follow(pathOf(state.zoom));
    showChip(unzoom, "Within", within.fn);
    if (state.inverted) gates.inverted([within], () => (inverted = invertedTree(costs, focus, within.nodes)));
    const [root, zoomed] = state.inverted ? [inverted, inverted.follow(pathOf(state.invertedZoom))] : [topDown, within];
    if (state.inverted) showChip(unzoomInverted, "Zoomed to", zoomed.fn);
    const amount = (/** @type {number} */ value) => `${costs.format(value)} (${costs.share(value)})`;
    const figures = (/** @type {Box} */ box) => {
      if (state.inverted || box === root) return amount(box.total) + costs.base;
      const self = box.children.reduce((left, child) => left - child.total, box.total);
      return `Total ${amount(box.total)}, self ${amount(Math.max(0, Math.round(self)))}${costs.base}`;
    };
    canvas.show({
      ...functionBoxes(app, `${capitalised(costs.noun)}${costs.base}: ${costs.format(root.total)}`, figures),
      root,
      from: zoomed.start,
      to: zoomed.start + zoomed.total,
      zoomDepth: zoomed.depth,
      zoom(box) {
        const path = box.path.join(".");
        app.go({
          fn: app.nameOf(box.fn),
          ...(state.inverted ? { invertedZoom: path } : { zoom: path, invertedZoom: "" }),
        });
      },
    });
  }
  return { element, render };
}

/** @param {App} app @returns {Widget} */
export function timelineView(app) {
  const hint = h("span", { class: "muted" }, "Stacks in time order. Click one to select its time.");
  const { element, canvas, prepare } = graphPanel(app, "Stacks in time order", [hint]);
  const [treeGate, lanes] = [whenChanged(), lanesView(app)];
  element.append(lanes.element);
  /** @type {Box} */
  let root;

  function render() {
    const { timeline, range } = app;
    lanes.render();
    if (!prepare(timeline ? undefined : (app.profile.whyNoTimeline ?? "There is no timeline.")) || !timeline) return;
    treeGate([timeline], () => (root = timeTree(app.profile, timeline)));
    const figures = (/** @type {Box} */ box) => `${formatTime(box.total)}, starting at ${formatTime(box.start)}`;
    canvas.show({
      ...functionBoxes(app, `${timeline.title}: ${formatTime(timeline.duration)}`, figures),
      root,
      from: range?.from ?? 0,
      to: range?.to ?? timeline.duration,
      zoom: (box) => app.go({ ...app.rangeChange(box.start, box.start + box.total), fn: app.nameOf(box.fn) }),
    });
  }
  return { element, render };
}
