use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use prof_profile::Metric;

use crate::export::{callgrind, chrome, folded, has_timeline, metrics_from, pprof, speedscope};
use crate::output;
use crate::select::Input;
use crate::text::{self, Unit};
use crate::view::{Detail, DetailChoice, MetricChoice, View};

/// Convert profiles to another tool's format
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof export --format folded --metric cpu | grep PDO
  prof export --format pprof -o app.pb.gz && go tool pprof -top app.pb.gz
  prof export --format speedscope -o app.speedscope.json
  prof export --format callgrind -o callgrind.out.app && kcachegrind callgrind.out.app
  prof export --format chrome --url /checkout --slowest 1 -o trace.json")]
pub struct Args {
    #[arg(short, long, ignore_case = true)]
    format: Format,
    /// Where to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    metric: MetricChoice,
    #[command(flatten)]
    detail: DetailChoice,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each stack, with its weight in nanoseconds, bytes or as a count
    Folded,
    /// Gzipped protocol buffers, for `go tool pprof` and Pyroscope
    Pprof,
    /// JSON for speedscope
    Speedscope,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// Trace events, for Perfetto and Chrome's developer tools
    Chrome,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let to_stdout = args.output.as_deref().is_none_or(output::is_stdout);
    if args.format == Format::Pprof && to_stdout && io::stdout().is_terminal() {
        bail!("pprof is a binary format. Pass -o FILE, or pipe the output.");
    }
    if args.format != Format::Folded && args.detail.is_given() {
        bail!("--lines and --opcodes go with --format folded. pprof and callgrind have lines anyway.");
    }
    let view = args.input.load()?;
    // Trace events hold nothing but time.
    let chosen = args.metric.metric.or((args.format == Format::Chrome).then_some(Metric::Wall));
    let (metric, values) = view.measure_some(chosen)?;
    if args.format == Format::Chrome && Unit::of(metric) != Unit::Nanoseconds {
        bail!("trace events show time, not {}. Try --format speedscope.", text::metric(metric));
    }
    let detail: Detail = args.detail.for_view(&view)?;
    let metrics = if chosen.is_some() { vec![metric] } else { metrics_from(&view, metric) };
    let is_timed = metrics.contains(&Metric::Wall) && has_timeline(&view);
    view.warn();
    output::write_to(args.output.as_deref(), |out| match args.format {
        Format::Folded => folded::write(&view, values, detail, out),
        Format::Pprof => gzipped_pprof(&view, &metrics, out),
        Format::Speedscope => speedscope::write(&view, &metrics, is_timed, out),
        Format::Callgrind => callgrind::write(&view, &metrics, out),
        Format::Chrome => chrome::write(&view, (!is_timed).then_some(values), out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn gzipped_pprof(view: &View, metrics: &[Metric], out: &mut dyn Write) -> io::Result<()> {
    let started_ns = view.summaries().map(|summary| summary.started_ns).min().unwrap_or(0);
    let mut gzip = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::fast()));
    // Neighbours in this order share most of their stack, which compresses well.
    pprof::write(view, metrics, view.walk().iter().map(|visit| visit.id()), started_ns, &mut gzip)?;
    gzip.into_inner()?.finish().map(drop)
}
