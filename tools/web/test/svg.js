import assert from "node:assert/strict";
import { test } from "node:test";

import { MS, SMALL, builtin, open, record, user, written } from "./support.js";

const engine = (name) => ({ name, kind: 3 });
const main = user("main", "/app/index.php");
const [dedupe, lexer] = [user("Shop\\Tags::dedupe", "/app/src/Tags.php"), user("Twig\\Lexer::lex", "/app/Lexer.php")];
const stacks = [
  { frames: [main, dedupe, builtin("in_array")], wall: 300 * MS },
  { frames: [main, dedupe, dedupe], wall: 100 * MS },
  { frames: [main, lexer], wall: 500 * MS },
  { frames: [main, lexer, engine("[gc]")], wall: 90 * MS },
  { frames: [main, ...Array(150).fill(user("spike", "/app/deep.php"))], wall: 10 * MS },
];
const warning = `${"A long warning that runs on. ".repeat(9)}<b>Its end.`;
const profile = record({ stacks, warning });
const url = written("graph.svg", "flamegraph", profile);

const textOf = (page, id) => page.locator(`#${id}`).textContent();
const labelled = (page, name) => page.locator("#frames text", { hasText: name }).first();
const isInWindow = (element) => {
  const { left, top, right, bottom } = element.getBoundingClientRect();
  return left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight + 1;
};

test("the SVG searches as the report does, and the share follows the zoom", async (t) => {
  const page = await open(t, url);
  for (const [typed, found] of [
    ["Shop\\Tags::dedupe", "Matched: 40.0%"],
    ["\\Shop\\Tags->dedupe()", "Matched: 40.0%"],
    ["*::dedupe", "Matched: 40.0%"],
    ["src/tags", "Matched: 40.0%"],
    ["lexer", "Matched: 59.0%"],
    ["ms", "No match in view"],
    ["[gc]", "Matched: 9.0%"],
  ]) {
    await page.keyboard.type(`/${typed}\n`);
    assert.equal(await textOf(page, "matched"), found, typed);
  }
  await labelled(page, "Lexer::lex").click();
  assert.equal(await textOf(page, "matched"), "Matched: 15.3% of the zoom");
  await page.reload();
  await page.getByText("Matched: 15.3% of the zoom").waitFor();
  assert.ok(!(await labelled(page, "dedupe").isVisible()));
  await page.locator("#unzoom").click();
  assert.equal(await textOf(page, "matched"), "Matched: 9.0%");
});

for (const options of [[], ["--inverted"]]) {
  test(`a deep SVG opens on its wide boxes, controls and warnings ${options}`, async (t) => {
    const page = await open(t, written("graph.svg", "flamegraph", profile, ...options), { viewport: SMALL });
    await page.waitForFunction(() => document.getElementById("bar").getAttribute("y") === `${scrollY}` || !scrollY);
    await labelled(page, "Lexer::lex").hover();
    assert.match(await textOf(page, "details"), /^Twig\\Lexer::lex \(\d+ ms, \d+\.0%\)$/);
    for (const selector of ["#root", "#title", "#details", "input", "#notes"]) {
      assert.ok(await page.locator(selector).evaluate(isInWindow), selector);
    }
    assert.ok((await textOf(page, "notes")).includes(warning));
  });
}

test("the keyboard walks and zooms the SVG", async (t) => {
  const page = await open(t, url);
  for (const key of ["ArrowUp", "ArrowUp", "ArrowLeft", "Enter", "ArrowUp"]) await page.keyboard.press(key);
  assert.equal(await textOf(page, "details"), "in_array (300 ms, 30.0%)");
  assert.equal(await page.locator("#frames g:not(.hide)").count(), 5);
  await page.keyboard.press("Escape");
  assert.equal(await page.locator("#frames .hide").count(), 0);
});
