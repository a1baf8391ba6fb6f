//! The collector's work on the disk: making, growing and closing the files of profiles.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use prof_profile::{Writer, dir};
use prof_recorder::Chunk;

use super::destination::Destination;
use super::quota::{Place, Quota};
use super::stamps::Stamps;
use crate::log;
use crate::threads::descriptors::ClosedInChildren;

#[derive(Default)]
pub struct Files {
    /// Those of the profiles that are still running; `None` for one that has failed.
    open: Vec<(Weak<Destination>, Option<OpenFile>)>,
    stamps: Stamps,
    quota: Quota,
    /// Where the last new profile went, if it did so without trouble.
    pub working_place: Option<Place>,
}

struct OpenFile {
    _registration: ClosedInChildren,
    writer: Writer,
    place: Place,
}

impl Files {
    /// No chunk may follow one that `is_last`.
    pub fn store(&mut self, destination: &Arc<Destination>, mut chunk: Chunk, is_last: bool) {
        let known = self.open.iter().position(|(owner, _)| owner.as_ptr() == Arc::as_ptr(destination));
        self.describe_code(destination, &mut chunk, is_last && known.is_none());
        let file = match known.map(|at| self.open.swap_remove(at).1) {
            Some(None) => None,
            Some(Some(file)) => {
                let dir = file.place.0.clone();
                self.append(file, destination, &chunk).map_err(|cause| report(dir, cause)).ok()
            }
            None => {
                let user = dir::current_user();
                let place = (destination.dir_for(user), user);
                self.working_place = None;
                let created = self.create(&place, destination, &chunk, is_last);
                let _ = destination.path.set(None);
                created.map_err(|cause| report(place.0, cause)).ok().flatten()
            }
        };
        self.open.retain(|(owner, _)| owner.strong_count() > 0);
        self.open.extend((!is_last).then(|| (Arc::downgrade(destination), file)));
    }

    /// Stamps a chunk's source files. If it `is_whole`, and so holds all of a profile, it also tells the release.
    pub fn describe_code(&mut self, destination: &Destination, chunk: &mut Chunk, is_whole: bool) {
        for (file, compiled_ns) in chunk.batch.files.iter_mut().zip(&chunk.compiled_ns) {
            self.stamps.fill_in(file, compiled_ns.unwrap_or(destination.began_ns));
        }
        if is_whole {
            chunk.summary.note_release(&chunk.batch);
        }
    }

    /// Gives the file if it stays open.
    fn create(
        &mut self,
        place: &Place,
        to: &Destination,
        chunk: &Chunk,
        is_last: bool,
    ) -> io::Result<Option<OpenFile>> {
        let (dir, user): (&Path, _) = (&place.0, place.1);
        let dir_mode = dir::prepare_for(user, dir, to.chosen_dir.is_none())?;
        let has_room = self.quota.admits(place, to.max_disk);
        let (path, size, file) = match (has_room || to.is_promised(), is_last) {
            (false, _) => return Ok(None),
            (true, true) => {
                let (path, size) = Writer::write_whole(dir, dir_mode, &chunk.summary, &chunk.batch)?;
                (path, size, None)
            }
            (true, false) => {
                let writer = Writer::create(dir, &chunk.summary, &chunk.batch)?;
                (writer.path().to_owned(), writer.size(), Some(OpenFile::new(writer, place.clone())))
            }
        };
        let _ = to.path.set(Some(path));
        self.quota.charge(place, to.max_disk, 0, size);
        self.working_place = has_room.then(|| place.clone());
        Ok(file)
    }

    fn append(&mut self, mut file: OpenFile, to: &Destination, chunk: &Chunk) -> io::Result<OpenFile> {
        let size_before = file.writer.size();
        file.writer.append(&chunk.summary, &chunk.batch, || dir::prepare(&file.place.0, to.chosen_dir.is_none()))?;
        self.quota.charge(&file.place, to.max_disk, size_before, file.writer.size());
        // Appending may replace the descriptor.
        Ok(OpenFile::new(file.writer, file.place))
    }
}

impl OpenFile {
    fn new(writer: Writer, place: Place) -> Self {
        Self { _registration: ClosedInChildren::new(&writer), writer, place }
    }
}

fn report(dir: PathBuf, cause: io::Error) {
    let remedy = "Set prof.dir to a directory that this user can write to and that has room";
    log::from_any_thread(move || format!("cannot write a profile to {}: {cause}. {remedy}", dir.display()));
}
