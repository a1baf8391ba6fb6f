// The pages while nginx and PHP-FPM answer requests.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { EXTENSION } from "./php.js";
import { ROOT, freshDir, open, press, serve, tilesOf } from "./support.js";

const APP = `<?php
function wait_for_stock(int $ms) { usleep($ms * 1000); }
wait_for_stock(strpos($_SERVER['REQUEST_URI'], '/cart') === 0 ? 40 : 2);
`;

/** Starts nginx and FPM, and returns their URL, the directory of their profiles, and what stops them. */
function startApp(...settings) {
  const dir = freshDir();
  mkdirSync(join(dir, "www"));
  writeFileSync(join(dir, "www/index.php"), APP);
  const servers = (...args) => execFileSync(join(ROOT, "scripts/serve"), args, { encoding: "utf8" }).trim();
  const options = [`zend_extension=${EXTENSION}`, ...settings].flatMap((setting) => ["-d", setting]);
  const app = servers("start", dir, join(dir, "www"), ...options);
  return { app, profiles: join(dir, "profiles"), stop: () => servers("stop", dir) };
}

test("the pages follow live traffic, and hold still where the reader aims", async (t) => {
  const { app, profiles, stop } = startApp();
  let [path, serial] = ["/home", 0];
  const traffic = (async () => {
    for (; path; await sleep(40)) await (await fetch(`${app}${path}/${++serial}?prof=1`)).text();
  })();
  t.after(async () => {
    path = "";
    await traffic.finally(stop);
  });

  const page = await open(t, await serve(profiles));
  const names = page.getByLabel("Endpoints", { exact: true }).getByRole("link");
  await names.getByText("GET /home/{id}").hover();
  path = "/cart";
  await page.getByText("2 endpoints").waitFor();
  assert.deepEqual(await names.allTextContents(), ["GET /home/{id}"]);
  await page.locator("h1").hover();
  await names.getByText("GET /cart/{id}").click();
  assert.match(await page.locator(".finding summary").first().textContent(), /index\.php:2$/);

  await page.getByText("All endpoints").click();
  await page.getByRole("link", { name: "Profiles" }).click();
  await page.getByLabel("Filter", { exact: true }).waitFor();
  await page.mouse.move(600, 300);
  await page.getByText(/^Show \d+ new$/).waitFor();
  const row = page.locator("tbody tr").nth(3);
  const [aimedAt, { x, y }] = [await row.locator("a").textContent(), await row.getByRole("checkbox").boundingBox()];
  await page.waitForResponse(/profiles\.json/);
  await page.mouse.click(Math.round(x + 5), Math.round(y + 5));
  assert.deepEqual(await page.locator("tr:has(:checked) a").allTextContents(), [aimedAt]);
});

test("requests that were rolled up count once, and have findings", async (t) => {
  const { app, profiles, stop } = startApp("prof.rollup=1s", "prof.min_duration=20s");
  t.after(stop);
  const page = await open(t, await serve(profiles));
  for (let n = 0; n < 25; n++) await (await fetch(`${app}/cart/${n}?prof=1`)).text();
  await page.locator(".tile b").getByText("25", { exact: true }).waitFor();
  await page.getByRole("link", { name: "GET /cart/{id}" }).click();
  assert.match(await page.locator(".finding summary").first().textContent(), /index\.php:2$/);
  const tiles = await tilesOf(page);
  assert.equal(tiles.Requests, "25");
  assert.ok(parseFloat(tiles["Wall time per request"]) >= 40, tiles["Wall time per request"]);
  assert.equal(await page.getByLabel("Slowest requests").count(), 0);
  await press(page, "3");
  assert.match(await page.locator(".notice:visible").textContent(), /rolled up/);
});
