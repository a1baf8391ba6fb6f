//! pprof's `profile.proto`. A message is the concatenation of its fields, so samples are written one at a time.

use std::io::{self, Write};

use prof_profile::{FrameId, FunctionId, Metric, NodeId};
use prost::Message;
use prost::encoding::{self, WireType};

use crate::text::Unit;
use crate::view::{View, sum};

const SAMPLE_FIELD: u32 = 2;
/// Of `Sample`.
const LOCATIONS_FIELD: u32 = 1;
const VALUES_FIELD: u32 = 2;

/// All of `Profile` but the samples. Every `u64` called by a text's name is an index into `strings`.
#[derive(Message)]
struct Tables {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// Keeps readers from looking for a binary with symbols.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, required, tag = "4")]
    line: Line,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

/// It has no `system_name`, or pprof would take a name with `::` for C++ and cut pieces out of it.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
    #[prost(uint32, tag = "5")]
    start_line: u32,
}

/// The names that Go's own profiles use, where it has them.
pub fn sample_type(metric: Metric) -> &'static str {
    match metric {
        Metric::Alloc => "alloc_space",
        Metric::Allocs => "alloc_objects",
        Metric::Live => "inuse_space",
        _ => metric.name(),
    }
}

/// Writes these nodes' values, uncompressed, with only the table rows that they use. The first metric is the default.
pub fn write(
    view: &View,
    metrics: &[Metric],
    nodes: impl IntoIterator<Item = NodeId>,
    time_ns: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut builder = Builder::new(view, metrics, time_ns);
    let columns: Vec<&[u64]> = metrics.iter().map(|&metric| view.values(metric).unwrap_or_default()).collect();
    let (mut values, mut locations, mut sample, mut field) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for node in nodes {
        values.clear();
        values.extend(columns.iter().map(|column| column.get(node.index()).map_or(0, |&value| signed(value))));
        if values.iter().all(|&value| value == 0) {
            continue;
        }
        locations.clear();
        for node in view.stacks.ancestry(node) {
            encoding::encode_varint(builder.location(view.stacks[node].frame), &mut locations);
        }
        sample.clear();
        delimited(LOCATIONS_FIELD, &locations, &mut sample);
        encoding::uint64::encode_packed(VALUES_FIELD, &values, &mut sample);
        field.clear();
        delimited(SAMPLE_FIELD, &sample, &mut field);
        out.write_all(&field)?;
    }
    out.write_all(&builder.tables.encode_to_vec())
}

/// The format's numbers are signed.
fn signed(value: u64) -> u64 {
    value.min(i64::MAX as u64)
}

fn delimited(field: u32, content: &[u8], out: &mut Vec<u8>) {
    encoding::encode_key(field, WireType::LengthDelimited, out);
    encoding::encode_varint(content.len() as u64, out);
    out.extend_from_slice(content);
}

struct Builder<'a> {
    view: &'a View,
    tables: Tables,
    string_ids: rustc_hash::FxHashMap<String, u64>,
    /// By `FrameId` and by `FunctionId`; 0 until the row is in the tables.
    location_ids: Vec<u64>,
    function_ids: Vec<u64>,
}

impl<'a> Builder<'a> {
    fn new(view: &'a View, metrics: &[Metric], time_ns: u64) -> Self {
        let mut builder = Self {
            view,
            tables: Tables {
                mappings: vec![Mapping { id: 1, has_functions: true }],
                time_nanos: signed(time_ns),
                duration_nanos: signed(sum(view.summaries().map(|summary| summary.duration_ns))),
                // The values are weighted already.
                period: 1,
                ..Tables::default()
            },
            string_ids: Default::default(),
            location_ids: vec![0; view.stacks.frames().len()],
            function_ids: vec![0; view.stacks.functions().len()],
        };
        builder.string("");
        for &metric in metrics {
            let (name, unit) = (builder.string(sample_type(metric)), builder.string(Unit::of(metric).name()));
            builder.tables.sample_types.push(ValueType { name, unit });
        }
        builder.tables.comments = vec![builder.string(&view.title())];
        let first = builder.tables.sample_types.first().copied();
        builder.tables.default_sample_type = first.map_or(0, |first| first.name);
        builder.tables.period_type = match metrics.first() {
            // Grafana knows a memory profile by this period type, which is Go's.
            Some(Metric::Alloc | Metric::Allocs | Metric::Live) => {
                Some(ValueType { name: builder.string("space"), unit: builder.string("bytes") })
            }
            _ => first,
        };
        builder
    }

    fn string(&mut self, text: &str) -> u64 {
        *self.string_ids.entry(text.to_owned()).or_insert_with(|| {
            self.tables.strings.push(text.to_owned());
            self.tables.strings.len() as u64 - 1
        })
    }

    fn location(&mut self, id: FrameId) -> u64 {
        if self.location_ids[id.index()] == 0 {
            let frame = self.view.stacks[id];
            let line = Line { function_id: self.function(frame.function), line: frame.line };
            self.location_ids[id.index()] = self.tables.locations.len() as u64 + 1;
            self.tables.locations.push(Location { id: self.location_ids[id.index()], mapping_id: 1, line });
        }
        self.location_ids[id.index()]
    }

    fn function(&mut self, id: FunctionId) -> u64 {
        if self.function_ids[id.index()] == 0 {
            let view = self.view;
            let (name, filename) = (self.string(view.name(id)), self.string(&view.path(id).unwrap_or_default()));
            self.function_ids[id.index()] = self.tables.functions.len() as u64 + 1;
            let start_line = view.stacks[id].line;
            self.tables.functions.push(Function { id: self.function_ids[id.index()], name, filename, start_line });
        }
        self.function_ids[id.index()]
    }
}
