//! Writing a file so that it can be read at any moment, whatever happens to the writer.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::chunk::{ChunkHeader, FILE_HEADER_LEN, encode_chunk, encode_file_header};
use crate::dir::{self, Identity};
use crate::{Batch, Summary, read};

/// Smaller files are not worth compacting.
const COMPACT_FROM: u64 = 512 << 10;
/// At the end, where the process may be waiting to exit, only a smaller file is, and only one of several chunks.
const COMPACT_LAST_BELOW: u64 = 64 << 10;

/// Holds the file's lock, which tells readers that more is coming, until it is dropped.
pub struct Writer {
    path: PathBuf,
    file: Descriptor,
    len: u64,
    compacted_len: u64,
    chunks: u32,
    /// The permissions that the file may take from its directory.
    allowed_mode: u32,
}

impl Writer {
    /// Makes `<dir>/<id>.prof` appear with its first chunk.
    pub fn create(dir: &Path, summary: &Summary, batch: &Batch) -> io::Result<Self> {
        Self::create_within(dir, 0o777, summary, batch)
    }

    /// The same, for a file that must have no permissions but these, whatever its directory has.
    pub fn create_within(dir: &Path, allowed_mode: u32, summary: &Summary, batch: &Batch) -> io::Result<Self> {
        Self::put_in_place(dir::path_of(dir, &summary.id), allowed_mode, &whole_file(summary, batch))
    }

    /// Writes a finished profile, which needs no lock and no descriptor to keep, with four system calls. `dir_mode` has
    /// the directory's permissions. Gives the file's path and size.
    pub fn write_whole(dir: &Path, dir_mode: u32, summary: &Summary, batch: &Batch) -> io::Result<(PathBuf, u64)> {
        let (path, bytes) = (dir::path_of(dir, &summary.id), whole_file(summary, batch));
        draft_and_rename(&path, dir_mode, |mut file| file.write_all(&bytes))?;
        Ok((path, bytes.len() as u64))
    }

    /// Adds a chunk. The file is compacted once it is twice what it was after the last time, and twice this chunk. One
    /// that has been deleted is written again, after `prepare_dir`.
    pub fn append(
        &mut self,
        summary: &Summary,
        batch: &Batch,
        prepare_dir: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode_chunk(summary, batch, &mut bytes);
        // The program may close the descriptor at any moment, even right after it was found to be ours.
        let is_deleted = self.write_at_end(&bytes).or_else(|_| self.write_at_end(&bytes))?.nlink() == 0;
        self.len += bytes.len() as u64;
        self.chunks += 1;
        let is_due = match summary.finished {
            true => self.len < COMPACT_LAST_BELOW && self.chunks > 2,
            false => self.len > COMPACT_FROM.max(2 * self.compacted_len.max(bytes.len() as u64)),
        };
        if is_deleted {
            prepare_dir()?;
            *self = Self::put_in_place(self.path.clone(), self.allowed_mode, &self.summed(summary)?)?;
        } else if is_due {
            let bytes = match self.summed(summary) {
                Err(_) if self.file.metadata().is_none() => return Ok(()),
                summed => summed?,
            };
            // After `setuid` or `chroot`, the directory is out of reach, or its path leads to another.
            let is_in_reach =
                fs::symlink_metadata(&self.path).is_ok_and(|it| Identity::from(&it) == self.file.identity);
            match is_in_reach.then(|| Self::put_in_place(self.path.clone(), self.allowed_mode, &bytes)) {
                Some(Ok(compacted)) => *self = compacted,
                _ => self.overwrite(&bytes[FILE_HEADER_LEN..])?,
            }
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

    fn write_at_end(&mut self, bytes: &[u8]) -> io::Result<fs::Metadata> {
        let metadata = self.regain_file()?;
        self.file.get().write_all_at(bytes, self.len).map(|()| metadata)
    }

    /// Opens the file again if the program that we run in has closed our descriptor.
    fn regain_file(&mut self) -> io::Result<fs::Metadata> {
        self.file.metadata().map(Ok).unwrap_or_else(|| {
            let file = Descriptor::new(File::options().read(true).write(true).open(&self.path)?)?;
            if file.identity != self.file.identity {
                return Err(io::Error::other("its descriptor was closed, and another file has its name"));
            }
            // A forked child may still hold the lock, with its copy of the descriptor.
            let _ = file.get().try_lock();
            let metadata = file.get().metadata();
            self.file.abandon();
            self.file = file;
            metadata
        })
    }

    /// A whole file with one chunk that says the same as all of this one's.
    fn summed(&self, summary: &Summary) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len as usize];
        self.file.get().read_exact_at(&mut bytes, 0)?;
        let sum = read::from_bytes(&bytes).map_err(io::Error::other)?.sum;
        Ok(whole_file(summary, &sum.into_batch()))
    }

    /// Makes `chunk` the file's only one, in steps after each of which a kill leaves a whole profile. It is put at the
    /// end and then at the start, each time where readers do not look, and one small write sends them there.
    fn overwrite(&mut self, chunk: &[u8]) -> io::Result<()> {
        let (file, first, gap) = (self.file.get(), FILE_HEADER_LEN as u64, ChunkHeader::LEN as u64);
        let (end_mark, new_len) = (ChunkHeader::gap(u32::MAX), first + gap + chunk.len() as u64);
        if let Some(skipped) = u32::try_from(self.len - first).ok().filter(|_| new_len + gap <= self.len) {
            file.write_all_at(&[&end_mark, chunk].concat(), self.len)?;
            file.write_all_at(&ChunkHeader::gap(skipped), first)?;
            file.write_all_at(&[chunk, &end_mark].concat(), first + gap)?;
            file.write_all_at(&ChunkHeader::gap(0), first)?;
            file.set_len(new_len)?;
            (self.len, self.chunks) = (new_len, 1);
        }
        self.compacted_len = self.len;
        Ok(())
    }

    fn put_in_place(path: PathBuf, allowed_mode: u32, bytes: &[u8]) -> io::Result<Self> {
        let dir_mode = fs::metadata(path.parent().unwrap_or(&path))?.mode() & allowed_mode;
        let file = draft_and_rename(&path, dir_mode, |file| {
            let file = Descriptor::new(file)?;
            file.get().lock()?;
            file.get().write_all(bytes).map(|()| file)
        })?;
        Ok(Self { path, file, len: bytes.len() as u64, compacted_len: bytes.len() as u64, chunks: 1, allowed_mode })
    }
}

fn whole_file(summary: &Summary, batch: &Batch) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024 + batch.bytes() / 2);
    encode_file_header(&mut bytes);
    encode_chunk(summary, batch, &mut bytes);
    bytes
}

/// Makes a file appear whole or not at all. It takes its directory's read bits.
fn draft_and_rename<T>(path: &Path, dir_mode: u32, fill: impl FnOnce(File) -> io::Result<T>) -> io::Result<T> {
    let (mode, draft) = (0o600 | (dir_mode & 0o044), path.with_extension(dir::DRAFT_EXTENSION));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
    let finish = || {
        if mode != 0o600 {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        let filled = fill(file)?;
        fs::rename(&draft, path).map(|()| filled)
    };
    finish().inspect_err(|_| drop(fs::remove_file(&draft)))
}

impl AsFd for Writer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.get().as_fd()
    }
}

/// An open file whose number the program that we run in may have closed, and given to a file of its own.
struct Descriptor {
    /// `None` once it has been given up.
    file: Option<File>,
    identity: Identity,
}

impl Descriptor {
    fn new(file: File) -> io::Result<Self> {
        let file = dir::set_apart(file)?;
        Ok(Self { identity: Identity::of(&file)?, file: Some(file) })
    }

    fn get(&self) -> &File {
        self.file.as_ref().expect("it is given up only to be replaced or dropped")
    }

    /// `None` if the number is no longer ours.
    fn metadata(&self) -> Option<fs::Metadata> {
        self.file.as_ref()?.metadata().ok().filter(|metadata| Identity::from(metadata) == self.identity)
    }

    fn abandon(&mut self) {
        std::mem::forget(self.file.take());
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        match self.metadata() {
            // Closing is not enough: a forked child may hold a copy of the descriptor.
            Some(_) => _ = self.get().unlock(),
            None => self.abandon(),
        }
    }
}
