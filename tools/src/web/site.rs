//! The data of the pages that show many requests, as `tools/web/src/start-site.js` takes it.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{ReportOptions, Setting, data, page};
use crate::compare::{Comparison, Outcome};
use crate::flame::{Graph, Look, Rgb};
use crate::select::{FairShare, Source, merge};
use crate::text;
use crate::traffic::Overview;
use crate::view::{Shape, View};

/// What only `prof serve` puts into a page.
#[derive(Serialize)]
pub struct Server {
    /// Its directories.
    pub places: String,
    /// How to get profiles into them.
    pub advice: Vec<Advice>,
}

#[derive(Serialize)]
pub struct Advice {
    pub text: String,
    pub code: String,
}

/// `kind` tells the script which page `data` is for.
pub fn site_page(kind: &str, title: &str, data: &impl Serialize, server: Option<&Server>) -> Result<String> {
    let json = serde_json::json!({ "page": kind, "data": data, "server": server });
    Ok(page::site_page(title, &json.to_string(), server.is_some()))
}

/// A merge of these files or, if they are very many, of a fair share of them, with a sentence that says so.
pub fn merged(sources: Vec<Source>, shape: &Shape) -> Result<(View, Option<String>)> {
    let FairShare { mut sources, note } = FairShare::of(sources);
    // The numbers in a report's URL follow the order of the merge.
    sources.sort_by(|a, b| a.path.cmp(&b.path));
    if let [only] = &mut sources[..] {
        only.required = true;
    }
    Ok((View::new(merge(&sources)?, shape)?, note))
}

#[derive(Serialize)]
pub struct OverviewData {
    pub traffic: Overview,
    /// A file holds the pages of its costliest endpoints. A server sends each when it is asked for.
    pub endpoints: BTreeMap<String, EndpointData>,
}

#[derive(Serialize)]
pub struct EndpointData {
    traffic: Overview,
    report: String,
}

impl EndpointData {
    /// `home` is as in [`Setting`].
    pub fn new(
        traffic: Overview,
        sources: Vec<Source>,
        shape: &Shape,
        options: ReportOptions,
        home: Option<&str>,
    ) -> Result<Self> {
        let (view, note) = merged(sources, shape)?;
        let packed = data::pack(&view, options.suiting(&view), Setting { home, note })?;
        Ok(Self { traffic, report: page::as_text(&packed) })
    }
}

#[derive(Serialize)]
pub struct ComparisonData<'a> {
    outcome: &'a Outcome,
    noun: &'static str,
    /// ` per request`, or nothing.
    per: String,
    names: [&'static str; 2],
    graph: Differences,
}

impl<'a> ComparisonData<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        let (metric, graph) = (comparison.metric, Differences::new(&comparison.graph()));
        Self {
            outcome: &comparison.outcome,
            noun: text::metric(metric),
            per: comparison.per(),
            names: comparison.side_names(),
            graph,
        }
    }
}

/// The HTML of `prof diff -o x.html`.
pub fn comparison_page(comparison: &Comparison) -> Result<String> {
    let data = serde_json::json!({ "comparison": ComparisonData::new(comparison), "whyNone": null, "choice": null });
    site_page("comparison", &comparison.outcome.title, &data, None)
}

/// A differential flame graph.
#[derive(Serialize)]
struct Differences {
    /// Each colour, and its meaning.
    legend: Vec<(String, &'static str)>,
    /// Each block's parent, width and look. The first is the root, whose parent is -1.
    blocks: Vec<(i64, u64, usize)>,
    /// Each distinct name, details and colour.
    looks: Vec<[String; 3]>,
}

impl Differences {
    fn new(graph: &Graph) -> Self {
        let css = |[r, g, b]: Rgb| format!("#{r:02x}{g:02x}{b:02x}");
        let (mut looks, mut known) = (Vec::new(), FxHashMap::default());
        let mut number_of = |look: &Look| {
            *known.entry([look.name.clone(), look.details.clone(), css(look.colour)]).or_insert_with_key(|look| {
                looks.push(look.clone());
                looks.len() - 1
            })
        };
        let mut blocks = vec![(-1, graph.whole.0, number_of(&graph.whole.1))];
        for (block, look) in &graph.blocks {
            blocks.push((block.parent.map_or(0, |parent| i64::from(parent) + 1), block.width, number_of(look)));
        }
        Self { legend: graph.legend.iter().map(|&(colour, meaning)| (css(colour), meaning)).collect(), blocks, looks }
    }
}
