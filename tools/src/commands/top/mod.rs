use std::process::ExitCode;

use anyhow::Result;

use crate::select::Input;
use crate::view::View;
use crate::{output, text};

/// Rank the functions by their cost
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> Result<ExitCode> {
    output::print(&summary(&args.input.load()?, 20)?)?;
    Ok(ExitCode::SUCCESS)
}

/// What `prof top --limit <limit>` prints, warnings included, for [`output::print`] or [`output::eprint`].
pub fn summary(view: &View, limit: usize) -> Result<String> {
    let (metric, values) = view.measure(None)?;
    let mut costs: Vec<_> = view.function_ids().zip(view.function_costs(values)).collect();
    costs.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.own));
    let rows = costs.iter().take(limit).map(|(id, cost)| {
        vec![text::amount(metric, cost.own), text::amount(metric, cost.total), view.name(*id).to_owned()]
    });
    Ok(output::table(&[">self", ">total", "function"], rows))
}
