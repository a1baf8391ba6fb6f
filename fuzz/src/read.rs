//! Whatever the bytes, reading gives an error or a profile whose ids are all valid.

#![no_main]

use prof_profile::{NodeId, Profile, read};

const FILE_HEADER_LEN: usize = 12;
const CHUNK_HEADER_LEN: usize = 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes);
    let mut sealed = bytes.to_vec();
    seal(sealed.get_mut(FILE_HEADER_LEN..).unwrap_or_default());
    check(&sealed);
});

/// Makes each chunk's lengths fit and its checksums right, so that mutations reach the decoder and its checks.
fn seal(mut chunks: &mut [u8]) {
    while let Some((header, rest)) = chunks.split_first_chunk_mut::<CHUNK_HEADER_LEN>() {
        chunks = rest;
        let words: &mut [[u8; 4]] = header.as_chunks_mut().0;
        for at in [0, 2] {
            let len = chunks.len().min(u32::from_le_bytes(words[at]) as usize);
            let part = chunks.split_off_mut(..len).unwrap();
            words[at] = (len as u32).to_le_bytes();
            words[at + 1] = crc32fast::hash(part).to_le_bytes();
        }
        words[4] = crc32fast::hash(words[..4].as_flattened()).to_le_bytes();
    }
}

fn check(bytes: &[u8]) {
    let Ok(recording) = read::from_bytes(bytes) else { return };
    let mut profile = Profile::from(recording);
    let nodes = profile.stacks.nodes().len();
    profile.add(read::from_bytes(bytes).unwrap());
    let stacks = &profile.stacks;
    assert_eq!(stacks.nodes().len(), nodes, "merging a profile with itself made new stacks");

    for (id, node) in (0..).zip(stacks.nodes()) {
        assert!(node.parent < Some(NodeId(id)) && node.frame.index() < stacks.frames().len());
    }
    for frame in stacks.frames() {
        assert!(stacks[frame.function].file.is_none_or(|file| file.index() < stacks.files().len()));
        assert!(frame.op.is_none_or(|op| op.opcode.index() < stacks.opcodes().len()));
    }
    assert!(profile.metrics().all(|metric| profile.values(metric).unwrap().len() == nodes));
    for timeline in profile.runs.iter().map(|run| &run.timeline) {
        assert!(timeline.samples.iter().all(|sample| sample.node().index() < nodes));
        assert!(timeline.live.iter().flat_map(|snapshot| &snapshot.nodes).all(|&node| (node as usize) < nodes));
    }
}
