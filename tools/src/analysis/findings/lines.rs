//! Lines that cost much by themselves, or through the built-in functions and libraries that they call.

use prof_profile::{FunctionId, Kind, Metric, NodeId};

use super::evidence::{Evidence, NOTABLE, NOTABLE_IN_LIBRARY, Site, Words};
use crate::analysis::Activity;
use crate::analysis::words::{FunctionSet, NameList};
use crate::text;
use crate::view::{Category, sum};

/// Any application has a few lines that ask a library for a tenth of the work, so such a line needs more.
const THROUGH_LIBRARY: f64 = 0.15;
/// A library that spends its time in a built-in function is most often just doing its job.
const CALL_IN_LIBRARY: f64 = 0.5;

/// Built-in functions whose every call goes through a whole array or string, and what to do in a loop instead.
const LINEAR: [(&str, &str); 6] = [
    ("in_array array_search", "Keep the values as an array's keys, and test with `isset()`."),
    (
        "array_merge array_merge_recursive array_replace",
        "Append with `$all[] = $item`, or collect the parts and call `array_merge(...$parts)` once after the loop.",
    ),
    (
        "array_shift array_unshift array_splice array_slice",
        "Walk the array with `foreach` or an index, or use `array_pop` or an `SplQueue`.",
    ),
    (
        "array_unique array_diff* array_intersect*",
        "Keep the values as an array's keys, or call it once after the loop.",
    ),
    (
        "*sort array_keys array_values array_flip array_reverse array_column array_sum array_count_values",
        "Call it once, before or after the loop, or keep the result up to date as you go.",
    ),
    (
        "mb_substr mb_strlen iconv_substr grapheme_substr",
        "Split the string once with `mb_str_split`, and walk the pieces.",
    ),
];

pub fn quadratic(evidence: &mut Evidence) {
    const LOOPED: u64 = 50;
    let view = evidence.view;
    for (names, remedy) in LINEAR {
        let named = FunctionSet::named(view, names);
        let linear = FunctionSet::matching(view, |id| named.contains(id) && view.stacks[id].kind == Kind::Builtin);
        let mut sites = evidence.sites(|node| linear.is_at(node).then(|| view.function_at(node)));
        // Deep inside a library, the loop is not the user's to change.
        let depth = |site: &Site| {
            let blamed = evidence.analysis.blame.of(site.costliest);
            view.stacks.ancestry(site.costliest).take_while(|&node| node > blamed).count()
        };
        sites.retain(|site| depth(site) <= 3);
        evidence.report("quadratic", sites, |evidence, site| {
            let basis = &evidence.analysis.basis;
            let calls =
                view.values(Metric::Calls).map_or(0, |calls| sum(site.nodes.iter().map(|node| calls[node.index()])));
            let name = evidence.name_at(site.costliest);
            let (title, details) = match calls / basis.count_of(Metric::Calls) {
                0 => (
                    "probably in a loop",
                    " Each call goes through all its input, so in a loop the cost grows with the square of the size."
                        .into(),
                ),
                1..LOOPED => return None,
                calls => (
                    "in a loop",
                    format!(" Each of its {} calls{} goes through all its input.", text::count(calls), basis.per()),
                ),
            };
            let evidence = format!("calls {name}{}, which takes", evidence.through(site));
            Some(Words { title: format!("{name} {title}"), evidence, details, remedy: remedy.into() })
        });
    }
}

/// A line that is worth naming ahead of the function around it.
pub fn dominant(evidence: &mut Evidence) {
    hot_lines(evidence, |site| if site.is_own { 0.2 } else { f64::INFINITY });
}

pub fn hot(evidence: &mut Evidence) {
    hot_lines(evidence, |site| if site.is_own { NOTABLE } else { NOTABLE_IN_LIBRARY });
}

fn hot_lines(evidence: &mut Evidence, least_share: fn(&Site) -> f64) {
    let (view, analysis) = (evidence.view, evidence.analysis);
    let is_of_line = |node: NodeId| match analysis.activities[node.index()] {
        // Loading files is the same work whichever line asks for them first.
        Activity::Compiling => view.name(view.function_at(node)).ends_with("eval()'d code"),
        // A library sends all statements from one line, which says nothing about them.
        Activity::MayBlock => analysis.blame.own(node).is_some(),
        Activity::CannotBlock | Activity::Collecting => true,
    };
    let sites = evidence.sites(|node| is_of_line(node).then_some(()));
    for site in sites {
        if !evidence.is_notable(site.amount, least_share(&site)) || evidence.is_named(site.frame) {
            continue;
        }
        let callee = evidence.costliest_function(&site, |node| evidence.entry(node));
        let callee = callee.filter(|&(_, time)| time >= site.amount / 2);
        let least = match callee.map(|(function, _)| view.category(function)) {
            Some(_) if !site.is_own => CALL_IN_LIBRARY,
            Some(Category::Vendor) => THROUGH_LIBRARY,
            _ => 0.0,
        };
        if !evidence.is_notable(site.amount, least) {
            continue;
        }
        let calls_it = |node: &NodeId| Some(evidence.view.function_at(*node)) == callee.map(|(function, _)| function);
        let innermost = site.nodes.iter().filter_map(|&node| evidence.entry(node)).find(calls_it).unwrap_or(site.frame);
        let words = describe(evidence, &site, callee);
        evidence.report_site("line", &site, innermost, words);
    }
}

/// Built-in functions for which there is better advice than to call them less.
const ADVICE: [(&str, &str); 6] = [
    (
        "preg_*",
        "Look for a pattern that backtracks, such as `(a+)+` or several `.*`. Anchor it, or use `str_contains` where that will do.",
    ),
    (
        "password_* crypt hash_pbkdf2 openssl_pbkdf2",
        "It is slow by design. Call it only at a login, and not in a loop or on every request.",
    ),
    (
        "json_decode unserialize simplexml_load_* DOMDocument::load* yaml_parse* parse_ini_*",
        "Parse once and keep the result: in a variable, in APCu, or as a PHP file that opcache keeps.",
    ),
    ("file_get_contents file fread fgets", "Read the file once, and keep what you need of it."),
    ("file_put_contents fwrite fopen fclose fflush error_log", "Open the file once, and write in larger pieces."),
    ("*::fetch* mysqli_fetch_*", "Fetch fewer rows or columns, and let the database filter and add up."),
];

/// `callee` is the function in which most of the line's time goes, and that time.
fn describe(evidence: &Evidence, site: &Site, callee: Option<(FunctionId, u64)>) -> Words {
    let view = evidence.view;
    let details = callee.map(|(function, time)| match time >= site.amount - site.amount / 20 {
        true => format!(" That is in {}.", evidence.name(function)),
        false => format!(" Of that, {} is in {}.", text::percent(time, site.amount), evidence.name(function)),
    });
    let advice = |function| ADVICE.iter().find(|(names, _)| NameList::new(names).has(view, function));
    let mut remedy = match callee.map(|(function, _)| (function, view.stacks[function].kind)) {
        _ if !site.is_own => {
            "No line of yours leads here. Look for a setting or a newer version that avoids this work.".to_owned()
        }
        Some((function, Kind::Builtin)) if advice(function).is_some() => {
            advice(function).map_or("", |it| it.1).to_owned()
        }
        Some((function, Kind::Builtin | Kind::User)) => {
            format!(
                "Call {} less often or with less data: move it out of a loop, or keep its result.",
                evidence.name(function)
            )
        }
        _ => "Run this code less often: move work out of its loop, keep results, or look values up by key.".to_owned(),
    };
    let is_line = view.stacks[view.stacks[site.frame].frame].line != 0;
    if !is_line && !view.has_lines() {
        remedy += " A trace has no lines; the default mode names the line.";
    }
    Words {
        title: if is_line { "A hot line" } else { "A hot function" }.into(),
        evidence: "takes".into(),
        details: details.unwrap_or_default(),
        remedy,
    }
}
