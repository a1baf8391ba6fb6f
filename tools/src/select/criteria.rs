//! Choosing among many profiles by their summaries.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::{SystemTime, UNIX_EPOCH};

use percent_encoding::percent_decode_str;
use prof_profile::{Mode, Summary, dir};

use super::Source;
use crate::pattern::Wildcard;
use crate::text;

#[derive(clap::Args, Clone, Default)]
pub struct Criteria {
    /// Only profiles that started within this time (10m, 2h) or since this moment in UTC (2027-01-31 14:00)
    #[arg(long, value_name = "WHEN", value_parser = moment, help_heading = "Selection")]
    pub since: Option<SystemTime>,
    /// Only those that started before this: so long ago (10m, 2h), or a moment in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment, help_heading = "Selection")]
    pub until: Option<SystemTime>,
    /// Only those of this endpoint, such as 'GET /orders/{id}'. * stands for any text, and the method may be left out
    #[arg(long, value_name = "PATTERN", help_heading = "Selection")]
    pub endpoint: Option<String>,
    /// Only those whose URL, or else script, holds this text. With a *, the whole URL must match; / is the home page
    #[arg(long, value_name = "TEXT", help_heading = "Selection")]
    pub url: Option<String>,
    /// Only those with this label. May be repeated; the value may hold a *
    #[arg(long, value_name = "KEY[=VALUE]", help_heading = "Selection")]
    pub label: Vec<String>,
    /// Only those recorded in this mode
    #[arg(long, value_name = "MODE", value_parser = mode, help_heading = "Selection")]
    pub in_mode: Option<Mode>,
    /// Only the N whole profiles that took longest
    #[arg(long, value_name = "N", help_heading = "Selection")]
    pub slowest: Option<NonZeroUsize>,
}

impl Criteria {
    pub fn is_empty(&self) -> bool {
        self.to_string().is_empty()
    }

    /// Judges a request, or a group from a roll-up, by all but `slowest`, which needs the other profiles.
    pub fn accepts(&self, summary: &Summary) -> bool {
        let started = text::time(summary.moment_ns());
        self.since.is_none_or(|since| started >= since)
            && self.until.is_none_or(|until| started < until)
            && self.in_mode.is_none_or(|mode| mode == summary.mode())
            && self.endpoint.as_ref().is_none_or(|pattern| is_endpoint(&summary.endpoint(), pattern))
            && self.url.as_ref().is_none_or(|url| has_url(summary, url))
            && self.label.iter().all(|label| has_label(summary, label))
    }

    /// Drops the files whose names show that they are from before `since`, which saves opening them.
    pub fn drop_too_old(&self, sources: &mut Vec<Source>) {
        if let Some(since) = self.since {
            let first_id = dir::new_id(since, 0);
            sources.retain(|source| source.id().is_none_or(|id| *id >= *first_id));
        }
    }

    /// Judges a file. A roll-up keeps the groups that are accepted, and is wanted if there are any.
    pub fn narrow(&self, summary: &mut Summary) -> bool {
        if !summary.is_rolled_up() {
            return self.accepts(summary);
        }
        summary.retain_groups(|group| self.slowest.is_none() && self.accepts(group));
        !summary.groups.is_empty()
    }
}

fn is_endpoint(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (text::safe(name), Wildcard::new_case_insensitive(pattern.trim()));
    pattern.matches(&name) || pattern.matches(without_method(&name))
}

/// `/shop` for `GET /shop`. Any other name stays as it is.
pub fn without_method(request: &str) -> &str {
    let words = request.split_once(' ').filter(|(method, _)| method.bytes().all(|byte| byte.is_ascii_uppercase()));
    words.map_or(request, |(_, rest)| rest)
}

fn has_url(summary: &Summary, wanted: &str) -> bool {
    if !summary.url.is_empty() {
        return UrlPattern::new(wanted).matches(&text::safe(&summary.url));
    }
    let request = text::request(summary);
    UrlPattern::new(wanted).matches(if summary.is_rolled_up() { without_method(&request) } else { &request })
}

/// Text that a URL holds or, if it has a `*`, a pattern for all of it. `é` and `%C3%A9` are the same.
pub enum UrlPattern {
    /// With any query. Every URL holds a slash, so one alone can mean nothing else.
    HomePage,
    Other(Wildcard),
}

impl UrlPattern {
    pub fn new(typed: &str) -> Self {
        // A URL that was pasted from a browser has a scheme and a host, which profiles do not store.
        let path = typed.split_once("://").map_or(typed, |(_, rest)| rest.find('/').map_or("/", |at| &rest[at..]));
        if path == "/" {
            return Self::HomePage;
        }
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let pattern = if path.contains('*') { decoded.into_owned() } else { format!("*{decoded}*") };
        Self::Other(Wildcard::new_case_insensitive(&pattern))
    }

    pub fn matches(&self, url: &str) -> bool {
        match self {
            Self::HomePage => url.split('?').next() == Some("/"),
            Self::Other(wildcard) => wildcard.matches(&percent_decode_str(url).decode_utf8_lossy()),
        }
    }
}

fn has_label(summary: &Summary, wanted: &str) -> bool {
    let (key, value) = wanted.split_once('=').unwrap_or((wanted, "*"));
    let value = Wildcard::new(value);
    let mut labels = summary.labels.iter();
    labels.any(|label| label.key == key.as_bytes() && value.matches(&String::from_utf8_lossy(&label.value)))
}

/// The options that were given.
impl fmt::Display for Criteria {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let moments = [("since", self.since), ("until", self.until)].into_iter();
        let options = (moments
            .filter_map(|(name, at)| Some(format!("--{name} {}", humantime::format_rfc3339_seconds(at?)))))
        .chain(self.endpoint.iter().map(|endpoint| format!("--endpoint '{endpoint}'")))
        .chain(self.url.iter().map(|url| format!("--url {url}")))
        .chain(self.label.iter().map(|label| format!("--label {label}")))
        .chain(self.in_mode.iter().map(|mode| format!("--in-mode {}", mode.name())))
        .chain(self.slowest.iter().map(|slowest| format!("--slowest {slowest}")));
        f.write_str(&options.collect::<Vec<_>>().join(" "))
    }
}

pub fn moment(typed: &str) -> Result<SystemTime, &'static str> {
    let typed = typed.trim();
    if let Ok(ago) = prof_profile::duration::parse(typed) {
        return Ok(SystemTime::now().checked_sub(ago).map_or(UNIX_EPOCH, |then| then.max(UNIX_EPOCH)));
    }
    let mut completed = ["", ":00", " 00:00:00"].into_iter().map(|rest| format!("{typed}{rest}"));
    completed
        .find_map(|moment| humantime::parse_rfc3339_weak(&moment).ok())
        .ok_or("expected a duration such as 10m or 2h, or a moment in UTC such as 2027-01-31 14:00")
}

fn mode(typed: &str) -> Result<Mode, String> {
    let heap = typed.eq_ignore_ascii_case(Mode::Heap.name()).then_some(Mode::Heap);
    Mode::from_setting(typed).or(heap).ok_or_else(|| format!("expected {}; or heap for snapshots", Mode::CHOICES))
}
