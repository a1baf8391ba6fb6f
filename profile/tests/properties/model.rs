//! Random work for a recorder, and a naive account of the same work to check the results against.

use std::collections::BTreeMap;
use std::fs;

use prof_profile::{
    Batch, Frame, Function, Kind, Metric, Node, NodeId, Op, OpCounts, Profile, ProfileBuilder, Sample, SourceFile,
    Stacks, Stamp, Summary, Writer, read,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const OPCODES: [&str; 3] = ["ADD", "JMPZ", "RETURN"];

/// A frame, spelled out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    kind: Kind,
    name: Vec<u8>,
    /// The path, and the size if the file has a stamp.
    file: Option<(Vec<u8>, Option<u64>)>,
    declared: u32,
    line: u32,
    op: Option<(u32, String)>,
}

type Stack = Vec<Place>;

#[derive(Clone, Debug)]
pub enum Step {
    Add(Stack, Metric, u64),
    Set(Stack, Metric, u64),
    Sample(Stack, u64),
    /// The running counts of the innermost function's oplines.
    CountOps(Stack, [u64; OPCODES.len()]),
    EndBatch,
}

/// All that a profile says, without its ids.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub values: BTreeMap<(Stack, Metric), u64>,
    pub samples: Vec<(Stack, u64)>,
}

fn stack() -> impl Strategy<Value = Stack> {
    // Few enough that stacks meet again.
    let text = || select(vec![&b""[..], b"a", b"\xff\0;\n"]).prop_map(<[u8]>::to_vec);
    let file = proptest::option::of((text(), proptest::option::of(0..2u64)));
    let kind = select(vec![Kind::User, Kind::Builtin, Kind::Http]);
    let place = (kind, text(), file, 0..2u32, select(vec![0, 7, u32::MAX]));
    let place =
        place.prop_map(|(kind, name, file, declared, line)| Place { kind, name, file, declared, line, op: None });
    let common = (0..2u32).prop_map(|line| Place {
        kind: Kind::Script,
        name: b"main".into(),
        file: None,
        declared: 0,
        line,
        op: None,
    });
    vec(prop_oneof![2 => common, 1 => place], 1..4)
}

pub fn steps(most: usize) -> impl Strategy<Value = Vec<Step>> {
    let metric = || select(Metric::ALL.into_iter().filter(|&metric| metric != Metric::Ops).collect::<Vec<_>>());
    let amount = || prop_oneof![Just(0), 0..1000u64, any::<u64>()];
    let step = prop_oneof![
        3 => (stack(), metric(), amount()).prop_map(|(stack, metric, amount)| Step::Add(stack, metric, amount)),
        2 => (stack(), metric(), amount()).prop_map(|(stack, metric, value)| Step::Set(stack, metric, value)),
        1 => (stack(), 0..1000u64).prop_map(|(stack, wall_ns)| Step::Sample(stack, wall_ns)),
        1 => (stack(), [amount(), amount(), amount()]).prop_map(|(stack, counts)| Step::CountOps(stack, counts)),
        2 => Just(Step::EndBatch),
    ];
    vec(step, 0..most)
}

impl Content {
    pub fn expected(steps: &[Step]) -> Self {
        let mut content = Self::default();
        for step in steps.iter().cloned() {
            match step {
                Step::Add(stack, metric, amount) => content.add(stack, metric, amount),
                Step::Set(stack, metric, value) => drop(content.values.insert((stack, metric), value)),
                Step::Sample(stack, wall_ns) => content.samples.push((stack, wall_ns)),
                Step::CountOps(mut stack, counts) => {
                    for ((index, opcode), count) in (0..).zip(OPCODES).zip(counts) {
                        stack.last_mut().unwrap().op = Some((index, opcode.into()));
                        content.values.insert((stack.clone(), Metric::Ops), count);
                    }
                }
                Step::EndBatch => {}
            }
        }
        content.values.retain(|_, value| *value != 0);
        content
    }

    pub fn of(profile: &Profile) -> Self {
        let mut content = Self::default();
        for metric in profile.metrics() {
            let values = profile.values(metric).unwrap();
            assert_eq!(values.len(), profile.stacks.nodes().len());
            for (node, &value) in (0..).zip(values).filter(|(_, value)| **value != 0) {
                let earlier = content.values.insert((spell(&profile.stacks, NodeId(node)), metric), value);
                assert_eq!(earlier, None, "a stack stands in the profile twice");
            }
        }
        let samples = profile.runs.iter().flat_map(|run| &run.timeline.samples);
        content.samples = samples.map(|sample| (spell(&profile.stacks, sample.node()), sample.wall_ns)).collect();
        content
    }

    pub fn of_file(bytes: &[u8]) -> Self {
        Self::of(&read::from_bytes(bytes).unwrap().into())
    }

    pub fn add(&mut self, stack: Stack, metric: Metric, amount: u64) {
        let value = self.values.entry((stack, metric)).or_default();
        *value = value.saturating_add(amount);
    }
}

/// Every other line stands for a range.
fn range_end(line: u32) -> u32 {
    if line % 2 == 1 { line.saturating_add(2) } else { 0 }
}

fn spell(stacks: &Stacks, node: NodeId) -> Stack {
    let place = |node: NodeId| {
        let Frame { function, line, last_line, op } = stacks[stacks[node].frame];
        assert_eq!(last_line, range_end(line));
        let Function { kind, name, file, line: declared } = stacks[function].clone();
        let file = file.map(|file| (stacks[file].path.clone(), stacks[file].stamp.map(|stamp| stamp.size)));
        Place { kind, name, file, declared, line, op: op.map(|op| (op.index, stacks[op.opcode].clone())) }
    };
    let mut stack: Stack = stacks.ancestry(node).map(place).collect();
    stack.reverse();
    stack
}

fn intern(stacks: &mut Stacks, stack: Stack) -> NodeId {
    let innermost = stack.into_iter().fold(None, |parent, Place { kind, name, file, declared, line, .. }| {
        let stamp = |size| Stamp { size, modified_ns: 1, checksum: None };
        let file = file.map(|(path, size)| stacks.file(SourceFile { path, stamp: size.map(stamp) }));
        let function = stacks.function(Function { kind, name, file, line: declared });
        let frame = stacks.frame(Frame { last_line: range_end(line), ..Frame::at(function, line) });
        Some(stacks.node(Node { parent, frame }))
    });
    innermost.unwrap()
}

/// Does the steps on a recorder. The last batch holds what follows the last [`Step::EndBatch`].
pub fn record(steps: &[Step]) -> Vec<Batch> {
    let mut recorder = ProfileBuilder::default();
    let mut batches = Vec::new();
    let mut first_frames = BTreeMap::new();
    for (time_ns, step) in (0..).zip(steps.iter().cloned()) {
        let stacks = &mut recorder.stacks;
        match step {
            Step::Add(stack, metric, amount) => {
                let node = intern(stacks, stack);
                recorder.add(metric, node, amount);
            }
            Step::Set(stack, metric, value) => {
                let node = intern(stacks, stack);
                recorder.set(metric, node, value);
            }
            Step::Sample(stack, wall_ns) => {
                recorder.timeline.push_sample(Sample { time_ns, node: intern(stacks, stack).0, wall_ns, cpu_ns: 1 });
            }
            Step::CountOps(stack, counts) => {
                let node = intern(stacks, stack);
                let Node { parent, frame } = stacks[node];
                let first_frame = *first_frames.entry(frame).or_insert_with(|| {
                    let first = stacks.frames().len() as u32;
                    for (index, name) in (0..).zip(OPCODES) {
                        let op = Some(Op { index, opcode: stacks.opcode(name.into()) });
                        stacks.push_frame(Frame { op, ..stacks[frame] });
                    }
                    first
                });
                let parent = parent.map_or(0, |parent| parent.0 + 1);
                recorder.op_counts.push(OpCounts::new(parent, first_frame, &counts));
            }
            Step::EndBatch => batches.push(recorder.take_batch()),
        }
    }
    batches.push(recorder.take_batch());
    batches
}

/// A finished file, and its length after each batch.
pub fn write(summary: Summary, batches: &[Batch]) -> (Vec<u8>, Vec<usize>) {
    write_chunks(summary, batches, true)
}

/// The same for a file that is not finished, which keeps a chunk for each batch.
pub fn write_unfinished(batches: &[Batch]) -> (Vec<u8>, Vec<usize>) {
    write_chunks(Summary::default(), batches, false)
}

fn write_chunks(summary: Summary, batches: &[Batch], finishes: bool) -> (Vec<u8>, Vec<usize>) {
    let dir = tempfile::tempdir().unwrap();
    let summary =
        |at: usize| Summary { id: "test".into(), finished: finishes && at + 1 == batches.len(), ..summary.clone() };
    let mut writer = Writer::create(dir.path(), &summary(0), &batches[0]).unwrap();
    let mut lengths = vec![writer.size() as usize];
    for (at, batch) in batches.iter().enumerate().skip(1) {
        writer.append(&summary(at), batch, || Ok(())).unwrap();
        lengths.push(writer.size() as usize);
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1, "a draft was left behind");
    (fs::read(writer.path()).unwrap(), lengths)
}

pub fn file_of(steps: &[Step]) -> Vec<u8> {
    write(Summary::default(), &record(steps)).0
}
