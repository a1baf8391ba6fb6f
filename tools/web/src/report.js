// Puts the parts of a report together.

import { App } from "./app.js";
import { controls } from "./controls.js";
import { loadProfile } from "./data.js";
import { detailsPane } from "./details.js";
import { fill, h } from "./dom.js";
import { functionsView } from "./functions.js";
import { flameView, timelineView } from "./graphs.js";
import { strip } from "./strip.js";
import { summaryView } from "./summary.js";

/** @import { Widget } from "./app.js" */
/** @import { Lead } from "./summary.js" */

/**
 * @param {string} packed the profile, as the prof command wrote it
 * @param {Lead} [lead] what an endpoint's page has before the findings
 */
export async function showReport(packed, lead) {
  const profile = await loadProfile(packed);
  const app = new App({ ...profile, title: lead?.title ?? profile.title });
  /** @type {Record<string, Widget>} */
  const views = {
    summary: summaryView(app, lead),
    flame: flameView(app),
    timeline: timelineView(app),
    functions: functionsView(app),
  };
  const main = h(
    "main",
    {},
    Object.values(views).map(({ element }) => element),
  );
  const focusView = () => {
    const first = views[app.state.view].element.querySelector(".boxes, tbody button");
    if (first instanceof HTMLElement) first.focus({ preventScroll: true });
  };
  const [top, timeline, details] = [controls(app, focusView), strip(app), detailsPane(app)];
  document.title = `${app.profile.title} · prof`;
  fill(document.body, top.element, timeline.element, main, details.element);

  let shown = app.state.view;
  app.onChange = () => {
    const { view } = app.state;
    for (const [name, { element }] of Object.entries(views)) element.hidden = name !== view;
    // On an endpoint's page, the strip of one request would be taken for that of all.
    timeline.element.hidden = !app.timeline || Boolean(lead && view !== "timeline" && !app.range);
    for (const widget of [top, timeline, details, views[view]]) widget.render();
    const isTyping = document.activeElement instanceof HTMLInputElement;
    const hasLostFocus = document.activeElement === document.body && view !== "summary";
    if ((view !== shown && !isTyping) || hasLostFocus) focusView();
    shown = view;
  };
  app.refresh();
}
