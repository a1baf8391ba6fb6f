//! The system call that reads another process.

use std::io::IoSliceMut;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// The memory of the process with this id.
#[derive(Clone, Copy)]
pub struct Remote(pub i32);

impl Remote {
    /// Fills each buffer from its address, in order and in one system call.
    pub fn fill<const N: usize>(self, parts: [(usize, &mut [u8]); N]) -> nix::Result<()> {
        let from = parts.each_ref().map(|(base, buffer)| RemoteIoVec { base: *base, len: buffer.len() });
        let mut into = parts.map(|(_, buffer)| IoSliceMut::new(buffer));
        let count = process_vm_readv(Pid::from_raw(self.0), &mut into, &from)?;
        if count == from.iter().map(|part| part.len).sum::<usize>() { Ok(()) } else { Err(Errno::EFAULT) }
    }

    /// As many of `len` bytes as can be read.
    pub fn bytes(self, base: usize, len: usize) -> nix::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let from = [RemoteIoVec { base, len }];
        let count = process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(&mut bytes)], &from)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub fn word(self, address: usize) -> Option<usize> {
        let mut bytes = [0; size_of::<usize>()];
        self.fill([(address, &mut bytes)]).ok().map(|()| usize::from_ne_bytes(bytes))
    }

    /// The C string at an address, cut to `limit` bytes.
    pub fn text(self, address: usize, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = (address != 0).then(|| self.bytes(address, limit).ok())??;
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(limit));
        Some(bytes)
    }
}

/// The word at an offset in what has been read, or 0 past its end.
pub fn word_at(bytes: &[u8], offset: usize) -> usize {
    bytes.get(offset..).and_then(|rest| rest.first_chunk()).map_or(0, |word| usize::from_ne_bytes(*word))
}
