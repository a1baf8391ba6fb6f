//! A process that runs PHP, and the state of its engine.

use std::cell::OnceCell;
use std::rc::Rc;

use super::fpm::ScoreboardSlot;
use super::interpreter::{Interpreter, MAX_GLOBALS};
use super::remote::{Remote, word_at};
use crate::process::Process;

pub struct Worker {
    pub process: Process,
    pub(super) remote: Remote,
    pub(super) php: Rc<Interpreter>,
    /// It is looked for once the worker serves a request.
    slot: OnceCell<Option<ScoreboardSlot>>,
}

/// Where the VM stack is.
#[derive(Clone, Copy, PartialEq)]
pub struct Registers {
    pub page: usize,
    pub page_end: usize,
    pub stack_top: usize,
    /// The innermost frame, or 0.
    pub frame: usize,
}

/// The state of a worker that is serving a request.
pub struct Status {
    /// When the request began, in nanoseconds since 1970. Outside FPM, PHP notes that only once it is asked for it.
    pub began_ns: Option<u64>,
    pub(super) is_in_shutdown: bool,
    pub(super) registers: Registers,
}

/// Why a process can no longer be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Departure {
    Exit,
    Exec,
    /// It has changed its user.
    Denial,
}

type Part<'a> = (usize, &'a mut [u8]);

impl Worker {
    pub(super) fn new(pid: i32, php: Rc<Interpreter>) -> Self {
        Self { process: Process::new(pid), remote: Remote(pid), php, slot: OnceCell::new() }
    }

    /// `None` between requests.
    pub fn status(&self) -> Result<Option<Status>, Departure> {
        let (Interpreter { fields, globals, .. }, slot) = (&*self.php, self.slot.get().and_then(Option::as_ref));
        let (mut executor, mut time) = ([0; MAX_GLOBALS], [0; 16]);
        let time_at = slot.map_or(globals.sapi.wrapping_add(fields.request_time), ScoreboardSlot::address);
        let wanted = &mut executor[fields.constants..=fields.flags.max(fields.active)];
        match self.remote.fill([(globals.executor.wrapping_add(fields.constants), wanted), (time_at, &mut time)]) {
            Ok(()) if word_at(&executor, fields.constants) == self.php.mark => {}
            Err(nix::Error::ESRCH) => return Err(Departure::Exit),
            Err(nix::Error::EPERM) => return Err(Departure::Denial),
            _ => return Err(Departure::Exec),
        }
        if executor[fields.active] == 0 {
            return Ok(None);
        } else if self.slot.get().is_none()
            && self.slot.get_or_init(|| ScoreboardSlot::of(&self.process, &self.php)).is_some()
        {
            return self.status();
        }
        let began_ns =
            slot.map_or((f64::from_bits(word_at(&time, 0) as u64) * 1e9) as u64, |slot| slot.began_ns(&time));
        Ok(Some(Status {
            began_ns: (began_ns != 0).then_some(began_ns),
            is_in_shutdown: usize::from(executor[fields.flags]) & fields.in_shutdown != 0,
            registers: self.registers_in(&executor, 0),
        }))
    }

    /// Whether the request of an earlier status goes on, as far as its start tells.
    pub(super) fn still_serves(&self, earlier: &Status) -> bool {
        let is_same = |now: Status| earlier.began_ns.is_none() || now.began_ns == earlier.began_ns;
        self.status().is_ok_and(|now| now.is_some_and(is_same))
    }

    /// Reads the registers in one system call with other parts, which come just before and after them.
    pub(super) fn registers(&self, [first, second]: [Part; 2], last: Part) -> Option<Registers> {
        let (mut bytes, from) = ([0; 64], self.php.fields.stack_top);
        self.remote.fill([first, second, (self.php.globals.executor.wrapping_add(from), &mut bytes), last]).ok()?;
        Some(self.registers_in(&bytes, from))
    }

    pub(super) fn registers_now(&self) -> Option<Registers> {
        self.registers([(0, &mut []), (0, &mut [])], (0, &mut []))
    }

    /// `bytes` are the executor's globals from the offset `from` on.
    fn registers_in(&self, bytes: &[u8], from: usize) -> Registers {
        let fields = &self.php.fields;
        let [page, page_end, stack_top, frame] =
            [fields.stack_page, fields.stack_end, fields.stack_top, fields.current_frame]
                .map(|at| word_at(bytes, at - from));
        Registers { page, page_end, stack_top, frame }
    }

    /// `memory_get_usage()` and `memory_get_peak_usage()`. The VM stack lies in a chunk of PHP's heap, which begins with
    /// the heap's address. The heap itself follows the header of its first chunk.
    pub(super) fn memory_use(&self, status: &Status) -> Option<(u64, u64)> {
        const CHUNK: usize = 2 << 20;
        let heap = self.remote.word(status.registers.page & !(CHUNK - 1)).filter(|heap| heap % CHUNK == 64)?;
        let header = self.remote.bytes(heap, 32).ok()?;
        Some((word_at(&header, 16) as u64, word_at(&header, 24) as u64))
            .filter(|&(used, peak)| used <= peak && peak < 1 << 44)
    }

    /// Whether it only starts workers, as the master of FPM or Apache does.
    pub fn is_master(&self) -> bool {
        let is_server = matches!(&*self.php.sapi, "fpm-fcgi" | "apache2handler");
        is_server && self.process.parent().is_none_or(|parent| parent.name() != self.process.name())
    }
}
