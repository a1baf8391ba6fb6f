// Real PHP under the extension.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { ROOT } from "./support.js";

export const PHP = execFileSync(process.env.PHP_CONFIG ?? "php-config", ["--php-binary"], { encoding: "utf8" }).trim();
export const EXTENSION = resolve(ROOT, process.env.PROF_BUILD ?? "build", "prof.so");

/** The arguments of a PHP that profiles `code` into `dir`. */
export function profiling(code, mode, dir) {
  writeFileSync(join(dir, "app.php"), code);
  const settings = [`zend_extension=${EXTENSION}`, "prof.enable=1", `prof.mode=${mode}`, `prof.dir=${dir}`];
  return ["-n", ...settings.flatMap((setting) => ["-d", setting]), join(dir, "app.php")];
}
