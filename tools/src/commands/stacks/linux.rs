//! One look at every worker, grouped by stack.

use std::cmp::Reverse;
use std::time::SystemTime;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use crate::output::{BOLD, DIM};
use crate::outside::{Family, Recording, Worker};
use crate::text;

/// A screenful has this many groups. Each has this many requests, and frames at its inner and its outer end.
const GROUPS: usize = 6;
const REQUESTS: usize = 3;
const FRAMES: (usize, usize) = (10, 2);

#[derive(Serialize)]
pub struct Pool {
    workers: usize,
    idle: usize,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    /// Longest first.
    requests: Vec<Request>,
    /// Innermost first.
    stack: Vec<Frame>,
}

#[derive(Serialize)]
struct Request {
    pid: i32,
    request: String,
    endpoint: String,
    /// In nanoseconds, if PHP has noted when the request began.
    elapsed: Option<u64>,
}

#[derive(Serialize, PartialEq, Eq, Hash)]
struct Frame {
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

impl Pool {
    pub fn read(pids: &[i32]) -> Result<Self> {
        let (family, workers) = Family::of_php(pids)?;
        let (mut groups, mut idle) = (IndexMap::<Vec<Frame>, Vec<Request>>::new(), 0);
        for worker in &workers {
            match look_at(worker) {
                Some((stack, request)) => groups.entry(stack).or_default().push(request),
                None => idle += usize::from(worker.process.is_alive() && !worker.is_master()),
            }
        }
        family.troubles.iter().for_each(|trouble| warning!("{trouble}"));
        let mut groups = Vec::from_iter(groups.into_iter().map(|(stack, requests)| Group { requests, stack }));
        groups.iter_mut().for_each(|group| group.requests.sort_by_key(|request| Reverse(request.elapsed)));
        groups.sort_by_key(|group| Reverse((group.requests.len(), group.requests[0].elapsed)));
        Ok(Self { workers: idle + groups.iter().map(|group| group.requests.len()).sum::<usize>(), idle, groups })
    }

    pub fn text(&self, shows_all: bool) -> String {
        let (shown, others) = self.groups.split_at(self.groups.len().min(if shows_all { usize::MAX } else { GROUPS }));
        let mut text = format!(
            "{}: {} busy, {} idle\n",
            text::plural(self.workers, "worker"),
            self.workers - self.idle,
            self.idle
        );
        // The more groups there are, the less of each fits.
        let inner = if shows_all { usize::MAX / 2 } else { (3 * FRAMES.0 / shown.len().max(1)).clamp(4, 2 * FRAMES.0) };
        text.extend(shown.iter().map(|group| group.text(if shows_all { usize::MAX } else { REQUESTS }, inner)));
        if !others.is_empty() {
            let workers = text::plural(others.iter().map(|group| group.requests.len()).sum(), "more worker");
            text += &format!("\n{workers} with other stacks; --all shows them\n");
        }
        text
    }
}

fn look_at(worker: &Worker) -> Option<(Vec<Frame>, Request)> {
    let status = worker.status().ok()??;
    let mut recording = Recording::of(worker, &status)?;
    let node = recording.read_stack(worker, &status);
    let (stacks, summary) = (&recording.recorder.profile.stacks, &recording.recorder.summary);
    let frames = std::iter::successors(Some(node), |&node| stacks[node].parent).map(|node| {
        let frame = stacks[stacks[node].frame];
        let file = stacks[frame.function].file.map(|file| text::safe(&stacks[file].path));
        Frame { function: text::safe(&stacks[frame.function].name), line: file.as_ref().map(|_| frame.line), file }
    });
    let elapsed = status.began_ns.map(|ns| SystemTime::now().duration_since(text::time(ns)).unwrap_or_default());
    let request = Request {
        pid: worker.process.pid,
        request: text::request(summary),
        endpoint: text::safe(&*summary.endpoint()),
        elapsed: elapsed.map(|elapsed| elapsed.as_nanos() as u64),
    };
    Some((frames.collect(), request))
}

impl Group {
    fn text(&self, requests: usize, inner_frames: usize) -> String {
        let (workers, innermost) = (text::plural(self.requests.len(), "worker"), &self.stack[0].function);
        let mut text = format!("\n{BOLD}{workers} in {}{BOLD:#}\n", text::shorten(innermost, 100));
        for Request { pid, request, elapsed, .. } in self.requests.iter().take(requests) {
            let since = elapsed.map(|ns| format!(" for {}", text::duration(ns))).unwrap_or_default();
            text += &format!("  {pid}: {request}{since}\n");
        }
        if self.requests.len() > requests {
            text += &format!("  and {} more\n", self.requests.len() - requests);
        }
        let left_out = Some(inner_frames..self.stack.len().saturating_sub(FRAMES.1)).filter(|it| it.len() > 1);
        let left_out = left_out.unwrap_or_default();
        for (depth, Frame { function, file, line }) in self.stack.iter().enumerate() {
            let place = file.as_ref().zip(*line).map(|(file, line)| format!("{}:{line}", text::nearby(file)));
            text += &match place {
                _ if left_out.contains(&depth) && depth > left_out.start => continue,
                _ if left_out.contains(&depth) => format!("    {DIM}... {} frames{DIM:#}\n", left_out.len()),
                Some(place) if file.as_ref() == Some(function) => format!("    {place}\n"),
                Some(place) => format!("    {function}  {DIM}{place}{DIM:#}\n"),
                None => format!("    {function}\n"),
            };
        }
        text
    }
}
