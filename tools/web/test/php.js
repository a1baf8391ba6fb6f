import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";

import { PROF, ROOT, freshDir, graphOf, open, report, rowsOf, serve } from "./support.js";

const PHP = execFileSync(process.env.PHP_CONFIG ?? "php-config", ["--php-binary"], { encoding: "utf8" }).trim();
const EXTENSION = resolve(ROOT, process.env.PROF_BUILD ?? "build", "prof.so");

/** The arguments of a PHP that profiles `code` into `dir`. */
function profiling(code, mode, dir) {
  writeFileSync(join(dir, "app.php"), code);
  const settings = [`zend_extension=${EXTENSION}`, "prof.enable=1", `prof.mode=${mode}`, `prof.dir=${dir}`];
  return ["-n", ...settings.flatMap((setting) => ["-d", setting]), join(dir, "app.php")];
}

const WORK = `<?php
function build(int $depth): array {
    for ($i = 0, $rows = []; $i < 20000; $i++) $rows[] = md5("$i");
    return $depth > 0 ? [$rows, build($depth - 1)] : $rows;
}
$kept = build(9);
usleep(20000);
`;

for (const [mode, metric] of Object.entries({ sample: "wall", trace: "calls", opcode: "ops", alloc: "allocs" })) {
  test(`a real profile in ${mode} mode agrees with prof top`, async (t) => {
    const dir = freshDir();
    execFileSync(PHP, profiling(WORK, mode, dir));
    const top = JSON.parse(execFileSync(PROF, ["top", "--json", "--metric", metric, dir], { stdio: "pipe" }));
    const page = await open(t, `${report(dir, "--source", "--metric", metric)}#view=functions&fn=build`);
    const rows = await rowsOf(page, ".functions");
    assert.ok(top.rows.some(({ name }) => name === "build"));
    for (const { name, self, total } of top.rows) {
      const [, , , selfShare, , totalShare] = rows.find((row) => row[0] === name);
      for (const [shown, value] of [
        [selfShare, self],
        [totalShare, total],
      ]) {
        // The page rounds to whole percents at worst.
        assert.ok(Math.abs(parseFloat(shown.replace("<", "")) - (100 * value) / top.total) <= 0.5, `${name}: ${shown}`);
      }
    }
    const source = (await rowsOf(page, "[aria-label='Lines']")).map((row) => row.at(-1));
    assert.deepEqual(source, WORK.split("\n").slice(1, 5));
    await page.keyboard.press("3");
    assert.ok((await graphOf(page)).flat().includes("build"));
  });
}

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
