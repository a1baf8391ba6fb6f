//! Reading a file, which may be finished, still growing, cut short or not ours at all.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

use prost::Message;

use crate::batch::Sum;
use crate::chunk::{ChunkHeader, FILE_HEADER_LEN, MAGIC, Part, VERSION};
use crate::lot::Lot;
use crate::{Batch, Summary, dir, packed};

/// How long a reader gives a writer whose request may just have ended.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("this is not a prof profile")]
    Foreign,
    #[error("the profile has format version {0}, and this prof reads versions up to {VERSION}; upgrade prof")]
    Version(u32),
    #[error("the file is cut off before the end of its first chunk")]
    Cut,
    #[error("the profile is corrupt at byte {offset}: {fault}")]
    Corrupt { offset: u64, fault: &'static str },
}

/// How complete a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Finished,
    /// Its writer is alive.
    Running,
    /// Its writer has gone, killed most likely, so the last moment is missing.
    Unfinished,
    /// It ends inside a chunk, which was left out.
    Cut,
}

/// One file's content. [`crate::Profile::add`] makes it usable.
pub struct Recording {
    pub summary: Summary,
    pub state: State,
    pub(crate) sum: Sum,
    /// The values of a roll-up.
    pub(crate) lots: Vec<Lot>,
}

impl Recording {
    /// Keeps some of a roll-up's groups, with their values. A whole profile has no groups, and stays as it is.
    pub fn retain_groups(&mut self, mut keep: impl FnMut(&Summary) -> bool) {
        let (mut positions, mut kept) = (Vec::new(), 0..);
        self.summary.retain_groups(|group| {
            let is_kept = keep(group);
            positions.push(if is_kept { kept.next() } else { None });
            is_kept
        });
        self.lots.retain_mut(|lot| positions[lot.run].map(|position| lot.run = position).is_some());
    }
}

/// Reads a whole file, waiting briefly if its writer is still at work.
pub fn open(path: &Path) -> Result<Recording, Error> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        // A pipe cannot seek, so the bytes are read first.
        let mut file = File::open(path)?;
        let running = dir::has_writer(&file);
        if running && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
            continue;
        }
        let mut recording = match from_reader(&mut file) {
            // A writer that cannot rename compacts the file where it is.
            Err(Error::Corrupt { .. }) if running && Instant::now() < deadline + PATIENCE => continue,
            read => read?,
        };
        recording.state = recording.state.given(running);
        return Ok(recording);
    }
}

/// Reads a stream to its end, unless its first bytes show that it is no profile.
pub fn from_reader(mut input: impl Read) -> Result<Recording, Error> {
    let mut bytes = read_file_header(&mut input)?;
    input.read_to_end(&mut bytes)?;
    from_bytes(&bytes)
}

pub fn from_bytes(bytes: &[u8]) -> Result<Recording, Error> {
    let (mut sum, mut lots) = (Sum::default(), Vec::new());
    let (summary, state) = read_chunks(io::Cursor::new(bytes), bytes.len() as u64, |input, part| {
        let batch = &bytes[input.position() as usize..][..part.len as usize];
        input.seek_relative(part.len.into())?;
        Ok(decode::<Batch>(batch, part).and_then(|mut batch| {
            if !batch.packed.is_empty() {
                (batch, lots) = packed::unpack(&batch.packed)?;
            }
            sum.add(batch)
        }))
    })?;
    if lots.iter().any(|lot| lot.run >= summary.groups.len()) {
        return Err(Error::Corrupt { offset: FILE_HEADER_LEN as u64, fault: "a roll-up has an unknown group" });
    }
    Ok(Recording { summary, state, sum, lots })
}

/// Reads the latest summary alone, skipping the stacks. It never waits.
pub fn summary(path: &Path) -> Result<(Summary, State), Error> {
    let file = File::open(path)?;
    let running = dir::has_writer(&file);
    let len = file.metadata()?.len();
    let input = BufReader::with_capacity(2048, file);
    let (summary, state) = read_chunks(input, len, |input, part| input.seek_relative(part.len.into()).map(Ok))?;
    Ok((summary, state.given(running)))
}

impl State {
    fn given(self, writer_is_alive: bool) -> Self {
        if writer_is_alive && self != Self::Finished { Self::Running } else { self }
    }
}

pub(crate) fn read_file_header(input: impl Read) -> Result<Vec<u8>, Error> {
    let mut header = Vec::with_capacity(FILE_HEADER_LEN);
    input.take(FILE_HEADER_LEN as u64).read_to_end(&mut header)?;
    let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
    if header.is_empty() {
        return Err(Error::Empty);
    } else if !MAGIC.starts_with(magic) {
        return Err(Error::Foreign);
    }
    match u32::from_le_bytes(version.try_into().map_err(|_| Error::Cut)?) {
        1..=VERSION => Ok(header),
        other => Err(Error::Version(other)),
    }
}

/// Goes through the `len` bytes of a file. `batch` must move `input` past the batch that it is given.
fn read_chunks<R: Read + Seek>(
    mut input: R,
    len: u64,
    mut batch: impl FnMut(&mut R, Part) -> io::Result<Result<(), &'static str>>,
) -> Result<(Summary, State), Error> {
    read_file_header(&mut input)?;
    let mut offset = FILE_HEADER_LEN as u64;
    let mut latest: Option<Summary> = None;
    while offset + ChunkHeader::LEN as u64 <= len {
        let corrupt = |fault| Error::Corrupt { offset, fault };
        let mut header = [0; ChunkHeader::LEN];
        input.read_exact(&mut header)?;
        let header = ChunkHeader::decode(&header).ok_or(corrupt("a chunk's header has a wrong checksum"))?;
        let end = offset + ChunkHeader::LEN as u64 + u64::from(header.summary.len) + u64::from(header.batch.len);
        if end > len {
            break;
        }
        if header.is_gap() {
            input.seek_relative(header.batch.len.into())?;
            offset = end;
            continue;
        }
        let mut summary = vec![0; header.summary.len as usize];
        input.read_exact(&mut summary)?;
        latest = Some(decode(&summary, header.summary).and_then(packed::unpack_groups).map_err(corrupt)?);
        batch(&mut input, header.batch)?.map_err(corrupt)?;
        offset = end;
    }
    let summary = latest.ok_or(Error::Cut)?;
    let state = match (summary.finished, offset == len) {
        (true, _) => State::Finished,
        (false, true) => State::Unfinished,
        (false, false) => State::Cut,
    };
    Ok((summary, state))
}

fn decode<M: Message + Default>(bytes: &[u8], part: Part) -> Result<M, &'static str> {
    if !part.matches(bytes) {
        return Err("a chunk has a wrong checksum");
    }
    M::decode(bytes).map_err(|_| "a chunk cannot be decoded")
}
