//! Why a selection is empty: which option rules every profile out, and what there is to choose from.

use std::collections::BTreeMap;

use prof_profile::Summary;

use super::{Criteria, Source};
use crate::text;

/// One option of a selection, held against all profiles by itself.
struct Trial {
    option: Criteria,
    passed: u64,
    /// What the profiles have for it, such as their URLs, and how many have each.
    values: BTreeMap<String, u64>,
}

const MAX_VALUES: usize = 1000;
const SHOWN: usize = 4;

/// Whole sentences. It reads every summary again, so it is only for a selection that has failed.
pub(super) fn explain(criteria: &Criteria, candidates: &[Source]) -> String {
    let Criteria { since, until, endpoint, url, label, in_mode, slowest } = criteria.clone();
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return "--since must be earlier than --until.".to_owned();
    }
    let none = Criteria::default;
    let options = [
        Criteria { since, until, ..none() },
        Criteria { endpoint, ..none() },
        Criteria { url, ..none() },
        Criteria { in_mode, ..none() },
    ];
    let options = options.into_iter().chain(label.into_iter().map(|label| Criteria { label: vec![label], ..none() }));
    let trials =
        options.filter(|option| !option.is_empty()).map(|option| Trial { option, passed: 0, values: BTreeMap::new() });
    let mut trials = Vec::from_iter(trials);
    let (mut moments, mut is_all_rolled_up) = (None, true);
    for entry in candidates.iter().filter_map(|source| source.entry().ok().flatten()) {
        let whole = &entry.summary;
        is_all_rolled_up &= whole.is_rolled_up();
        for summary in if whole.is_rolled_up() { &whole.groups } else { std::slice::from_ref(whole) } {
            let (moment, (first, last)) = (summary.moment_ns(), moments.unwrap_or((u64::MAX, 0)));
            moments = Some((first.min(moment), last.max(moment)));
            trials.iter_mut().for_each(|trial| trial.take(summary));
        }
    }
    let Some((first, last)) = moments else { return "None of the files could be read.".to_owned() };
    match trials.iter().find(|trial| trial.passed == 0) {
        Some(Trial { option, .. }) if option.since.or(option.until).is_some() => {
            let (age, [first, last]) = (text::age(last), [first, last].map(text::timestamp));
            format!("The profiles started from {first} to {last}, which is {age}. Moments are in UTC.")
        }
        Some(trial) => trial.what_there_is(),
        None if slowest.is_some() && is_all_rolled_up => {
            "--slowest needs whole profiles, and these are roll-ups.".to_owned()
        }
        None => {
            let counts = trials.iter().map(|trial| format!("{} selects {}", trial.option, text::count(trial.passed)));
            format!("By itself, {}, but no profile meets them all.", Vec::from_iter(counts).join(" and "))
        }
    }
}

impl Trial {
    fn take(&mut self, summary: &Summary) {
        self.passed += u64::from(self.option.accepts(summary));
        let values = match &self.option {
            Criteria { endpoint: Some(_), .. } => vec![text::safe(&*summary.endpoint())],
            Criteria { url: Some(_), .. } => vec![text::request(summary)],
            Criteria { in_mode: Some(_), .. } => vec![summary.mode().name().to_owned()],
            _ => summary.labels.iter().map(|label| text::safe([&*label.key, b"=", &label.value].concat())).collect(),
        };
        for value in values {
            if self.values.len() < MAX_VALUES || self.values.contains_key(&value) {
                *self.values.entry(value).or_default() += 1;
            }
        }
    }

    fn what_there_is(&self) -> String {
        let mut values = Vec::from_iter(&self.values);
        values.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let shown = Vec::from_iter(values.iter().take(SHOWN).map(|(value, _)| text::shorten(value, 80))).join(", ");
        let more = if values.len() > SHOWN { " and others, which `prof list` shows" } else { "" };
        let masked = match self.option.url.is_some() {
            true => " A profile keeps no tokens and few query parameters of its URL.",
            false => "",
        };
        match values.is_empty() {
            true => "No profile has a label. Prof\\label() sets one.".to_owned(),
            false => format!("None fits {}: there is {shown}{more}.{masked}", self.option),
        }
    }
}
