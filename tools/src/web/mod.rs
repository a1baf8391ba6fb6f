//! The pages of `prof report`, `prof diff` and `prof serve`. Each is one file, put together from the sources in `tools/web`.

mod data;
mod diagnosis;
mod excerpt;
mod lanes;
mod page;
mod site;
mod slowest;

use std::path::Path;

use anyhow::Result;

pub use page::svg_style_and_script;
pub use site::{Advice, ComparisonData, EndpointData, OverviewData, Server, comparison_page, merged, site_page};

use crate::view::{MetricChoice, View};

#[derive(clap::Args, Clone, Copy, Default)]
pub struct ReportOptions {
    /// Embed the source of the functions that ran. Whoever gets the report can read it
    #[arg(long)]
    pub source: bool,
    #[command(flatten)]
    pub first: MetricChoice,
}

impl ReportOptions {
    /// For one of many reports, not all of which have the metric that was asked for.
    pub fn suiting(mut self, view: &View) -> Self {
        self.first.metric = self.first.metric.filter(|&metric| view.values(metric).is_some());
        self
    }
}

/// Whether a file of this name is to be HTML.
pub fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["html", "htm"].iter().any(|ours| extension.eq_ignore_ascii_case(ours)))
}

/// What a report knows beyond its profile.
#[derive(Default)]
pub struct Setting<'a> {
    /// The URL of the overview, if `prof serve` sends the report.
    pub home: Option<&'a str>,
    /// A sentence on which of the selected profiles it holds, if not all.
    pub note: Option<String>,
}

pub fn report(view: &View, options: ReportOptions, setting: Setting) -> Result<String> {
    Ok(page::report_page(&view.title(), &data::pack(view, options, setting)?))
}
