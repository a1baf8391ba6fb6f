// One function's cost per line, beside its source if the report holds that.

import { h } from "./dom.js";
import { linesOf } from "./relations.js";
import { dataTable, notice, numberCell, place, shareCell, wideCell } from "./widgets.js";

/** @import { Costs, Group } from "./costs.js" */
/** @import { Fn } from "./data.js" */

/** Without source, only so many lines are listed. */
const MAX_BARE_LINES = 50;

/** @param {Costs} costs @param {[number, string][]} source @param {Group[]} lines */
function listing(costs, source, lines) {
  const byLine = new Map(lines.map((line) => [line.key, line]));
  const indents = source.filter(([, text]) => text.trim()).map(([, text]) => text.search(/\S/));
  const indent = indents.reduce((least, width) => Math.min(least, width), Infinity);
  const amount = (/** @type {number | undefined} */ value) => numberCell(value ? costs.format(value) : "");
  const rows = source.map(([number, text], index) => {
    const cost = byLine.get(number);
    const classes = [
      index > 0 && source[index - 1][0] !== number - 1 && "after-gap",
      cost && cost === lines[0] && "hottest",
    ];
    return h(
      "tr",
      { class: classes.filter(Boolean).join(" "), style: cost && `--heat: ${cost.total / lines[0].total}` },
      lines.length > 0 && [amount(cost?.self), amount(cost?.total)],
      h("td", { class: "number muted" }, `${number}`),
      h("td", { class: "code" }, text.slice(indent)),
    );
  });
  const titles = [...(lines.length > 0 ? ["Self", "Total"] : []), "Line"].map((title) =>
    h("th", { class: "number" }, title),
  );
  return h(
    "table",
    { class: "listing" },
    h("thead", {}, h("tr", {}, titles, h("th", {}, "Source"))),
    h("tbody", {}, rows),
  );
}

/** @param {Costs} costs @param {Fn} fn @param {number[]} nodes the function's */
export function linesPanel(costs, fn, nodes) {
  const known = linesOf(costs, nodes).filter(({ key }) => key > 0);
  const lines = known.filter(({ total }) => total > 0);
  const noLines =
    known.length === 0 && notice("This profile has no cost per line; PROF_MODE=sample and opcode record it.");
  if (Array.isArray(fn.source)) return [listing(costs, fn.source, lines), noLines];
  const rows = lines
    .slice(0, MAX_BARE_LINES)
    .map(({ key, self, total }) => [
      wideCell(place(fn, key)),
      numberCell(costs.format(self)),
      numberCell(costs.format(total)),
      shareCell(total, costs.functions.total[costs.profile.fn[nodes[0]]]),
    ]);
  const why = fn.source ?? "The report holds no source code unless it is made with --source.";
  return [rows.length > 0 && dataTable(["Line", "Self", "Total", "Share"], rows), noLines, notice(why)];
}
