//! Asking a process for a profile, and waiting for it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, anyhow, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::socket::{getsockopt, sockopt};
use prof_profile::attach::{self, Reply, Request};
use prof_profile::{Mode, State, dir, read};

use crate::new_run::{self, NewRun};
use crate::process::Process;
use crate::select::{Dirs, Source};
use crate::text;

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// The collector writes about once a second, even for a process that is blocked.
const WRITE_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long a process has to take a snapshot.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(120);
const POLL_MS: u8 = 20;

/// A process that we may attach to.
pub struct Target(Process);

/// A request that a process has accepted.
struct Accepted {
    run: NewRun,
    /// Where its profiles go, as the process sees it and as we do.
    dir: PathBuf,
    reachable: PathBuf,
    private: Option<Mounts>,
}

/// One run, of all that the processes leave.
pub fn record(pids: &[i32], mode: Mode, duration: Duration) -> Result<Vec<Source>> {
    const USUAL_CAUSE: &str = "it served no request in that time: attach for longer, or to a busier worker";
    let (run, pids) = (NewRun::begin(), BTreeSet::from_iter(pids));
    let targets = pids.iter().map(|&&pid| Target::new(pid)).collect::<Result<Vec<_>>>()?;
    let accepted = targets.iter().map(|it| it.request(run.clone(), mode, duration)).collect::<Result<Vec<_>>>()?;
    let (named, began) = (Vec::from_iter(pids.iter().map(|pid| pid.to_string())).join(", "), Instant::now());
    note!("profiling process {named} for {} with its extension", humantime::format_duration(duration));
    for target in &targets {
        if target.wait(duration.saturating_sub(began.elapsed()), || false)? {
            note!("process {named} goes on profiling until the time is up");
            break;
        }
    }
    // Processes that share a directory each find all the profiles in it.
    let (mut profiles, mut fault) = (Vec::new(), None);
    for (at, (target, one)) in targets.iter().zip(&accepted).enumerate() {
        if one.private.is_some() || accepted[..at].iter().all(|earlier| earlier.reachable != one.reachable) {
            target.collect(one, USUAL_CAUSE).map_or_else(|error| fault = Some(error), |found| profiles.extend(found));
        }
    }
    profiles.sort_by(|a, b| a.path.cmp(&b.path));
    profiles.dedup_by(|a, b| a.path == b.path);
    match fault {
        Some(error) if profiles.is_empty() => return Err(error),
        Some(error) => warning!("{error:#}"),
        None => {}
    }
    Ok(profiles)
}

impl Target {
    pub fn new(pid: i32) -> Result<Self> {
        let process = Process::new(pid);
        if !process.is_alive() {
            bail!("there is no process {pid}");
        }
        if dir::current_user() != 0 && process.user() != Some(dir::current_user()) {
            bail!("process {pid} is another user's. Attach as that user, or with sudo.");
        }
        Ok(Self(process))
    }

    /// PHP takes it at its next interrupt, which a call that blocks does not reach.
    pub fn snapshot(&self) -> Result<Vec<Source>> {
        const SOON: Duration = Duration::from_secs(2);
        let accepted = self.request(NewRun::begin(), Mode::Heap, SNAPSHOT_PATIENCE)?;
        let is_there = || accepted.run.profiles_in(&accepted.reachable).is_ok_and(|profiles| !profiles.is_empty());
        if !self.wait(SOON, is_there)? && !is_there() && self.0.is_alive() {
            note!("waiting for process {}, which is blocked in a call or has a large heap", self.0.pid);
            self.wait(SNAPSHOT_PATIENCE, is_there)?;
        }
        self.collect(&accepted, "it ran no PHP code in that time: give it some work, and attach again")
    }

    fn request(&self, run: NewRun, mode: Mode, duration: Duration) -> Result<Accepted> {
        let process = &self.0;
        if !process.is_alive() {
            bail!("process {} has ended", process.pid);
        }
        let request = Request { mode: mode.into(), duration_ns: duration.as_nanos() as u64, run: run.id.clone() };
        let reply = ask(process, &request)?;
        if !reply.refusal.is_empty() {
            bail!("process {} refuses: {}", process.pid, text::safe(&reply.refusal));
        }
        let dir = PathBuf::from(OsStr::from_bytes(&reply.dir));
        let private = process.sees_another(&dir).then(|| Mounts::of(process)).transpose()?;
        let reachable = private.as_ref().map_or(dir.clone(), |mounts| mounts.reach(&dir));
        Ok(Accepted { run, dir, reachable, private })
    }

    /// `usual_cause` is why there may be no profile.
    fn collect(&self, accepted: &Accepted, usual_cause: &str) -> Result<Vec<Source>> {
        let profiles = await_files(&accepted.run, &self.0, &accepted.reachable)?;
        if profiles.is_empty() {
            let (pid, dir) = (self.0.pid, text::path(&accepted.dir));
            bail!("process {pid} left no profile in {dir}. Unless its log says why, {usual_cause}.");
        }
        if accepted.private.is_some() { copy_out(&profiles) } else { Ok(profiles) }
    }

    /// Waits until the time is up, the process has gone or the wait `is_over`. Says whether the user has cut it short.
    pub fn wait(&self, duration: Duration, is_over: impl Fn() -> bool) -> Result<bool> {
        let deadline = Instant::now() + duration;
        let interrupt = SigSet::from(Signal::SIGINT);
        interrupt.thread_block()?;
        let (interrupts, mut is_cut_short) = (SignalFd::new(&interrupt)?, false);
        while !is_cut_short && Instant::now() < deadline && self.0.is_alive() && !is_over() {
            if poll(&mut [PollFd::new(interrupts.as_fd(), PollFlags::POLLIN)], POLL_MS)? > 0 {
                is_cut_short = interrupts.read_signal()?.is_some();
            }
        }
        interrupt.thread_unblock()?;
        Ok(is_cut_short)
    }
}

fn await_files(run: &NewRun, process: &Process, dir: &Path) -> Result<Vec<Source>> {
    let deadline = Instant::now() + WRITE_TIMEOUT;
    let is_running = |source: &Source| matches!(read::summary(&source.path), Ok((_, State::Running)));
    loop {
        let is_late = Instant::now() >= deadline || !process.is_alive();
        let profiles = if matches!(dir.try_exists(), Ok(false)) { Vec::new() } else { run.profiles_in(dir)? };
        if is_late || !profiles.is_empty() && !profiles.iter().any(is_running) {
            return Ok(profiles);
        }
        thread::sleep(Duration::from_millis(POLL_MS.into()));
    }
}

/// The files as a container, or a service with a private /tmp, sees them. They last while this is held.
struct Mounts {
    _namespace: File,
    root: File,
}

impl Mounts {
    fn of(process: &Process) -> io::Result<Self> {
        Ok(Self { _namespace: File::open(process.file("ns/mnt"))?, root: File::open(process.file("root"))? })
    }

    fn reach(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.root.as_raw_fd())).join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// Puts the profiles where the other commands look.
fn copy_out(profiles: &[Source]) -> Result<Vec<Source>> {
    let dir = new_run::ready_dir(Dirs::default().chosen())?;
    let copy = |source: &Source| {
        let copy = dir.join(source.path.file_name().unwrap_or_default());
        // The directory may be a container's volume, which has the file under this very name.
        if !copy.exists() {
            let copied = File::open(&source.path).and_then(|mut from| io::copy(&mut from, &mut private_file(&copy)?));
            copied.with_context(|| format!("cannot copy the profile to {}", text::path(&copy)))?;
        }
        Ok(Source::found(copy))
    };
    profiles.iter().map(copy).collect()
}

/// The directory may be shared, and the original was not.
fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn ask(process: &Process, request: &Request) -> Result<Reply> {
    let pid = process.pid;
    let socket = connect(process).map_err(|cause| match cause.kind() {
        io::ErrorKind::ConnectionRefused => anyhow!("process {pid} {}", why_not_listening(process)),
        _ => anyhow!("cannot reach process {pid}: {cause}. Try with sudo, or inside its container."),
    })?;
    // Anyone can take a name in the abstract namespace.
    let peer = getsockopt(&socket, sockopt::PeerCredentials)?.pid();
    if peer != pid {
        bail!("the socket of process {pid} is held by process {peer}. End that one, and restart process {pid}.");
    }
    socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
    // A refusal may come before the request has been read.
    let sent = attach::send(request, &socket).and_then(|()| socket.shutdown(Shutdown::Write));
    let reply = attach::receive::<Reply>(&socket).and_then(|reply| match reply == Reply::default() {
        true => Err(sent.err().unwrap_or(io::ErrorKind::UnexpectedEof.into())),
        false => Ok(reply),
    });
    reply.with_context(|| format!("process {pid} does not answer; see whether it is stopped"))
}

/// Abstract sockets belong to a network namespace, which a thread enters for a container's process.
fn connect(process: &Process) -> io::Result<UnixStream> {
    let address = SocketAddr::from_abstract_name(attach::socket_name(process.own_pid()))?;
    let namespace = |process: &Process| fs::read_link(process.file("ns/net")).ok();
    let enter_and_connect = || {
        if namespace(process).is_some_and(|theirs| Some(theirs) != namespace(&Process::current())) {
            setns(File::open(process.file("ns/net"))?, CloneFlags::CLONE_NEWNET)?;
        }
        UnixStream::connect_addr(&address)
    };
    thread::scope(|threads| threads.spawn(enter_and_connect).join().expect("connecting does not panic"))
}

fn why_not_listening(process: &Process) -> &'static str {
    if process.has_extension() == Some(false) {
        "has not loaded prof.so. If it is PHP, run `prof install`, set prof.allow_attach=1, and restart it."
    } else if process.fpm_config().is_some() {
        "is FPM's master, which runs no PHP code. Attach to one of its workers."
    } else {
        "does not listen. It must start with prof.allow_attach=1 (or PROF_ALLOW_ATTACH=1), and have begun a request."
    }
}
