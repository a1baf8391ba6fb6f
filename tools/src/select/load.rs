//! Reading the chosen files.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{fmt, thread};

use anyhow::{Context, Result, bail};
use prof_profile::{Profile, Recording, State, Summary, Timeline, dir, read};

use crate::{output, text};

/// A merge of more profiles keeps no timeline, so that its memory follows the distinct stacks.
const MAX_TIMELINES: usize = 200;

pub type GroupFilter = Arc<dyn Fn(&Summary) -> bool + Send + Sync>;

/// Where one profile comes from.
#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    /// The content of a pipe, which can be read only once.
    pub(super) piped: Option<Arc<[u8]>>,
    /// Whether it is an error if this cannot be read. A file that was just found in a directory is skipped.
    pub required: bool,
    /// Which groups to take, if this is a roll-up.
    groups: Option<GroupFilter>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::path(&self.path))
    }
}

impl Source {
    pub fn found(path: PathBuf) -> Self {
        Self { path, piped: None, required: false, groups: None }
    }

    /// A file or a pipe that the user named; `-` is stdin.
    pub fn named(path: &Path) -> Result<Self> {
        let (path, piped) = if path == Path::new("-") {
            if io::stdin().is_terminal() {
                bail!("- stands for a profile on stdin, but stdin is a terminal");
            }
            (Path::new("stdin"), Some(drain(io::stdin())))
        } else {
            (path, (!path.is_file()).then(|| drain(File::open(path)?)))
        };
        let piped = piped.transpose().with_context(|| format!("cannot read {}", text::path(path)))?;
        Ok(Self { path: path.to_owned(), piped, required: true, groups: None })
    }

    /// Narrows which of a roll-up's groups are taken.
    pub fn keeping(mut self, filter: &GroupFilter) -> Self {
        let filter = Arc::clone(filter);
        self.groups = Some(match self.groups {
            None => filter,
            Some(earlier) => Arc::new(move |group| earlier(group) && filter(group)),
        });
        self
    }

    /// The id that the file is named by, unless it has been renamed.
    pub fn id(&self) -> Option<&str> {
        self.path.file_stem()?.to_str().filter(|stem| time_in_id(stem).is_some())
    }

    /// The same, unless more was added to the name, as in `<id> (copy).prof`.
    pub fn whole_id(&self) -> Option<&str> {
        self.id().filter(|id| id.len() == "20270101-120302-123456-9f3a1c7e".len())
    }

    /// `None` for a file that is skipped.
    pub fn judge<T>(&self, read: Result<T, read::Error>) -> Result<Option<T>> {
        match read {
            Ok(content) => return Ok(Some(content)),
            Err(cause) if self.required => bail!("cannot read {self}: {cause}"),
            // `max_disk` or `prof clean` has taken it since the directory was listed.
            Err(read::Error::Io(cause)) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => warning!("skipping {self}: {cause}"),
        }
        Ok(None)
    }

    fn read(&self, may_wait: bool) -> Result<Recording, read::Error> {
        let mut recording = self.read_all(may_wait)?;
        if let Some(is_wanted) = &self.groups {
            recording.retain_groups(&**is_wanted);
        }
        Ok(recording)
    }

    fn read_all(&self, may_wait: bool) -> Result<Recording, read::Error> {
        if let Some(bytes) = &self.piped {
            return read::from_bytes(bytes);
        } else if may_wait {
            return read::open(&self.path);
        }
        let file = File::open(&self.path)?;
        let is_running = dir::has_writer(&file);
        let mut recording = read::from_reader(file)?;
        if is_running && recording.state != State::Finished {
            recording.state = State::Running;
        }
        Ok(recording)
    }
}

/// The start of an id, which sorts by time.
pub(super) fn time_in_id(id: &str) -> Option<&str> {
    const FORM: &str = "00000000-000000-000000";
    let fits = |(byte, form): (u8, u8)| if form == b'-' { byte == form } else { byte.is_ascii_digit() };
    id.get(..FORM.len()).filter(|time| time.bytes().zip(FORM.bytes()).all(fits))
}

/// Reads a pipe to its end, unless its first bytes show that it holds no profile.
fn drain(mut pipe: impl Read) -> io::Result<Arc<[u8]>> {
    let mut bytes = Vec::new();
    pipe.by_ref().take(16).read_to_end(&mut bytes)?;
    if !matches!(read::from_bytes(&bytes), Err(read::Error::Foreign)) {
        pipe.read_to_end(&mut bytes)?;
    }
    Ok(bytes.into())
}

/// Hands over each file in turn, while another thread decodes the next. Fails if none could be read.
pub fn each_recording(sources: &[Source], mut take: impl FnMut(&Source, Recording) -> Result<()>) -> Result<()> {
    let bar = output::progress("Reading", sources.len());
    let (sender, receiver) = mpsc::sync_channel(if sources.len() > MAX_TIMELINES { 16 } else { 0 });
    thread::scope(|threads| {
        threads.spawn(move || {
            // One wait for a writer has given all the others as long.
            let mut may_wait = true;
            sources.iter().try_for_each(|source| {
                let read = source.read(may_wait);
                may_wait &= !read.as_ref().is_ok_and(|recording| recording.state == State::Running);
                sender.send(read).ok()
            })
        });
        let mut any = false;
        for (source, read) in bar.wrap_iter(sources.iter()).zip(receiver) {
            if let Some(recording) = source.judge(read)? {
                any = true;
                take(source, recording)?;
            }
        }
        if !any {
            bail!("none of the selected profiles could be read");
        }
        Ok(())
    })
}

pub fn merge(sources: &[Source]) -> Result<Profile> {
    let mut profile = Profile::default();
    each_recording(sources, |_, recording| {
        profile.add(recording);
        if let Some(run) = profile.runs.last_mut().filter(|_| sources.len() > MAX_TIMELINES) {
            run.timeline = Timeline::default();
        }
        Ok(())
    })?;
    Ok(profile)
}
