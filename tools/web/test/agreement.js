// The page's figures, read in the browser, against those of the commands, on real profiles.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { assertShows, prof } from "./figures.js";
import { PHP, profiling } from "./php.js";
import { freshDir, graphOf, open, press, report, rowsOf, tilesOf } from "./support.js";

const LIBRARY = `<?php
function hash_all(int $count): array {
    for ($i = 0, $rows = []; $i < $count; $i++) $rows[] = md5("$i");
    return $rows;
}
function back_off() { usleep(60000); }
`;
const APP = `<?php
function build(int $depth): array {
    $rows = hash_all(20000);
    return $depth > 0 ? [$rows, build($depth - 1)] : $rows;
}
require __DIR__ . '/vendor/acme/tools/tools.php';
$kept = build(9);
back_off();
`;

const dir = freshDir();
mkdirSync(join(dir, "vendor/acme/tools"), { recursive: true });
writeFileSync(join(dir, "vendor/acme/tools/tools.php"), LIBRARY);
const args = profiling(APP, "sample", dir);
for (const mode of ["sample", "trace", "opcode", "alloc"])
  execFileSync(
    PHP,
    args.map((arg) => arg.replace("=sample", `=${mode}`)),
  );

/** Takes the marks of Markdown's code spans out. */
const plain = (text) => text.replaceAll("`", "");

/** `count` is the number of runs that have the metric. */
async function assertTables(page, selection, metric, count) {
  const top = (...options) => prof("top", "--metric", metric, "--limit", "0", ...options, ...selection);
  const [functions, packages] = [top(), top("--by", "package")];
  const charged = await rowsOf(page, "[aria-label='Packages and plugins']");
  const paying = packages.rows.filter(({ self }) => self > 0);
  assert.deepEqual(charged.map(([name]) => name).sort(), paying.map(({ name }) => name).sort());
  for (const { name, self } of paying) assertShows(charged.find((row) => row[0] === name)[1], self / count, name);

  await press(page, "4");
  const rows = await rowsOf(page, ".functions");
  assert.ok(functions.rows.some(({ name, total }) => name === "build" && total > 0));
  for (const { name, self, total } of functions.rows.filter(({ total }) => total > 0)) {
    const shown = rows.find((row) => row[0] === name).slice(2, 6);
    [self, total]
      .flatMap((value) => [value / count, (100 * value) / functions.total])
      .forEach((value, at) => assertShows(shown[at], value, name));
  }
}

async function assertDiagnosis(page, selection) {
  const { findings, time, wall, requests } = prof("explain", ...selection);
  const read = (rows) =>
    rows.map((row) =>
      [".share", "summary b", ".evidence", ".remedy"]
        .map((part) => row.querySelector(part).textContent)
        .concat(row.querySelector("summary .place")?.title),
    );
  const shown = await page.locator(".finding").evaluateAll(read);
  assert.ok(findings.length > 0);
  assert.deepEqual(
    shown.map((row) => row.slice(1).map((text) => text ?? null)),
    findings.map(({ title, evidence, remedy, file, line }) => [
      plain(title),
      plain(evidence),
      `Try: ${plain(remedy)}`,
      line ? `${file}:${line}` : file,
    ]),
  );
  findings.forEach(({ share }, rank) => assertShows(shown[rank][0], 100 * share));
  const whole = Object.values(time).reduce((sum, part) => sum + part);
  for (const part of await page.locator(".parts > span").allTextContents()) {
    const [share, ...name] = part.split(" ");
    assertShows(share, (100 * time[name.join("_").toLowerCase()]) / whole, part);
  }
  const [label, value] = Object.entries(await tilesOf(page))[0];
  assertShows(label.startsWith("Filtered") ? label.split(", of ")[1] : value, wall / requests, label);
}

for (const [title, options, metric, count] of [
  ["sample mode", ["--in-mode", "sample"], "wall", 1],
  ["trace mode", ["--in-mode", "trace"], "calls", 1],
  ["opcode mode", ["--in-mode", "opcode"], "ops", 1],
  ["alloc mode", ["--in-mode", "alloc"], "alloc", 1],
  ["a merge", [], "wall", 4],
  ["a merge in which one run counts calls", [], "calls", 1],
  ["a filtered merge", ["--focus", "build", "--hide", "md5"], "cpu", 4],
]) {
  test(`the page agrees with prof top and prof explain on ${title}`, async (t) => {
    const page = await open(t, report(dir, ...options, "--metric", metric));
    await assertDiagnosis(page, [dir, ...options]);
    await assertTables(page, [dir, ...options], metric, count);
  });
}

test("an opcode profile shows its source, and under each line its opcodes", async (t) => {
  const page = await open(
    t,
    `${report(dir, "--in-mode", "opcode", "--source", "--metric", "ops")}#view=timeline&fn=hash_all`,
  );
  const lines = async () => (await rowsOf(page, "[aria-label='Lines']")).map((row) => row.at(-1));
  const ours = prof("top", dir, "--in-mode", "opcode", "--by", "opcode", "--metric", "ops", "--limit", "0").rows.filter(
    ({ name, runs }) => name === "hash_all" && runs > 0,
  );
  const expected = ours.map(({ opcode, runs }) => `${opcode} × ${runs.toLocaleString("en-US")}`).sort();
  assert.ok(expected.length > 5);
  assert.deepEqual((await lines()).filter((line) => /^\d{4} /.test(line)).sort(), expected);
  await page.getByText("Hide opcodes").click();
  assert.deepEqual(await lines(), LIBRARY.split("\n").slice(1, 5));
  assert.ok((await graphOf(page)).flat().includes("build"));
});

test("a run with forks lasts as long as prof explain says", async (t) => {
  const own = freshDir();
  const code = "<?php for ($i = 0; $i < 4; $i++) if (!pcntl_fork()) { usleep(10000); exit; } usleep(300000);";
  execFileSync(PHP, profiling(code, "sample", own));
  const page = await open(t, report(own));
  await assertDiagnosis(page, [own]);
  const time = (await tilesOf(page))["Wall time"];
  assert.ok(!time.endsWith("ms") || parseFloat(time) >= 300, time);
  assert.match(await page.locator("footer").textContent(), /summed over its processes, 5 in all/);
});

test("a killed trace says why it has no timeline", async (t) => {
  const own = freshDir();
  const code = "<?php usleep(700000); exec('kill -9 ' . getmypid());";
  assert.equal(spawnSync(PHP, profiling(code, "trace", own)).signal, "SIGKILL");
  const page = await open(t, `${report(own)}#view=timeline`);
  assert.match(await page.locator(".notice:visible").textContent(), /killed/);
});

test("a snapshot shows who holds the memory, as prof top does", async (t) => {
  const own = freshDir();
  const code =
    "<?php class Bus { public $kept; } $bus = new Bus; $bus->kept = str_repeat('x', 9 << 20); Prof\\snapshot();";
  execFileSync(
    PHP,
    profiling(code, "sample", own).map((arg) => arg.replace("enable=1", "enable=0")),
  );
  const page = await open(t, report(own));
  const { rows, total } = prof("top", own, "--limit", "0");
  const [, held] = (await rowsOf(page, "[aria-label='Who holds the memory']")).find(([name]) => name === "Bus->kept");
  assertShows(held, rows.find(({ name }) => name === "Bus->kept").total);
  const tiles = await tilesOf(page);
  assert.deepEqual(Object.keys(tiles), ["Retained memory"]);
  assertShows(tiles["Retained memory"], total);
});
