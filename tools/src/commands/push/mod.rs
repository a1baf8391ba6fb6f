mod batches;
mod client;
mod journal;
mod parts;
mod sender;
mod series;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result, bail};
use prof_profile::{State, Summary, dir, read};
use rustc_hash::FxHashSet;

use crate::select::Scope;
use crate::text;
use batches::Batches;
use client::Client;
use journal::{Journal, Record};
use sender::Sender;
use series::Naming;

/// Send profiles to Grafana Pyroscope
///
/// It sends each finished profile that it has not sent before. For authentication, set PROF_PUSH_USER and
/// PROF_PUSH_PASSWORD, or PROF_PUSH_TOKEN. It exits with 1 if a profile was unreadable or refused.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file, a directory or an id [default: all profiles]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    naming: Naming,
    /// Keep running, and send new profiles as they finish
    #[arg(long, conflicts_with = "slowest")]
    follow: bool,
    /// How often --follow looks for new profiles
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = prof_profile::duration::parse)]
    every: Duration,
    /// How long to try a server that is down or busy [default: 30s; with --follow, for ever]
    #[arg(long, value_name = "TIME", value_parser = prof_profile::duration::parse)]
    retry_for: Option<Duration>,
    /// The file that records what has been sent [default: one for each destination, in ~/.local/state/prof]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
struct Destination {
    /// The server, such as http://localhost:4040
    #[arg(long, value_name = "URL")]
    to: String,
    /// The X-Scope-OrgID of a server with several tenants
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// Trust the certificate authorities in this PEM file, in place of the public ones
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  prof push --to http://localhost:4040 --since 10m
  prof push --to http://localhost:4040 --service shop --tag env=production --follow";

pub fn run(args: Args) -> Result<ExitCode> {
    let patience = args.retry_for.or((!args.follow).then_some(Duration::from_secs(30)));
    let client = Client::new(&args.destination, patience)?;
    let journal = Journal::open(&args.state.clone().map_or_else(|| default_state(&args, &client), Ok)?)?;
    let mut pusher =
        Pusher { args: &args, sender: Sender::new(client, journal), passed_over: <_>::default(), failed: 0 };
    if !args.follow {
        let selected = pusher.selected()?;
        let sent = pusher.push(selected)?;
        note!("sent {} to {}", text::plural(sent, "new profile"), pusher.sender.client.url);
        return Ok(ExitCode::from(u8::from(pusher.failed > 0)));
    }
    if let Some(file) = args.profiles.iter().find(|path| !path.is_dir()) {
        bail!("--follow watches directories, and {} is none", text::path(file));
    }
    note!("sending profiles to {} as they finish", pusher.sender.client.url);
    loop {
        let listed = pusher.list();
        pusher.push(listed)?;
        thread::sleep(args.every.max(Duration::from_millis(10)));
    }
}

fn default_state(args: &Args, client: &Client) -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let users = variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
    // The first is systemd's `StateDirectory=`.
    let dir =
        variable("STATE_DIRECTORY").or(users.map(|dir| dir.join("prof"))).context("there is no home. Pass --state")?;
    let destination = [&client.url, args.destination.tenant.as_deref().unwrap_or_default(), &args.naming.service];
    Ok(dir.join(format!("push-{:08x}", crc32fast::hash(destination.join("\n").as_bytes()))))
}

struct Pusher<'a> {
    args: &'a Args,
    sender: Sender,
    /// Not selected, unreadable or refused. The next `prof push` looks at them again.
    passed_over: FxHashSet<PathBuf>,
    failed: usize,
}

impl Pusher<'_> {
    fn dirs(&self) -> Vec<PathBuf> {
        let named = self.args.profiles.iter().filter(|path| path.is_dir()).cloned();
        if self.args.profiles.is_empty() { self.args.scope.dirs.candidates() } else { named.collect() }
    }

    fn selected(&mut self) -> Result<Vec<PathBuf>> {
        let Args { profiles, scope, .. } = self.args;
        // The slowest can only be told from all summaries. Other criteria wait until the journal has had its say.
        let by_summary = scope.criteria.slowest.is_some();
        let names: Vec<PathBuf> = profiles.iter().filter(|name| by_summary || !name.is_dir()).cloned().collect();
        let mut files = if by_summary { Vec::new() } else { self.list() };
        if by_summary || !names.is_empty() {
            for entry in scope.entries(&names)? {
                match entry.source.path.canonicalize().ok().filter(|path| path.is_file()) {
                    None if entry.source.required => bail!("a profile from a pipe cannot be pushed. Save it first."),
                    real => files.extend(real),
                }
            }
        }
        Ok(files)
    }

    /// The profiles in the watched directories. A directory may come into being later.
    fn list(&mut self) -> Vec<PathBuf> {
        let mut all = Vec::new();
        for dir in self.dirs() {
            match dir.canonicalize().and_then(|dir| dir::list(&dir, &[dir::EXTENSION])) {
                Ok(found) => all.extend(found),
                Err(cause) if self.passed_over.insert(dir.clone()) => {
                    warning!("cannot look in {}: {cause}", text::path(&dir));
                    // Other users' default directories are none of this user's business.
                    self.failed +=
                        usize::from(self.args.scope.dirs.chosen().is_some() || !self.args.profiles.is_empty());
                }
                Err(_) => {}
            }
        }
        all
    }

    /// Says how many it sent.
    fn push(&mut self, mut files: Vec<PathBuf>) -> Result<usize> {
        self.forget_deleted()?;
        files.retain(|file| !self.sender.journal().has_sent(file, None) && !self.passed_over.contains(file));
        files.sort_unstable();
        files.dedup();
        let (mut batches, mut due) = (Batches::new(&self.sender.journal()), Vec::new());
        for file in files {
            let Some(summary) = self.summary_if_due(&file) else { continue };
            let Args { scope, naming, .. } = self.args;
            let groups = batches.add(&file, &summary, &scope.criteria, naming, &self.sender.journal());
            due.push((file, groups.len() == summary.groups.len(), groups));
        }
        self.sender.send_all(batches.merged())?;

        let (mut journal, mut sent) = (self.sender.journal(), 0);
        for (file, is_all_selected, groups) in due {
            let has_all_groups = !groups.is_empty() && groups.iter().all(|&at| journal.has_sent(&file, Some(at)));
            if has_all_groups && is_all_selected {
                journal.write(Record::Sent(vec![journal::key(&file, None)]))?;
            }
            if journal.has_sent(&file, None) {
                sent += 1;
            } else if file.exists() {
                sent += usize::from(has_all_groups);
                self.failed += usize::from(!has_all_groups);
                self.passed_over.insert(file);
            }
        }
        Ok(sent)
    }

    fn summary_if_due(&mut self, file: &Path) -> Option<Summary> {
        match read::summary(file) {
            Ok((_, State::Running)) => return None,
            Ok((summary, _)) if self.args.scope.criteria.narrow(&mut summary.clone()) => return Some(summary),
            Ok(_) => {}
            Err(read::Error::Io(cause)) if cause.kind() == io::ErrorKind::NotFound => return None,
            Err(cause) => {
                warning!("skipping {}: {cause}", text::path(file));
                self.failed += 1;
            }
        }
        self.passed_over.insert(file.to_owned());
        None
    }

    fn forget_deleted(&mut self) -> Result<()> {
        for dir in self.dirs().iter().filter_map(|dir| dir.canonicalize().ok()) {
            if let Ok(present) = dir::list(&dir, &[dir::EXTENSION]) {
                self.sender.journal().forget_all_but(&dir, &present)?;
                let present: FxHashSet<&PathBuf> = present.iter().collect();
                self.passed_over.retain(|file| file.parent() != Some(&dir) || present.contains(file));
            }
        }
        Ok(())
    }
}
