// The run from left to right: whose code was on the CPU, where it waited, and its memory. Dragging selects a range.

import { button, fill, freshContext, h, whenChanged } from "./dom.js";
import { counted, formatBytes, formatTime } from "./format.js";
import { COLOURS, swatch } from "./owners.js";
import { hideTip, showTip } from "./widgets.js";

/** @import { App, Widget } from "./app.js" */
/** @import { Timeline } from "./data.js" */

const AXIS = 16;
const BAR = 4;

/** For each bar, the share of its time by colour, and last the share of waiting.
 * @param {App} app @param {Timeline} timeline @param {number} count */
function barsOf({ owners, profile }, { samples, duration }, count) {
  const bars = Array.from({ length: count }, () => new Float64Array(COLOURS.length + 1));
  const knowsCpu = profile.values.cpu !== undefined || samples.some(([, , , cpu]) => cpu > 0);
  for (const [end, node, wall, cpu] of samples) {
    const [from, to] = [((end - wall) * count) / duration, (end * count) / duration];
    const busy = knowsCpu && wall > 0 ? Math.min(1, cpu / wall) : 1;
    const colour = COLOURS.indexOf(owners.colours[owners.ofNode[node]]);
    for (let bar = Math.max(0, Math.floor(from)); bar < Math.min(to, count); bar++) {
      const overlap = Math.min(to, bar + 1) - Math.max(from, bar);
      bars[bar][colour] += overlap * busy;
      bars[bar][COLOURS.length] += overlap * (1 - busy);
    }
  }
  return bars;
}

/** @param {HTMLCanvasElement} canvas @param {App} app @param {Timeline} timeline */
function paintStrip(canvas, app, timeline) {
  const { context, width, height } = freshContext(canvas);
  const { colours } = app;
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
      context.fillStyle = colours[COLOURS[colour] ?? "waiting"];
      y -= share * scale;
      if (share > 0) context.fillRect(Math.round((bar * width) / bars.length), y, BAR - 1, share * scale);
    });
  });

  const xOf = (/** @type {number} */ time) => (time * width) / timeline.duration;
  const most = Math.max(1, ...timeline.memory.map(([, bytes]) => bytes));
  context.beginPath();
  for (const [time, bytes] of timeline.memory) context.lineTo(xOf(time), floor - ((floor - 4) * bytes) / most);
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

/** Calls `select` as the pointer drags, and when it is let go.
 * @param {HTMLElement} track @param {(from: number, to: number, isDone: boolean) => void} select in shares of its width
 * @param {(at: number, event: PointerEvent) => void} hover */
function trackPointer(track, select, hover) {
  const shareAt = (/** @type {PointerEvent} */ { clientX }) =>
    Math.max(0, Math.min(1, (clientX - track.getBoundingClientRect().left) / track.clientWidth));
  /** @type {number | undefined} */
  let anchor;
  track.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    anchor = shareAt(event);
    track.setPointerCapture(event.pointerId);
  });
  track.addEventListener("pointermove", (event) => {
    const at = shareAt(event);
    if (anchor !== undefined) select(Math.min(anchor, at), Math.max(anchor, at), false);
    hover(at, event);
  });
  track.addEventListener("pointerup", (event) => {
    if (anchor === undefined) return;
    const at = shareAt(event);
    if (Math.abs(at - anchor) * track.clientWidth < 3) select(0, 1, true);
    else select(Math.min(anchor, at), Math.max(anchor, at), true);
  });
  track.addEventListener("lostpointercapture", () => (anchor = undefined));
  track.addEventListener("pointerleave", hideTip);
}

/** @param {App} app @param {KeyboardEvent} event */
function moveRangeByKey(app, event) {
  const { from, to } = app.range ?? { from: 0, to: app.timeline?.duration ?? 0 };
  const step = (to - from) / 4;
  const [narrow, widen] = [
    [from + step, to - step],
    [from - 2 * step, to + 2 * step],
  ];
  /** @type {Record<string, number[] | undefined>} */
  const moves = {
    ArrowLeft: [from - step, to - step],
    ArrowRight: [from + step, to + step],
    ArrowUp: narrow,
    ArrowDown: widen,
  };
  const move = moves[event.key];
  if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  app.adjust(app.rangeChange(move[0], move[1]));
}

/** @param {App} app @returns {Widget} */
export function strip(app) {
  const { timelines } = app.profile;
  const [canvas, selection] = [h("canvas"), h("div", { class: "selection" })];
  const label = "Timeline. The up and down arrows narrow and widen the selected range; left and right move it.";
  const track = h("div", { class: "track", tabindex: 0, role: "application", "aria-label": label }, canvas, selection);
  const options = timelines.map(({ title, duration }) => h("option", {}, `${formatTime(duration)} · ${title}`));
  const runs = h("select", { "aria-label": "Run", hidden: app.profile.runs < 2 }, options);
  const clear = button({ class: "chip" }, () => app.go({ range: "" }));
  const [hint, memory] = [h("span", { "aria-live": "polite" }), h("span")];
  const key = [h("span", {}, swatch("application"), "CPU, by package"), h("span", {}, swatch("waiting"), "Waiting")];
  const caption = h("div", { class: "toolbar" }, runs, clear, hint, h("div", { class: "legend" }, key, memory));
  const element = h("section", { class: "strip", hidden: timelines.length === 0 }, caption, track);

  /** @param {number} from @param {number} to */
  function mark(from, to) {
    selection.hidden = to - from >= 1;
    Object.assign(selection.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  }

  const paintGate = whenChanged();
  function render() {
    const { timeline, range } = app;
    if (!timeline || track.clientWidth === 0) return;
    const { duration, samples } = timeline;
    paintGate([timeline, app.colours, track.clientWidth], () => {
      paintStrip(canvas, app, timeline);
      const most = Math.max(0, ...timeline.memory.map(([, bytes]) => bytes));
      fill(memory, most > 0 && [h("i", { class: "stroke" }), `Memory, up to ${formatBytes(most)}`]);
    });
    runs.selectedIndex = timelines.indexOf(timeline);
    clear.hidden = !range;
    mark((range?.from ?? 0) / duration, (range?.to ?? duration) / duration);
    if (range) {
      const seen = samples.filter(([end, , wall]) => end > range.from && end - wall < range.to).length;
      fill(clear, `${formatTime(range.to - range.from)} from ${formatTime(range.from)}`);
      fill(hint, `Every view shows this range, estimated from ${counted(seen, "sample")}`);
    } else {
      fill(hint, "Drag to select a range");
    }
  }

  trackPointer(
    track,
    (from, to, isDone) => {
      const duration = app.timeline?.duration ?? 0;
      if (isDone) app.go(app.rangeChange(from * duration, to * duration));
      else mark(from, to);
    },
    (at, { clientX, clientY }) => {
      const { duration, samples, memory } = /** @type {Timeline} */ (app.timeline);
      const time = at * duration;
      const sample = samples.find(([end, , wall]) => end >= time && end - wall <= time);
      const point = memory.find(([when]) => when >= time);
      const name = sample && h("b", {}, app.nameOf(app.profile.fn[sample[1]]));
      showTip(clientX, clientY, [name, `At ${formatTime(time)}${point ? `, using ${formatBytes(point[1])}` : ""}`]);
    },
  );
  track.addEventListener("keydown", (event) => moveRangeByKey(app, event));
  runs.addEventListener("change", () => app.go({ run: `${runs.selectedIndex || ""}`, range: "" }));
  new ResizeObserver(render).observe(track);
  return { element, render };
}
