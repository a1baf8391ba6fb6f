//! Writes a profile with known values into the directory that its argument names, from JSON on stdin. The browser
//! tests in `tools/web/test` use it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use prof_profile::{
    Frame, Function, Kind, Label, MemoryPoint, Metric, Mode, Node, ProfileBuilder, Sample, SourceFile, Stamp, Summary,
    Writer,
};
use serde::Deserialize;

const PERIOD_NS: u64 = 100_000;
const LONGEST_SAMPLE_NS: u64 = 10_000_000;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Description {
    id: String,
    mode: String,
    url: String,
    label: String,
    release: String,
    status: Option<i32>,
    warning: String,
    started: u64,
    /// In the order of the timeline.
    stacks: Vec<Stack>,
}

#[derive(Deserialize)]
struct Stack {
    frames: Vec<Call>,
    #[serde(flatten)]
    values: BTreeMap<String, u64>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Call {
    name: String,
    kind: i32,
    path: Option<String>,
    declared: u32,
    line: u32,
    last_line: u32,
}

fn main() -> anyhow::Result<()> {
    let dir: PathBuf = std::env::args_os().nth(1).expect("a directory").into();
    let description: Description = serde_json::from_reader(std::io::stdin().lock())?;
    let mut recorder = ProfileBuilder::new(&[Metric::Wall, Metric::Cpu]);
    let mut summary = Summary {
        period_ns: PERIOD_NS,
        id: description.id,
        mode: Mode::from_setting(&description.mode).unwrap_or(Mode::Sample).into(),
        finished: true,
        started_ns: description.started * 1_000_000,
        php_version: "8.2.0".into(),
        sapi: "fpm-fcgi".into(),
        method: "GET".into(),
        url: description.url.into(),
        status: description.status.or(Some(200)),
        peak_memory: 8 << 20,
        memory_limit: 128 << 20,
        ..Summary::default()
    };
    for (key, value) in [("route", description.label), ("release", description.release)] {
        summary.labels.extend((!value.is_empty()).then(|| Label { key: key.into(), value: value.into() }));
    }
    if !description.warning.is_empty() {
        summary.warn(&description.warning);
    }
    for Stack { frames, values } in description.stacks {
        let mut innermost = None;
        for Call { name, kind, path, declared, line, last_line } in frames {
            let file = path.map(|path| {
                let stamp = std::fs::metadata(&path).ok().and_then(|metadata| Stamp::of(&metadata));
                recorder.stacks.file(SourceFile { path: path.into(), stamp })
            });
            let function = Function { kind: Kind::try_from(kind)?, name: name.into(), file, line: declared };
            let function = recorder.stacks.function(function);
            let frame = recorder.stacks.frame(Frame { last_line, ..Frame::at(function, line) });
            innermost = Some(recorder.stacks.node(Node { parent: innermost, frame }));
        }
        let node = innermost.expect("a stack with a frame");
        let value = |metric: Metric| values.get(metric.name()).copied().unwrap_or(0);
        Metric::ALL.into_iter().for_each(|metric| recorder.add(metric, node, value(metric)));
        let (wall_ns, cpu_ns) = (value(Metric::Wall), value(Metric::Cpu));
        summary.duration_ns += wall_ns;
        summary.cpu_ns += cpu_ns;
        let time_ns = summary.duration_ns;
        let count = wall_ns.div_ceil(LONGEST_SAMPLE_NS);
        for later in (0..count).rev() {
            let (wall_ns, cpu_ns) = (wall_ns / count, cpu_ns / count);
            recorder.timeline.push_sample(Sample { time_ns: time_ns - later * wall_ns, node: node.0, wall_ns, cpu_ns });
        }
        recorder.timeline.memory.push(MemoryPoint { time_ns, bytes: (1 << 20) + time_ns / 200 });
    }
    summary.ticks = summary.duration_ns / PERIOD_NS;
    Writer::create(&dir, &summary, &recorder.take_batch())?;
    Ok(())
}
