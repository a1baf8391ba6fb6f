//! The labels under which Pyroscope files a profile, within its default limits.

use std::collections::BTreeMap;

use prof_profile::Summary;

use crate::text;

/// Of the server's 30, it uses four itself, and one is left for [`Series::delayed`].
const MAX_LABELS: usize = 25;
/// The server takes 2,048 bytes, but all values together must fit in a URL that proxies pass.
const MAX_CHARACTERS: usize = 100;

#[derive(clap::Args)]
pub struct Naming {
    /// The service_name of the profiles
    #[arg(long, value_name = "NAME", default_value = "php", value_parser = service)]
    pub service: String,
    /// Add this label to every profile. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    tag: Vec<(String, String)>,
    /// Leave this label out, such as one with a new value for each request. May be repeated
    #[arg(long, value_name = "KEY")]
    drop_label: Vec<String>,
}

/// The `name` parameter: `service{key=value,key=value}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series(pub String);

impl Series {
    pub fn delayed(&self) -> Self {
        Self(self.0.replacen('{', "{delayed=true,", 1).replace(",}", "}"))
    }
}

impl Naming {
    /// `summary` is the `file`'s own, or that of one of its groups. The first to give a key wins: the command line,
    /// then the profile's facts, then the script.
    pub fn series_of(&self, file: &Summary, summary: &Summary) -> Series {
        let script = if summary.script.is_empty() { &file.script } else { &summary.script };
        let endpoint = summary.endpoint();
        let facts = [
            ("endpoint", endpoint.as_bytes()),
            ("host", file.host.as_bytes()),
            ("mode", summary.mode().name().as_bytes()),
            ("sapi", file.sapi.as_bytes()),
            ("script", script.rsplit(|&byte| byte == b'/').next().unwrap_or_default()),
            ("command", summary.command.as_bytes()),
        ];
        let all = (self.tag.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes())))
            .chain(facts.map(|(key, value)| (key.as_bytes(), value)))
            .chain(summary.labels.iter().map(|label| (&label.key[..], &label.value[..])));
        let mut labels = BTreeMap::new();
        for (key, value) in all.map(|(key, value)| (label_name(key), label_value(value))) {
            let is_dropped = self.drop_label.iter().any(|dropped| label_name(dropped.as_bytes()) == key);
            if !value.is_empty() && !is_dropped && labels.len() < MAX_LABELS {
                labels.entry(key).or_insert(value);
            }
        }
        let labels: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        Series(format!("{}{{{}}}", self.service, labels.join(",")))
    }
}

fn label_name(key: &[u8]) -> String {
    let plain = |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' };
    let name: String = key.iter().take(MAX_CHARACTERS).map(plain).collect();
    let is_taken = ["service_name", "pyroscope_spy", "delayed"].contains(&&*name);
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) && !is_taken { name } else { format!("php_{name}") }
}

/// The parameter has no way to escape its own punctuation.
fn label_value(value: &[u8]) -> String {
    let value = text::shorten(text::safe(value).trim(), MAX_CHARACTERS);
    value.replace('{', "(").replace('}', ")").replace(',', ";").replace('=', ":")
}

fn service(typed: &str) -> Result<String, &'static str> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
    let is_valid = (1..=MAX_CHARACTERS).contains(&typed.len()) && typed.chars().all(is_allowed);
    is_valid.then(|| typed.to_owned()).ok_or("expected up to 100 letters, digits, _, . and -")
}

fn tag(typed: &str) -> Result<(String, String), &'static str> {
    let pair = typed.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
