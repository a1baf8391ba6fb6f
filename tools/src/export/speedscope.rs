//! speedscope's JSON: a profile of the summed stacks for each metric, then each run in time order.

use std::io::{self, Write};

use prof_profile::Metric;
use serde_json::json;

use super::events::{self, Event};
use crate::text::{self, Unit};
use crate::view::{Detail, View};

pub fn write(view: &View, metrics: &[Metric], with_timelines: bool, out: &mut dyn Write) -> io::Result<()> {
    let frames: Vec<_> = (view.function_ids())
        .map(|id| match view.path(id) {
            Some(file) => json!({"name": view.name(id), "file": file, "line": view.stacks[id].line.max(1)}),
            None => json!({"name": view.name(id)}),
        })
        .collect();
    write!(
        out,
        r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"prof {}","name":{},"#,
        env!("CARGO_PKG_VERSION"),
        json!(view.title())
    )?;
    write!(out, r#""activeProfileIndex":0,"shared":{},"profiles":["#, json!({"frames": frames}))?;

    let tree = view.call_tree(Detail::Functions);
    for (at, &metric) in metrics.iter().enumerate() {
        let values = view.values(metric).unwrap_or_default();
        write!(out, "{}", if at == 0 { "" } else { "," })?;
        profile(text::metric(metric), Unit::of(metric), out, |take| events::summed(view, &tree, values, take))?;
    }
    for run in view.runs.iter().filter(|run| with_timelines && !run.timeline.samples.is_empty()) {
        let name = format!("in time order: {} (pid {})", text::request(&run.summary), run.summary.pid);
        write!(out, ",")?;
        profile(&name, Unit::Nanoseconds, out, |take| events::timed(view, run, take))?;
    }
    writeln!(out, "]}}")
}

fn profile(
    name: &str,
    unit: Unit,
    out: &mut dyn Write,
    events: impl FnOnce(&mut dyn FnMut(Event) -> io::Result<()>) -> io::Result<u64>,
) -> io::Result<()> {
    let unit = if unit == Unit::Count { "none" } else { unit.name() };
    write!(out, r#"{{"type":"evented","name":{},"unit":"{unit}","events":["#, json!(name))?;
    let mut separator = "";
    let end = events(&mut |Event { is_entry, function, at }| {
        let (separator, kind) = (std::mem::replace(&mut separator, ","), if is_entry { 'O' } else { 'C' });
        write!(out, r#"{separator}{{"type":"{kind}","frame":{},"at":{at}}}"#, function.0)
    })?;
    write!(out, r#"],"startValue":0,"endValue":{end}}}"#)
}
