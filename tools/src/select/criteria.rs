//! Choosing among many profiles by their summaries.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::{SystemTime, UNIX_EPOCH};

use prof_profile::{Mode, Summary};

use crate::pattern::Wildcard;
use crate::text;

#[derive(clap::Args, Clone, Default)]
pub struct Criteria {
    /// Only profiles that started within this time (10m, 2h) or since this moment in UTC (2027-01-31 14:00)
    #[arg(long, value_name = "WHEN", value_parser = moment, help_heading = "Selection")]
    pub since: Option<SystemTime>,
    /// Only those whose URL, or else script, holds this text. With a *, the whole URL must match
    #[arg(long, value_name = "TEXT", help_heading = "Selection")]
    pub url: Option<String>,
    /// Only those with this label. May be repeated; the value may hold a *
    #[arg(long, value_name = "KEY[=VALUE]", help_heading = "Selection")]
    pub label: Vec<String>,
    /// Only those recorded in this mode
    #[arg(long, value_name = "MODE", value_parser = mode, help_heading = "Selection")]
    pub in_mode: Option<Mode>,
    /// Only the N that took longest
    #[arg(long, value_name = "N", help_heading = "Selection")]
    pub slowest: Option<NonZeroUsize>,
}

impl Criteria {
    pub fn is_empty(&self) -> bool {
        self.to_string().is_empty()
    }

    /// Judges by all but `slowest`, which needs the other profiles.
    pub fn accepts(&self, summary: &Summary) -> bool {
        let started = text::time(summary.started_ns);
        self.since.is_none_or(|since| started >= since)
            && self.in_mode.is_none_or(|mode| mode == summary.mode())
            && self.url.as_ref().is_none_or(|url| has_url(summary, url))
            && self.label.iter().all(|label| has_label(summary, label))
    }
}

pub fn has_url(summary: &Summary, wanted: &str) -> bool {
    let url = if summary.url.is_empty() { crate::text::request(summary) } else { crate::text::safe(&summary.url) };
    // A URL that was pasted from a browser has a scheme and a host, which profiles do not store.
    let wanted = wanted.split_once("://").map_or(wanted, |(_, rest)| rest.find('/').map_or("/", |at| &rest[at..]));
    let pattern = if wanted.contains('*') { wanted.to_owned() } else { format!("*{wanted}*") };
    Wildcard::new_case_insensitive(&pattern).matches(&url)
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
        let options = (self.since.iter().map(|&since| format!("--since {}", humantime::format_rfc3339_seconds(since))))
            .chain(self.url.iter().map(|url| format!("--url {url}")))
            .chain(self.label.iter().map(|label| format!("--label {label}")))
            .chain(self.in_mode.iter().map(|mode| format!("--in-mode {}", mode.name())))
            .chain(self.slowest.iter().map(|slowest| format!("--slowest {slowest}")));
        f.write_str(&options.collect::<Vec<_>>().join(" "))
    }
}

fn moment(typed: &str) -> Result<SystemTime, &'static str> {
    let typed = typed.trim();
    if let Ok(ago) = prof_profile::duration::parse(typed) {
        return Ok(SystemTime::now().checked_sub(ago).map_or(UNIX_EPOCH, |then| then.max(UNIX_EPOCH)));
    }
    let mut completed = ["", ":00", " 00:00:00"].into_iter().map(|rest| format!("{typed}{rest}"));
    completed
        .find_map(|moment| humantime::parse_rfc3339_weak(&moment).ok())
        .ok_or("expected a duration such as 10m or 2h, or a moment in UTC such as 2027-01-31 14:00")
}

fn mode(typed: &str) -> Result<Mode, &'static str> {
    Mode::from_setting(typed).ok_or("expected sample, trace, opcode or alloc")
}
