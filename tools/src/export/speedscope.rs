//! speedscope's JSON: a profile of the summed stacks for each metric, then each run in time order.

use std::io::{self, Write};

use prof_profile::Metric;
use serde_json::json;

use crate::text::{self, Unit};
use crate::view::{Detail, View, sum};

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
    let walk = tree.walk();
    for (at, &metric) in metrics.iter().enumerate() {
        let own = tree.gather(view.values(metric).unwrap_or_default());
        // Events take two entries a node, where samples would spell out every stack.
        let mut profile = Evented::begin(out, at == 0, text::metric(metric), Unit::of(metric))?;
        let totals = tree.inclusive(&own);
        for visit in walk.iter().filter(|visit| totals[visit.node as usize] != 0) {
            profile.close_to(visit.depth as usize)?;
            profile.open(view.function_of(tree.labels[visit.node as usize]).0)?;
            profile.advance(own[visit.node as usize]);
        }
        profile.end()?;
    }

    let mut stack = Vec::new();
    for run in view.runs.iter().filter(|run| with_timelines && !run.timeline.samples.is_empty()) {
        let name = format!("in time order: {} (pid {})", text::request(&run.summary), run.summary.pid);
        let mut profile = Evented::begin(out, false, &name, Unit::Nanoseconds)?;
        for sample in &run.timeline.samples {
            super::functions_in(view, sample.node(), &mut stack);
            let shared = profile.open.iter().zip(&stack).take_while(|(open, function)| **open == function.0).count();
            profile.close_to(shared)?;
            stack[shared..].iter().try_for_each(|function| profile.open(function.0))?;
            profile.advance(sample.wall_ns);
        }
        profile.end()?;
    }
    writeln!(out, "]}}")
}

/// A profile of the type `evented`, written as it goes.
struct Evented<'a> {
    out: &'a mut dyn Write,
    open: Vec<u32>,
    now: u64,
    separator: &'static str,
}

impl<'a> Evented<'a> {
    fn begin(out: &'a mut dyn Write, is_first: bool, name: &str, unit: Unit) -> io::Result<Self> {
        let separator = if is_first { "" } else { "," };
        let unit = if unit == Unit::Count { "none" } else { unit.name() };
        write!(out, r#"{separator}{{"type":"evented","name":{},"unit":"{unit}","events":["#, json!(name))?;
        Ok(Self { out, open: Vec::new(), now: 0, separator: "" })
    }

    fn event(&mut self, kind: char, frame: u32) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(self.out, r#"{separator}{{"type":"{kind}","frame":{frame},"at":{}}}"#, self.now)
    }

    fn open(&mut self, frame: u32) -> io::Result<()> {
        self.open.push(frame);
        self.event('O', frame)
    }

    fn advance(&mut self, amount: u64) {
        self.now = sum([self.now, amount]);
    }

    fn close_to(&mut self, depth: usize) -> io::Result<()> {
        while self.open.len() > depth
            && let Some(frame) = self.open.pop()
        {
            self.event('C', frame)?;
        }
        Ok(())
    }

    fn end(mut self) -> io::Result<()> {
        self.close_to(0)?;
        write!(self.out, r#"],"startValue":0,"endValue":{}}}"#, self.now)
    }
}
