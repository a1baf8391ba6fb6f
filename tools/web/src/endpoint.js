// An endpoint's page: the report of its requests, with its traffic on top.

import { histogramCard, trafficCard } from "./charts.js";
import { h } from "./dom.js";
import { formatTime } from "./format.js";
import { showReport } from "./report.js";
import { comparisonLinks, requestsTile, selectedTime, timeInUrl, urlOf } from "./traffic.js";
import { tile } from "./widgets.js";

/** @import { Server } from "./site.js" */
/** @import { Span, Traffic } from "./traffic.js" */
/** @typedef {{traffic: Traffic, report: string}} EndpointData */

/** The way back and, where a server answers, the selected time and the comparisons. @param {Traffic} traffic @param {Server | null} server */
function trail(traffic, server) {
  const overview = urlOf(server ? "./" : location.pathname, timeInUrl());
  const element = h("div", { class: "links trail" }, h("a", { class: "link", href: overview }, "← All endpoints"));
  if (!server) return element;
  const [time, allTimes] = [selectedTime(traffic.selection), urlOf("./", { endpoint: traffic.selection.endpoint })];
  if (time) element.append(h("a", { class: "chip", href: allTimes, title: "Show all times" }, time));
  element.append(h("span", { class: "tools" }, comparisonLinks(traffic.selection)));
  return element;
}

/** @param {EndpointData} data @param {Server | null} server */
export async function showEndpoint({ traffic, report }, server) {
  const { selection, all, slowest } = traffic;
  const choose = (/** @type {Span} */ span) => location.assign(urlOf("./", { ...selection, ...span }));
  const releaseUrl = (/** @type {number} */ at) => urlOf("compare", { ...selection, at });
  const [chart, histogram] = [trafficCard(server ? { choose, releaseUrl } : {}), histogramCard()];
  chart.show(traffic);
  histogram.show(traffic);
  const median = tile("Median (p50)", formatTime(all.p50), `p95 ${formatTime(all.p95)}`, `p99 ${formatTime(all.p99)}`);
  await showReport(report, {
    title: selection.endpoint ?? "",
    toolbar: trail(traffic, server),
    tiles: [requestsTile(traffic), median],
    charts: h("div", { class: "beside", hidden: all.requests < 2 }, chart.element, histogram.element),
    slowest,
  });
}
