import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { shop } from "./shop.js";
import { PROF, freshDir, record, serve } from "./support.js";

/** Unlike fetch, this sends the path and the Host header as they are given. */
async function ask(site, path, options = {}) {
  const response = await new Promise((done, fail) =>
    request(site, { path, agent: false, ...options }, done)
      .on("error", fail)
      .end(),
  );
  return { status: response.statusCode, body: await text(response) };
}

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
  for (const path of ["/", "/overview.json", "/compare", "/profiles", "/profiles.json", "/merged", `/report/${id}`]) {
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
