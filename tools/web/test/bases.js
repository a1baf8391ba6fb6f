// Every figure stands beside the name and the base that it belongs to.

import assert from "node:assert/strict";
import { basename } from "node:path";
import { test } from "node:test";

import { SELECT, shop } from "./shop.js";
import { MS, builtin, graphOf, open, press, query, record, report, rowsOf, script, tilesOf, user } from "./support.js";

const main = (line) => script("/app/index.php", line);
const code = (name, line) => user(name, "/app/lib.php", line - 1, line);

test("a built-in's cost is split by the lines that caused it", async (t) => {
  const stacks = Object.entries({ lock: 450, retry: 300, poll: 250 }).map(([name, ms], index) => ({
    frames: [main(2), code(name, 10 * (index + 1)), builtin("usleep")],
    wall: ms * MS,
  }));
  const page = await open(t, report(record({ stacks })));
  assert.equal(await page.getByLabel("Hottest functions").locator(".place").textContent(), "45% from lib.php:10");
  await page.getByLabel("Hottest functions").getByTitle("usleep").click();
  assert.deepEqual(await rowsOf(page, "[aria-label='Caused by']"), [
    ["lock", "450 ms", "45%"],
    ["retry", "300 ms", "30%"],
    ["poll", "250 ms", "25%"],
  ]);
});

test("a merge gives means per request, each over the requests that have the metric", async (t) => {
  const frames = [main(2), builtin("PDO::query"), query(SELECT)];
  const traced = record({ mode: "trace", stacks: [{ frames, wall: 100 * MS, calls: 12 }] });
  const slow = record({ url: "/slow", label: "checkout", stacks: [{ frames, wall: 500 * MS }] });
  const page = await open(t, report(traced, slow));
  const tiles = await tilesOf(page);
  assert.equal(tiles["Wall time per request"], "300 ms");
  assert.equal(tiles["Calls per request"], "12");
  assert.equal(tiles["Peak memory, largest request"], "8.00 MiB");
  const queries = page.getByLabel("Queries and HTTP calls");
  assert.match(await queries.locator("thead").textContent(), /Calls per requestTime per request/);
  assert.deepEqual(await rowsOf(page, "[aria-label='Queries and HTTP calls']"), [[SELECT, "12", "300 ms", "100%"]]);

  const [[first, duration]] = await rowsOf(page, "[aria-label='Slowest requests']");
  assert.ok(first.startsWith(`GET /slowroute=checkoutTimeline${basename(slow, ".prof")}`), first);
  assert.equal(duration, "500 ms");
  await page.getByLabel("Slowest requests").getByText("Timeline").last().click();
  assert.deepEqual((await graphOf(page))[0], ["GET /: 100 ms"]);
  await page.getByLabel("Run", { exact: true }).selectOption({ index: 0 });
  assert.deepEqual((await graphOf(page))[0], ["GET /slow: 500 ms"]);
});

test("the tiles follow a range, and the findings say that they do not", async (t) => {
  const page = await open(t, `${report(record(shop()))}#range=${500 * MS}-${700 * MS}`);
  assert.deepEqual(await tilesOf(page), {
    "Selected time": "200 ms",
    // The fixture's memory is 1 MiB, and a byte for every 200 ns.
    "Most memory in the range": "4.34 MiB",
    "Queries and HTTP": "100 ms",
  });
  assert.equal(await page.locator(".parts").textContent(), "50% computing50% waiting");
  assert.match(await page.locator(".findings header").textContent(), /whole request, not the selected range/);
});

test("the strip gives the memory of the moment under the pointer", async (t) => {
  const page = await open(t, report(record(shop())));
  const { x, y, width } = await page.locator(".track").boundingBox();
  for (const [at, memory] of [
    [0.69, "3.86 MiB"],
    [0.71, "4.34 MiB"],
  ]) {
    await page.mouse.move(Math.round(x + width * at), Math.round(y + 10));
    await page.locator(".tip", { hasText: memory }).waitFor();
  }
});

test("a filter leaves gaps in the timeline, and the tiles say what they are of", async (t) => {
  const turn = [
    { frames: [main(2), code("save", 5)], wall: 200 * MS, cpu: 200 * MS },
    { frames: [main(3), code("idle", 9)], wall: 800 * MS, cpu: 800 * MS },
  ];
  const page = await open(t, report(record({ stacks: [...turn, ...turn, ...turn] }), "--focus", "save"));
  assert.deepEqual(await tilesOf(page), {
    "Filtered time, of 3.00 s": "600 ms",
    "Peak memory, whole request": "8.00 MiB",
  });
  await press(page, "3");
  assert.deepEqual((await graphOf(page)).at(-1), ["save", "save", "save"]);
});

test("lines that PHP cannot tell apart count as one", async (t) => {
  const description = shop();
  const [, , find] = description.stacks[1].frames;
  description.stacks = [{ frames: [{ ...find, line: 11, last_line: 12 }], wall: 100 * MS, cpu: 100 * MS }];
  const profile = record(description);
  const page = await open(t, `${report(profile, "--source")}#fn=${encodeURIComponent(find.name)}`);
  const rows = await rowsOf(page, "[aria-label='Lines']");
  assert.deepEqual(rows.map((row) => row.slice(1, 3)).slice(1, 3), [
    ["100 ms", "11–12"],
    ["", "12"],
  ]);
  assert.equal(await page.locator(".in-range").count(), 2);
  await page.goto(`${report(profile)}#fn=${encodeURIComponent(find.name)}`);
  await page.getByLabel("Lines").getByText("Shop.php:11–12").waitFor();
});

test("totals are lower bounds where stacks were cut, and a kind of frame that the page does not know is plain", async (t) => {
  const holder = { name: "Cache\\Pool->items", kind: 20 };
  const stacks = [
    { frames: [main(2), code("save", 5), holder], wall: 400 * MS },
    { frames: [main(2), { name: "[truncated]", kind: 3 }, code("deep", 9)], wall: 600 * MS },
  ];
  const page = await open(t, `${report(record({ stacks }))}#view=functions`);
  const totals = Object.fromEntries((await rowsOf(page, ".functions")).map((row) => [row[0], row[4]]));
  assert.deepEqual([totals.save, totals[main(2).name]], ["≥ 400 ms", "1.00 s"]);
  await press(page, "2");
  assert.deepEqual((await graphOf(page))[3], ["deep", holder.name]);
});
