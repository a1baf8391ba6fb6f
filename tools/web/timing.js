// Times a report in Chromium and prints JSON, in milliseconds. Each figure lasts until the next frame is drawn.
//
// usage: node timing.js report.html
//
//   usable     from the start of loading until the summary shows
//   flame, inverted, timeline, functions, search
//              the first switch to each
//   zoom       the slowest of up to eight zooms into the flame graph, each a level deeper, and the one back out

import { pathToFileURL } from "node:url";

import { VIEWPORT, launch } from "./browser.js";

const browser = await launch();
try {
  const page = await browser.newPage({ viewport: VIEWPORT });
  await page.addInitScript(() => {
    new MutationObserver((_, observer) => {
      if (!document.querySelector(".tiles")) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => performance.mark("usable")));
    }).observe(document, { childList: true, subtree: true });
  });
  await page.goto(pathToFileURL(process.argv[2]).href);
  const marked = await page.waitForFunction(() => performance.getEntriesByName("usable")[0]?.startTime);
  const usable = await marked.jsonValue();

  /** Presses a key, or types into the search box. @param {string} key */
  const timed = (key, typed = "") =>
    page.evaluate(
      async ([key, typed]) => {
        const start = performance.now();
        const search = document.querySelector("input");
        if (typed && search) Object.assign(search, { value: typed }).dispatchEvent(new Event("input"));
        else document.activeElement?.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() - start;
      },
      [key, typed],
    );

  const flame = await timed("2");
  const zooms = [];
  for (let level = 0; level < 8; level++) {
    await timed("ArrowDown");
    zooms.push(await timed("Enter"));
  }
  if (!page.url().includes("zoom=")) throw new Error("the flame graph did not zoom");
  while (page.url().includes("zoom=")) zooms.push(await timed("Escape"));
  const [inverted, timeline, functions] = [await timed("i"), await timed("3"), await timed("4")];
  const search = await timed("", "e");
  const figures = { usable, flame, zoom: Math.max(...zooms), inverted, timeline, functions, search };
  const named = Object.entries(figures).map(([name, ms]) => [`${name}_ms`, Math.round(ms)]);
  console.log(JSON.stringify(Object.fromEntries(named)));
} finally {
  await browser.close();
}
