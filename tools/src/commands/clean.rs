use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result};
use prof_profile::{dir, read};

use crate::select::Dirs;
use crate::{output, text};

/// Delete profiles by age or by total size
///
/// It deletes only profiles, and none that is still being written.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    rules: Rules,
    /// List what would be deleted, and delete nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    dirs: Dirs,
}

#[derive(clap::Args)]
#[group(required = true)]
struct Rules {
    /// Delete those that were last written longer ago than this (30m, 12h, 7d)
    #[arg(long, value_name = "AGE", value_parser = prof_profile::duration::parse)]
    older_than: Option<Duration>,
    /// Delete the oldest until those in each directory fit in this size (500M, 2G)
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Delete all
    #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
    all: bool,
}

const EXAMPLES: &str = "\
Examples:
  prof clean --older-than 7d
  prof clean --max-size 500MB --dir /var/lib/prof/www-data";

fn size(typed: &str) -> Result<u64, &'static str> {
    text::parse_bytes(typed).ok_or("expected a size such as 500M or 2G")
}

struct Stored {
    path: PathBuf,
    size: u64,
    written: SystemTime,
}

#[derive(Default)]
struct Tally {
    deleted: usize,
    freed: u64,
    left: usize,
    failed: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut tally = Tally::default();
    for dir in args.dirs.candidates() {
        match stored_in(&dir) {
            Ok(files) => clean(files, &args, &mut tally)?,
            Err(cause) if args.dirs.chosen().is_none() => note!("cannot look in {}: {cause}", text::path(&dir)),
            Err(cause) => return Err(cause).context(format!("cannot look for profiles in {}", text::path(&dir))),
        }
    }
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    let (deleted, freed) = (text::plural(tally.deleted, "profile"), text::bytes(tally.freed));
    note!("{verb} {deleted} ({freed}), leaving {}", text::count(tally.left as u64));
    Ok(ExitCode::from(if tally.failed { crate::TROUBLE } else { 0 }))
}

/// Oldest first. A file that only has the name of a profile does not count towards the size.
fn stored_in(dir: &Path) -> io::Result<Vec<Stored>> {
    let stored = |path: PathBuf| {
        let metadata = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let is_foreign =
            !is_draft(&path) && matches!(read::summary(&path), Err(read::Error::Foreign | read::Error::Empty));
        (!is_foreign).then_some(Stored { path, size: dir::space(metadata.len()), written: metadata.modified().ok()? })
    };
    let paths = dir::list(dir, &[dir::EXTENSION, dir::DRAFT_EXTENSION])?;
    let mut files: Vec<Stored> = paths.into_iter().filter_map(stored).collect();
    files.sort_by_key(|file| file.written);
    Ok(files)
}

fn is_draft(path: &Path) -> bool {
    path.extension() == Some(dir::DRAFT_EXTENSION.as_ref())
}

fn clean(files: Vec<Stored>, args: &Args, tally: &mut Tally) -> Result<()> {
    let Rules { older_than, max_size, all } = args.rules;
    let mut size: u64 = files.iter().map(|file| file.size).sum();
    tally.left += files.len();
    for file in output::progress("Cleaning", files.len()).wrap_iter(files.iter()) {
        let is_old = older_than.is_some_and(|limit| file.written.elapsed().is_ok_and(|age| age > limit));
        if !(all || is_old || max_size.is_some_and(|limit| size > limit)) {
            break;
        }
        let is_idle = || fs::File::open(&file.path).map(|open| !is_draft(&file.path) && !dir::has_writer(&open));
        match if args.dry_run { is_idle() } else { prof_profile::remove_if_idle(&file.path) } {
            Ok(true) => {
                (tally.deleted, tally.freed, tally.left) = (tally.deleted + 1, tally.freed + file.size, tally.left - 1);
                if args.dry_run {
                    output::print(&format!("{}\n", text::path(&file.path)))?;
                }
            }
            Ok(false) => continue,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => tally.left -= 1,
            Err(cause) => {
                // Going on would delete newer profiles in this one's place.
                warning!("cannot delete {}: {cause}. Try as its owner, or with sudo.", text::path(&file.path));
                tally.failed = true;
                break;
            }
        }
        size -= file.size;
    }
    Ok(())
}
