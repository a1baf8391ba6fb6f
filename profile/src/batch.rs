//! The part of a profile that is new since the last batch: the unit that is sent to the collector and stored.
//!
//! Table rows continue the numbering of earlier batches. Values are running totals, and the latest one wins. An
//! optional id is stored plus one, with 0 for none.

use prost::encoding::{decode_varint, encode_varint};
use rustc_hash::FxHashMap;

use crate::{Kind, Metric, SourceFile, Timeline};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct FunctionRow {
    /// One that this reader does not know is read as a plain function.
    #[prost(enumeration = "Kind", tag = "1")]
    pub kind: i32,
    #[prost(bytes, tag = "2")]
    pub name: Vec<u8>,
    #[prost(uint32, tag = "3")]
    pub file: u32,
    #[prost(uint32, tag = "4")]
    pub line: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Column {
    #[prost(enumeration = "Metric", tag = "1")]
    pub metric: i32,
    /// If there are none, the values are those of the first nodes, in order.
    #[prost(uint32, repeated, tag = "2")]
    pub nodes: Vec<u32>,
    #[prost(uint64, repeated, tag = "3")]
    pub values: Vec<u64>,
}

impl Column {
    /// With at least the values of these nodes. Where they are many, naming them would take more than all values do.
    pub fn of(metric: Metric, nodes: Vec<u32>, all: &[u64]) -> Self {
        let is_dense = 3 * nodes.len() > all.len();
        let values = if is_dense { all.to_vec() } else { nodes.iter().map(|&node| all[node as usize]).collect() };
        Self { metric: metric as i32, nodes: if is_dense { Vec::new() } else { nodes }, values }
    }
}

/// How often each opline of one function has run below one stack. It stands for a node per opline that ran.
#[derive(Clone, PartialEq, prost::Message)]
pub struct OpCounts {
    /// The caller's node plus one, or 0.
    #[prost(uint32, tag = "1")]
    pub parent: u32,
    /// The frame of the first opline counted; those of the others follow it.
    #[prost(uint32, tag = "2")]
    pub first_frame: u32,
    /// Packed varints, as in the file: most are one byte, and a profile may have millions.
    #[prost(bytes, tag = "3")]
    counts: Vec<u8>,
}

impl OpCounts {
    pub fn new(parent: u32, first_frame: u32, counts: &[u64]) -> Self {
        let mut packed = Vec::with_capacity(counts.len());
        if counts.iter().fold(0, |all, count| all | count) < 0x80 {
            packed.extend(counts.iter().map(|&count| count as u8));
        } else {
            counts.iter().for_each(|&count| encode_varint(count, &mut packed));
        }
        Self { parent, first_frame, counts: packed }
    }

    /// `None` for one that is malformed.
    pub(crate) fn counts(&self) -> impl Iterator<Item = Option<u64>> {
        let mut rest = &self.counts[..];
        std::iter::from_fn(move || (!rest.is_empty()).then(|| decode_varint(&mut rest).ok()))
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Batch {
    #[prost(message, repeated, tag = "1")]
    pub files: Vec<SourceFile>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) functions: Vec<FunctionRow>,
    #[prost(string, repeated, tag = "3")]
    pub(crate) opcodes: Vec<String>,
    /// Four numbers a frame: function, line, optional opline index, opcode.
    #[prost(uint32, repeated, tag = "4")]
    pub(crate) frames: Vec<u32>,
    /// Two numbers a node: how many ids back its parent is (0 for none), and its frame.
    #[prost(uint32, repeated, tag = "5")]
    pub(crate) nodes: Vec<u32>,
    #[prost(message, repeated, tag = "6")]
    pub(crate) columns: Vec<Column>,
    #[prost(message, repeated, tag = "7")]
    pub(crate) op_counts: Vec<OpCounts>,
    #[prost(message, required, tag = "8")]
    pub(crate) timeline: Timeline,
    /// Two numbers for each frame that stands for a range of lines, in the order of the ids: its id and its last line.
    #[prost(uint32, repeated, tag = "9")]
    pub(crate) line_ranges: Vec<u32>,
    /// A roll-up has this in place of all the rest.
    #[prost(bytes, tag = "20")]
    pub(crate) packed: Vec<u8>,
}

impl Batch {
    /// Roughly the memory that this batch holds.
    pub fn bytes(&self) -> usize {
        let values: usize = self.columns.iter().map(|column| column.values.len() * 12).sum();
        let counts: usize = self.op_counts.iter().map(|ops| ops.counts.len() + 48).sum();
        let live: usize = self.timeline.live.iter().map(|snapshot| snapshot.nodes.len() * 12).sum();
        let series =
            (self.timeline.samples.len() + self.timeline.parks.len()) * 32 + self.timeline.memory.len() * 16 + live;
        let rows = (self.files.len() + self.functions.len()) * 128 + (self.frames.len() + self.nodes.len()) * 4;
        values + counts + series + rows
    }
}

/// The sum of a file's batches so far. Every id in it has been checked.
#[derive(Clone, Default)]
pub(crate) struct Sum {
    tables: Batch,
    columns: [Option<Vec<u64>>; Metric::ALL.len()],
    op_counts: FxHashMap<(u32, u32), usize>,
}

impl Sum {
    /// Adds the next batch, or says what is wrong with it and stays as it was.
    pub fn add(&mut self, batch: Batch) -> Result<(), &'static str> {
        self.check(&batch)?;
        let sum = &mut self.tables;
        extend(&mut sum.files, batch.files);
        extend(&mut sum.functions, batch.functions);
        extend(&mut sum.opcodes, batch.opcodes);
        extend(&mut sum.frames, batch.frames);
        extend(&mut sum.line_ranges, batch.line_ranges);
        extend(&mut sum.nodes, batch.nodes);
        sum.timeline.append(batch.timeline);
        for column in batch.columns {
            let values = self.columns[column.metric() as usize].get_or_insert_default();
            values.resize(sum.nodes.len() / 2, 0);
            let in_order = 0..if column.nodes.is_empty() { u32::MAX } else { 0 };
            for (node, value) in column.nodes.into_iter().chain(in_order).zip(column.values) {
                values[node as usize] = value;
            }
        }
        for ops in batch.op_counts {
            let at = *self.op_counts.entry((ops.parent, ops.first_frame)).or_insert(sum.op_counts.len());
            match sum.op_counts.get_mut(at) {
                Some(earlier) => *earlier = ops,
                None => sum.op_counts.push(ops),
            }
        }
        Ok(())
    }

    fn check(&self, batch: &Batch) -> Result<(), &'static str> {
        let ensure = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
        let sum = &self.tables;
        let files = sum.files.len() + batch.files.len();
        let functions = sum.functions.len() + batch.functions.len();
        let opcodes = sum.opcodes.len() + batch.opcodes.len();
        let frames = (sum.frames.len() + batch.frames.len()) / 4;
        let nodes = (sum.nodes.len() + batch.nodes.len()) / 2;
        let known = |ids: &[u32]| ids.iter().all(|&node| (node as usize) < nodes);

        ensure(batch.frames.len().is_multiple_of(4) && batch.nodes.len().is_multiple_of(2), "a row is incomplete")?;
        for row in &batch.functions {
            ensure(row.file as usize <= files, "a function has an unknown file")?;
        }
        for row in batch.frames.chunks_exact(4) {
            let valid = (row[0] as usize) < functions && (row[2] == 0 || (row[3] as usize) < opcodes);
            ensure(valid, "a frame has an unknown function or opcode")?;
        }
        let (ranges, rest) = batch.line_ranges.as_chunks::<2>();
        ensure(rest.is_empty() && ranges.iter().all(|row| (row[0] as usize) < frames), "a range has an unknown frame")?;
        for (row, id) in batch.nodes.chunks_exact(2).zip(sum.nodes.len() / 2..) {
            ensure(row[0] as usize <= id && (row[1] as usize) < frames, "a stack has an unknown parent or frame")?;
        }
        for column in &batch.columns {
            let is_in_order = column.nodes.is_empty() && column.values.len() <= nodes;
            let valid = Metric::is_valid(column.metric) && (is_in_order || column.nodes.len() == column.values.len());
            ensure(valid && known(&column.nodes), "a value has an unknown metric or stack")?;
        }
        for ops in &batch.op_counts {
            let len = ops.counts().try_fold(0, |len, count| count.map(|_| len + 1));
            let len = len.ok_or("an opline count is malformed")?;
            let valid = ops.parent as usize <= nodes && ops.first_frame as usize + len <= frames;
            ensure(valid, "an opline count has an unknown stack or frame")?;
        }
        for snapshot in &batch.timeline.live {
            let valid = snapshot.nodes.len() == snapshot.bytes.len() && known(&snapshot.nodes);
            ensure(valid, "a snapshot has an unknown stack")?;
        }
        ensure(batch.timeline.parks.iter().all(|park| (park.node as usize) < nodes), "a fiber has an unknown stack")?;
        let mut samples = batch.timeline.samples.iter();
        ensure(samples.all(|sample| (sample.node as usize) < nodes), "a sample has an unknown stack")
    }

    /// The tables, and for each metric that was recorded its value per node, which may stop short of the last node.
    pub fn into_parts(self) -> (Batch, [Option<Vec<u64>>; Metric::ALL.len()]) {
        (self.tables, self.columns)
    }

    /// One batch that says the same as all that were added.
    pub fn into_batch(self) -> Batch {
        let (mut batch, columns) = self.into_parts();
        for (metric, values) in Metric::ALL.into_iter().zip(columns) {
            let Some(values) = values else { continue };
            let nodes = (0..).zip(&values).filter(|&(_, &value)| value != 0).map(|(node, _)| node);
            batch.columns.push(Column::of(metric, nodes.collect(), &values));
        }
        batch
    }
}

/// Appends without copying in the usual case of a file with one batch.
fn extend<T>(rows: &mut Vec<T>, more: Vec<T>) {
    if rows.is_empty() {
        *rows = more;
    } else {
        rows.extend(more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_this_reader_does_not_know_is_a_plain_function() {
        let row = FunctionRow { kind: 9999, name: b"[new] thing".into(), file: 0, line: 0 };
        assert_eq!(row.kind(), Kind::User);
        assert_eq!(Sum::default().add(Batch { functions: vec![row], ..Batch::default() }), Ok(()));
    }

    #[test]
    fn a_malformed_opline_count_is_refused() {
        for counts in [vec![0x80], vec![0xff; 11]] {
            let batch = Batch { op_counts: vec![OpCounts { counts, ..OpCounts::default() }], ..Batch::default() };
            assert_eq!(Sum::default().add(batch), Err("an opline count is malformed"));
        }
    }
}
