//! The framing of a file: a header, then chunks that each hold a summary and a batch. See docs/file-format.md.

use prost::Message;

use crate::{Batch, Summary, packed};

pub(crate) const MAGIC: &[u8; 8] = b"PHPPROF\n";
/// Each version only adds to the one before, so one reader serves all.
pub(crate) const VERSION: u32 = 2;
pub(crate) const FILE_HEADER_LEN: usize = 12;

pub(crate) fn encode_file_header(out: &mut Vec<u8>) {
    out.extend(MAGIC);
    out.extend(VERSION.to_le_bytes());
}

/// The length and CRC-32 of one message.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub len: u32,
    pub crc: u32,
}

impl Part {
    pub fn matches(self, bytes: &[u8]) -> bool {
        crc32fast::hash(bytes) == self.crc
    }
}

pub(crate) struct ChunkHeader {
    pub summary: Part,
    pub batch: Part,
}

impl ChunkHeader {
    pub const LEN: usize = 20;

    /// The header of a gap: a chunk with no summary, whose bytes readers skip.
    pub fn gap(len: u32) -> [u8; Self::LEN] {
        Self { summary: Part { len: 0, crc: 0 }, batch: Part { len, crc: 0 } }.encode()
    }

    pub fn is_gap(&self) -> bool {
        self.summary.len == 0 && self.batch.crc == 0
    }

    fn encode(&self) -> [u8; Self::LEN] {
        let words = [self.summary.len, self.summary.crc, self.batch.len, self.batch.crc].map(u32::to_le_bytes);
        let mut bytes = [0; Self::LEN];
        bytes[..16].copy_from_slice(words.as_flattened());
        bytes[16..].copy_from_slice(&crc32fast::hash(words.as_flattened()).to_le_bytes());
        bytes
    }

    /// `None` if the header's own checksum is wrong, which tells damage from a file that was cut short.
    pub fn decode(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
        let part = |at| Part { len: word(at), crc: word(at + 1) };
        (crc32fast::hash(&bytes[..16]) == word(4)).then(|| Self { summary: part(0), batch: part(2) })
    }
}

pub(crate) fn encode_chunk(summary: &Summary, batch: &Batch, out: &mut Vec<u8>) {
    let stored = (!summary.groups.is_empty()).then(|| packed::pack_groups(summary));
    let summary = stored.as_ref().unwrap_or(summary);
    let start = out.len();
    out.resize(start + ChunkHeader::LEN, 0);
    let (summary, batch) = (encode_part(summary, out), encode_part(batch, out));
    out[start..][..ChunkHeader::LEN].copy_from_slice(&ChunkHeader { summary, batch }.encode());
}

fn encode_part(message: &impl Message, out: &mut Vec<u8>) -> Part {
    let start = out.len();
    message.encode_raw(out);
    Part { len: (out.len() - start) as u32, crc: crc32fast::hash(&out[start..]) }
}
