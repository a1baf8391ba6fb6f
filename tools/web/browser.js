// Starts the system's Chromium, for the tests and the benchmark.

import { chromium } from "playwright-core";

export function launch() {
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
}

export const VIEWPORT = { width: 1280, height: 800 };
