// The pages while nginx and PHP-FPM answer requests.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { EXTENSION } from "./php.js";
import { ROOT, freshDir, open, serve } from "./support.js";

const APP = `<?php
function wait_for_stock(int $ms) { usleep($ms * 1000); }
wait_for_stock(strpos($_SERVER['REQUEST_URI'], '/cart') === 0 ? 40 : 2);
`;

test("the pages follow live traffic, and hold still where the reader aims", async (t) => {
  const dir = freshDir();
  mkdirSync(join(dir, "www"));
  writeFileSync(join(dir, "www/index.php"), APP);
  const servers = (...args) => execFileSync(join(ROOT, "scripts/serve"), args, { encoding: "utf8" }).trim();
  const app = servers("start", dir, join(dir, "www"), "-d", `zend_extension=${EXTENSION}`);
  let [path, serial] = ["/home", 0];
  const traffic = (async () => {
    for (; path; await sleep(40)) await (await fetch(`${app}${path}/${++serial}?prof=1`)).text();
  })();
  t.after(async () => {
    path = "";
    await traffic.finally(() => servers("stop", dir));
  });

  const page = await open(t, await serve(join(dir, "profiles")));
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
  await page.locator("tbody tr").nth(3).hover();
  await page.getByText(/^Show \d+ new$/).waitFor();
  const row = page.locator("tbody tr").nth(3);
  const [aimedAt, { x, y }] = [await row.locator("a").textContent(), await row.getByRole("checkbox").boundingBox()];
  await page.waitForResponse(/profiles\.json/);
  await page.mouse.click(Math.round(x + 5), Math.round(y + 5));
  assert.deepEqual(await page.locator("tr:has(:checked) a").allTextContents(), [aimedAt]);
});
