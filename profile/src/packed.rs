//! A roll-up's groups, stacks and lots as they are stored: in columns, and deflated. A busy machine writes thousands of these
//! a day, and each repeats the names of the same functions.

use miniz_oxide::{deflate, inflate};
use prost::Message;

use crate::lot::{Amount, Lot};
use crate::{Batch, Metric, NodeId, Summary};

/// Higher levels save little more.
const LEVEL: u8 = 6;
/// A writer starts a new roll-up long before this.
const MAX_INFLATED: usize = 256 << 20;
const FAULT: &str = "a roll-up cannot be decoded";
const NUMBERS_PER_LOT: usize = 5;

/// The last digits of a measured time are noise that does not compress, and would be a third of a file. So these
/// keep only their leading bits.
const ROUNDED: [Metric; 2] = [Metric::Cpu, Metric::Waited];
const SIGNIFICANT_BITS: u32 = 5;

#[derive(prost::Message)]
struct Packed {
    /// The tables, without values. Frames and nodes are transposed, so that like numbers stand together, and their
    /// [`references`] have been through [`swap_firsts`].
    #[prost(message, required, tag = "1")]
    tables: Batch,
    /// Five numbers a lot: its group, its requests, how many stacks it lists, and its summed duration and CPU time.
    #[prost(uint64, repeated, tag = "2")]
    lots: Vec<u64>,
    /// The stacks of each lot in turn, in rising order. Each is stored as its distance from the one before it.
    #[prost(uint32, repeated, tag = "3")]
    nodes: Vec<u32>,
    #[prost(message, repeated, tag = "4")]
    columns: Vec<Column>,
}

#[derive(prost::Message)]
struct Column {
    #[prost(enumeration = "Metric", tag = "1")]
    metric: i32,
    /// One for each entry of `nodes`. For a metric that is rounded, they are in the form that [`round`] gives.
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

/// A roll-up's summary as it is stored, with its groups deflated.
pub(crate) fn pack_groups(summary: &Summary) -> Summary {
    let mut stored = summary.clone();
    let groups = Summary { groups: std::mem::take(&mut stored.groups), ..Summary::default() };
    Summary { packed_groups: deflate::compress_to_vec(&groups.encode_to_vec(), LEVEL), ..stored }
}

/// Undoes [`pack_groups`]. Any other summary stays as it is.
pub(crate) fn unpack_groups(mut summary: Summary) -> Result<Summary, &'static str> {
    /// A group takes far more memory than its bytes, and a writer has a few thousand.
    const LIMIT: usize = 16 << 20;
    let packed = std::mem::take(&mut summary.packed_groups);
    if !packed.is_empty() {
        let bytes = inflate::decompress_to_vec_with_limit(&packed, LIMIT).map_err(|_| FAULT)?;
        summary.groups = Summary::decode(&bytes[..]).map_err(|_| FAULT)?.groups;
    }
    Ok(summary)
}

/// Reads a table whose rows have this width column by column.
fn transposed(numbers: &[u32], width: usize) -> Vec<u32> {
    (0..width).flat_map(|column| numbers.iter().skip(column).step_by(width)).copied().collect()
}

/// The columns of a frame's function and of a node's frame. Those rows are numbered as they are first met.
fn references(tables: &mut Batch) -> [&mut [u32]; 2] {
    let (frames, nodes) = (tables.frames.len() / 4, tables.nodes.len() / 2);
    [&mut tables.frames[..frames], &mut tables.nodes[nodes..]]
}

/// Exchanges 0 and the number after the highest so far, so that the first mention of each row reads alike.
fn swap_firsts(numbers: &mut [u32], are_stored: bool) {
    let mut next = 0u32;
    for number in numbers {
        let swapped = if [0, next].contains(number) { next - *number } else { *number };
        next = next.max(if are_stored { swapped } else { *number }.saturating_add(1));
        *number = swapped;
    }
}

/// The batch that a roll-up's file holds.
pub(crate) fn pack(mut tables: Batch, lots: impl Iterator<Item = Lot>) -> Batch {
    (tables.frames, tables.nodes) = (transposed(&tables.frames, 4), transposed(&tables.nodes, 2));
    references(&mut tables).into_iter().for_each(|column| swap_firsts(column, false));
    let mut packed = Packed { tables, ..Packed::default() };
    let (mut columns, mut nodes) = (Metric::ALL.map(|_| Vec::<u64>::new()), Vec::new());
    for mut lot in lots {
        lot.amounts.sort_unstable_by_key(|amount| amount.node);
        let (first_row, mut previous) = (packed.nodes.len(), 0);
        for amounts in lot.amounts.chunk_by(|a, b| a.node == b.node) {
            let (row, node) = (packed.nodes.len(), amounts[0].node.0);
            nodes.push(node as usize);
            packed.nodes.push(node - std::mem::replace(&mut previous, node));
            for amount in amounts {
                let column = &mut columns[amount.metric as usize];
                column.resize(row + 1, 0);
                column[row] = column[row].saturating_add(amount.value);
            }
        }
        let rows = (packed.nodes.len() - first_row) as u64;
        packed.lots.extend([lot.run as u64, lot.requests, rows, lot.duration_ns, lot.cpu_ns]);
    }
    for (metric, mut values) in Metric::ALL.into_iter().zip(columns).filter(|(_, values)| !values.is_empty()) {
        values.resize(packed.nodes.len(), 0);
        if ROUNDED.contains(&metric) {
            // What rounding takes from a stack in one lot goes to the same stack in the next, so that sums stay true.
            let mut errors = vec![0i64; packed.tables.nodes.len() / 2];
            for (value, &node) in values.iter_mut().zip(&nodes).filter(|(value, _)| **value != 0) {
                let limit = (*value >> SIGNIFICANT_BITS) as i64;
                let (exact, carried) = (*value, errors[node].clamp(-limit, limit));
                *value = round(exact.saturating_add_signed(carried));
                errors[node] = errors[node].saturating_add(exact.wrapping_sub(expand(*value)) as i64);
            }
        }
        packed.columns.push(Column { metric: metric as i32, values });
    }
    Batch { packed: deflate::compress_to_vec(&packed.encode_to_vec(), LEVEL), ..Batch::default() }
}

/// The nearest number that has only the significant bits, as those bits below the count of the zeros that follow them.
fn round(value: u64) -> u64 {
    let zeros = (u64::BITS - value.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    let leading = value.saturating_add((1 << zeros) >> 1) >> zeros;
    // Rounding up may have added a bit.
    u64::from(zeros) << (SIGNIFICANT_BITS + 1) | leading
}

fn expand(rounded: u64) -> u64 {
    let (zeros, leading) = (rounded >> (SIGNIFICANT_BITS + 1), rounded % (2 << SIGNIFICANT_BITS));
    leading.saturating_mul(1 << zeros.min(63))
}

/// The tables and the lots in a roll-up's batch. Every stack that a lot lists is in the tables.
pub(crate) fn unpack(bytes: &[u8]) -> Result<(Batch, Vec<Lot>), &'static str> {
    let bytes = inflate::decompress_to_vec_with_limit(bytes, MAX_INFLATED).map_err(|_| FAULT)?;
    let Packed { mut tables, lots, nodes, mut columns } = Packed::decode(&bytes[..]).map_err(|_| FAULT)?;
    if !columns.iter().all(|column| Metric::is_valid(column.metric) && column.values.len() == nodes.len()) {
        return Err(FAULT);
    }
    references(&mut tables).into_iter().for_each(|column| swap_firsts(column, true));
    for (numbers, width) in [(&mut tables.frames, 4), (&mut tables.nodes, 2)] {
        *numbers = transposed(numbers, numbers.len().div_ceil(width));
    }
    let rounded = columns.iter_mut().filter(|column| ROUNDED.contains(&column.metric()));
    rounded.flat_map(|column| &mut column.values).for_each(|value| *value = expand(*value));
    let mut rows = nodes.iter().enumerate();
    let lot = |&[group, requests, listed, duration_ns, cpu_ns]: &[u64; NUMBERS_PER_LOT]| {
        let (mut amounts, mut node) = (Vec::new(), 0u32);
        for _ in 0..listed {
            let (row, &distance) = rows.next()?;
            node = node.checked_add(distance).filter(|&node| (node as usize) < tables.nodes.len() / 2)?;
            let amount = |it: &Column| Amount { metric: it.metric(), node: NodeId(node), value: it.values[row] };
            amounts.extend(columns.iter().map(amount).filter(|amount| amount.value != 0));
        }
        (requests > 0).then_some(Lot { run: group.try_into().ok()?, requests, duration_ns, cpu_ns, amounts })
    };
    let lots = lots.as_chunks().0.iter().map(lot).collect::<Option<_>>().ok_or(FAULT)?;
    Ok((tables, lots))
}
