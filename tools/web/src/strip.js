// The run from left to right: whose code was on the CPU, where it waited, and its memory. Dragging selects a range.

import { button, fill, freshContext, h, whenChanged } from "./dom.js";
import { RANGE_KEYS, markRange, rangeAfterKey, trackPointer } from "./drag.js";
import { counted, formatBytes, formatTime } from "./format.js";
import { OWNER_COLOURS, theme } from "./theme.js";
import { showTip, swatch } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Timeline } from "./data.js" */

const AXIS = 16;
const BAR = 4;

/** For each bar, the share of its time by colour, and last the share of waiting.
 * @param {App} app @param {Timeline} timeline @param {number} count */
function barsOf({ owners, profile }, { samples, duration }, count) {
  const bars = Array.from({ length: count }, () => new Float64Array(OWNER_COLOURS.length + 1));
  const knowsCpu = profile.values.cpu !== undefined || samples.some(([, , , cpu]) => cpu > 0);
  for (const [end, node, wall, cpu] of samples) {
    const [from, to] = [((end - wall) * count) / duration, (end * count) / duration];
    const busy = knowsCpu && wall > 0 ? Math.min(1, cpu / wall) : 1;
    const colour = OWNER_COLOURS.indexOf(owners.colours[profile.payer[node]]);
    for (let bar = Math.max(0, Math.floor(from)); bar < Math.min(to, count); bar++) {
      const overlap = Math.min(to, bar + 1) - Math.max(from, bar);
      bars[bar][colour] += overlap * busy;
      bars[bar][OWNER_COLOURS.length] += overlap * (1 - busy);
    }
  }
  return bars;
}

/** @param {HTMLCanvasElement} canvas @param {App} app @param {Timeline} timeline */
function paintStrip(canvas, app, timeline) {
  const { context, width, height } = freshContext(canvas);
  const { colours } = theme;
  const floor = height - AXIS;
  const bars = barsOf(app, timeline, Math.floor(width / BAR));
  bars.forEach((shares, bar) => {
    const scale =
      floor /
      Math.max(
        1,
        shares.reduce((sum, share) => sum + share),
      );
    let y = floor;
    shares.forEach((share, colour) => {
      context.fillStyle = colours[OWNER_COLOURS[colour] ?? "waiting"];
      y -= share * scale;
      if (share > 0) context.fillRect(Math.round((bar * width) / bars.length), y, BAR - 1, share * scale);
    });
  });

  const xOf = (/** @type {number} */ time) => (time * width) / timeline.duration;
  const most = Math.max(1, ...timeline.memory.map(([, bytes]) => bytes));
  context.beginPath();
  timeline.memory.forEach(([time, bytes], index) => {
    const y = floor - ((floor - 4) * bytes) / most;
    context.lineTo(xOf(time), y);
    context.lineTo(xOf(timeline.memory[index + 1]?.[0] ?? timeline.duration), y);
  });
  context.lineJoin = "round";
  context.strokeStyle = colours.text;
  context.lineWidth = 1.25;
  context.stroke();

  const rough = (timeline.duration * 90) / width;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= rough) ?? 10);
  context.font = context.font.replace("12px", "10px");
  context.fillStyle = colours.muted;
  for (let time = 0; xOf(time) < width - 44; time += step) {
    context.fillRect(Math.round(xOf(time)), floor + 2, 1, AXIS - 6);
    context.fillText(formatTime(time).replace(/\.0+ /, " "), xOf(time) + 4, floor + AXIS / 2);
  }
}

/** @param {App} app @returns {Widget} */
export function strip(app) {
  const { timelines } = app.profile;
  const [canvas, selection] = [h("canvas"), h("div", { class: "selection" })];
  const label = `Timeline. ${RANGE_KEYS}`;
  const track = h("div", { class: "track", tabindex: 0, role: "application", "aria-label": label }, canvas, selection);
  const options = timelines.map(({ title, duration, labels, id }) =>
    h("option", {}, [formatTime(duration), title, labels, id].filter(Boolean).join(" · ")),
  );
  const runs = h(
    "select",
    { "aria-label": "Run", hidden: timelines.length < 2 && app.profile.basis.count < 2 },
    options,
  );
  const clear = button({ class: "chip" }, () => app.go({ range: "" }));
  const [hint, memory] = [h("span", { "aria-live": "polite" }), h("span")];
  const key = [h("span", {}, swatch("application"), "CPU, by package"), h("span", {}, swatch("waiting"), "Waiting")];
  const caption = h("div", { class: "toolbar" }, runs, clear, hint, h("div", { class: "legend" }, key, memory));
  const element = h("section", { class: "strip" }, caption, track);

  const paintGate = whenChanged();
  function render() {
    const { timeline, range } = app;
    if (!timeline || track.clientWidth === 0) return;
    const { duration, samples } = timeline;
    paintGate([timeline, theme.colours, track.clientWidth], () => {
      paintStrip(canvas, app, timeline);
      const most = Math.max(0, ...timeline.memory.map(([, bytes]) => bytes));
      fill(memory, most > 0 && [h("i", { class: "stroke" }), `Memory, up to ${formatBytes(most)}`]);
    });
    runs.selectedIndex = timelines.indexOf(timeline);
    clear.hidden = !range;
    markRange(selection, (range?.from ?? 0) / duration, (range?.to ?? duration) / duration);
    if (range) {
      const seen = samples.filter(([end, , wall]) => end > range.from && end - wall < range.to).length;
      fill(clear, `${formatTime(range.to - range.from)} from ${formatTime(range.from)}`);
      fill(
        hint,
        `Every view shows this range${app.profile.basis.count > 1 ? ` of this one ${app.profile.basis.noun}` : ""}, estimated from ${counted(seen, "sample")}`,
      );
    } else {
      fill(hint, "Drag to select a range");
    }
  }

  trackPointer(
    track,
    (from, to, isDone) => {
      const duration = app.timeline?.duration ?? 0;
      if (isDone) app.go(app.rangeChange(from * duration, to * duration));
      else markRange(selection, from, to);
    },
    (at, { clientX, clientY }) => {
      const { duration, samples, memory } = /** @type {Timeline} */ (app.timeline);
      const time = at * duration;
      const sample = samples.find(([end, , wall]) => end >= time && end - wall <= time);
      const point = memory.findLast(([when]) => when <= time);
      const name = sample && h("b", {}, app.nameOf(app.profile.fn[sample[1]]));
      showTip(clientX, clientY, [name, `At ${formatTime(time)}${point ? `, using ${formatBytes(point[1])}` : ""}`]);
    },
  );
  track.addEventListener("keydown", (event) => {
    const moved = rangeAfterKey(event, app.range ?? { from: 0, to: app.timeline?.duration ?? 0 });
    if (moved) app.adjust(app.rangeChange(moved[0], moved[1]));
  });
  runs.addEventListener("change", () => app.go({ run: `${runs.selectedIndex || ""}`, range: "" }));
  new ResizeObserver(render).observe(track);
  return { element, render };
}
