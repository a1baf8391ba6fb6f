// One function's cost per line and per opcode, beside its source if the report holds that.

import { h } from "./dom.js";
import { formatMean } from "./format.js";
import { dataTable, notice, numberCell, place, shareCell, wideCell } from "./widgets.js";

/** @import { App } from "./app.js" */
/** @import { Group } from "./costs.js" */
/**
 * A line, or a range of lines that PHP cannot tell apart, which counts as one.
 * @typedef {Group & {last: number, opcodes: Opcode[]}} Line
 * @typedef {Group & {name: string, runs: number}} Opcode
 */

/** Without source, only so many lines are listed. */
const MAX_BARE_LINES = 50;

/** @param {App} app @param {number[]} nodes a function's @returns {Line[]} the greatest total first */
function linesOf(app, nodes) {
  const { line, lastLine, op, oplines } = app.profile;
  const inLines = nodes.filter((node) => line[node] > 0);
  /** @type {Map<number, Line>} */
  const lines = new Map();
  for (const group of app.costs.group(inLines, (node) => line[node])) {
    lines.set(group.key, { ...group, last: group.key, opcodes: [] });
  }
  for (const node of inLines) {
    const known = /** @type {Line} */ (lines.get(line[node]));
    known.last = Math.max(known.last, lastLine[node]);
  }

  const atOpcodes = app.state.opcodes === "off" ? [] : inLines.filter((node) => op[node] > 0);
  const lineOfOpcode = new Map(atOpcodes.map((node) => [op[node], line[node]]));
  const counts = app.also("ops");
  const runs = new Map(counts?.group(atOpcodes, (node) => op[node]).map(({ key, self }) => [key, self / counts.count]));
  const opcodes = app.costs
    .group(atOpcodes, (node) => op[node])
    .map((group) => ({ ...group, name: oplines[group.key - 1], runs: runs.get(group.key) ?? 0 }))
    .sort((a, b) => parseInt(a.name) - parseInt(b.name));
  for (const opcode of opcodes) lines.get(lineOfOpcode.get(opcode.key) ?? 0)?.opcodes.push(opcode);
  return [...lines.values()];
}

/** @param {Line} line */
function numberOf({ key, last }) {
  return last > key ? `${key}–${last}` : `${key}`;
}

/** @param {Opcode} opcode */
function opcodeLabel({ name, runs }) {
  return [name, runs > 0 && h("span", { class: "muted" }, ` × ${formatMean(runs)}`)];
}

/** @param {App} app @param {[number, string][]} source @param {Line[]} lines */
function listing({ costs, state }, source, lines) {
  const byLine = new Map(lines.map((line) => [line.key, line]));
  const ranges = lines.filter(({ key, last }) => last > key);
  const indents = source.filter(([, text]) => text.trim()).map(([, text]) => text.search(/\S/));
  const indent = indents.reduce((least, width) => Math.min(least, width), Infinity);
  const amount = (/** @type {number | undefined} */ value) => numberCell(value ? costs.format(value) : "");
  const wanted = byLine.has(Number(state.line)) ? Number(state.line) : lines[0]?.key;
  const rows = source.flatMap(([number, text], index) => {
    const own = byLine.get(number);
    const range = ranges.find(({ key, last }) => key <= number && number <= last);
    const heat = Math.max(own?.total ?? 0, range?.total ?? 0) / (lines[0]?.total || 1);
    const classes = [
      index > 0 && source[index - 1][0] !== number - 1 && "after-gap",
      number === wanted && "hottest",
      range && "in-range",
    ];
    const title = range && `Lines ${numberOf(range)} count as one: PHP cannot tell them apart`;
    const row = h(
      "tr",
      { class: classes.filter(Boolean).join(" "), style: `--heat: ${heat}`, title },
      lines.length > 0 && [amount(own?.self), amount(own?.total)],
      numberCell(own ? numberOf(own) : `${number}`, "muted"),
      h("td", { class: "code" }, text.slice(indent)),
    );
    const opcodes = (own?.opcodes ?? []).map((opcode) => {
      const label = h("td", { class: "code" }, opcodeLabel(opcode));
      return h("tr", { class: "opcode" }, amount(opcode.self), amount(opcode.total), h("td"), label);
    });
    return [row, ...opcodes];
  });
  const titles = [...(lines.length > 0 ? ["Self", "Total"] : []), "Line"];
  const head = [...titles.map((title) => h("th", { class: "number" }, title)), h("th", {}, "Source")];
  return h("table", { class: "listing" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
}

/** @param {App} app @param {number} id @param {number[]} nodes the function's */
export function linesPanel(app, id, nodes) {
  const { costs } = app;
  const fn = app.profile.functions[id];
  const known = linesOf(app, nodes);
  const lines = known.filter(({ total, opcodes }) => total > 0 || opcodes.length > 0);
  const noLines =
    known.length === 0 && notice("This profile has no cost per line; PROF_MODE=sample and opcode record it.");
  if (Array.isArray(fn.source)) return [listing(app, fn.source, lines), noLines];
  const figures = (/** @type {Group} */ { self, total }) => [
    numberCell(costs.format(self)),
    numberCell(costs.format(total)),
    shareCell(total, costs.functions.total[id]),
  ];
  const rows = lines
    .slice(0, MAX_BARE_LINES)
    .flatMap((line) => [
      [wideCell(place(fn, numberOf(line))), ...figures(line)],
      ...line.opcodes.map((opcode) => [
        wideCell(h("span", { class: "opcode" }, opcodeLabel(opcode))),
        ...figures(opcode),
      ]),
    ]);
  const why = fn.source ?? "The report holds no source code unless it is made with --source.";
  return [rows.length > 0 && dataTable(["Line", "Self", "Total", "Share"], rows), noLines, notice(why)];
}
