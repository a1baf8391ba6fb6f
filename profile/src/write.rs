//! Writing a file so that it can be read at any moment, whatever happens to the writer.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::chunk::{encode_chunk, encode_file_header};
use crate::{Batch, Summary, dir, read};

/// Smaller files are not worth compacting.
const COMPACT_FROM: u64 = 512 << 10;
/// At the end, where the process may be waiting to exit, only a smaller file is, and only one of several chunks.
const COMPACT_LAST_BELOW: u64 = 64 << 10;

/// Holds the file's lock, which tells readers that more is coming, until it is dropped.
pub struct Writer {
    path: PathBuf,
    file: File,
    mode: u32,
    len: u64,
    compacted_len: u64,
    chunks: u32,
}

impl Writer {
    /// Makes `<dir>/<id>.prof` appear with its first chunk. The file takes the directory's read bits.
    pub fn create(dir: &Path, summary: &Summary, batch: &Batch) -> io::Result<Self> {
        let mode = 0o600 | (fs::metadata(dir)?.permissions().mode() & 0o044);
        Self::put_in_place(dir::path_of(dir, &summary.id), mode, summary, batch)
    }

    /// Adds a chunk. The file is compacted once it is twice what it was after the last time, and twice this chunk.
    pub fn append(&mut self, summary: &Summary, batch: &Batch) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode_chunk(summary, batch, &mut bytes);
        self.file.write_all(&bytes)?;
        self.len += bytes.len() as u64;
        self.chunks += 1;
        let is_due = match summary.finished {
            true => self.len < COMPACT_LAST_BELOW && self.chunks > 2,
            false => self.len > COMPACT_FROM.max(2 * self.compacted_len.max(bytes.len() as u64)),
        };
        if is_due {
            self.file.rewind()?;
            let sum = read::from_reader(&self.file).map_err(io::Error::other)?.sum;
            *self = Self::put_in_place(self.path.clone(), self.mode, summary, &sum.into_batch())?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    fn put_in_place(path: PathBuf, mode: u32, summary: &Summary, batch: &Batch) -> io::Result<Self> {
        let mut bytes = Vec::new();
        encode_file_header(&mut bytes);
        encode_chunk(summary, batch, &mut bytes);

        let draft = path.with_extension(dir::DRAFT_EXTENSION);
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
        let fill = || {
            let mut file = dir::above_stdio(file)?;
            file.lock()?;
            if mode != 0o600 {
                file.set_permissions(Permissions::from_mode(mode))?;
            }
            file.write_all(&bytes)?;
            fs::rename(&draft, &path)?;
            Ok(file)
        };
        let file = fill().inspect_err(|_: &io::Error| drop(fs::remove_file(&draft)))?;
        Ok(Self { path, file, mode, len: bytes.len() as u64, compacted_len: bytes.len() as u64, chunks: 1 })
    }
}

impl AsFd for Writer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Writer {
    /// Closing is not enough: a forked child may hold a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
