use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::output;
use crate::select::Input;
use crate::view::{Detail, View};

/// Draw a flame graph as an SVG with search and zoom
#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, value_name = "FILE", default_value = "flamegraph.svg")]
    output: PathBuf,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> Result<ExitCode> {
    draw(&args.input.load()?, &args.output)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes the flame graph of the default metric. Fails, saying why, if there is nothing to draw.
pub fn draw(view: &View, path: &Path) -> Result<()> {
    let (metric, values) = view.measure(None)?;
    if let Some(why) = view.why_empty(metric) {
        bail!("nothing to draw: {why}");
    }
    let tree = view.call_tree(Detail::Functions);
    let own = tree.gather(values);
    let mut stack = Vec::new();
    let mut lines = Vec::new();
    for visit in tree.walk() {
        stack.truncate(visit.depth as usize);
        stack.push(crate::view::folded_name(&view.label(tree.labels[visit.node as usize])).into_owned());
        lines.push(format!("{} {}", stack.join(";"), own[visit.node as usize]));
    }
    let lines = lines.iter().map(String::as_str);
    output::write_to(Some(path), |out| inferno::flamegraph::from_lines(&mut Default::default(), lines, out))
}
