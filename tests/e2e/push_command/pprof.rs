//! The fields of pprof's `profile.proto` that Pyroscope files a profile by.

use std::collections::HashMap;

#[derive(prost::Message)]
pub struct Pprof {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    /// Decoding fails on one that is not UTF-8, as the server does.
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    pub time_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
}

#[derive(prost::Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(prost::Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(prost::Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(prost::Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(prost::Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

/// A profile type, and its value on each stack.
type Column = (String, Vec<(String, i64)>);

impl Pprof {
    /// `None` if it is empty or malformed.
    pub fn columns(&self) -> Option<Vec<Column>> {
        let text = |index: u64| self.strings.get(index as usize).map(String::as_str);
        let pair = |kind: &ValueType| Some(format!("{}:{}", text(kind.name)?, text(kind.unit)?));
        let functions: HashMap<_, _> = self.functions.iter().map(|function| (function.id, function.name)).collect();
        let lines: HashMap<_, _> = self.locations.iter().map(|location| (location.id, &location.line)).collect();
        let name_at = |location| text(*functions.get(&lines.get(location)?.as_ref()?.function)?);
        let mut stacks = Vec::new();
        for sample in &self.samples {
            (sample.values.len() == self.sample_types.len()).then_some(())?;
            stacks.push(sample.locations.iter().rev().map(name_at).collect::<Option<Vec<_>>>()?.join(";"));
        }
        let has_id_zero = functions.contains_key(&0) || lines.contains_key(&0);
        (text(0)?.is_empty() && !stacks.is_empty() && !has_id_zero).then_some(())?;

        // One name serves the whole request, so a CPU time that comes with a wall time is not found as CPU time.
        let types: Vec<String> = self.sample_types.iter().map(pair).collect::<Option<_>>()?;
        let names = [("wall:", "wall"), ("cpu", "process_cpu"), ("alloc_", "memory"), ("inuse_", "memory")];
        let (_, name) = names.iter().find(|(part, _)| types.iter().any(|kind| kind.contains(part)))?;
        let period = pair(self.period_type.as_ref()?)?;
        let column = |at: usize| stacks.iter().cloned().zip(self.samples.iter().map(|one| one.values[at])).collect();
        Some(types.iter().enumerate().map(|(at, kind)| (format!("{name}:{kind}:{period}"), column(at))).collect())
    }
}
