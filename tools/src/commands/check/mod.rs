mod budget;
mod measure;
mod times;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use prof_profile::{Groups, Mode, Profile, Recording};

use crate::output::{self, BAD, CAUTION, DIM, GOOD};
use crate::select::{Criteria, Scope, Source, each_recording};
use crate::text;
use crate::view::View;
use budget::Budget;
use measure::Reading;
use verdict::{Closest, Verdict};

/// Hold each profile against the budgets in a TOML file, for CI
#[derive(clap::Args)]
#[command(after_help = r#"Exits with 0 if all budgets are kept, 1 if one is broken, and 2 if one cannot be judged.

Examples:
  prof check --budget prof.toml profiles/
  prof check --budget prof.toml --baseline main-profiles/ profiles/

A budget file:
  [[budget]]
  function = 'PDO::query'    # counts calls, in profiles of trace mode
  max = 20

  [[budget]]
  metric = "peak"
  max = "64MB"

  [[budget]]
  max_increase = "10%"       # of all calls, over the baseline"#)]
pub struct Args {
    /// Files, directories, ids or -. Each profile is judged by itself
    #[arg(value_name = "PROFILE", required = true)]
    profiles: Vec<PathBuf>,
    #[arg(long, value_name = "FILE", default_value = "prof.toml", help = "The budgets")]
    budget: PathBuf,
    /// What `max_increase` compares with. May be repeated
    #[arg(long, value_name = "PROFILE")]
    baseline: Vec<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

const BROKEN: u8 = 1;
/// For each budget.
const MAX_LINES: usize = 10;

/// What is kept of one profile.
struct Request {
    file: String,
    title: String,
    mode: Mode,
    /// The same for the same request in another checkout.
    sort: String,
    labels: String,
    /// By budget; `None` where that does not apply.
    readings: Vec<Option<Result<Reading, String>>>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let budgets = budget::read(&args.budget)?;
    match budgets.iter().find(|budget| budget.max_increase.is_some()) {
        Some(budget) if args.baseline.is_empty() => bail!("{} has `max_increase`: pass --baseline.", budget.title),
        None if !args.baseline.is_empty() => bail!("no budget has `max_increase`, so --baseline would be ignored."),
        _ => {}
    }
    let mut advice = vec![None; budgets.len()];
    let requests = requests(&args.scope, &args.profiles, &budgets, &mut advice)?;
    let whole_baseline = Scope { criteria: Criteria::default(), ..args.scope.clone() };
    let baseline = match args.baseline.is_empty() {
        true => Vec::new(),
        false => self::requests(&whole_baseline, &args.baseline, &budgets, &mut advice).context("the baseline")?,
    };

    let judge = |(at, budget)| verdict::judge(budget, at, &requests, &baseline, advice[at].as_deref().unwrap_or(""));
    let verdicts: Vec<Verdict> = budgets.iter().enumerate().map(judge).collect();
    let broken = verdicts.iter().filter(|verdict| !verdict.broken.is_empty()).count();
    let unjudged = verdicts.iter().filter(|verdict| !verdict.unjudged.is_empty()).count();
    let lines: String = budgets.iter().zip(&verdicts).map(|(budget, it)| describe(budget, it, &requests)).collect();
    let (budgets, profiles) = (text::plural(budgets.len(), "budget"), text::plural(requests.len(), "profile"));
    // A reader that has gone must not turn a failure into a pass.
    let _ = output::print(&format!("{lines}\n{budgets} on {profiles}: {broken} broken, {unjudged} not judged\n"));
    Ok(ExitCode::from(if unjudged > 0 {
        crate::TROUBLE
    } else if broken > 0 {
        BROKEN
    } else {
        0
    }))
}

fn requests(
    scope: &Scope,
    names: &[PathBuf],
    budgets: &[Budget],
    advice: &mut [Option<String>],
) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    let mut take = |source: &Source, recording: Recording| {
        let view = View::from(Profile::from(recording));
        let summary = &view.runs[0].summary;
        let read = |(budget, advice): (&Budget, &mut Option<String>)| {
            let reading = match measure::doubt_about_selection(summary, budget) {
                Some(why) => Some(Err(why)),
                None => budget.applies_to.accepts(summary).then(|| measure::read(&view, budget)),
            };
            if let (Some(pattern), Some(Ok(Reading { is_matched: false, .. }))) = (&budget.function, &reading) {
                advice.get_or_insert_with(|| pattern.advice(&view));
            }
            reading
        };
        let script = text::safe(&summary.script);
        let mut title = text::request(summary);
        let sort =
            title.replacen(&script, script.rsplit('/').next().unwrap_or_default(), summary.url.is_empty().into());
        if summary.requests() > 1 {
            title += &format!(", as the mean of {} rolled-up requests", text::count(summary.requests()));
        }
        requests.push(Request {
            file: source.to_string(),
            sort,
            title,
            mode: summary.mode(),
            labels: text::labels(summary),
            readings: budgets.iter().zip(&mut *advice).map(read).collect(),
        });
    };
    each_recording(&scope.every_source(names)?, |source, recording| {
        match recording.summary.is_rolled_up() {
            true => Groups::from(recording).iter().for_each(|group| take(source, group)),
            false => take(source, recording),
        }
        Ok(())
    })?;
    Ok(requests)
}

fn describe(budget: &Budget, verdict: &Verdict, requests: &[Request]) -> String {
    let mut text = String::new();
    for (word, style, findings) in [("BROKEN", BAD, &verdict.broken), ("CANNOT JUDGE", CAUTION, &verdict.unjudged)] {
        for (what, request) in findings.iter().take(MAX_LINES) {
            text += &format!("{style}{word}{style:#} {}: {what}\n", budget.title);
            if let Some(Request { title, file, .. }) = request.map(|at| &requests[at]) {
                text += &format!("    in {title}  {DIM}{file}{DIM:#}\n");
            }
        }
        if findings.len() > MAX_LINES {
            text += &format!("    … and {} more\n", text::count((findings.len() - MAX_LINES) as u64));
        }
    }
    if text.is_empty() {
        let Some(Closest { words, request, .. }) = &verdict.closest else {
            return format!("{GOOD}ok{GOOD:#} {}: applies to no profile\n", budget.title);
        };
        text = format!("{GOOD}ok{GOOD:#} {}: {words}\n", budget.title);
        if verdict.judged > 1 {
            text += &format!("    {DIM}the closest of {}: {}{DIM:#}\n", verdict.judged, requests[*request].title);
        }
    }
    text
}
