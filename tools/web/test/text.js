import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { MS, freshDir, graphOf, open, query, record, report, rowsOf, serve, span, user, written } from "./support.js";

const MARKUP = `</script></title><!--<img src=x onerror=alert(1)>"'&amp;`;
const TYPED = `${MARKUP}\x1b[2J\0\u202e`;
const SHOWN = `${MARKUP}\\x1b[2J\\x00\\u{202e}`;

const dir = freshDir();
const path = join(dir, `<img src=x>"'.php`);
writeFileSync(path, `function f() { /* ${TYPED} */ }\n`);
const frames = [
  user(`f${TYPED}`, path, 1, 1),
  user("__proto__", `/vendor/<b>/${TYPED}/x.php`),
  span("constructor"),
  query(`q${TYPED}`),
];
const profile = record(
  {
    id: `<img src=x> +%"#?`,
    url: `/${TYPED}`,
    label: TYPED,
    release: TYPED,
    warning: TYPED,
    stacks: [{ frames, wall: MS }],
  },
  dir,
);

test("names, paths, URLs, labels and source stay text in a report", async (t) => {
  const page = await open(t, report(profile, "--source"));
  assert.equal(await page.title(), `GET /${SHOWN} · prof`);
  assert.equal(await page.locator("h1").textContent(), `GET /${SHOWN}`);
  assert.equal(await page.locator(".facts li").first().textContent(), `route=${SHOWN} release=${SHOWN}`);
  assert.equal(await page.locator(".warnings").textContent(), SHOWN);
  await page.keyboard.press("2");
  assert.deepEqual((await graphOf(page)).slice(1).flat(), [`f${SHOWN}`, "__proto__", "constructor", `q${SHOWN}`]);
  for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.ok((await page.locator(".tip").textContent()).startsWith(`f${SHOWN}`));
  await page.reload();
  assert.equal(await page.locator(".details h2").textContent(), `f${SHOWN}`);
  assert.equal((await rowsOf(page, "[aria-label='Lines']"))[0][3], `function f() { /* ${SHOWN} */ }`);
  for (const key of "341") await page.keyboard.press(key);
  assert.equal(await page.locator("img, body script").count(), 0);
});

test("they stay text in the list", async (t) => {
  const page = await open(t, `${await serve(dir)}profiles`);
  assert.equal((await rowsOf(page, "main"))[0][2], `GET /${SHOWN}route=${SHOWN} release=${SHOWN}`);
  assert.equal(await page.locator("img").count(), 0);
  await page.locator("tbody a").click();
  await page.locator(".summary").waitFor();
  assert.equal(await page.locator("h1").textContent(), `GET /${SHOWN}`);
});

test("endpoints and releases stay text in the overview, their pages and comparisons", async (t) => {
  const traffic = freshDir();
  for (let n = 0; n < 24; n++) {
    const time = (n < 12 ? 10 : 50) * MS + n * 1000;
    const stacks = [{ frames: frames.slice(0, 1), wall: time, cpu: time }];
    for (const url of [`/${MARKUP}`, "/plain"])
      record({ url, release: `${n < 12 ? "a" : "b"}${TYPED}`, stacks }, traffic);
  }
  const site = await serve(traffic);
  const page = await open(t, site);
  const assertNoMarkup = async (page) => assert.equal(await page.locator("img, body script").count(), 0);
  const name = await page.getByLabel("Endpoints", { exact: true }).getByRole("link", { name: "<img" }).textContent();
  assert.ok(name.includes("<!--<img src=x onerror=alert(1)>"), name);
  assert.equal(await page.locator(".release").textContent(), `b${SHOWN}`);
  await page.locator(".release").click();
  await page.getByLabel("Changes").getByText(`f${SHOWN}`).first().waitFor();
  await assertNoMarkup(page);
  for (const url of [site, written("overview.html", "report", "--overview", traffic)]) {
    const page = await open(t, url);
    await page.getByLabel("Endpoints", { exact: true }).getByText(name).click();
    await page.locator(".findings").waitFor();
    assert.equal(await page.title(), `${name} · prof`);
    await assertNoMarkup(page);
  }
});
