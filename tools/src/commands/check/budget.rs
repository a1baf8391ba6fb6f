//! The budget file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use prof_profile::{Metric, Mode};
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::pattern::Pattern;
use crate::select::Criteria;
use crate::text::{self, Unit};
use crate::view::metric_named;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    budget: Vec<Spanned<Typed>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[budget]] table")]
struct Typed {
    name: Option<String>,
    function: Option<String>,
    metric: Option<String>,
    max: Option<Value>,
    max_increase: Option<Value>,
    url: Option<String>,
    label: Option<String>,
    mode: Option<String>,
    per: Option<String>,
    #[serde(default)]
    optional: bool,
}

pub struct Budget {
    /// How messages refer to it.
    pub title: String,
    pub function: Option<Pattern>,
    /// `None` for the count that the profile's mode makes.
    pub metric: Option<Metric>,
    pub max: Option<u64>,
    /// In percent.
    pub max_increase: Option<f64>,
    pub applies_to: Criteria,
    /// `test` or `job`, if each of those is judged by itself.
    pub per: Option<&'static str>,
    pub optional: bool,
}

pub fn read(path: &Path) -> Result<Vec<Budget>> {
    let name = text::path(path);
    let content = fs::read(path).with_context(|| format!("cannot read the budgets in {name}"))?;
    let content =
        String::from_utf8(content).map_err(|_| anyhow!("{name} is not UTF-8, as TOML must be. Save it as that."))?;
    let file: File = toml::from_str(&content)
        .map_err(|cause| anyhow!("{name}: {}{}", cause.to_string().trim_end(), advice(cause.message())))?;
    ensure!(!file.budget.is_empty(), "{name} has no [[budget]]. `prof help check` shows one.");
    let budget = |typed: Spanned<Typed>| {
        let place = format!("{name}:{}", content[..typed.span().start].matches('\n').count() + 1);
        Budget::new(typed.into_inner(), &place).context(place)
    };
    file.budget.into_iter().map(budget).collect()
}

const QUOTES: &str = "\nPut a name that has backslashes in single quotes: 'App\\Repo::find'.";

/// What to do about a fault for which TOML's own words are of little help.
fn advice(fault: &str) -> &'static str {
    match fault {
        _ if fault.contains("escape") || fault.contains("unicode") => QUOTES,
        _ if fault.contains("expected a sequence") => "\nBegin each budget with [[budget]], in two brackets.",
        _ if fault.contains("invalid float") || fault.contains("must be quoted") => {
            "\nPut a text, or a number that has a unit, in straight quotes: \"10%\"."
        }
        _ => "",
    }
}

impl Budget {
    fn new(mut typed: Typed, place: &str) -> Result<Self> {
        for text in [&mut typed.name, &mut typed.url, &mut typed.label] {
            *text = text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        }
        ensure!(typed.max.is_some() || typed.max_increase.is_some(), "a budget needs `max` or `max_increase`");
        if let Some(function) = &typed.function {
            ensure!(!function.trim().is_empty(), "`function` is empty; leave it out to judge the whole request");
            ensure!(!function.contains(char::is_control), "`function` holds a control character.{QUOTES}");
        }
        let metric = typed.metric.map(|name| {
            let known = Metric::ALL.map(Metric::name).join(", ");
            metric_named(name.trim()).with_context(|| format!("there is no metric '{name}'; there are {known}"))
        });
        let mode = typed
            .mode
            .map(|name| Mode::from_setting(name.trim()).with_context(|| format!("`mode` must be {}", Mode::CHOICES)));
        let (metric, in_mode) = (metric.transpose()?, mode.transpose()?);
        let per = typed.per.map(|per| {
            ["test", "job"]
                .into_iter()
                .find(|it| it.eq_ignore_ascii_case(per.trim()))
                .context("`per` must be test or job")
        });
        let subject = typed.name.or(typed.function.clone()).or(metric.map(|metric| metric.name().into()));
        Ok(Self {
            title: format!("{} ({place})", text::safe(subject.as_deref().unwrap_or("the whole request"))),
            function: typed.function.map(|function| function.parse()).transpose()?,
            metric,
            max: typed.max.map(|max| limit(&max, metric)).transpose()?,
            max_increase: typed.max_increase.map(|increase| percent(&increase)).transpose()?,
            applies_to: Criteria { url: typed.url, label: Vec::from_iter(typed.label), in_mode, ..Criteria::default() },
            per: per.transpose()?,
            optional: typed.optional,
        })
    }
}

fn limit(max: &Value, metric: Option<Metric>) -> Result<u64> {
    let typed = as_typed(max);
    let number = typed.parse::<u64>().ok();
    match metric.map_or(Unit::Count, Unit::of) {
        Unit::Count => number.with_context(|| {
            format!(
                "max = {typed} is no count, such as 1000. For a time or a size, add metric = \"wall\", \"cpu\", \"peak\" or \"alloc\""
            )
        }),
        // A bare 64 is more likely to mean megabytes or milliseconds than bytes or nanoseconds.
        _ if number.is_some_and(|number| number > 0) => {
            bail!("max = {typed} needs a unit, as in \"200ms\" or \"64MB\"")
        }
        Unit::Nanoseconds => prof_profile::duration::parse(&typed)
            .map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX))
            .map_err(|_| anyhow!("max = {typed} is no time, such as \"200ms\" or \"1.5s\"")),
        Unit::Bytes => crate::text::parse_bytes(&typed)
            .with_context(|| format!("max = {typed} is no size, such as \"512KB\" or \"64MB\"")),
    }
}

fn percent(increase: &Value) -> Result<f64> {
    let typed = as_typed(increase);
    let number = typed.strip_suffix('%').or((typed == "0").then_some("0"));
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    (percent.filter(|percent| percent.is_finite() && *percent >= 0.0))
        .with_context(|| format!("max_increase = {typed} is no percentage, such as \"10%\""))
}

fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        other => format!("a TOML {}", other.type_str()),
    }
}
