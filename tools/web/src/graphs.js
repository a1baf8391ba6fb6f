// The two tabs that draw boxes: the flame graph, and the stacks in time order.

import { BoxCanvas } from "./box-canvas.js";
import { callTree, invertedTree, timeTree } from "./boxes.js";
import { greatest } from "./costs.js";
import { button, fill, h, whenChanged } from "./dom.js";
import { METRICS, formatTime } from "./format.js";
import { swatch } from "./owners.js";
import { notice, splitName } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Box } from "./boxes.js" */

/** @param {App} app */
function legend({ owners, costs }) {
  const totals = new Float64Array(owners.names.length);
  costs.functions.total.forEach((value, fn) => (totals[owners.ofFunction[fn]] += value));
  const colours = new Map(greatest(totals, totals.length).map((owner) => [owners.colours[owner], owners.names[owner]]));
  if (colours.delete("other")) colours.set("other", "Other packages");
  return [...colours].map(([colour, name]) => h("span", {}, swatch(colour), name));
}

/** A toolbar and a legend over a canvas. @param {App} app @param {string} label @param {HTMLElement[]} tools */
function graphPanel(app, label, tools) {
  const canvas = new BoxCanvas(app, label);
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
    button({ title: "Callers above what they call" }, () => app.go({ inverted: "", zoom: "" }), "Top down"),
    button({ title: "Functions above their callers (i)" }, () => app.go({ inverted: "1", zoom: "" }), "Inverted"),
  ];
  const reset = button({ class: "chip" }, () => app.go({ zoom: "" }), "Zoomed");
  const unfocus = button({ class: "chip" }, () => app.go({ focus: "", zoom: "" }));
  const tools = [h("div", { class: "segments" }, orders), unfocus, reset];
  const { element, canvas, prepare } = graphPanel(app, "Flame graph", tools);
  const treeGate = whenChanged();
  /** @type {Box} */
  let root;

  function render() {
    const { costs, state } = app;
    const focus = app.idOf(state.focus);
    orders.forEach((order, index) => order.setAttribute("aria-pressed", `${Boolean(index) === !!state.inverted}`));
    unfocus.hidden = focus < 0;
    if (focus >= 0) fill(unfocus, `Only ${splitName(app.profile.functions[focus])[1]}`);
    reset.hidden = true;
    const isAbsent = focus >= 0 && costs.functions.total[focus] === 0;
    if (!prepare(app.whyEmpty ?? (isAbsent ? `This function has no ${METRICS[costs.metric].noun} here.` : undefined))) {
      return;
    }
    treeGate([costs, state.inverted, focus], () => (root = (state.inverted ? invertedTree : callTree)(costs, focus)));
    const zoomed = root.follow(state.zoom.split(".").filter(Boolean).map(Number));
    reset.hidden = zoomed === root;
    const amount = (/** @type {number} */ value) => `${costs.format(value)} (${costs.share(value)})`;
    canvas.show({
      root,
      from: zoomed.start,
      to: zoomed.start + zoomed.total,
      zoomDepth: zoomed.depth,
      rootLabel: `${METRICS[costs.metric].label}: ${costs.format(root.total)}`,
      describe(box) {
        if (state.inverted || box === root) return amount(box.total);
        const self = box.children.reduce((left, child) => left - child.total, box.total);
        return `Total ${amount(box.total)}, self ${amount(Math.max(0, Math.round(self)))}`;
      },
      zoom: (box) => app.go({ zoom: box.path.join("."), fn: app.nameOf(box.fn) }),
    });
  }
  return { element, render };
}

/** @param {App} app @returns {Widget} */
export function timelineView(app) {
  const hint = h("span", { class: "muted" }, "Stacks in time order. Click one to select its time.");
  const { element, canvas, prepare } = graphPanel(app, "Stacks in time order", [hint]);
  const treeGate = whenChanged();
  /** @type {Box} */
  let root;

  function render() {
    const { timeline, range } = app;
    const missing = "There is no timeline: no sample was taken, or too many profiles were merged (try --slowest 20).";
    if (!prepare(timeline ? undefined : missing) || !timeline) return;
    treeGate([timeline], () => (root = timeTree(app.profile, timeline)));
    canvas.show({
      root,
      from: range?.from ?? 0,
      to: range?.to ?? timeline.duration,
      rootLabel: `${timeline.title}: ${formatTime(timeline.duration)}`,
      describe: (box) => `${formatTime(box.total)}, starting at ${formatTime(box.start)}`,
      zoom: (box) => app.go({ ...app.rangeChange(box.start, box.start + box.total), fn: app.nameOf(box.fn) }),
    });
  }
  return { element, render };
}
