// Starts one of the system's browsers, for the tests and the benchmark. BROWSER chooses it: chromium or firefox.

import { chromium, firefox } from "playwright-core";

export const IS_FIREFOX = process.env.BROWSER === "firefox";
export const VIEWPORT = { width: 1280, height: 800 };

/** The browser takes the system's theme to be light, or dark. */
export function launch(isDark = false) {
  if (!IS_FIREFOX) return chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
  // This channel drives an unpatched Firefox over WebDriver BiDi. From 1.65, Playwright sends it a command that
  // Debian's firefox-esr lacks, which is why package.json pins the version.
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: process.env.FIREFOX ?? "/usr/bin/firefox-esr",
    firefoxUserPrefs: { "layout.css.prefers-color-scheme.content-override": isDark ? 0 : 1 },
  });
}
