//! Sampling processes from outside, until the time is up or the user has seen enough.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use prof_profile::{Mode, dir};

use super::Args;
use crate::new_run::{NewRun, ready_dir};
use crate::outside::{Family, Ranking, Sampler};
use crate::process::Process;
use crate::select::{Dirs, Source};
use crate::{output, text};

/// How often the ranking is drawn on a terminal, and printed elsewhere.
const REDRAW: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Why the extension is not used, or `None` if it is to be.
pub fn reason(args: &Args) -> Result<Option<&'static str>> {
    let is_asked_for = args.live || args.outside || args.period.is_some();
    if args.mode != Mode::Sample {
        ensure!(!is_asked_for, "only the extension can follow allocations. Leave out --live, --outside and --period.");
        return Ok(None);
    } else if is_asked_for {
        return Ok(Some("you have asked for that"));
    }
    let deaf = args.pids.iter().map(|&pid| Process::new(pid)).find(|process| !process.listens());
    Ok(deaf.map(|process| match process.has_extension() {
        Some(true) => "prof.so listens only in workers, and with prof.allow_attach=1",
        _ => "prof.so is not loaded",
    }))
}

pub fn record(args: &Args, duration: Duration, reason: &str) -> Result<Vec<Source>> {
    // Each worker takes one descriptor, and one more during a long request.
    let _ = getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard));
    let (family, workers) = Family::of_php(&args.pids)?;
    let dir = ready_dir(Dirs::default().chosen())?;
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;
    let interrupts = SignalFd::new(&signals)?;

    let others = if workers.len() > 1 { format!(" and {} more", workers.len() - 1) } else { String::new() };
    let mut sampler = Sampler::new(family, workers, NewRun::begin().id, dir, args.period)?;
    sampler.ranking = args.live.then(Ranking::default);
    note!(
        "profiling process {}{others} for {}, every {} from outside, as {}",
        args.pids[0],
        humantime::format_duration(duration),
        humantime::format_duration(Duration::from_micros(sampler.period().as_micros() as u64)),
        reason
    );
    let (began, is_terminal) = (Instant::now(), std::io::stdout().is_terminal());
    let (redraw, mut drawn) = (REDRAW[usize::from(!is_terminal)], began);
    while began.elapsed() < duration && !sampler.is_over() {
        let pause = sampler.step().min(duration.saturating_sub(began.elapsed())).min(redraw);
        if args.live && drawn.elapsed() >= redraw {
            drawn = Instant::now();
            if draw(&sampler, began.elapsed(), is_terminal).is_err() {
                break;
            }
        } else if ppoll(&mut [PollFd::new(interrupts.as_fd(), PollFlags::POLLIN)], Some(pause.into()), None)? > 0 {
            interrupts.read_signal()?;
            break;
        }
    }
    let outcome = sampler.finish()?;
    signals.thread_unblock()?;
    outcome.troubles.iter().for_each(|trouble| warning!("{trouble}"));
    if outcome.profiles.is_empty() {
        bail!("no sample found PHP serving a request. Attach for longer, or while there is traffic.");
    } else if dir::current_user() == 0 && std::env::var_os("SUDO_USER").is_some() {
        note!("only root can read these profiles, so run the other commands with sudo too");
    }
    Ok(outcome.profiles)
}

fn draw(sampler: &Sampler, elapsed: Duration, is_terminal: bool) -> Result<()> {
    const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";
    let rows = terminal_size::terminal_size_of(std::io::stdout()).map_or(15, |(_, height)| height.0.saturating_sub(4));
    let table = sampler.ranking.as_ref().map(|ranking| ranking.table(rows.into())).unwrap_or_default();
    if is_terminal {
        // This is no colour, which `output` would leave out under NO_COLOR.
        std::io::Write::write_all(&mut std::io::stdout(), HOME_AND_CLEAR.as_bytes())?;
    }
    let (elapsed, busy) = (text::duration(elapsed.as_nanos() as u64), text::plural(sampler.busy(), "request"));
    output::print(&format!("After {elapsed}, with {busy} running now. Ctrl-C ends.\n\n{table}\n"))
}
