// The findings, as `prof explain` gives them. The page only lays them out.

import { button, h } from "./dom.js";
import { baseName, formatShare } from "./format.js";
import { functionLink, splitName } from "./names.js";
import { card, notice, place, prose } from "./widgets.js";

/** @import { App } from "./app.js" */
/** @import { Finding } from "./data.js" */

/** @param {App} app @param {Finding} finding @param {number} rank */
function findingRow(app, { kind, title, text, gain, remedy, share, file, line, fn, stack }, rank) {
  const frames = stack.map((frame) =>
    h("li", {}, functionLink(app, frame.fn, frame.line), place(app.profile.functions[frame.fn], frame.line)),
  );
  const isNamed = fn !== null && app.profile.functions[fn].kind !== "script" && !title.includes(app.nameOf(fn));
  const where = file !== null && `${baseName(file)}${line ? `:${line}` : ""}`;
  return h(
    "details",
    { class: "finding", "data-kind": kind, open: rank === 0 },
    h(
      "summary",
      {},
      h("span", { class: "share", style: `--share: ${share}` }, h("span", {}, formatShare(share, 1))),
      h("b", {}, prose(title)),
      isNamed && h("span", { class: "subject" }, splitName(app.profile.functions[fn])[1]),
      place({ path: file }, line ?? 0),
    ),
    h(
      "div",
      {},
      h(
        "div",
        {},
        h("p", { class: "evidence" }, prose(text)),
        gain && h("p", {}, h("b", {}, "Gain: "), prose(gain)),
        h("p", { class: "remedy" }, h("b", {}, "Try: "), prose(remedy)),
        fn !== null && button({ class: "link" }, () => app.open(fn, line ?? 0), `Open ${where || app.nameOf(fn)}`),
      ),
      frames.length > 0 && h("ol", { "aria-label": "Stack, innermost first" }, frames),
    ),
  );
}

/** @param {App} app */
export function findingsCard(app) {
  const { findings, noFindings, basis } = app.profile;
  const whole = basis.count > 1 ? `all ${basis.noun}s` : `the whole ${basis.noun}`;
  const remark = app.range && h("small", {}, `For ${whole}, not the selected range`);
  const rows = findings.map((finding, rank) => findingRow(app, finding, app.range ? -1 : rank));
  const element = card("Findings", remark, ...rows, rows.length === 0 && notice(...prose(noFindings ?? "")));
  element.classList.add("findings");
  return element;
}
