import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";

import { EXTENSION, PHP, profiling } from "./php.js";
import { shop } from "./shop.js";
import { MS, PROF, SMALL, builtin, freshDir, open, record, rowsOf, serve, tilesOf } from "./support.js";

const sleeping = (url, ms = 1) => ({ url, stacks: [{ frames: [builtin("sleep")], wall: ms * MS }] });
const requestsOf = (page) => page.locator("tbody a").allTextContents();
const ticksOf = (page) => page.locator("tr:has(:checked) a").allTextContents();
const tick = (page, request) => page.locator("tr", { hasText: request }).getByRole("checkbox").check();

test("the list follows a directory, and each row opens its report", async (t) => {
  const dir = join(freshDir(), "later");
  const page = await open(t, `${await serve(dir)}profiles`);
  await page.getByText("No profiles yet").waitFor();
  mkdirSync(dir);
  writeFileSync(join(dir, "foreign.prof"), "not a profile");
  const first = record(sleeping("/first", 5), dir);
  record(shop(), dir);
  await page.getByText("GET /shop").waitFor();
  assert.deepEqual(
    (await rowsOf(page, "main")).map((row) => row.slice(2)),
    [
      ["GET /shop", "sample", "200", "8.00 MiB", "40%", "1.00 s"],
      ["GET /first", "sample", "200", "8.00 MiB", "0%", "5.00 ms"],
    ],
  );
  rmSync(first);
  await page.getByText("GET /first").waitFor({ state: "detached" });
  await page.getByText("GET /shop").click();
  assert.match(await page.locator(".finding summary").first().textContent(), /^60%.*Shop\.php:11/);
  await page.getByTitle("Overview").click();
  await page.getByText("1 endpoint", { exact: true }).waitFor();
});

test("the advice for an empty directory fills that directory", async (t) => {
  const dir = join(freshDir(), "my profiles");
  const site = await serve(dir);
  await (await open(t, `${site}compare`)).getByText("No profiles yet").waitFor();
  const page = await open(t, site);
  const [command, ini] = await page.locator("pre").allTextContents();
  const cwd = freshDir();
  writeFileSync(join(cwd, "script.php"), "<?php usleep(5000);");
  writeFileSync(join(cwd, "php.ini"), `zend_extension=${EXTENSION}\n${ini}`);
  const env = { PATH: `${dirname(PROF)}:${dirname(PHP)}:/usr/bin` };
  execFileSync("sh", ["-c", command.replace(" -- php ", ` --extension '${EXTENSION}' -- ${PHP} -n `)], {
    cwd,
    env,
    stdio: "pipe",
  });
  execFileSync(PHP, ["-n", "-c", "php.ini", "script.php"], { cwd });
  await page.locator(".tile", { hasText: /^Requests2/ }).waitFor();
});

test("the list shows a script while it runs, and how it ended", async (t) => {
  const dir = freshDir();
  const page = await open(t, `${await serve(dir)}profiles`);
  const php = spawn(PHP, profiling("<?php fgets(STDIN); exit(3);", "sample", dir));
  t.after(() => php.kill());
  await page.getByRole("cell", { name: "running" }).waitFor();
  php.stdin.end();
  await page.getByRole("cell", { name: "exit 3" }).waitFor();
  assert.equal((await rowsOf(page, "main")).length, 1);
});

test("the list filters as the commands select", async (t) => {
  const dir = freshDir();
  const urls = ["/", "/product/1", "/old/product/2", "/caf%C3%A9"];
  urls.forEach((url, index) => record({ ...sleeping(url, 9 - index), label: `r${index}` }, dir));
  record({ ...sleeping("/wanted"), id: "20270101-110000-000000-9f3a1c7e" }, dir);
  const page = await open(t, `${await serve(dir)}profiles?order=slowest`, { viewport: SMALL });
  assert.deepEqual(
    await requestsOf(page),
    [...urls, "/wanted"].map((url) => `GET ${url}`),
  );
  await page.keyboard.press("/");
  for (const [typed, url] of [
    ["/", "/"],
    ["/PRODUCT/*", "/product/1"],
    ["9f3a1c7e", "/wanted"],
    ["café", "/caf%C3%A9"],
    ["get route=r2 200", "/old/product/2"],
  ]) {
    await page.locator(":focus").fill(typed);
    await page.waitForFunction(
      (wanted) =>
        document.querySelector("tbody").querySelectorAll("a").length === 1 &&
        document.querySelector("tbody a").text === wanted,
      `GET ${url}`,
    );
  }
});

test("ticks stay on their rows through Back, and go when their rows do", async (t) => {
  const dir = freshDir();
  const paths = [10, 20, 30, 40, 50].map((ms) => record(sleeping(`/p${ms}`, ms), dir));
  const page = await open(t, `${await serve(dir)}profiles`);
  for (const url of ["/p10", "/p20", "/p30"]) await tick(page, url);
  await page.getByText("Merge 3 ticked").click();
  await page.locator(".findings").waitFor();
  record(sleeping("/new"), dir);
  await page.goBack();
  await page.getByText("Show 1 new").waitFor();
  await tick(page, "/p40");
  assert.deepEqual(await ticksOf(page), ["GET /p40", "GET /p30", "GET /p20", "GET /p10"]);
  rmSync(paths[0]);
  await page.getByText("Merge 3 ticked").waitFor();
  await page.getByLabel("Filter").fill("p2");
  await page.getByText("Merge 1 ticked").waitFor();
  await page.getByText("Clear ticks").click();
  assert.deepEqual(await ticksOf(page), []);
});

test("rows hold still under the pointer, and a merge of all stays what it was", async (t) => {
  const dir = freshDir();
  const [first] = [10, 30].map((ms) => record(sleeping(`/p${ms}`, ms), dir));
  copyFileSync(first, join(dir, `copy of ${basename(first)}`));
  const page = await open(t, `${await serve(dir)}profiles`);
  await page.getByText("GET /p10").hover();
  record(sleeping("/new", 500), dir);
  await page.getByText("Show 1 new").waitFor();
  assert.deepEqual(await requestsOf(page), ["GET /p30", "GET /p10"]);
  await page.getByText("Merge all 2").press("Enter");
  await page.locator(".findings").waitFor();
  record(sleeping("/newer", 500), dir);
  await page.reload();
  await page.locator(".findings").waitFor();
  assert.equal((await tilesOf(page))["Wall time per request"], "20.0 ms");
});
