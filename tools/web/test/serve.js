import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { PHP, profiling } from "./php.js";
import { shop } from "./shop.js";
import { MS, PROF, builtin, freshDir, open, record, rowsOf, serve } from "./support.js";

const sleeping = (url, ms) => ({ url, stacks: [{ frames: [builtin("sleep")], wall: ms * MS }] });

/** Unlike fetch, this sends the path and the Host header as they are given. */
async function ask(site, path, options = {}) {
  const response = await new Promise((done, fail) =>
    request(site, { path, agent: false, ...options }, done)
      .on("error", fail)
      .end(),
  );
  return { status: response.statusCode, body: await text(response) };
}

test("the list follows a directory, and each row opens its report", async (t) => {
  const dir = join(freshDir(), "later");
  const page = await open(t, await serve(dir));
  assert.match(await page.locator(".notice").textContent(), /^No profiles yet/);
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
  assert.match(await page.locator(".findings").textContent(), /60%.*Shop\.php:11/);
  await page.getByTitle("Overview").click();
  await page.getByText("1 profile", { exact: true }).waitFor();
});

test("the list shows a script while it runs, and how it ended", async (t) => {
  const dir = freshDir();
  const page = await open(t, await serve(dir));
  const php = spawn(PHP, profiling("<?php fgets(STDIN); exit(3);", "sample", dir));
  t.after(() => php.kill());
  await page.getByRole("cell", { name: "running" }).waitFor();
  php.stdin.end();
  await page.getByRole("cell", { name: "exit 3" }).waitFor();
  assert.equal((await rowsOf(page, "main")).length, 1);
});

test("the list filters, orders and merges", async (t) => {
  const dir = freshDir();
  for (const [url, ms] of [
    ["/cart/1", 30],
    ["/home", 500],
    ["/cart/2", 10],
  ])
    record(sleeping(url, ms), dir);
  const page = await open(t, `${await serve(dir)}?order=slowest`);
  assert.deepEqual(
    (await rowsOf(page, "main")).map((row) => row[2]),
    ["GET /home", "GET /cart/1", "GET /cart/2"],
  );
  await page.keyboard.type("/CART");
  await page.getByText("Merge all 2").click();
  assert.match(await page.locator(".tiles").textContent(), /^Wall time per request20\.0 ms/);
  await page.getByTitle("Overview").click();
  for (const row of [0, 1]) await page.getByLabel("Merge this one").nth(row).check();
  await page.getByText("Merge 2 ticked").click();
  assert.match(await page.locator(".tiles").textContent(), /^Wall time per request255 ms/);
});

test("another user gets no profiles without --any-user", { skip: process.getuid() !== 0 }, async () => {
  const dir = freshDir();
  record(shop(), dir);
  const asNobody = (site) => {
    const args = ["-n", "-r", "echo get_headers($argv[1])[0];", `${site}profiles.json`];
    return spawnSync("php", args, { uid: 65534, cwd: "/", env: { PATH: "/usr/bin" }, encoding: "utf8" }).stdout;
  };
  assert.match(asNobody(await serve(dir)), / 403 /);
  assert.match(asNobody(await serve(dir, "--any-user")), / 200 /);
});

test("the server is on loopback, checks the host, and serves no file by name", async () => {
  const [dir, elsewhere] = [freshDir(), record(shop())];
  const id = basename(record(shop(), dir), ".prof");
  writeFileSync(join(dir, "notes.txt"), "private");
  const site = await serve(dir, "--allow-host", "prof.test");
  assert.equal(new URL(site).hostname, "127.0.0.1");
  for (const path of ["/", "/profiles.json", "/merged", `/report/${id}`]) {
    const statusFor = async (host) => (await ask(site, path, { headers: { host } })).status;
    assert.deepEqual(await Promise.all(["localhost:1", "prof.test", "other.test"].map(statusFor)), [200, 200, 403]);
  }
  const outside = elsewhere.replace(/\.prof$/, "");
  for (const name of [
    "notes.txt",
    "../notes.txt",
    `${id}.prof`,
    elsewhere,
    outside,
    encodeURIComponent(outside),
    `${id}+x`,
  ]) {
    for (const path of [`/${name}`, `/report/${name}`]) assert.equal((await ask(site, path)).status, 404, path);
  }
  assert.equal((await ask(site, "/", { method: "POST" })).status, 405);

  const second = spawnSync(PROF, ["serve", dir, "--port", new URL(site).port], { encoding: "utf8", timeout: 20_000 });
  assert.equal(second.status, 2);
  assert.match(second.stderr, /cannot listen on .*--port/);
});
