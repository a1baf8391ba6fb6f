mod change;
mod graph;
mod matching;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use prof_profile::{FunctionId, Metric};

use crate::select::{Scope, merge};
use crate::view::{MetricChoice, Shape, View};
use crate::{output, text};
use change::{Change, Side};

/// Compare two profiles, or two sets of them: what got slower, and what faster
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof diff 9f3a1c7e 52be0d11 -o diff.svg      Two ids from `prof list`, with a differential flame graph
  prof diff before/ after/ --url /checkout     Two directories, compared per request
  prof diff before/ after/ --metric calls      Exact counts, free of noise (trace mode)")]
pub struct Args {
    /// A file, a directory, an id or -
    before: PathBuf,
    /// Likewise
    after: PathBuf,
    /// Also draw a differential flame graph
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many rows in each direction; 0 for all [default: 10; with --json all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    metric: MetricChoice,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    shape: Shape,
}

const DEFAULT_LIMIT: usize = 10;

pub fn run(args: Args) -> Result<ExitCode> {
    let load = |name: &Path| {
        let view = args.scope.sources(&[name.to_owned()]).and_then(|sources| View::new(merge(&sources)?, &args.shape));
        view.with_context(|| text::path(name))
    };
    let (before, after) = (load(&args.before)?, load(&args.after)?);
    let metric = args.metric.metric.unwrap_or_else(|| after.default_metric());
    let side = |view, name: &Path| Side::new(view, metric).with_context(|| text::path(name));
    let comparison = Comparison::new(metric, [side(&before, &args.before)?, side(&after, &args.after)?]);
    if let Some(why) = after.why_empty(metric).filter(|_| before.total(metric) == 0) {
        bail!("nothing to compare: {why}.");
    }
    for warning in comparison.warnings() {
        warning!("{warning}");
    }

    let limit = output::row_limit(args.limit, (!args.json).then_some(DEFAULT_LIMIT));
    if let Some(path) = &args.output {
        output::write_to(Some(path), |out| graph::draw(&comparison).write(out))?;
        if output::is_stdout(path) {
            return Ok(ExitCode::SUCCESS);
        }
    }
    match args.json {
        true => output::print_json(&table::json(&comparison, limit))?,
        false => output::print(&table::text(&comparison, limit))?,
    }
    match &args.output {
        Some(path) => note!("wrote {}", text::path(path)),
        None if args.json => {}
        None => note!("-o diff.svg draws this as a flame graph"),
    }
    Ok(ExitCode::SUCCESS)
}

/// A function's id on each side that has it.
type Pair = [Option<FunctionId>; 2];

struct Comparison<'a> {
    metric: Metric,
    /// Before and after, as in every array of two here.
    sides: [Side<'a>; 2],
    pairs: Vec<Pair>,
}

impl<'a> Comparison<'a> {
    fn new(metric: Metric, sides: [Side<'a>; 2]) -> Self {
        let pairs = matching::pairs(&sides[0].view.stacks, &sides[1].view.stacks, sides.each_ref().map(Side::script));
        Self { metric, sides, pairs }
    }

    /// From sums over all the profiles of each side.
    fn change(&self, sums: [u64; 2]) -> Change {
        Change::new(&self.sides, sums)
    }

    fn whole(&self) -> Change {
        self.change(self.sides.each_ref().map(|side| side.view.total(self.metric)))
    }

    /// The function as it is now or, if it has gone, as it was.
    fn latest(&self, pair: Pair) -> (&View, FunctionId) {
        let side = usize::from(pair[1].is_some());
        (self.sides[side].view, pair[side].expect("a pair has a function on one side at least"))
    }

    fn is_per_request(&self) -> bool {
        self.sides.iter().any(|side| side.view.runs.len() > 1)
    }

    fn warnings(&self) -> Vec<String> {
        let [before, after] = self.sides.each_ref().map(|side| side.view);
        let of =
            |name: &'static str, view: &View| view.warnings().into_iter().map(move |text| format!("{name}: {text}"));
        let modes = (before.mode() != after.mode())
            .then(|| "The two sides were recorded in different modes, which slow PHP down differently.".to_owned());
        of("before", before).chain(of("after", after)).chain(modes).collect()
    }
}
