// Below the timeline: when each fiber was suspended, and in what.

import { button, fill, h, whenChanged } from "./dom.js";
import { formatTime } from "./format.js";
import { splitName } from "./names.js";

/** @import { App } from "./app.js" */
/** @import { Lane } from "./data.js" */

/** The line that answers for a stack, and its callers, innermost first. @param {App} app @param {number} node */
function suspendedIn({ profile }, node) {
  const names = [];
  for (let at = profile.blame[node]; at > 0 && names.length < 3; at = profile.parent[at]) {
    const fn = profile.functions[profile.fn[at]];
    if (fn.kind !== "engine") names.push(splitName(fn)[1]);
  }
  return names.join(" ← ") || "[fiber]";
}

/** @param {App} app @param {Lane} lane @param {number} from @param {number} to */
function laneRow(app, { fiber, spans }, from, to) {
  const most = Math.max(...spans.map((span) => span[3]));
  const boxes = spans
    .filter(([start, end]) => end > from && start < to)
    .map(([start, end, node, fibers]) => {
      const [name, blamed] = [suspendedIn(app, node), app.profile.blame[node]];
      const amount = fiber ? `suspended for ${formatTime(end - start)}` : `${Number(fibers.toFixed(1))} suspended`;
      const open = () => app.open(app.profile.fn[blamed], app.profile.line[blamed]);
      const box = button(
        { title: `${name}: ${amount}, from ${formatTime(start)}`, tabindex: -1 },
        open,
        fiber > 0 && name,
      );
      const [left, right] = [Math.max(start, from), Math.min(end, to)].map((at) => (100 * (at - from)) / (to - from));
      Object.assign(box.style, { left: `${left}%`, width: `${right - left}%` });
      if (!fiber) box.style.height = `${Math.max(10, (100 * fibers) / most)}%`;
      return box;
    });
  const label = fiber ? `Fiber ${fiber}` : `${suspendedIn(app, spans[0][2])}: up to ${Math.ceil(most - 0.01)}`;
  return boxes.length > 0 && h("div", { class: "lane" }, h("span", {}, label), h("div", {}, boxes));
}

/** @param {App} app */
export function lanesView(app) {
  const element = h("div", { class: "lanes", role: "group", "aria-label": "Suspended fibers" });
  const gate = whenChanged();

  function render() {
    const { timeline, range } = app;
    element.hidden = !timeline?.lanes.length;
    if (!timeline?.lanes.length) return;
    const [from, to] = [range?.from ?? 0, range?.to ?? timeline.duration];
    const heading = timeline.lanes[0].fiber ? "When each fiber was suspended" : "Suspended fibers, folded by stack";
    const rows = () => timeline.lanes.map((lane) => laneRow(app, lane, from, to));
    gate([timeline, from, to], () => fill(element, h("p", { class: "muted" }, heading), rows()));
  }
  return { element, render };
}
