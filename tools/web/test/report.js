import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { inflateSync } from "node:zlib";

import { FIND, INDEX, RENDER, SELECT, shop } from "./shop.js";
import {
  MS,
  builtin,
  clickBox,
  graphOf,
  open,
  query,
  record,
  report,
  rowsOf,
  script,
  stateOf,
  user,
} from "./support.js";

const profile = record(shop());
const url = report(profile);

/** Everything that the file's data holds, as text. */
function contentOf(url) {
  const [, packed] = /<script id="data"[^>]*>([^<]*)/.exec(readFileSync(new URL(url), "utf8"));
  return inflateSync(Buffer.from(packed, "base64")).toString();
}

test("the first screen says where the time went", async (t) => {
  const page = await open(t, url);
  assert.equal(await page.title(), "GET /shop · prof");
  assert.match(await page.locator(".finding summary").first().textContent(), /^60%.*Shop\.php:11$/);
  assert.match(
    await page.locator(".tiles").textContent(),
    /1\.00 s40% computing60% waiting.*8\.00 MiB6\.3% of 128 MiB/,
  );
  assert.deepEqual(await rowsOf(page, "[aria-label='Hottest functions']"), [
    [SELECT, "600 ms", "60%"],
    [RENDER, "250 ms", "25%"],
    [FIND, "100 ms", "10%"],
    ["strtr", "50.0 ms", "5.0%"],
  ]);
  assert.deepEqual(await rowsOf(page, "[aria-label='Packages and plugins']"), [
    ["application", "700 ms", "70%"],
    ["twig/twig", "300 ms", "30%"],
  ]);
});

test("a trace shows repeated queries and calls", async (t) => {
  const caller = [script("/app/index.php"), user("load", "/app/index.php", 4)];
  const stacks = [
    { frames: caller.slice(0, 1), wall: MS, calls: 1 },
    { frames: caller, wall: MS, calls: 1 },
    { frames: [...caller, builtin("PDO::query")], calls: 120 },
    { frames: [...caller, builtin("PDO::query"), query(SELECT)], wall: 60 * MS, calls: 120 },
  ];
  const page = await open(t, report(record({ mode: "trace", stacks })));
  assert.match(await page.locator(".evidence").first().textContent(), /120 times/);
  assert.deepEqual(await rowsOf(page, "[aria-label='Queries and HTTP calls']"), [[SELECT, "120", "60.0 ms", "97%"]]);
  assert.deepEqual(await rowsOf(page, "[aria-label='Likely N+1']"), [["load", "120", "60.0 ms", "97%"]]);
  await page.keyboard.press("4");
  assert.deepEqual((await rowsOf(page, ".functions"))[0].slice(-2), ["120", "500 µs"]);
});

test("hooks and views are ranked with all that they run", async (t) => {
  const [hook, view] = [
    { name: "[hook] init", kind: 10 },
    { name: "[view] cart.twig", kind: 11, path: "/app/cart.twig" },
  ];
  const stacks = [
    { frames: [view, hook, builtin("md5")], wall: 30 * MS },
    { frames: [view, builtin("strtr")], wall: 20 * MS },
    { frames: [builtin("sleep")], wall: 50 * MS },
  ];
  const page = await open(t, report(record({ stacks })));
  assert.deepEqual(await rowsOf(page, "[aria-label='Hooks, views and jobs']"), [
    [view.name, "50.0 ms", "50%"],
    [hook.name, "30.0 ms", "30%"],
  ]);
});

test("PHP code that is off the CPU points at a busy machine", async (t) => {
  const stacks = [{ frames: [user("work", "/app/a.php", 1, 2)], wall: 100 * MS, cpu: 40 * MS }];
  const page = await open(t, report(record({ stacks })));
  assert.match(await page.locator(".parts").textContent(), /^40% computing60% short of CPU$/);
});

test("a memory profile opens on bytes, and shows who holds them", async (t) => {
  const stacks = [
    { frames: [user("churn", "/app/a.php", 1, 2)], wall: MS, alloc: 9 << 20, allocs: 90 },
    { frames: [user("keep", "/app/a.php", 5, 6)], wall: MS, alloc: 1 << 20, allocs: 1, live: 1 << 20, peak: 1 << 20 },
  ];
  const page = await open(t, report(record({ mode: "alloc", stacks })));
  assert.deepEqual((await rowsOf(page, "[aria-label='Functions by bytes allocated']"))[0], [
    "churn",
    "9.00 MiB",
    "90%",
  ]);
  assert.deepEqual(await rowsOf(page, ".card[aria-label='Live memory']"), [["keep", "1.00 MiB", "100%"]]);
});

test("the flame graph zooms and inverts, and the URL keeps the view", async (t) => {
  const page = await open(t, url);
  await page.locator("nav").getByText("Flame graph").click();
  const top = [["Wall time: 1.00 s"], ["/app/index.php"], [INDEX]];
  const whole = [...top, [FIND, RENDER], ["PDO::query", RENDER], [SELECT, "strtr"]];
  assert.deepEqual(await graphOf(page), whole);
  await clickBox(page, RENDER);
  const zoomed = [...top, [RENDER], [RENDER], ["strtr"]];
  assert.deepEqual(await graphOf(page), zoomed);
  await page.reload();
  await page.locator(".details").waitFor();
  assert.deepEqual(await graphOf(page), zoomed);
  await page.goBack();
  await page.locator(".details").waitFor({ state: "hidden" });
  assert.deepEqual(await graphOf(page), whole);
  await page.getByText("Inverted").click();
  assert.deepEqual((await graphOf(page))[1], [SELECT, RENDER, FIND, "strtr"]);
});

test("search counts a recursive function once, and colours its boxes", async (t) => {
  const page = await open(t, `${url}#view=flame`);
  const colourAt = (x) =>
    page
      .locator(".boxes canvas:visible")
      .evaluate((canvas, x) => `${canvas.getContext("2d").getImageData(canvas.width * x, 62, 1, 1).data}`, x);
  await page.keyboard.type("/RENDER");
  assert.equal(await page.locator("output").textContent(), "1 match, 30%");
  assert.deepEqual([await colourAt(0.5), await colourAt(0.9)], ["236,238,242,255", "255,201,51,255"]);
});

test("the table sorts, and a function shows its callers and callees", async (t) => {
  const page = await open(t, `${url}#view=functions`);
  const names = async () => (await rowsOf(page, ".functions")).map(([name]) => name);
  assert.deepEqual((await rowsOf(page, ".functions"))[1], [RENDER, "twig/twig", "250 ms", "25%", "300 ms", "30%"]);
  await page.getByRole("button", { name: "Total" }).click();
  assert.deepEqual((await names()).slice(0, 3), ["/app/index.php", INDEX, FIND]);
  await page.getByRole("button", { name: "Total" }).click();
  assert.deepEqual((await names()).slice(0, 2), ["strtr", RENDER]);
  await page.locator(".functions").getByTitle(FIND).click();
  assert.deepEqual(await rowsOf(page, "[aria-label='Called by']"), [[INDEX, "700 ms", "100%"]]);
  assert.deepEqual(await rowsOf(page, "[aria-label='Calls to']"), [["PDO::query", "600 ms", "86%"]]);
  assert.deepEqual((await rowsOf(page, "[aria-label='Lines']"))[0], ["Shop.php:11", "0", "600 ms", "86%"]);
});

test("the metric switch changes every figure", async (t) => {
  const page = await open(t, `${url}#view=functions`);
  await page.getByLabel("Metric").selectOption("cpu");
  assert.deepEqual((await rowsOf(page, ".functions"))[0].slice(2), ["250 ms", "63%", "300 ms", "75%"]);
  assert.deepEqual(await stateOf(page), { view: "functions", metric: "cpu" });
  await page.goto(`${report(profile, "--metric", "cpu")}#view=flame`);
  await page.locator(".boxes:visible").waitFor();
  assert.deepEqual((await graphOf(page))[0], ["CPU time: 400 ms"]);
});

test("a range of the timeline narrows every view", async (t) => {
  const page = await open(t, `${url}#view=timeline`);
  assert.deepEqual((await graphOf(page))[3], [FIND, RENDER]);
  const { x, y, width } = await page.locator(".track").boundingBox();
  await page.mouse.move(x + width / 2, y + 10);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.7, y + 10, { steps: 3 });
  await page.mouse.up();
  assert.deepEqual((await graphOf(page))[3], [FIND]);
  await page.keyboard.press("4");
  const own = Object.fromEntries((await rowsOf(page, ".functions")).map(([name, , self]) => [name, self]));
  assert.deepEqual(own, {
    [SELECT]: "100 ms",
    [FIND]: "100 ms",
    "PDO::query": "0",
    [INDEX]: "0",
    "/app/index.php": "0",
  });
  await page.keyboard.press("Escape");
  assert.deepEqual(await stateOf(page), { view: "functions" });
});

test("the theme follows the system, unless it is chosen", async (t) => {
  const page = await open(t, url, { isDark: true });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(17, 20, 24)");
  await page.keyboard.press("t");
  assert.equal(await background(), "rgb(245, 246, 248)");
  await page.keyboard.press("t");
});

test("source is there only on request, and only that of functions that ran", async (t) => {
  assert.ok(!contentOf(url).includes("array_unique"));
  const withSource = report(profile, "--source");
  assert.ok(!contentOf(withSource).includes("PASSWORD"));
  const page = await open(t, `${withSource}#fn=${encodeURIComponent(FIND)}`);
  assert.deepEqual(await rowsOf(page, "[aria-label='Lines']"), [
    ["", "", "10", "function find() {"],
    ["", "600 ms", "11", "    $rows = $this->db->query($sql);"],
    ["100 ms", "100 ms", "12", "    return array_unique($rows);"],
    ["", "", "13", "}"],
  ]);
});

test("a file that has changed shows no source", async (t) => {
  const description = shop();
  const stale = record(description);
  appendFileSync(description.stacks[0].frames[1].path, "// edited\n");
  const page = await open(t, `${report(stale, "--source")}#fn=${encodeURIComponent(FIND)}`);
  assert.match(await page.getByLabel("Lines").textContent(), /Shop\.php:11.*has changed since the run/);
});

test("what a filter takes out is not in the file", () => {
  assert.ok(contentOf(url).includes("items"));
  assert.ok(!contentOf(report(profile, "--focus", RENDER)).includes("items"));
});

test("an empty profile says why", async (t) => {
  const page = await open(t, report(record({ stacks: [] })));
  for (const key of "1234") {
    await page.keyboard.press(key);
    assert.match(await page.locator(".notice:visible").textContent(), /sample/);
  }
});

test("nonsense in the URL falls back to the defaults", async (t) => {
  const nonsense =
    "metric=__proto__&fn=none&zoom=9.x.-1&run=length&range=a-b&sort=constructor&invertedZoom=1.x&line=x&focus=none";
  const page = await open(t, `${url}#view=flame&${nonsense}`);
  assert.deepEqual((await graphOf(page))[0], ["Wall time: 1.00 s"]);
  await page.keyboard.press("4");
  assert.equal((await rowsOf(page, ".functions"))[0][0], SELECT);
});

test("a stack 20,000 deep works in every view", async (t) => {
  const frames = Array(20_000).fill(user("again", "/app/a.php", 1, 2));
  const page = await open(t, report(record({ stacks: [{ frames, wall: MS, cpu: MS }] })));
  for (const key of "2i3") {
    await page.keyboard.press(key);
    assert.deepEqual((await graphOf(page))[20], ["again"]);
  }
  await clickBox(page, "again");
  await page.getByLabel("Called by").waitFor();
  assert.deepEqual(await rowsOf(page, "[aria-label='Called by']"), [["again", "1.00 ms", "100%"]]);
});
