//! What a URL's query asks for. A field that makes no sense counts as missing.

use std::ops::Range;

use crate::traffic::{Overview, Selection};

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn text(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        moment(self.text(name)?)
    }

    pub fn selection(&self) -> Selection {
        let endpoint = self.text("endpoint").map(str::to_owned);
        Selection { from: self.number("from"), to: self.number("to"), endpoint }
    }

    /// The two times to compare, given the traffic at all times. In the order of precedence, they are:
    ///
    /// - with `tail`, the selected time twice;
    /// - `before` and `after`, each as `FROM-TO`;
    /// - the two sides of the moment `at`, each as far as the next release;
    /// - the time before the selected one, as long as that, and the selected one;
    /// - the two sides of the last release, or else the two halves.
    pub fn sides(&self, traffic: &Overview) -> [Range<u64>; 2] {
        let whole = traffic.first / 1000 * 1000..(traffic.last + 1).next_multiple_of(1000);
        let releases: Vec<u64> = traffic.releases.iter().map(|release| release.at).collect();
        self.sides_within(whole, &releases)
    }

    fn sides_within(&self, whole: Range<u64>, releases: &[u64]) -> [Range<u64>; 2] {
        let Range { start, end } = self.number("from").unwrap_or(whole.start)..self.number("to").unwrap_or(whole.end);
        let span = |name| self.text(name)?.split_once('-').and_then(|(from, to)| Some(moment(from)?..moment(to)?));
        if self.text("tail").is_some() {
            return [start..end, start..end];
        }
        if let (Some(before), Some(after)) = (span("before"), span("after")) {
            return [before, after];
        }
        if self.number("at").is_none() && start > whole.start {
            return [start.saturating_sub(end.saturating_sub(start))..start, start..end];
        }
        let last_release = releases.iter().copied().rfind(|&at| at < end);
        let at = self.number("at").or(last_release).unwrap_or(start.midpoint(end));
        let from = releases.iter().copied().filter(|&other| other < at).fold(start, u64::max);
        let to = releases.iter().copied().filter(|&other| other > at).fold(end, u64::min);
        [from..at, at..to]
    }
}

/// In milliseconds since 1970, and no later than a browser can show.
fn moment(typed: &str) -> Option<u64> {
    const YEAR_10000: u64 = 253_402_300_800_000;
    typed.parse().ok().filter(|&moment| moment < YEAR_10000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sides_follow_from_what_is_given() {
        let sides = |query, releases: &[u64]| Query::parse(query).sides_within(100..900, releases);
        assert_eq!(sides("", &[]), [100..500, 500..900]);
        assert_eq!(sides("", &[200, 700]), [200..700, 700..900]);
        assert_eq!(sides("at=200&from=150", &[200, 700]), [150..200, 200..700]);
        assert_eq!(sides("from=600&to=800", &[700]), [400..600, 600..800]);
        assert_eq!(sides("before=1-2&after=3-4&at=5", &[]), [1..2, 3..4]);
        assert_eq!(sides("tail=1&from=300&before=x&to=-1", &[]), [300..900, 300..900]);
    }
}
