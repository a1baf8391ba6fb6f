//! What the analysis has decided, as the part of the page's head that `tools/web/src/data.js` describes.

use prof_profile::FunctionId;
use serde::Serialize;

use crate::analysis::{Analysis, Finding, Place, Repeat, Step};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis<'a> {
    owners: Vec<OwnerRow<'a>>,
    split: Vec<SplitRow>,
    basis: BasisRow,
    findings: Vec<FindingRow>,
    no_findings: Option<String>,
    repeats: Vec<RepeatRow>,
}

#[derive(Serialize)]
struct OwnerRow<'a> {
    name: &'a str,
    kind: &'static str,
}

#[derive(Serialize)]
struct SplitRow {
    name: &'static str,
    time: u64,
}

#[derive(Serialize)]
struct BasisRow {
    count: u64,
    noun: &'static str,
    elapsed: u64,
    processes: Option<usize>,
    filtered: bool,
}

#[derive(Serialize)]
struct FindingRow {
    kind: &'static str,
    title: String,
    text: String,
    gain: String,
    remedy: String,
    share: f64,
    file: Option<String>,
    line: Option<u32>,
    r#fn: Option<u32>,
    stack: Vec<FrameRow>,
}

#[derive(Serialize)]
struct FrameRow {
    r#fn: u32,
    line: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RepeatRow {
    callee: u32,
    /// The blamed function and its line.
    caller: u32,
    line: u32,
    calls: u64,
    time: u64,
    time_per_request: u64,
}

impl<'a> Diagnosis<'a> {
    /// `numbers` has the page's number for each function, or `u32::MAX` for one that no stack uses.
    pub fn new(analysis: &'a Analysis, numbers: &[u32]) -> Self {
        let (view, basis) = (analysis.view, &analysis.basis);
        let number = |function: FunctionId| numbers[function.index()];
        let frame_row = |step: &Step| {
            let function = step.function.map(number).filter(|&number| number != u32::MAX)?;
            Some(FrameRow { r#fn: function, line: step.line.unwrap_or(0) })
        };
        let finding_row = |Finding { kind, title, evidence, gain, remedy, share, place, stack, .. }| FindingRow {
            r#fn: place.as_ref().and_then(frame_row).map(|frame| frame.r#fn),
            line: place.as_ref().and_then(|place| place.line),
            file: place.and_then(|place| place.file),
            stack: stack.iter().filter_map(frame_row).collect(),
            kind,
            title,
            text: evidence,
            gain,
            remedy,
            share,
        };
        let repeat_row = |repeat: &Repeat| {
            let cause = Place::of(view, analysis.blame.of(repeat.node));
            RepeatRow {
                callee: number(view.function_at(repeat.node)),
                caller: number(cause.function),
                line: cause.line,
                calls: repeat.calls_per_request,
                time: repeat.wall_ns,
                time_per_request: repeat.wall_per_request_ns(),
            }
        };
        let findings = Vec::from_iter(analysis.findings().into_iter().map(finding_row));
        Self {
            owners: analysis.owners.all.iter().map(|owner| OwnerRow { name: &owner.name, kind: owner.kind }).collect(),
            split: analysis.time_split().parts().map(|(name, time)| SplitRow { name, time }).into(),
            basis: BasisRow {
                count: basis.count,
                noun: basis.noun,
                elapsed: basis.elapsed_ns,
                processes: basis.processes,
                filtered: !view.filtered_by.is_empty(),
            },
            no_findings: findings.is_empty().then(|| analysis.why_no_findings()),
            findings,
            repeats: analysis.repeats().iter().map(repeat_row).collect(),
        }
    }
}
