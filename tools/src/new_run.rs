//! What `prof run` and `prof attach` share: naming a run, finding its profiles, and showing them.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nix::unistd::{AccessFlags, access};
use prof_profile::{Mode, dir};

use crate::commands::diff::heap::HeapGrowth;
use crate::commands::{explain, flamegraph, report, top};
use crate::select::{self, Criteria, Dirs, Scope, Source};
use crate::view::View;
use crate::{output, text};

#[derive(Clone)]
pub struct NewRun {
    pub id: String,
    began: SystemTime,
    /// The ids of the runs that repeat it.
    repeats: Vec<String>,
}

impl NewRun {
    pub fn begin() -> Self {
        let began = SystemTime::now();
        Self { id: dir::new_id(began, fastrand::u32(..)), began, repeats: Vec::new() }
    }

    /// The id for one more run of the same command, whose profiles are then found with this one's.
    pub fn repeat(&mut self) -> &str {
        self.repeats.push(Self::begin().id);
        &self.repeats[self.repeats.len() - 1]
    }

    /// Oldest first.
    pub fn profiles_in(&self, dir: &Path) -> Result<Vec<Source>> {
        let criteria = Criteria { since: Some(self.began), ..Criteria::default() };
        let entries = Scope { dirs: Dirs { dir: Some(dir.to_owned()) }, criteria }.entries(&[])?;
        Ok(entries
            .into_iter()
            .filter(|entry| entry.summary.run == self.id || self.repeats.contains(&entry.summary.run))
            .map(|entry| entry.source)
            .collect())
    }
}

#[derive(clap::Args)]
pub struct Presentation {
    /// Also draw the flame graph into this file, or write the report if its name ends in .html
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many functions the summary lists
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

impl Presentation {
    /// Refuses an output that would fail only after the wait.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        if output::is_stdout(path) || path.is_dir() {
            bail!("-o needs the name of a file, such as flamegraph.svg");
        }
        if !crate::web::is_page(path) {
            crate::flame::check_file_name(path)?;
        }
        let absolute = std::path::absolute(path)?;
        if let Err(cause) = check_writable(absolute.parent().filter(|_| !path.exists()).unwrap_or(path)) {
            bail!("cannot write {}: {cause}. Pass -o with a path you can write to.", text::path(path));
        }
        Ok(())
    }

    /// Prints the summary to stderr, and draws.
    pub fn show(&self, profiles: &[Source]) -> Result<()> {
        let view = View::from(select::merge(profiles)?);
        output::eprint(&format!("\n{}\n", top::summary(&view, self.limit)?));
        output::eprint(&explain::brief(&view));
        match profiles {
            [only] => note!("the profile is {only}"),
            [first, rest @ ..] => note!("the profiles are {first} and {} more beside it", rest.len()),
            [] => {}
        }
        self.draw(&view)
    }

    /// Prints what has grown between two snapshots of the heap, and draws the later one.
    pub fn show_growth(&self, before: &[Source], after: &[Source]) -> Result<()> {
        let views = [View::from(select::merge(before)?), View::from(select::merge(after)?)];
        let growth = HeapGrowth::new(&views[0], &views[1], self.limit).context("the profiles have no snapshots")?;
        output::eprint(&format!("\n{}\n", growth.text()));
        views.iter().for_each(View::warn);
        note!("the snapshots are {} and {}", before[0], after[0]);
        self.draw(&views[1])
    }

    fn draw(&self, view: &View) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        if crate::web::is_page(path) {
            return report::write(view, Default::default(), path);
        }
        flamegraph::draw(view, path)?;
        note!("wrote {}", text::path(path));
        Ok(())
    }
}

/// Creates the chosen directory, or else the default one. The path is absolute, as a script may change directory.
pub fn ready_dir(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let is_default = chosen.is_none();
    let path = std::path::absolute(chosen.unwrap_or_else(dir::default_dir))?;
    if let Err(cause) = dir::prepare(&path, is_default).and_then(|()| check_writable(&path)) {
        bail!("cannot keep profiles in {}: {cause}. Set PROF_DIR to another directory.", text::path(&path));
    }
    Ok(path)
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(access(path, AccessFlags::W_OK)?)
}

pub fn mode_parser(modes: &[Mode]) -> impl TypedValueParser<Value = Mode> + use<> {
    PossibleValuesParser::new(modes.iter().map(|mode| mode.name()))
        .try_map(|name| Mode::from_setting(&name).ok_or("no such mode"))
}
