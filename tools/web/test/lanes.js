// The lanes of fibers, from real PHP.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";

import { PHP, profiling } from "./php.js";
import { freshDir, open, press, report } from "./support.js";

const skip =
  execFileSync(PHP, ["-n", "-r", "echo class_exists('Fiber') ? '' : 'it needs PHP 8.1';"]).toString() || false;

/** The timeline of a script that suspends this many fibers, one in four of them in `slow_query`. */
async function timelineOf(t, fibers) {
  const dir = freshDir();
  const code = `<?php function slow_query() { Fiber::suspend(); } function quick_cache() { Fiber::suspend(); }
    for ($i = 0; $i < ${fibers}; $i++) { ($all[] = new Fiber($i % 4 ? 'quick_cache' : 'slow_query'))->start(); }
    usleep(300000);
    foreach ($all as $fiber) { $fiber->resume(); }`;
  execFileSync(PHP, profiling(code, "sample", dir));
  const page = await open(t, report(dir));
  await press(page, "3");
  return page.getByLabel("Suspended fibers");
}

test("each fiber has a lane that says what it waited in", { skip }, async (t) => {
  const lanes = await timelineOf(t, 2);
  assert.deepEqual(await lanes.locator(".lane").allTextContents(), ["Fiber 1slow_query", "Fiber 2quick_cache"]);
  assert.match(await lanes.getByText("slow_query").getAttribute("title"), /^slow_query: suspended for \d/);
  await lanes.getByText("slow_query").click();
  assert.match(lanes.page().url(), /fn=slow_query/);
});

test("thousands of fibers are folded by stack", { skip }, async (t) => {
  const lanes = await timelineOf(t, 3000);
  const labels = await lanes.locator(".lane").allTextContents();
  assert.deepEqual(labels, ["quick_cache: up to 2250", "slow_query: up to 750"]);
});
