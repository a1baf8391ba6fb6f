// Getting around in a report: the back button, the search, the keyboard, and a small window.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { FIND, INDEX, RENDER, SELECT, shop } from "./shop.js";
import {
  MS,
  SMALL,
  builtin,
  clickBox,
  freshDir,
  graphOf,
  isInView,
  open,
  press,
  query,
  record,
  report,
  rowsOf,
  stateOf,
  user,
} from "./support.js";

const url = report(record(shop()));
const namesOf = async (page) => (await rowsOf(page, ".functions")).map(([name]) => name);
const focused = (page) => page.evaluate(() => document.activeElement.title || document.activeElement.ariaLabel);

test("Back undoes a search as one step, and leaves the theme alone", async (t) => {
  const page = await open(t, url);
  await press(page, "2", "1");
  await page.keyboard.type("/render\nt");
  assert.deepEqual(await namesOf(page), [RENDER]);
  await page.goBack();
  await page.locator(".summary").waitFor();
  assert.deepEqual(await stateOf(page), {});
  assert.equal(await page.locator("html").getAttribute("data-theme"), "light");
});

test("inverting keeps the zoom", async (t) => {
  const page = await open(t, `${url}#view=flame`);
  await clickBox(page, RENDER);
  const zoomed = await graphOf(page);
  await press(page, "i");
  assert.deepEqual((await graphOf(page)).slice(0, 2), [["Wall time: 300 ms"], [RENDER, "strtr"]]);
  await clickBox(page, "strtr");
  assert.deepEqual((await graphOf(page))[1], ["strtr"]);
  await press(page, "i");
  assert.deepEqual(await graphOf(page), zoomed);
});

test("the search takes names as the commands do, and no filter hides its matches", async (t) => {
  const page = await open(t, url);
  await page.getByRole("button", { name: "All 1" }).click();
  assert.deepEqual(await namesOf(page), [SELECT]);
  for (const [typed, found] of [
    ["Shop->find()", [FIND]],
    ["\\App\\Shop", [FIND, INDEX]],
    ["*::find", [FIND]],
    ["*::fin", []],
    ["shop::*", [FIND, INDEX]],
    ["select * from", [SELECT]],
    ["vendor/twig", [RENDER]],
  ]) {
    await page.getByLabel("Search").fill(typed);
    assert.deepEqual(await namesOf(page), found, typed);
  }
});

test("details take the focus, and give it back", async (t) => {
  const page = await open(t, url, { viewport: SMALL });
  await press(page, "4", "ArrowDown", "ArrowDown", "Enter");
  assert.equal(await page.locator(".details h2").textContent(), FIND);
  assert.equal(await focused(page), "Function details");
  await press(page, "Tab", "Tab", "Enter");
  assert.equal((await stateOf(page)).focus, FIND);
  await press(page, "Escape", "Escape", "4", "ArrowDown", "Enter", "Escape");
  assert.equal(await focused(page), RENDER);
});

test("the keyboard alone leads from the first finding to its line, and through the graph", async (t) => {
  const page = await open(t, report(record(shop()), "--source"), { viewport: SMALL });
  const isOnLink = () => page.evaluate(() => document.activeElement.textContent.startsWith("Open "));
  for (let tabs = 0; !(await isOnLink()); tabs++) {
    assert.ok(tabs < 15, "the first finding is a few Tabs away");
    await press(page, "Tab");
  }
  await press(page, "Enter");
  assert.match(await page.locator(".hottest").textContent(), /\$this->db->query/);
  await press(page, "Escape");
  assert.ok(await isOnLink());
  await press(page, "2", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  assert.equal(await page.locator(".details h2").textContent(), RENDER);
  await press(page, "Escape", "Escape", "m", "4", "ArrowDown", "Enter");
  assert.deepEqual(await stateOf(page), { view: "functions", metric: "cpu", fn: FIND });
  await press(page, "?");
  assert.ok(await page.getByRole("dialog").isVisible());
});

test("at 800 by 700, the hot line is in view and names can be read", async (t) => {
  const path = join(freshDir(), "Repository.php");
  writeFileSync(path, `<?php\nfunction load() {\n${"    work();\n".repeat(80)}}\n`);
  const load = user("Acme\\Catalogue\\ProductRepository::loadVariants", path, 2, 70);
  const statement = query("SELECT id, name, price FROM product_variants WHERE product_id = ? ORDER BY position");
  const plugin = "/app/wp-content/plugins/a-plugin-with-quite-a-long-name/main.php";
  const stacks = Array.from({ length: 20 }, (_, n) => [user(`caller_${n}`, plugin, 1, 2), load]).flatMap((frames) => [
    { frames, wall: MS, calls: 1 },
    { frames: [...frames, builtin("PDO::query")], calls: 100 },
    { frames: [...frames, builtin("PDO::query"), statement], wall: 50 * MS, calls: 100 },
  ]);
  const page = await open(t, report(record({ mode: "trace", stacks }), "--source"), { viewport: SMALL });
  const cutNames = (names) =>
    names.filter((name) => name.scrollWidth > name.clientWidth + 1 && name.clientWidth < 250).length;
  await page.getByLabel("Likely N+1").waitFor();
  for (const key of "14") {
    await press(page, key);
    assert.equal(await page.locator(".rest:visible").evaluateAll(cutNames), 0);
  }
  await page.locator(".functions").getByTitle(load.name).click();
  assert.ok(await page.locator(".hottest .number").last().evaluate(isInView));
  assert.ok(await page.getByLabel("Called by").locator(".function").first().evaluate(isInView));
});

test("a phone's screen needs no sideways scrolling", async (t) => {
  const page = await open(t, url, { viewport: { width: 390, height: 800 } });
  for (const key of "2341") {
    await press(page, key);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  }
});
