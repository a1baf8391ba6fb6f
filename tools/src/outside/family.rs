//! The processes that were named and all their descendants, as they come and go.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::interpreter::{Interpreter, Refusal};
use super::worker::{Departure, Worker};
use crate::process::Process;

/// How long a PHP may take to start, during which it seems to have an unknown layout.
const STARTUP: Duration = Duration::from_millis(500);
/// A younger fork of PHP is most likely about to run another program, for `exec()` or `proc_open()`.
const FORK_AGE: Duration = Duration::from_millis(10);
/// The least and the most time between looks at a process that starts others, and the most for any other.
const LOOKS: [Duration; 3] = [Duration::from_millis(2), Duration::from_millis(20), Duration::from_millis(400)];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The roots are PHP, and the user is told what becomes of them.
    Attach,
    /// The root is any command. What the extension profiles for the same run is left to it.
    Run,
}

pub struct Family {
    pub(super) purpose: Purpose,
    members: FxHashMap<i32, Member>,
    /// How many processes were named.
    roots: u32,
    pub(super) next_look: Instant,
    /// For each kind of trouble with a descendant, one sentence.
    pub troubles: Vec<String>,
    trouble_kinds: Vec<std::mem::Discriminant<Refusal>>,
}

struct Member {
    is_root: bool,
    /// When it was found, or began to run another program.
    since: Instant,
    next_look: Instant,
    /// Its PHP, once that is known.
    php: Option<Rc<Interpreter>>,
    /// The PHP of the process that has forked it.
    inherited: Option<Rc<Interpreter>>,
}

impl Member {
    fn new(since: Instant, inherited: Option<Rc<Interpreter>>) -> Self {
        Self { is_root: false, since, next_look: since, php: None, inherited }
    }
}

impl Family {
    pub fn new(purpose: Purpose) -> Self {
        let (members, troubles, trouble_kinds) = Default::default();
        Self { purpose, members, roots: 0, next_look: Instant::now(), troubles, trouble_kinds }
    }

    /// Adds any process, and looks for PHP in it later.
    pub fn add(&mut self, pid: i32) {
        (self.next_look, self.roots) = (Instant::now(), self.roots + 1);
        self.members.insert(pid, Member { is_root: true, ..Member::new(self.next_look, None) });
    }

    /// The family of processes that must be PHP, and the workers that it has now.
    pub fn of_php(pids: &[i32]) -> Result<(Self, Vec<Worker>)> {
        let (mut family, mut workers, began) = (Self::new(Purpose::Attach), Vec::new(), Instant::now());
        for process in pids.iter().map(|&pid| Process::new(pid)) {
            let php = loop {
                match if process.is_alive() { Interpreter::of(&process) } else { Err(Refusal::Gone) } {
                    Ok(php) => break Rc::new(php),
                    Err(Refusal::Mismatch(_)) if began.elapsed() < STARTUP => std::thread::sleep(LOOKS[0]),
                    Err(refusal) => bail!(refusal.explain(&process)),
                }
            };
            let member = Member { is_root: true, php: Some(Rc::clone(&php)), ..Member::new(began, None) };
            if family.members.insert(process.pid, member).is_none() {
                family.roots += 1;
                workers.push(Worker::new(process.pid, php));
            }
        }
        workers.extend(family.look(Instant::now(), STARTUP));
        Ok((family, workers))
    }

    /// Looks at the processes that are due, and gives the new workers. New processes are taken to be of this age.
    pub(super) fn look(&mut self, now: Instant, age: Duration) -> Vec<Worker> {
        let mut due = Vec::from_iter(self.members.iter().filter(|(_, it)| it.next_look <= now).map(|(&pid, _)| pid));
        let mut workers = Vec::new();
        while let Some(pid) = due.pop() {
            let (process, Some(mut member)) = (Process::new(pid), self.members.remove(&pid)) else { continue };
            // PHP has one thread that can fork.
            let Some(children) = process.children(member.php.is_none()) else { continue };
            if member.php.is_none() {
                member.php = self.identify(&process, &member, now - member.since);
                workers.extend(member.php.clone().map(|php| Worker::new(pid, php)));
            }
            for &child in &children {
                self.members.entry(child).or_insert_with(|| {
                    due.push(child);
                    Member::new(now.checked_sub(age).unwrap_or(now), member.php.clone())
                });
            }
            let longest = match (children.is_empty(), member.is_root) {
                (false, _) => LOOKS[1],
                // Where many are named, they are the workers themselves.
                (true, true) => (LOOKS[1] * self.roots).min(LOOKS[2]),
                (true, false) => LOOKS[2],
            };
            member.next_look = now + ((now - member.since) / 4).clamp(LOOKS[0], longest);
            self.members.insert(pid, member);
        }
        self.next_look = self.members.values().map(|member| member.next_look).min().unwrap_or(now + LOOKS[2]);
        workers
    }

    fn identify(&mut self, process: &Process, member: &Member, age: Duration) -> Option<Rc<Interpreter>> {
        if process.is_fork() && age < FORK_AGE {
            return None;
        }
        // Apache loads PHP anew at a restart, without running another program.
        let is_inherited = |php: &Rc<_>| process.is_fork() && Worker::new(process.pid, Rc::clone(php)).status().is_ok();
        member.inherited.clone().filter(is_inherited).or_else(|| match Interpreter::of(process) {
            Ok(php) => Some(Rc::new(php)),
            Err(Refusal::Gone | Refusal::NotPhp) => None,
            Err(Refusal::Mismatch(_)) if age < 8 * STARTUP => None,
            Err(refusal) => {
                let kind = std::mem::discriminant(&refusal);
                let matters = process.name().contains("php") || !matches!(refusal, Refusal::Denied(_));
                let is_seen = self.purpose == Purpose::Run && process.has_extension() == Some(true);
                if matters && !is_seen && !self.trouble_kinds.contains(&kind) {
                    self.trouble_kinds.push(kind);
                    self.troubles.push(refusal.explain(process));
                }
                None
            }
        })
    }

    /// For a worker that can no longer be read. What it runs now is looked at afresh.
    pub(super) fn forget(&mut self, pid: i32, departure: Departure) {
        let Some(member) = self.members.remove(&pid) else { return };
        if member.is_root && self.purpose == Purpose::Attach {
            match departure {
                Departure::Exit => note!("process {pid} has ended"),
                Departure::Exec => {
                    note!("process {pid} has replaced its program (exec). If that is PHP, it is followed.")
                }
                Departure::Denial => note!("process {pid} may no longer be read. To go on, attach again with sudo."),
            }
        }
        if departure != Departure::Exit {
            self.next_look = Instant::now();
            self.members.insert(pid, Member { is_root: member.is_root, ..Member::new(self.next_look, None) });
        }
    }

    /// Whether there is no PHP left, nor a process that may be about to become one.
    pub(super) fn has_died_out(&self, now: Instant) -> bool {
        self.members.values().all(|member| member.php.is_none() && now - member.since > 2 * STARTUP)
    }
}
