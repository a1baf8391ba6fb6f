// The page that `prof serve` opens on.

import { histogramCard, trafficCard } from "./charts.js";
import { button, fill, h } from "./dom.js";
import { counted, formatLongTime, formatShare } from "./format.js";
import { endpointsCard } from "./endpoint-table.js";
import { slowestCard } from "./requests.js";
import { adviceCard, aimDetector, follow, siteHeader } from "./site.js";
import {
  comparisonLinks,
  formatSpan,
  percentileTile,
  requestsTile,
  selectedTime,
  spanOf,
  timeInUrl,
  urlOf,
} from "./traffic.js";
import { notice, tile } from "./widgets.js";

/** @import { EndpointData } from "./endpoint.js" */
/** @import { Server } from "./site.js" */
/** @import { Selection, Traffic } from "./traffic.js" */
/**
 * @typedef {{traffic: Traffic, endpoints: Record<string, EndpointData>}} OverviewData
 *   A file holds the pages of its costliest endpoints.
 */

const RECENT_MINUTES = { "15 min": 15, "1 hour": 60, "6 hours": 360, "24 hours": 1440 };
const SLOWEST_SHOWN = 5;

/** @param {Traffic} traffic */
function overviewTiles(traffic) {
  const { all, endpoints } = traffic;
  const cpu = `${formatShare(Math.min(all.cpu, all.total), all.total)} on the CPU`;
  return [
    requestsTile(traffic),
    .../** @type {const} */ (["p50", "p95", "p99"]).map((name) => percentileTile(traffic, name)),
    tile("Total time", formatLongTime(all.total), cpu, counted(endpoints.length, "endpoint")),
  ];
}

/** @param {OverviewData} data @param {Server | null} server */
export function showOverview({ traffic: firstTraffic, endpoints: pages }, server) {
  let latest = firstTraffic;
  const recent = Object.entries(RECENT_MINUTES).map(([label, minutes]) => {
    const from = () => Math.floor(latest.last / 60_000 - minutes + 1) * 60_000;
    return button({ title: `The last ${label} of traffic` }, () => choose({ from: from() }), label);
  });
  const [everything, chip] = [button({}, () => choose({}), "All"), button({ class: "chip" }, () => choose({}))];
  const tools = server ? [chip, h("div", { class: "segments" }, everything, recent)] : [];
  const facts = server ? [] : [formatSpan(spanOf(firstTraffic))];
  const header = siteHeader({ page: "Overview", title: "All endpoints", facts, server }, ...tools);

  const links = h("span", { class: "links" });
  const releaseUrl = (/** @type {number} */ at) => urlOf("compare", { ...timeInUrl(), at });
  const hint = h("small", { class: "optional" }, "Drag to choose a time");
  const chart = trafficCard(server ? { choose, releaseUrl, actions: [hint, links] } : {});
  const hasPage = (/** @type {string} */ name) => server || Object.hasOwn(pages, name);
  const endpoints = endpointsCard((endpoint) =>
    hasPage(endpoint) ? urlOf("", { endpoint, ...timeInUrl() }) : undefined,
  );
  const [tiles, slowest, histogram] = [h("dl", { class: "tiles" }), h("div"), histogramCard()];
  const footer = h("footer", {}, "The figures cover the requests that were recorded, whole or rolled up.");
  const content = [
    tiles,
    chart.element,
    endpoints.element,
    h("div", { class: "beside" }, slowest, histogram.element),
    footer,
  ];
  const [advice, nothing] = [server && adviceCard(server), notice("No request ran in this time.")];
  const isAimingAtSlowest = aimDetector(slowest);

  /** @param {Traffic} traffic @param {boolean} isAsked whether the reader has just chosen it */
  function show(traffic, isAsked) {
    latest = traffic;
    const [isEmpty, time] = [traffic.all.requests === 0, selectedTime(traffic.selection)];
    for (const part of content) part.hidden = isEmpty;
    chart.element.hidden ||= traffic.buckets.length < 2 && !time;
    if (advice) advice.hidden = traffic.last > 0;
    nothing.hidden = !isEmpty || traffic.last === 0;
    if (isAsked) {
      fill(chip, time);
      [chip.hidden, everything.ariaPressed] = [!time, `${!time}`];
      fill(links, comparisonLinks(traffic.selection));
      header.keep(traffic.selection);
    }
    fill(tiles, overviewTiles(traffic));
    if (isAsked || !chart.isBusy()) chart.show(traffic, isAsked);
    histogram.show(traffic);
    endpoints.show(traffic, isAsked);
    if (isAsked || !slowest.hasChildNodes() || !isAimingAtSlowest()) {
      fill(slowest, traffic.slowest.length > 0 && slowestCard(traffic.slowest.slice(0, SLOWEST_SHOWN), server && "./"));
    }
  }

  /** @param {Selection} time */
  function choose(time) {
    history.pushState(null, "", urlOf("./", time));
    update?.();
  }

  fill(document.body, header.element, h("main", {}, h("div", { class: "summary" }, advice, nothing, content)));
  show(firstTraffic, true);
  const update = server && follow(() => urlOf("overview.json", timeInUrl()), show, header.offline);
  addEventListener("popstate", () => update?.());
}
