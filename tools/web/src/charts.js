// Latency and traffic over time, and the histogram of durations.

import { RANGE_KEYS, markRange, rangeAfterKey, trackPointer } from "./drag.js";
import { fill, freshContext, h } from "./dom.js";
import { counted, formatCount, formatDate, formatShare, formatTime } from "./format.js";
import { theme } from "./theme.js";
import { formatSpan, spanOf } from "./traffic.js";
import { card, hideTip, showTip, swatch } from "./widgets.js";

/** @import { Span, Traffic } from "./traffic.js" */

const PERCENTILES = /** @type {const} */ (["p50", "p95", "p99"]);
const LABELS_HEIGHT = 16;
/** The part of the chart's height that the bars of traffic take. */
const TRAFFIC_SHARE = 0.26;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const DAY_MS = 86_400_000;

/** The least of 1, 2, 4, 6, 8, 10, 20 and so on that is no less than `value`. @param {number} value */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return magnitude * ([1, 1.5, 2, 3, 4, 6, 8].find((factor) => factor * magnitude >= value) ?? 10);
}

const roundTime = (/** @type {number} */ ns) =>
  formatTime(ns).replace(/\.?0+ /, (zeros, at, text) => (text.includes(".") ? " " : zeros));

/** Marks round moments of the reader's own time zone. @param {CanvasRenderingContext2D} context @param {Span} span @param {number} width @param {number} y */
function paintTimeAxis(context, { from, to }, width, y) {
  const least = ((to - from) * 100) / width;
  const step =
    1000 * (TICK_SECONDS.find((seconds) => seconds * 1000 >= least) ?? 0) || Math.ceil(least / DAY_MS) * DAY_MS;
  const offset = new Date(from).getTimezoneOffset() * 60_000;
  for (let at = Math.ceil((from - offset) / step) * step + offset; at < to; at += step) {
    const x = Math.round(((at - from) * width) / (to - from));
    const label =
      (at - offset) % DAY_MS === 0
        ? new Date(at).toLocaleDateString(undefined, { month: "short", day: "numeric" })
        : new Date(at).toLocaleTimeString(undefined, { timeStyle: step < 60_000 ? "medium" : "short" });
    context.fillRect(x, y + 2, 1, LABELS_HEIGHT - 6);
    if (x + 4 + context.measureText(label).width < width) context.fillText(label, x + 4, y + LABELS_HEIGHT / 2);
  }
}

/** @param {HTMLCanvasElement} canvas @param {Traffic} traffic @returns {[y: number, label: string][]} the scale */
function paintTraffic(canvas, traffic) {
  const { context, width, height } = freshContext(canvas);
  const { colours } = theme;
  const { buckets, releases } = traffic;
  const span = spanOf(traffic);
  const floor = height - LABELS_HEIGHT;
  const barsHeight = Math.round(floor * TRAFFIC_SHARE);
  const [top, base, slot] = [4, floor - barsHeight - 14, width / Math.max(1, buckets.length)];
  // One freak request must not flatten the other lines, so the highest percentile may leave the chart.
  const highest = (/** @type {"p95" | "p99" | "requests"} */ key) =>
    Math.max(1, ...buckets.map((bucket) => bucket[key]));
  const slowest = roundUp(Math.min(highest("p99"), 2 * highest("p95")));
  const busiest = highest("requests");

  context.fillStyle = colours.line;
  for (const y of [top, (top + base) / 2, base]) context.fillRect(0, Math.round(y), width, 1);
  buckets.forEach(({ requests, errors }, index) => {
    for (const [count, colour] of /** @type {const} */ ([
      [requests, "bars"],
      [errors, "bad"],
    ])) {
      const tall = count > 0 ? Math.max(1.5, (barsHeight * count) / busiest) : 0;
      context.fillStyle = colours[colour];
      context.fillRect(index * slot, floor - tall, Math.max(1, slot - 1), tall);
    }
  });
  context.lineJoin = context.lineCap = "round";
  for (const percentile of PERCENTILES.toReversed()) {
    context.beginPath();
    buckets.forEach((bucket, index) => {
      if (bucket.requests === 0) return;
      const [x, y] = [(index + 0.5) * slot, Math.max(1, base - ((base - top) * bucket[percentile]) / slowest)];
      // The line breaks where nothing ran. A short dash shows a bucket that stands alone.
      if (!buckets[index - 1]?.requests) context.moveTo(x - Math.min(slot / 2, 4), y);
      context.lineTo(x, y);
      if (!buckets[index + 1]?.requests) context.lineTo(x + Math.min(slot / 2, 4), y);
    });
    context.strokeStyle = colours[percentile];
    context.lineWidth = percentile === "p99" ? 1.25 : 2;
    context.stroke();
  }
  context.fillStyle = colours.text;
  for (const { at } of releases)
    context.fillRect(Math.round(((at - span.from) * width) / (span.to - span.from)), 0, 1, floor);
  context.font = context.font.replace("12px", "10px");
  context.fillStyle = colours.muted;
  paintTimeAxis(context, span, width, floor);
  return [
    [top, roundTime(slowest)],
    [(top + base) / 2, roundTime(slowest / 2)],
    [base, "0"],
    [floor - barsHeight + 4, formatCount(busiest)],
  ];
}

/** @param {number} ms */
function formatStep(ms) {
  const [size, unit] = /** @type {const} */ ([
    [DAY_MS, "day"],
    [3_600_000, "hour"],
    [60_000, "minute"],
  ]).find(([size]) => ms % size === 0) ?? [1000, "second"];
  return ms === size ? unit : `${ms / size} ${unit}s`;
}

/**
 * @param {object} options
 * @param {(span: Span) => void} [options.choose] gets the time that the reader has dragged over
 * @param {(at: number) => string} [options.releaseUrl] where the mark of a release leads
 * @param {HTMLElement[]} [options.actions]
 * @param {(Span & {label: string, colour: string})[]} [options.bands] times to point out
 */
export function trafficCard({ choose, releaseUrl, actions = [], bands = [] }) {
  const [canvas, selection] = [h("canvas"), h("div", { class: "selection", hidden: true })];
  const [scale, marks, shades, perStep] = [h("div", { class: "scale" }), h("div"), h("div"), h("span")];
  const label = `Latency and traffic over time. ${RANGE_KEYS} Enter chooses it.`;
  const control = choose
    ? { tabindex: 0, role: "application", "aria-label": label }
    : { role: "img", "aria-label": "Chart" };
  const track = h("div", { class: "track", ...control }, canvas, shades, selection);
  const key = PERCENTILES.map((name) => h("span", {}, swatch(name), name));
  const legend = h(
    "div",
    { class: "legend" },
    key,
    h("span", {}, swatch("bars"), perStep),
    h("span", {}, swatch("bad"), "errors"),
  );
  const chart = h("div", { class: choose ? "chart" : "chart still" }, scale, track, marks);
  const element = card("Over time", legend, chart);
  element.firstElementChild?.append(h("div", { class: "links" }, actions));
  /** @type {Traffic | undefined} */
  let shown;
  /** The shares of the chart that the arrow keys have marked. */
  let marked = { from: 0, to: 1 };

  function paint() {
    if (!shown || track.clientWidth === 0) return;
    const labels = paintTraffic(canvas, shown).map(([y, text]) => h("span", { style: `top: ${y}px` }, text));
    fill(scale, labels);
  }

  /** @param {Traffic} traffic */
  function show(traffic, mustMove = true) {
    shown = traffic;
    const { from, to } = spanOf(traffic);
    const percentAt = (/** @type {number} */ at) => Math.max(0, Math.min(100, (100 * (at - from)) / (to - from)));
    const releases = traffic.releases.map(({ at, name }) => {
      const title = `Release ${name} first ran ${formatDate(at)}${releaseUrl ? ". Compare before and after" : ""}`;
      const attributes = {
        class: percentAt(at) > 85 ? "release late" : "release",
        style: `left: ${percentAt(at)}%`,
        title,
      };
      return h(releaseUrl ? "a" : "span", { ...attributes, href: releaseUrl?.(at) }, name);
    });
    // A mark that is replaced between the press and the release of a button would lose the click.
    if (mustMove || !marks.matches(":hover, :focus-within")) fill(marks, releases);
    const shade = (/** @type {(typeof bands)[0]} */ band) => {
      const style = `left: ${percentAt(band.from)}%; right: ${100 - percentAt(band.to)}%; --colour: var(--${band.colour})`;
      return h("div", { class: "band", style }, band.label);
    };
    fill(shades, bands.map(shade));
    fill(perStep, `requests per ${formatStep(traffic.step)}`);
    paint();
  }

  /** Marks the whole buckets between two shares of the chart, or chooses them. @param {number} from @param {number} to @param {boolean} isDone */
  function select(from, to, isDone) {
    if (!shown || !choose) return;
    const count = shown.buckets.length;
    const first = Math.max(0, Math.min(count - 1, Math.round(from * count)));
    const end = Math.min(count, Math.max(first + 1, Math.round(to * count)));
    marked = isDone ? { from: 0, to: 1 } : { from: first / count, to: end / count };
    markRange(selection, marked.from, marked.to);
    const start = spanOf(shown).from;
    if (isDone && to - from < 1) choose({ from: start + first * shown.step, to: start + end * shown.step });
  }

  trackPointer(track, select, (at, { clientX, clientY }) => {
    const bucket = shown?.buckets[Math.min(shown.buckets.length - 1, Math.floor(at * shown.buckets.length))];
    if (!shown || !bucket) return;
    const { start, requests, errors } = bucket;
    const times = PERCENTILES.map(
      (name) => requests > 0 && h("span", {}, swatch(name), `${name} ${formatTime(bucket[name])}`),
    );
    const counts = counted(requests, "request") + (errors > 0 ? `, ${counted(errors, "error")}` : "");
    showTip(clientX, clientY, [h("b", {}, formatSpan({ from: start, to: start + shown.step })), counts, ...times]);
  });
  track.addEventListener("keydown", (event) => {
    const moved = rangeAfterKey(event, marked);
    if (moved) select(moved[0], moved[1], false);
    else if (event.key === "Enter") select(marked.from, marked.to, true);
  });
  new ResizeObserver(paint).observe(track);
  theme.addEventListener("change", paint);
  return { element, show, isBusy: () => !selection.hidden };
}

/** @param {HTMLCanvasElement} canvas @param {Traffic} traffic */
function paintHistogram(canvas, { histogram: bars, all }) {
  const { context, width, height } = freshContext(canvas);
  const { colours } = theme;
  const [floor, slot] = [height - LABELS_HEIGHT, width / bars.length];
  const most = Math.max(1, ...bars.map(({ requests }) => requests));
  context.fillStyle = colours.bars;
  bars.forEach(({ requests }, index) => {
    const tall = requests > 0 ? Math.max(2, ((floor - 16) * requests) / most) : 0;
    context.fillRect(index * slot, floor - tall, Math.max(1, slot - 1), tall);
  });
  const [low, high] = [bars[0].from, bars[bars.length - 1].to];
  context.font = context.font.replace("12px", "10px");
  let freeFrom = 0;
  for (const percentile of PERCENTILES) {
    const share = Math.log(all[percentile] / low) / Math.log(high / low) || 0;
    const x = Math.max(0, Math.min(width - 2, share * width));
    context.fillStyle = colours[percentile];
    context.fillRect(x, 12, 2, floor - 12);
    const left = Math.max(0, Math.min(x - 8, width - 20));
    if (left < freeFrom) continue;
    context.fillText(percentile, left, 5);
    freeFrom = left + 22;
  }
  context.fillStyle = colours.muted;
  [low, Math.sqrt(low * high), high].forEach((duration, index) => {
    context.textAlign = /** @type {const} */ (["left", "center", "right"])[index];
    context.fillText(formatTime(Math.round(duration)), (index * width) / 2, floor + LABELS_HEIGHT / 2 + 1);
  });
}

export function histogramCard() {
  const canvas = h("canvas", { role: "img" });
  const element = card("Durations", h("small", {}, "logarithmic scale"), h("div", { class: "chart" }, canvas));
  element.classList.add("histogram");
  /** @type {Traffic | undefined} */
  let shown;
  const paint = () => shown?.histogram.length && canvas.clientWidth > 0 && paintHistogram(canvas, shown);
  canvas.addEventListener("pointermove", ({ offsetX, clientX, clientY }) => {
    const bar = shown?.histogram[Math.floor((offsetX * shown.histogram.length) / canvas.clientWidth)];
    if (!shown || !bar) return;
    const count = `${counted(bar.requests, "request")}, ${formatShare(bar.requests, shown.all.requests)}`;
    showTip(clientX, clientY, [h("b", {}, `${formatTime(bar.from)} to ${formatTime(bar.to)}`), count]);
  });
  canvas.addEventListener("pointerleave", hideTip);
  new ResizeObserver(paint).observe(canvas);
  theme.addEventListener("change", paint);

  /** @param {Traffic} traffic */
  function show(traffic) {
    shown = traffic;
    canvas.ariaLabel = `Histogram: ${PERCENTILES.map((name) => `${name} ${formatTime(traffic.all[name])}`).join(", ")}`;
    paint();
  }
  return { element, show };
}
