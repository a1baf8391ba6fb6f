// The overview, an endpoint's page and the comparisons, on twenty made-up minutes with a bad release in the middle.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertShows, prof } from "./figures.js";
import {
  MS,
  SMALL,
  freshDir,
  graphOf,
  open,
  press,
  record,
  rowsOf,
  script,
  serve,
  stateOf,
  tilesOf,
  user,
  written,
} from "./support.js";

const [START, MINUTE] = [Date.UTC(2027, 0, 1, 12), 60_000];
const DEPLOY = START + 10 * MINUTE;
const dir = freshDir();
const busy = (name, ms) => ({
  frames: [script("/app/index.php", 2), user(name, `/app/${name}.php`, 5, 7)],
  wall: ms * MS,
  cpu: ms * MS,
});
for (let n = 0; n < 40; n++) {
  const started = START + (n * MINUTE) / 2;
  const shared = { started, release: started < DEPLOY ? "101" : "102" };
  const stacks = [busy("boot", 20 + (n % 3)), busy("total", (started < DEPLOY ? 30 : 90) + (n % 4))];
  record({ ...shared, url: `/orders/${n}`, stacks }, dir);
  record({ ...shared, url: "/", status: n === 7 ? 500 : 200, stacks: [busy("boot", 20 + (n % 3))] }, dir);
}
const site = await serve(dir);
const ORDERS = "GET /orders/{id}";
const endpointsOf = (page) => rowsOf(page, "[aria-label='Endpoints']");

async function drag(page, from, to) {
  const { x, y, width } = await page.locator(".chart .track").boundingBox();
  await page.mouse.move(Math.round(x + width * from), Math.round(y + 40));
  await page.mouse.down();
  await page.mouse.move(Math.round(x + width * to), Math.round(y + 40), { steps: 3 });
  await page.mouse.up();
}

/** Holds the table against `prof top --by endpoint`. */
async function assertEndpoints(page, ...options) {
  const [shown, { rows }] = [await endpointsOf(page), prof("top", "--by", "endpoint", dir, ...options)];
  assert.deepEqual(
    shown.map(([name]) => name),
    rows.map(({ name }) => name),
  );
  rows.forEach((row, index) => {
    const [, requests, total, , , p50, p95, p99, errors] = shown[index];
    for (const [name, text] of Object.entries({ requests, total, p50, p95, p99, errors }))
      assertShows(text, row[name], name);
  });
}

test("the overview has the figures of prof top, for all time and for a dragged one", async (t) => {
  const page = await open(t, site);
  await assertEndpoints(page);
  assert.deepEqual(await page.locator(".release").allTextContents(), ["102"]);
  await drag(page, 0.6, 0.9);
  await page.locator(".tools .chip").waitFor();
  const [since, until] = ["from", "to"].map((name) => new Date(Number(new URL(page.url()).searchParams.get(name))));
  assert.ok(since > DEPLOY && until - since > 5 * MINUTE && until - since < 7 * MINUTE, page.url());
  await assertEndpoints(page, "--since", since.toISOString(), "--until", until.toISOString());
  await page.goBack();
  await page.locator(".tile", { hasText: /^Requests80/ }).waitFor();
  await page.getByRole("button", { name: "Errors" }).click();
  assert.equal((await endpointsOf(page))[0][0], "GET /");
});

test("the keyboard alone leads from a time to an endpoint's findings and slowest request", async (t) => {
  const page = await open(t, site, { viewport: SMALL });
  for (let tabs = 0; !(await page.locator(".track:focus").count()); tabs++) {
    assert.ok(tabs < 20, "Tab reaches the chart");
    await press(page, "Tab");
  }
  await press(page, "ArrowUp", "ArrowRight", "ArrowRight", "Enter");
  await page.locator(".tools .chip").waitFor();
  assert.equal(await page.evaluate(() => document.querySelector(".summary").scrollWidth <= innerWidth), true);
  await page.keyboard.type("/orders\n\n");
  await page.locator(".findings").waitFor();
  assert.equal(await page.locator("h1").textContent(), ORDERS);
  assert.ok(Number((await tilesOf(page)).Requests) <= 21);
  assert.match(await page.locator(".finding summary").first().textContent(), /total\.php:7$/);
  assert.match(await page.locator(".histogram canvas").getAttribute("aria-label"), /p50 11\d ms/);
  await press(page, "2");
  assert.deepEqual((await graphOf(page))[2], ["total", "boot"]);
  await press(page, "1");
  await page.getByLabel("Slowest requests").getByRole("link").first().press("Enter");
  await page.locator("h1", { hasText: /^GET \/orders\/\d+$/ }).waitFor();
  assert.equal((await tilesOf(page))["Wall time"], "115 ms");
});

/** Holds the page against `prof diff`. */
async function assertChanges(page) {
  await page.getByLabel("Changes").waitFor();
  const [shown, { changes }] = [
    await rowsOf(page, "[aria-label='Changes']"),
    prof("diff", dir, "--at", new Date(DEPLOY).toISOString()),
  ];
  assert.equal(shown.length, changes.length);
  assert.ok(shown[0][0].startsWith("totaltotal.php:7"), shown[0][0]);
  changes.forEach(({ before, after }, index) =>
    [before, after].forEach((value, side) => assertShows(shown[index][side + 1], value)),
  );
  await page.getByLabel("Changes").getByText("Graph").first().click();
  assert.deepEqual((await graphOf(page)).at(-1), ["total"]);
}

test("a release's mark leads to what it changed, and on to the line", async (t) => {
  const page = await open(t, site);
  await page.locator(".release").click();
  await assertChanges(page);
  await page.getByLabel("Changes").getByRole("link").first().click();
  await page.locator(".details").waitFor();
  assert.deepEqual(await stateOf(page), { fn: "total", line: "7" });
  assert.equal((await tilesOf(page)).Requests, "20");
});

test("any two times can be compared, and equal ones show no change", async (t) => {
  const page = await open(t, `${site}compare`, { viewport: SMALL });
  await drag(page, 0, 0.2);
  await page.getByRole("button", { name: "After", pressed: true }).waitFor();
  await drag(page, 0.25, 0.45);
  await page.getByText("No function has changed").waitFor();
  await page.getByLabel("After, from").fill("2030-01-01T00:00");
  await page.getByLabel("After, from").press("Enter");
  await page.getByText("No request ran in the time chosen for after").waitFor();
});

test("slow requests can be set against usual ones", async (t) => {
  const tailed = freshDir();
  for (let n = 0; n < 120; n++) {
    record({ url: "/", stacks: [busy("boot", 20 + (n % 3)), ...(n % 20 ? [] : [busy("rebuild", 200 + n)])] }, tailed);
  }
  const page = await open(t, await serve(tailed));
  await page.getByText("Slow against usual").click();
  await page.getByLabel("Changes").waitFor();
  assert.match((await rowsOf(page, "[aria-label='Changes']"))[0][0], /^rebuild/);
});

test("nonsense in a page's URL falls back to the defaults", async (t) => {
  const page = await open(t, site);
  for (const path of ["", "profiles", "compare"]) {
    await page.goto(`${site}${path}?from=1e99&to=x&at=-1&before=5&after=-&upto=99999999999999999999&tick=none`);
    await page
      .getByRole("link", { name: /GET \/orders/ })
      .first()
      .waitFor();
  }
});

test("the overview is one file with its endpoints' pages", async (t) => {
  const page = await open(t, written("overview.html", "report", "--overview", dir));
  await assertEndpoints(page);
  await page.getByRole("link", { name: ORDERS }).click();
  assert.match(await page.locator(".finding summary").first().textContent(), /total\.php:7$/);
  await page.getByText("All endpoints").click();
  await page.getByLabel("Endpoints", { exact: true }).waitFor();
});

test("a comparison is one file", async (t) => {
  await assertChanges(await open(t, written("diff.html", "diff", dir, "--at", new Date(DEPLOY).toISOString())));
});
