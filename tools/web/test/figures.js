// Holding what a page shows against what a command prints.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { PROF } from "./support.js";

const SCALES = {
  "": 1,
  "%": 1,
  ns: 1,
  µs: 1e3,
  ms: 1e6,
  s: 1e9,
  min: 60e9,
  h: 3600e9,
  B: 1,
  KiB: 2 ** 10,
  MiB: 2 ** 20,
  GiB: 2 ** 30,
};

/** What a command prints with `--json`. */
export const prof = (...args) => JSON.parse(execFileSync(PROF, [...args, "--json"], { stdio: "pipe" }));

/** Fails unless the text, such as `1.25 ms` or `<0.1%`, is the value rounded to the digits that it has. */
export function assertShows(text, value, what = "") {
  const [, below, digits, decimals = "", unit] =
    /^(<?)([\d,]+(?:\.(\d+))?) ?(.*)$/.exec(text) ?? assert.fail(`${what}: ${text}`);
  const [shown, exact] = [Number(digits.replaceAll(",", "")), value / SCALES[unit]];
  const isRight = below ? exact < shown : Math.abs(shown - exact) <= 0.5001 * 10 ** -decimals.length;
  assert.ok(isRight, `${what}: ${text} stands for ${value}`);
}
