use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Result, bail};
use prof_profile::{FrameId, FunctionId, Kind, Metric};
use rustc_hash::FxHashMap;

use crate::output::{self, BOLD, CAUTION, DIM};
use crate::pattern::Pattern;
use crate::select::Input;
use crate::text;
use crate::view::{Detail, LineRange, MetricChoice, PlaceCost, View, function_end, read_source, sum};

/// Show the source of the hottest functions, with the cost of each line
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof annotate                                      The five hottest functions of the newest run
  prof annotate --function 'Cart::total' --opcodes   One function, with each line's opcodes (opcode mode)
  prof annotate --metric alloc                       The lines that allocate (alloc mode)
  prof annotate --path-map /var/www/html=.           A container's profile, with the sources here")]
pub struct Args {
    /// These functions, in place of the hottest. May be repeated
    #[arg(long, value_name = "PATTERN")]
    function: Vec<Pattern>,
    /// List the opcodes under each line (opcode mode)
    #[arg(long)]
    opcodes: bool,
    /// How many functions; 0 for all [default: 5; with --function all that match]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    metric: MetricChoice,
    #[command(flatten)]
    input: Input,
}

const DEFAULT_LIMIT: usize = 5;
/// Lines shown around each that has a cost.
const CONTEXT: u32 = 3;
/// Of a function with more lines that ran, only the hot ones are shown, unless it was asked for.
const LONG: usize = 40;

/// A function's lines, as far as the profile knows them.
type Lines = BTreeMap<LineRange, Line>;

#[derive(Default)]
struct Line {
    place: PlaceCost,
    oplines: Vec<(FrameId, PlaceCost)>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let view = args.input.load()?;
    view.require(if args.opcodes { Detail::Opcodes } else { Detail::Lines })?;
    let (metric, values) = view.measure_some(args.metric.metric)?;
    let mut lines: FxHashMap<FunctionId, Lines> = FxHashMap::default();
    for ((function, line), place) in view.line_costs(values) {
        lines.entry(function).or_default().entry(line).or_default().place = place;
    }
    if args.opcodes {
        for (id, place) in view.opline_costs(values) {
            let frame = view.stacks[id];
            let oplines =
                &mut lines.entry(frame.function).or_default().entry(LineRange::of(&frame)).or_default().oplines;
            let index = |id: FrameId| view.stacks[id].op.map(|op| op.index);
            oplines.insert(oplines.partition_point(|&(other, _)| index(other) < index(id)), (id, place));
        }
    }

    let totals = view.function_costs(values);
    let listing = Listing { view: &view, metric, whole: view.total(metric), in_full: !args.function.is_empty() };
    let listings = choose(&args, &view, &lines)?.into_iter();
    let listings = listings.map(|id| listing.function(id, totals[id.index()].total, &lines[&id]));
    output::print(&listings.collect::<Vec<_>>().join("\n"))?;
    view.warn();
    view.notes().iter().for_each(|note| note!("{note}"));
    Ok(ExitCode::SUCCESS)
}

fn own_cost(lines: &Lines) -> u64 {
    sum(lines.values().map(|line| line.place.cost.own))
}

/// Hottest first.
fn choose(args: &Args, view: &View, lines: &FxHashMap<FunctionId, Lines>) -> Result<Vec<FunctionId>> {
    let mut chosen = BTreeSet::new();
    for pattern in &args.function {
        let mut found = pattern.find(view)?;
        found.retain(|function| lines.contains_key(function));
        if found.is_empty() {
            bail!("'{pattern}' has no lines of PHP. `prof top --function` shows the lines that call it.");
        }
        chosen.extend(found);
    }
    if args.function.is_empty() {
        chosen.extend(lines.keys().filter(|function| own_cost(&lines[function]) > 0));
    }
    if chosen.is_empty() {
        bail!("no line of PHP has a cost in this profile. `prof top` shows what has.");
    }
    let mut chosen = Vec::from_iter(chosen);
    chosen.sort_by_cached_key(|function| Reverse(own_cost(&lines[function])));
    chosen.truncate(output::row_limit(args.limit, args.function.is_empty().then_some(DEFAULT_LIMIT)));
    Ok(chosen)
}

struct Listing<'a> {
    view: &'a View,
    metric: Metric,
    whole: u64,
    in_full: bool,
}

impl Listing<'_> {
    fn function(&self, id: FunctionId, total: u64, lines: &Lines) -> String {
        let view = self.view;
        let own = own_cost(lines);
        let share = |amount| format!("{} ({})", text::amount(self.metric, amount), text::percent(amount, self.whole));
        let (name, place) = (view.short_name(id), view.location(id, 0));
        let mut text = format!(
            "{BOLD}{name}{BOLD:#}  {place}\nself {} with built-in functions, total {}\n",
            share(own),
            share(total)
        );
        let source = view.stacks[id].file.map_or(Ok(Vec::new()), |file| read_source(&view.stacks[file]));
        let source = source.unwrap_or_else(|why| {
            text += &format!("{CAUTION}No source:{CAUTION:#} {} {why}.\n", view.path(id).unwrap_or_default());
            Vec::new()
        });
        let titles = ["self".into(), String::new(), "total".into(), "runs".into()];
        text += &self.row(BOLD, titles, "line", "");

        let hottest = lines.values().map(|line| line.place.cost.own).max().unwrap_or(0);
        let is_hot = |line: &Line| line.place.cost.own >= hottest / 10 || line.place.cost.total > total / 20;
        let wanted = lines.iter().filter(|(_, line)| self.in_full || lines.len() <= LONG || is_hot(line));
        let wanted: Vec<u32> = wanted.flat_map(|(range, _)| (range.first..=range.last).take(LONG)).collect();
        let mut shown = BTreeSet::from_iter(wanted.iter().copied());
        let first = view.stacks[id].line.max(1);
        let end =
            if view.stacks[id].kind == Kind::User { function_end(&source, first) } else { Some(source.len() as u32) };
        let last = lines.keys().map(|range| range.last).chain(end).max().unwrap_or(first);
        let around = wanted.iter().flat_map(|&line| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
        shown.extend(around.chain([first]).filter(|&line| (first..=last).contains(&line)));
        let mut previous = None;
        for number in shown {
            if previous.replace(number).is_some_and(|previous| previous + 1 < number) && !source.is_empty() {
                text += &self.row(DIM, Default::default(), "⋮", "");
            }
            let code = source.get((number as usize).wrapping_sub(1)).map_or("", String::as_str);
            let style = |place: PlaceCost| if place.cost.own > own / 5 { BOLD } else { Style::new() };
            let starting_here =
                lines.range(LineRange { first: number, last: 0 }..).take_while(|it| it.0.first == number);
            for (range, Line { place, .. }) in starting_here.filter(|(range, _)| !range.is_exact()) {
                let note = "(these lines together: PHP saves no position between them)";
                text += &self.row(style(*place), self.cells(*place), &range.to_string(), note);
            }
            let line = lines.get(&LineRange { first: number, last: number });
            let place = line.map(|line| line.place).unwrap_or_default();
            text += &self.row(style(place), self.cells(place), &number.to_string(), &text::shorten(code, 300));
            for &(opline, place) in line.iter().flat_map(|line| &line.oplines) {
                text += &self.row(DIM, self.cells(place), "", &format!("    {}", view.opline(opline)));
            }
        }
        text
    }

    fn cells(&self, PlaceCost { cost, runs }: PlaceCost) -> [String; 4] {
        let unless_zero = |amount: u64, text: String| if amount == 0 { String::new() } else { text };
        [
            unless_zero(cost.own, text::amount(self.metric, cost.own)),
            unless_zero(cost.own, text::percent(cost.own, self.whole)),
            unless_zero(cost.total, text::amount(self.metric, cost.total)),
            runs.map(text::count).unwrap_or_default(),
        ]
    }

    fn row(&self, style: Style, [own, share, total, runs]: [String; 4], number: &str, code: &str) -> String {
        let width = if self.metric == Metric::Ops { 13 } else { 9 };
        let runs = if self.view.values(Metric::Ops).is_some() { format!("{runs:>13} ") } else { String::new() };
        let row = format!("{own:>width$} {share:>6} {total:>width$} {runs}{number:>7} │ {code}");
        format!("{style}{}{style:#}\n", row.trim_end())
    }
}
