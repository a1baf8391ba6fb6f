use std::process::ExitCode;

use anyhow::Result;
use prof_profile::Metric;
use serde_json::{Value, json};

use crate::analysis::{Analysis, Finding, Step, code};
use crate::output::{self, BOLD, DIM};
use crate::select::Input;
use crate::text;
use crate::view::{View, sum};

/// Say what made it slow or large, at which line of yours, and what to try
///
/// Prints at most 60 lines of Markdown, fit for a ticket.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof explain                                  The newest run
  prof explain --url /checkout --since 1h       All those requests, merged
  prof explain --url /checkout --slowest 20     Only the slowest of them
  prof explain --json | jq '.findings[0]'")]
pub struct Args {
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

/// The heading takes 6 lines, a finding 7, the further ones 2 and the remarks 3 more than their number: 58 in all.
const MAX_FINDINGS: usize = 6;
const MAX_REMARKS: usize = 5;

pub fn run(args: Args) -> Result<ExitCode> {
    let view = args.input.load()?;
    let analysis = Analysis::new(&view);
    match args.json {
        true => output::print_json(&as_json(&analysis))?,
        false => output::print(&markdown(&analysis))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The first findings, as a command that has recorded a profile ends with them.
pub fn brief(view: &View) -> String {
    const SHOWN: usize = 3;
    let findings = Analysis::new(view).findings();
    let describe = |(Finding { title, evidence, remedy, .. }, number): (&Finding, usize)| {
        format!("{BOLD}{number}. {title}{BOLD:#}\n   {evidence}\n   Try: {remedy}\n")
    };
    let text: String = findings.iter().take(SHOWN).zip(1..).map(describe).collect();
    match findings.len().saturating_sub(SHOWN) {
        _ if findings.is_empty() => text,
        0 => format!("{text}{DIM}`prof explain` adds the stacks.{DIM:#}\n\n"),
        more => format!("{text}{DIM}`prof explain` has {more} more, and the stacks.{DIM:#}\n\n"),
    }
}

fn markdown(analysis: &Analysis) -> String {
    let view = analysis.view;
    let mode = view.mode().map_or("Mixed modes".into(), |mode| format!("In `{}` mode", mode.name()));
    let mut blocks = vec![format!("# {}", code(&view.title())), format!("{mode}: {}.", analysis.totals().join(", "))];
    blocks.extend(split_sentence(analysis));

    let findings = analysis.findings();
    blocks.extend(findings.is_empty().then(|| analysis.why_no_findings()));
    blocks.extend(findings.iter().take(MAX_FINDINGS).zip(1..).map(|(finding, number)| finding_block(finding, number)));
    if let Some(more) = findings.get(MAX_FINDINGS..).filter(|more| !more.is_empty()) {
        blocks.push(format!("`prof explain --json` has {}.", text::plural(more.len(), "smaller finding")));
    }
    let remarks = Vec::from_iter(view.warnings().into_iter().chain(view.notes()));
    if !remarks.is_empty() {
        let shown = if remarks.len() > MAX_REMARKS { MAX_REMARKS - 1 } else { remarks.len() };
        let mut lines = Vec::from_iter(remarks[..shown].iter().map(|remark| format!("- {}", escape(remark))));
        lines.extend((shown < remarks.len()).then(|| format!("- `prof top` shows {} more.", remarks.len() - shown)));
        blocks.extend(["## About this profile".to_owned(), lines.join("\n")]);
    }
    blocks.join("\n\n") + "\n"
}

fn split_sentence(analysis: &Analysis) -> Option<String> {
    let parts = analysis.time_split().parts();
    let whole = sum(parts.map(|(_, time)| time));
    let shown = parts.iter().filter(|(_, time)| *time > whole / 200);
    let shown = Vec::from_iter(shown.map(|(name, time)| format!("{} {name}", text::percent(*time, whole))));
    let subject = match (analysis.view.filtered_by.is_empty(), analysis.basis.processes) {
        (true, None) => "The time".to_owned(),
        (true, Some(_)) => format!("The time of all processes, {},", analysis.basis.mean(Metric::Wall, whole)),
        (false, _) => format!("The time that the filters keep, {},", analysis.basis.mean(Metric::Wall, whole)),
    };
    (whole > 0).then(|| format!("{subject} divides into {}.", shown.join(", ")))
}

fn finding_block(finding: &Finding, number: usize) -> String {
    let Finding { title, evidence, gain, remedy, stack, .. } = finding;
    let frame = |step: &Step| {
        let location = step.location().map(|location| location.rsplit('/').next().unwrap_or_default().to_owned());
        match location {
            Some(location) if step.file.as_ref() == Some(&step.name) => code(&location),
            Some(location) => code(&format!("{} ({location})", step.name)),
            None => code(&text::shorten(&step.name, 60)),
        }
    };
    let frames = Vec::from_iter(stack.iter().map(frame)).join(" ← ");
    let stack = if frames.is_empty() { frames } else { format!("- Stack: {frames}\n") };
    format!("## {number}. {title}\n\n- {evidence}\n{stack}- Gain: {gain}\n- Try: {remedy}")
}

/// Keeps a sentence that comes from a profile from acting as markup.
fn escape(sentence: &str) -> String {
    let mut escaped = String::new();
    let mut rest = sentence.chars().peekable();
    while let Some(c) = rest.next() {
        // Brackets alone, as in `[truncated]`, make no link.
        if matches!(c, '\\' | '`' | '*' | '<' | '&' | '#') || c == ']' && matches!(rest.peek(), Some('(' | '[' | ':')) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn as_json(analysis: &Analysis) -> Value {
    let (view, basis) = (analysis.view, &analysis.basis);
    let step = |step: &Step| json!({"name": step.name, "file": step.file, "line": step.line});
    let finding = |it: &Finding| {
        let place = it.place.as_ref();
        json!({
            "kind": it.kind,
            "title": it.title,
            "text": format!("{} {}", it.evidence, it.remedy),
            "evidence": it.evidence,
            "gain": it.gain,
            "remedy": it.remedy,
            "share": it.share,
            "file": place.and_then(|place| place.file.as_ref()),
            "line": place.and_then(|place| place.line),
            "last_line": place.and_then(|place| place.last_line),
            "function": place.map(|place| &place.name),
            "setting": it.setting,
            "stack": it.stack.iter().rev().map(step).collect::<Value>(),
        })
    };
    let findings = analysis.findings();
    let split = analysis.time_split().parts().map(|(name, time)| (name.to_lowercase().replace(' ', "_"), time.into()));
    json!({
        "title": view.title(),
        "mode": view.mode().map(|mode| mode.name()),
        "profiles": view.runs.len(),
        "requests": basis.count,
        "wall": basis.elapsed_ns,
        "cpu": basis.cpu_ns,
        "time": serde_json::Map::from_iter(split),
        "findings": findings.iter().map(finding).collect::<Value>(),
        "warnings": view.warnings(),
        "notes": view.notes().into_iter().chain(findings.is_empty().then(|| analysis.why_no_findings())).collect::<Value>(),
    })
}
