//! The pages of `prof report` and `prof serve`. Each is one file, put together from the sources in `tools/web`.

mod data;
mod diagnosis;
mod excerpt;
mod page;
mod slowest;

use anyhow::Result;

pub use page::{list_page, svg_style_and_script};

use crate::view::{MetricChoice, View};

#[derive(clap::Args, Clone, Copy, Default)]
pub struct ReportOptions {
    /// Embed the source of the functions that ran. Whoever gets the report can read it
    #[arg(long)]
    pub source: bool,
    #[command(flatten)]
    pub first: MetricChoice,
}

/// The HTML of a report. `home` is the URL of the list that leads to it, if one does.
pub fn report(view: &View, options: ReportOptions, home: Option<&str>) -> Result<String> {
    Ok(page::report_page(&view.title(), &data::pack(view, options, home)?))
}
