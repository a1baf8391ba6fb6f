//! `--by endpoint` and `--by label:KEY`, which rank requests rather than code.

use std::cmp::Reverse;
use std::ffi::OsStr;

use anyhow::{Result, bail};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use prof_profile::Metric;
use serde_json::{Value, json};

use super::Args;
use super::ranking::{By, Order};
use crate::output::{self, BOLD, DIM};
use crate::text::{self, Unit};
use crate::traffic::{Catalog, Figures, Grouping, Selection};

/// The value of `--by`.
#[derive(Clone)]
pub enum Subject {
    Code(By),
    Requests(Grouping),
}

#[derive(Clone)]
pub struct SubjectParser;

impl SubjectParser {
    fn values() -> impl Iterator<Item = PossibleValue> {
        By::value_variants().iter().filter_map(By::to_possible_value).chain([
            PossibleValue::new("endpoint").alias("endpoints").help("Requests by their route, job or command"),
            PossibleValue::new("label:KEY").help("Requests by the value of this label"),
        ])
    }
}

impl TypedValueParser for SubjectParser {
    type Value = Subject;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        typed: &OsStr,
    ) -> Result<Subject, clap::Error> {
        if let Some((word, key)) = typed.to_string_lossy().split_once([':', '='])
            && word.eq_ignore_ascii_case("label")
        {
            return Ok(Subject::Requests(Grouping::Label(key.to_owned())));
        }
        let name = PossibleValuesParser::new(Self::values()).parse_ref(command, arg, typed)?;
        Ok(By::from_str(&name, true).map_or(Subject::Requests(Grouping::Endpoint), Subject::Code))
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Self::values()))
    }
}

pub fn print(args: &Args, grouping: &Grouping, limit: usize) -> Result<()> {
    let metric = args.metric.metric.unwrap_or(Metric::Wall);
    let rank: fn(&Figures) -> u64 = match (args.sort, metric) {
        (Order::Count, _) => |figures| figures.requests,
        (_, Metric::Wall) => |figures| figures.total,
        (_, Metric::Cpu) => |figures| figures.cpu,
        (_, Metric::Peak) => |figures| figures.peak_memory,
        _ => bail!("requests are ranked by wall, cpu or peak. For {}, choose one with --endpoint.", metric.name()),
    };
    let filters = args.input.shape.filters.describe();
    if !filters.is_empty() {
        bail!("{filters} works on stacks, and this ranks whole requests. Leave it out, or choose with --endpoint.");
    }
    let catalog = Catalog::load(&args.input.scope, &args.input.profiles, grouping.clone())?;
    let overview = catalog.overview(&Selection::default());
    let (all, mut rows) = (overview.all, overview.endpoints);
    let title = match grouping {
        Grouping::Endpoint => "endpoint".to_owned(),
        Grouping::Label(key) if rows.iter().all(|row| row.name == Grouping::UNLABELLED) => {
            bail!("no request has the label {key}. `prof list` shows the labels, and Prof\\label() sets them.")
        }
        Grouping::Label(key) => text::safe(key),
    };
    rows.sort_by_key(|row| Reverse(rank(&row.figures)));
    let left_out = rows.len().saturating_sub(limit);
    rows.truncate(limit);
    let [first, last] = [overview.first, overview.last].map(|ms| text::timestamp(ms * 1_000_000));
    if args.json {
        return output::print_json(&json!({
            "unit": Unit::Nanoseconds.name(),
            "first": first,
            "last": last,
            "requests": all.requests,
            "total": all.total,
            "all": as_json("all", &all),
            "rows": rows.iter().map(|row| as_json(&row.name, &row.figures)).collect::<Value>(),
        }));
    }
    let titles = [">requests", ">wall", ">", ">CPU", ">p50", ">p95", ">p99", ">errors", ">queries", ">memory", &title];
    let table = output::table(&titles, rows.iter().map(|row| cells(&row.name, &row.figures, all.total)));
    let more = if left_out > 0 {
        format!("{} more; --limit 0 shows all. ", text::count(left_out as u64))
    } else {
        String::new()
    };
    output::print(&format!(
        "{BOLD}{}{BOLD:#} from {first} to {last}\n{} wall, {} CPU, p50 {}, p95 {}, p99 {}, {}\n\n{table}\n\
         {DIM}{more}Wall and CPU are sums, queries are per request, and memory is the highest peak.{DIM:#}\n",
        text::plural(all.requests as usize, "request"),
        text::duration(all.total),
        text::duration(all.cpu),
        text::duration(all.p50),
        text::duration(all.p95),
        text::duration(all.p99),
        text::plural(all.errors as usize, "error"),
    ))
}

fn cells(name: &str, figures: &Figures, whole: u64) -> Vec<String> {
    let mut cells =
        vec![text::count(figures.requests), text::duration(figures.total), text::percent(figures.total, whole)];
    cells.extend([figures.cpu, figures.p50, figures.p95, figures.p99].map(text::duration));
    let queries = figures.queries.map_or_else(String::new, |mean| format!("{mean:.1}"));
    cells.extend([text::count(figures.errors), queries, text::bytes(figures.peak_memory), name.to_owned()]);
    cells
}

fn as_json(name: &str, figures: &Figures) -> Value {
    let Figures { requests, total, cpu, p50, p95, p99, errors, queries, peak_memory } = figures;
    json!({
        "name": name, "requests": requests, "total": total, "cpu": cpu, "p50": p50, "p95": p95, "p99": p99,
        "errors": errors, "queries": queries, "peak_memory": peak_memory,
    })
}
