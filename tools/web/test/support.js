// Profiles with known values, the prof command, and pages that fail their test on any error or outside request.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { IS_FIREFOX, VIEWPORT, launch } from "../browser.js";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const built = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");
export const PROF = join(built, "prof");
export const MS = 1_000_000;
export const SMALL = { width: 800, height: 700 };

const scratch = mkdtempSync(join(tmpdir(), "prof-web-"));
const browser = await launch();
const servers = [];
after(async () => {
  for (const server of servers) server.kill();
  await browser.close();
  rmSync(scratch, { recursive: true });
});

export const freshDir = () => mkdtempSync(join(scratch, "dir-"));

export const user = (name, path, declared = 0, line = 0) => ({ name, kind: 0, path, declared, line });
export const builtin = (name) => ({ name, kind: 1 });
export const script = (path, line = 0) => ({ name: path, kind: 2, path, line });
export const span = (name) => ({ name, kind: 4 });
export const query = (name) => ({ name, kind: 5 });

let serial = 0;

/** Writes a profile as tools/examples/web_fixture.rs describes it, and returns its path. */
export function record(description, dir = freshDir()) {
  const started = description.started ?? Date.UTC(2027, 0, 1, 12, 0, serial);
  const time = new Date(started).toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  const id = description.id ?? `${time}-${String(serial).padStart(6, "0")}-00000000`;
  serial++;
  const input = JSON.stringify({ id, url: "/", started, ...description });
  execFileSync(join(built, "examples/web_fixture"), [dir], { input });
  return join(dir, `${id}.prof`);
}

/** Runs a command that writes a file of this name, and returns the file's URL. */
export function written(name, ...args) {
  const path = join(freshDir(), name);
  execFileSync(PROF, [...args, "-o", path], { stdio: "pipe" });
  return pathToFileURL(path).href;
}

export const report = (...args) => written("report.html", "report", ...args);

/** Notes the text that each canvas holds now, in `canvas.texts`, so that tests can read the graphs. */
function watchCanvases() {
  const { fillText, scale } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.scale = function (...factors) {
    this.canvas.texts = [];
    scale.apply(this, factors);
  };
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    this.canvas.texts.push({ text, x, y });
    fillText.call(this, text, x, y);
  };
}

export async function open(t, url, { viewport = VIEWPORT, isDark = false } = {}) {
  // Firefox takes the system's theme only as it starts.
  const owner = isDark && IS_FIREFOX ? await launch(true) : browser;
  const page = await owner.newPage({ viewport, ...(isDark && !IS_FIREFOX && { colorScheme: "dark" }) });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => {
    const isOwn = url.startsWith("file:")
      ? request.isNavigationRequest()
      : request.url().startsWith(new URL(url).origin);
    if (!isOwn && !request.url().startsWith("data:")) faults.push(`request: ${request.url()}`);
  });
  t.after(async () => {
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${t.name.replace(/\W+/g, "-")}.png`) });
    await (owner === browser ? page : owner).close();
    assert.deepEqual(faults, []);
  });
  await page.addInitScript(watchCanvases);
  await page.goto(url);
  await page.locator("header.top, #search input").waitFor();
  return page;
}

/** The text of each cell of the visible tables inside `selector`. */
export function rowsOf(page, selector) {
  const cellsOf = (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.querySelector(".function")?.title ?? cell.textContent));
  return page.locator(`${selector} tbody tr:visible`).evaluateAll(cellsOf);
}

/** The large figures, by their labels. */
export function tilesOf(page) {
  const pairs = (tiles) => tiles.map((tile) => ["dt", "b"].map((part) => tile.querySelector(part).textContent));
  return page.locator(".tile").evaluateAll(pairs).then(Object.fromEntries);
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Runs in the page: whether nothing hides the middle of an element. */
export function isInView(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

export const textsOf = (page) => page.locator(".boxes canvas:visible").evaluate((canvas) => canvas.texts);

/** The labels of the visible graph, row by row. */
export async function graphOf(page) {
  const rows = new Map();
  for (const { text, y } of await textsOf(page)) rows.set(y, [...(rows.get(y) ?? []), text]);
  return [...rows.values()];
}

export async function clickBox(page, label) {
  const { x, y } = (await textsOf(page)).find(({ text }) => text === label);
  await page.locator(".boxes canvas:visible").click({ position: { x, y } });
}

export const stateOf = (page) => page.evaluate(() => Object.fromEntries(new URLSearchParams(location.hash.slice(1))));

/** Starts prof serve on a free port until the tests end, and returns its URL. */
export async function serve(...args) {
  const server = spawn(PROF, ["serve", "--port", "0", ...args], { stdio: ["ignore", "pipe", "ignore"] });
  servers.push(server);
  const [line] = await once(createInterface(server.stdout), "line");
  return /http:\S+/.exec(line)[0];
}
