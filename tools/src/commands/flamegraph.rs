use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use prof_profile::Metric;

use crate::analysis::Basis;
use crate::flame::{self, Block, Graph, Look};
use crate::select::Input;
use crate::view::{Category, Detail, DetailChoice, Label, MetricChoice, View};
use crate::{output, text};

/// Draw a flame graph as an SVG with search and zoom
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof flamegraph -o app.svg                   The newest run
  prof flamegraph --inverted --metric cpu      What burns the processor, and who calls it
  prof flamegraph --lines --focus 'Cart::total'
  prof flamegraph --url /checkout --since 1h --fold-vendor")]
pub struct Args {
    /// Where to write; - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "flamegraph.svg")]
    output: PathBuf,
    /// Start from the innermost frames, and hang their callers below them
    #[arg(long)]
    inverted: bool,
    #[command(flatten)]
    metric: MetricChoice,
    #[command(flatten)]
    detail: DetailChoice,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> Result<ExitCode> {
    flame::check_file_name(&args.output)?;
    let view = args.input.load()?;
    let graph = graph(&view, args.metric.metric, args.detail.for_view(&view)?, args.inverted)?;
    view.warn();
    output::write_to(Some(&args.output), |out| graph.write(out))?;
    if !output::is_stdout(&args.output) {
        note!("wrote {}", text::path(&args.output));
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes the flame graph of the default metric. Fails, saying why, if there is nothing to draw.
pub fn draw(view: &View, path: &Path) -> Result<()> {
    let graph = graph(view, None, Detail::Functions, false)?;
    output::write_to(Some(path), |out| graph.write(out))
}

fn graph(view: &View, metric: Option<Metric>, detail: Detail, inverted: bool) -> Result<Graph> {
    let (metric, values) = view.measure_some(metric)?;
    let tree = view.call_tree(detail);
    let own = tree.gather(values);
    let calls = view.values(Metric::Calls).filter(|_| !inverted && metric != Metric::Calls);
    let calls = calls.map(|calls| tree.gather(calls));
    let whole = view.total(metric);
    let describe = |width: u64| format!("{}, {}", text::quantity(metric, width), text::percent(width, whole));
    let look = |block: &Block| {
        let label = tree.labels[block.node as usize];
        let (name, mut details) = (view.label(label), describe(block.width));
        if let Some(calls) = calls.as_ref().map(|calls| calls[block.node as usize]).filter(|&calls| calls > 0) {
            details = format!("{details}, {}", text::plural(calls as usize, "call"));
        }
        let colour = flame::shade(flame::colour_of(view.category(view.function_of(label))), &name);
        let colour = if matches!(label, Label::Function(_)) { colour } else { flame::blend(colour, [255; 3], 0.45) };
        Look { name, path: view.path(view.function_of(label)), details, colour }
    };
    let blocks = if inverted { flame::bottom_up(&tree, &own) } else { flame::top_down(&tree, &own) };
    Ok(Graph {
        title: format!("{}: {}, {}", view.title(), text::metric(metric), text::amount(metric, whole)),
        legend: Category::ALL.map(|category| (flame::colour_of(category), category.name())).to_vec(),
        footer: [view.warnings(), Vec::from_iter(Basis::new(view).describe_sums(metric)), view.notes()]
            .concat()
            .join(" "),
        hangs_down: inverted,
        whole: (whole, Look { name: "all".into(), path: None, details: describe(whole), colour: [220; 3] }),
        blocks: blocks.into_iter().map(|block| (block, look(&block))).collect(),
    })
}
