//! Standing between a command and its caller without either noticing.

use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, kill, raise, signal};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout};

/// The signals that end a process and that people send. Job control works through the process group.
const RELAYED: [Signal; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT];

/// Runs the command to its end. Each signal that is meant for it reaches it once. Also tells whether there was
/// one. After the last run, stdin and stdout are of no more use to this process. What `watch` makes of the command's
/// process id is kept until the command has ended.
pub fn run<T>(command: &mut Command, is_last: bool, watch: impl FnOnce(u32) -> T) -> Result<(ExitStatus, bool)> {
    let awaited: SigSet = RELAYED.into_iter().chain([SIGCHLD]).collect();
    let callers_mask = awaited.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let before_exec = move || {
        // SIGKILL cannot be passed on.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(SIGKILL)?;
        Ok(callers_mask.thread_set_mask()?)
    };
    // SAFETY: between fork and exec, the closure only makes system calls.
    let spawned = unsafe { command.pre_exec(before_exec) }.spawn();
    let mut child = spawned.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let watcher = watch(child.id());
    let mut canary = Canary::start();
    if is_last {
        // Whoever is at the other end of a pipe must see the command close it.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        dup2_stdin(&null).and_then(|()| dup2_stdout(&null))?;
    }

    let mut is_interrupted = false;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let received = awaited.wait()?;
        if received != SIGCHLD {
            is_interrupted = true;
            let old_canary = std::mem::replace(&mut canary, Canary::start());
            if old_canary.ok().and_then(Canary::cause_of_death) != Some(received) {
                kill(Pid::from_raw(child.id() as i32), received).ok();
            }
        }
    };
    drop(watcher);
    is_interrupted |= canary.ok().and_then(Canary::cause_of_death).is_some();
    // A signal that ended the command may have come here as well. Later ones may interrupt the summary.
    let pending = |signal| set_handler(signal, SigHandler::SigIgn).map(|old| (signal, old));
    for (signal, handler) in RELAYED.into_iter().filter_map(|signal| pending(signal).ok()) {
        set_handler(signal, handler)?;
    }
    callers_mask.thread_set_mask()?;
    Ok((status, is_interrupted))
}

/// The command's exit code; or, if a signal ended the command, ends this process by the same signal.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    if let Ok(signal) = Signal::try_from(number) {
        let _ = yield_to(signal).and_then(|()| raise(signal));
    }
    ExitCode::from(128 + number as u8)
}

/// Lets a signal end this process, without a core dump.
fn yield_to(signal: Signal) -> nix::Result<()> {
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    if signal != SIGKILL {
        set_handler(signal, SigHandler::SigDfl)?;
    }
    SigSet::from(signal).thread_unblock()
}

fn set_handler(number: Signal, handler: SigHandler) -> nix::Result<SigHandler> {
    // SAFETY: this program installs no function of its own, so `handler` is the default, "ignore", or
    // the handler that was in place before.
    unsafe { signal(number, handler) }
}

/// An idle process in our process group. A signal that has killed it went to the whole group, as Ctrl-C does, so
/// the command has had it already. Many workers take a second SIGINT or SIGTERM as the order to stop at once.
struct Canary(Child);

impl Canary {
    fn start() -> io::Result<Self> {
        let mut command = Command::new("cat");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let before_exec = || Ok(RELAYED.into_iter().try_for_each(yield_to)?);
        // SAFETY: between fork and exec, the closure only makes system calls.
        unsafe { command.pre_exec(before_exec) }.spawn().map(Self)
    }

    /// Ends it by closing its input, unless a signal has.
    fn cause_of_death(mut self) -> Option<Signal> {
        Signal::try_from(self.0.wait().ok()?.signal()?).ok()
    }
}
