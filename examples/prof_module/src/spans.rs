//! The spans of one request, in the same model and file format as prof.so's profiles.

use std::io;
use std::path::PathBuf;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use prof_profile::{Function, Kind, Metric, Mode, NodeId, ProfileBuilder, Summary, Writer, dir};

pub struct Spans {
    recorder: ProfileBuilder,
    /// The innermost open span, or the script.
    open: NodeId,
    script: Vec<u8>,
    started: (SystemTime, Instant),
    last_change: Instant,
}

impl Spans {
    pub fn start(script: Vec<u8>) -> Self {
        let mut recorder = ProfileBuilder::new(&[Metric::Wall, Metric::Calls]);
        let root = recorder.stacks.function(Function::named(Kind::Script, script.clone()));
        let open = recorder.stacks.call(None, root, 0);
        recorder.add(Metric::Calls, open, 1);
        let now = Instant::now();
        Self { recorder, open, script, started: (SystemTime::now(), now), last_change: now }
    }

    pub fn begin(&mut self, name: &[u8]) {
        self.charge();
        let span = self.recorder.stacks.function(Function::named(Kind::Span, name));
        self.open = self.recorder.stacks.call(Some(self.open), span, 0);
        self.recorder.add(Metric::Calls, self.open, 1);
    }

    pub fn end(&mut self) {
        self.charge();
        self.open = self.recorder.stacks[self.open].parent.unwrap_or(self.open);
    }

    /// Gives the time since the last change to the span that was open.
    fn charge(&mut self) {
        let since = std::mem::replace(&mut self.last_change, Instant::now());
        self.recorder.add(Metric::Wall, self.open, (self.last_change - since).as_nanos() as u64);
    }

    /// Writes to `chosen`, or else to the default directory.
    pub fn write(mut self, chosen: Option<PathBuf>) -> io::Result<()> {
        self.charge();
        let id = dir::new_id(self.started.0, fastrand::u32(..) ^ std::process::id());
        let summary = Summary {
            run: id.clone(),
            id,
            mode: Mode::Spans as i32,
            finished: true,
            started_ns: self.started.0.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64,
            duration_ns: (self.last_change - self.started.1).as_nanos() as u64,
            pid: std::process::id(),
            php_version: prof_zend::version::text(),
            sapi: prof_zend::request::sapi_name().to_owned(),
            script: self.script,
            ..Summary::default()
        };
        let path = chosen.clone().unwrap_or_else(dir::default_dir);
        dir::prepare(&path, chosen.is_none())?;
        Writer::create(&path, &summary, &self.recorder.take_batch()).map(drop)
    }
}
