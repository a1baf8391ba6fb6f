//! Chrome's trace events, for Perfetto and Chrome's developer tools. Each run is a track, in time order.

use std::io::{self, Write};

use serde_json::json;

use super::events::{self, Event};
use crate::text;
use crate::view::{Detail, View, sum};

/// With `summed`, one track shows those times, stack beside stack, in place of the timed samples.
pub fn write(view: &View, summed: Option<&[u64]>, out: &mut dyn Write) -> io::Result<()> {
    let label = |id| format!(r#""name":{},"cat":"{}""#, json!(view.name(id)), view.category(id).name());
    let labels: Vec<String> = view.function_ids().map(label).collect();
    write!(out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
    if let Some(values) = summed {
        let mut track = Track::begin(out, &format!("{} (summed, not in time order)", view.title()), 1, 1, 0)?;
        events::summed(view, &view.call_tree(Detail::Functions), values, |event| track.call(&labels, event))?;
    } else {
        let origin = view.summaries().map(|summary| summary.started_ns).min().unwrap_or(0);
        for (run, tid) in view.runs.iter().zip(1..) {
            let summary = &run.summary;
            let mut track = Track::begin(out, &text::request(summary), summary.pid, tid, summary.started_ns - origin)?;
            events::timed(view, run, |event| track.call(&labels, event))?;
            for point in &run.timeline.memory {
                track.event('C', point.time_ns, &format!(r#""name":"memory","args":{{"bytes":{}}}"#, point.bytes))?;
            }
        }
    }
    writeln!(out, "]}}")
}

struct Track<'a> {
    out: &'a mut dyn Write,
    ids: String,
    offset_ns: u64,
}

impl<'a> Track<'a> {
    /// The first track has `tid` 1.
    fn begin(out: &'a mut dyn Write, name: &str, pid: u32, tid: u32, offset_ns: u64) -> io::Result<Self> {
        let (separator, ids) = (if tid == 1 { "" } else { "," }, format!(r#""pid":{pid},"tid":{tid}"#));
        write!(out, r#"{separator}{{"ph":"M","name":"thread_name",{ids},"ts":0,"args":{}}}"#, json!({"name": name}))?;
        Ok(Self { out, ids, offset_ns })
    }

    /// A pair of events, not a complete one: readers cannot tell how those nest if they start and end together.
    fn call(&mut self, labels: &[String], event: Event) -> io::Result<()> {
        self.event(if event.is_entry { 'B' } else { 'E' }, event.at, &labels[event.function.index()])
    }

    fn event(&mut self, phase: char, at_ns: u64, members: &str) -> io::Result<()> {
        let ns = sum([self.offset_ns, at_ns]);
        write!(self.out, ",\n{{\"ph\":\"{phase}\",{members},{},\"ts\":{}.{:03}}}", self.ids, ns / 1000, ns % 1000)
    }
}
