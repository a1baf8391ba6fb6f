//! Child processes that cannot hang a test or outlive it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{patience, poll};

/// A command whose environment holds nothing but `PATH`.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let path = std::env::var("PATH").unwrap_or_default();
    command.env_clear().env("PATH", format!("{path}:/usr/sbin:/sbin"));
    command
}

/// Runs a command to its end, with nothing on its standard input.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    Process::spawn(command).wait()
}

/// Signals a process that a test's own child started.
pub fn kill(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A number from `/proc/<pid>/status`, such as `VmRSS` (in kB) or `Threads`.
pub fn proc_status(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

#[derive(Debug, PartialEq)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts an exit code of 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "{}\nstdout: {}\nstderr: {}", self.status, self.stdout, self.stderr);
        self
    }
}

/// A child in a process group of its own, which is killed when this is dropped.
pub struct Process {
    child: Child,
    description: String,
    stdout: File,
    stderr: File,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let description = format!("{command:?}");
        let child = command.process_group(0).spawn().unwrap_or_else(|cause| panic!("{description}: {cause}"));
        // Shown if the test fails.
        crate::note!("$ {description}");
        Self { child, description, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal);
    }

    /// Writes to its standard input.
    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until its standard output contains `text`.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        poll(patience(), || (self.has_ended() || self.stdout().contains(text)).then_some(()));
        assert!(self.stdout().contains(text), "no {text:?} from {}", self.report());
    }

    /// Waits until it has done something, such as listening on a socket.
    #[track_caller]
    pub fn wait_until(&mut self, is_done: impl Fn() -> bool) {
        poll(patience(), || (is_done() || self.has_ended()).then_some(()));
        assert!(is_done(), "gave up waiting for {}", self.report());
    }

    /// Closes its standard input and waits for its end.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        drop(self.child.stdin.take());
        let Some(status) = poll(patience(), || self.child.try_wait().unwrap()) else {
            panic!("hung: {}", self.report());
        };
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    fn report(&mut self) -> String {
        let status = self.child.try_wait().unwrap();
        format!("{}\nstatus: {status:?}\nstdout: {}\nstderr: {}", self.description, self.stdout(), self.stderr())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Leaves the offset alone, which the child shares.
fn text_of(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
