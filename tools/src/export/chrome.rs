//! Chrome's trace events, for Perfetto and Chrome's developer tools. Each run is a track, in time order.

use std::io::{self, Write};

use prof_profile::{FunctionId, Metric, Run};
use serde_json::json;

use crate::text;
use crate::view::{Detail, View, sum};

/// Whether the timed samples add up to the view's wall time, give or take a hundredth. A trace's do not, as they
/// still hold the tracer's cost.
pub fn has_timeline(view: &View) -> bool {
    let timed = sum(view.runs.iter().flat_map(|run| &run.timeline.samples).map(|sample| sample.wall_ns));
    timed > 0 && timed.abs_diff(view.total(Metric::Wall)) <= timed / 100
}

/// With `summed`, one track shows those times, stack beside stack, in place of the timed samples.
pub fn write(view: &View, summed: Option<&[u64]>, out: &mut dyn Write) -> io::Result<()> {
    let heads = (view.function_ids())
        .map(|id| format!(r#"{{"ph":"X","name":{},"cat":"{}""#, json!(view.name(id)), view.category(id).name()))
        .collect();
    let mut events = Events { view, out, heads, separator: "", pid: 1, tid: 1 };
    write!(events.out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
    match summed {
        Some(values) => events.summed(values)?,
        None => {
            let origin = view.summaries().map(|summary| summary.started_ns).min().unwrap_or(0);
            for (run, tid) in view.runs.iter().zip(1..) {
                (events.pid, events.tid) = (run.summary.pid, tid);
                events.timed(run, run.summary.started_ns - origin)?;
            }
        }
    }
    writeln!(events.out, "]}}")
}

struct Events<'a> {
    view: &'a View,
    out: &'a mut dyn Write,
    /// By `FunctionId`, how its events begin.
    heads: Vec<String>,
    separator: &'static str,
    pid: u32,
    tid: u32,
}

impl Events<'_> {
    fn summed(&mut self, values: &[u64]) -> io::Result<()> {
        self.name_track(&format!("{} (summed, not in time order)", self.view.title()))?;
        let tree = self.view.call_tree(Detail::Functions);
        let totals = tree.inclusive(&tree.gather(values));
        // By depth, where the next slice starts.
        let mut starts = vec![0];
        for visit in tree.walk().into_iter().filter(|visit| totals[visit.node as usize] != 0) {
            let (depth, total) = (visit.depth as usize, totals[visit.node as usize]);
            let start = starts[depth];
            starts.truncate(depth);
            starts.extend([sum([start, total]), start]);
            self.slice(self.view.function_of(tree.labels[visit.node as usize]), start, total)?;
        }
        Ok(())
    }

    fn timed(&mut self, run: &Run, offset: u64) -> io::Result<()> {
        self.name_track(&text::request(&run.summary))?;
        // Callers come first, as readers need of slices that start and end together.
        let mut slices: Vec<(FunctionId, u64, u64)> = Vec::new();
        let (mut open, mut stack, mut now) = (Vec::<usize>::new(), Vec::new(), 0);
        for sample in &run.timeline.samples {
            let start = sample.time_ns.saturating_sub(sample.wall_ns).max(now);
            super::functions_in(self.view, sample.node(), &mut stack);
            let continues = |(open, function): &(&usize, &FunctionId)| start == now && slices[**open].0 == **function;
            open.truncate(open.iter().zip(&stack).take_while(continues).count());
            for &function in &stack[open.len()..] {
                open.push(slices.len());
                slices.push((function, start, start));
            }
            now = sum([start, sample.wall_ns]);
            open.iter().for_each(|&slice| slices[slice].2 = now);
        }
        for (function, start, end) in slices {
            self.slice(function, sum([offset, start]), end - start)?;
        }
        for point in &run.timeline.memory {
            self.begin(r#"{"ph":"C","name":"memory""#)?;
            let time = Micros(sum([offset, point.time_ns]));
            write!(self.out, r#","ts":{time},"args":{{"bytes":{}}}}}"#, point.bytes)?;
        }
        Ok(())
    }

    fn name_track(&mut self, name: &str) -> io::Result<()> {
        self.begin(r#"{"ph":"M","name":"thread_name""#)?;
        write!(self.out, r#","ts":0,"args":{}}}"#, json!({"name": name}))
    }

    fn slice(&mut self, function: FunctionId, start_ns: u64, duration_ns: u64) -> io::Result<()> {
        let head = std::mem::take(&mut self.heads[function.index()]);
        self.begin(&head)?;
        self.heads[function.index()] = head;
        write!(self.out, r#","ts":{},"dur":{}}}"#, Micros(start_ns), Micros(duration_ns))
    }

    fn begin(&mut self, head: &str) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        write!(self.out, r#"{separator}{head},"pid":{},"tid":{}"#, self.pid, self.tid)
    }
}

/// Nanoseconds, written as microseconds without rounding.
struct Micros(u64);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
