//! Stacks are read from memory that is wrong in random ways. That must end soon, without a panic or a large allocation.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use prof_vm::{Engine, opcode};

use super::cpu::CpuMeter;
use super::interpreter::{Globals, Interpreter, new_symbols};
use super::memory::{Mapped, Shared};
use super::recording::Recording;
use super::remote::Remote;
use super::symbols::Symbols;
use super::tables::{TABLES, Table};
use super::worker::Worker;

const NAMES: [&str; 5] = ["main", "apply_filters", "do_action", "work", "mysqli_query"];
const SLOT: usize = 256;

/// Made-up memory of PHP's in this process, which is read like any other.
struct Arena {
    bytes: Vec<u8>,
    used: usize,
    /// The offsets of the words that have been set.
    written: Vec<usize>,
}

impl Arena {
    fn allocate(&mut self, len: usize) -> usize {
        self.used += len;
        self.bytes.as_ptr() as usize + self.used - len
    }

    fn set(&mut self, address: usize, bytes: &[u8]) {
        let offset = address - self.bytes.as_ptr() as usize;
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        self.written.push(offset & !7);
    }

    fn set_words(&mut self, base: usize, words: &[(usize, usize)]) {
        words.iter().for_each(|&(offset, word)| self.set(base + offset, &word.to_ne_bytes()));
    }

    fn string(&mut self, table: &Table, text: &str) -> usize {
        let (address, string) = (self.allocate(SLOT), &table.layout.structures.zend_string);
        self.set_words(address, &[(0, (table.layout.constants.IS_STRING as usize) << 32), (string.len, text.len())]);
        self.set(address + string.val, text.as_bytes());
        address
    }

    /// A request in which each of [`NAMES`] calls the next. The last is built in.
    fn with_request(table: &'static Table) -> (Self, Worker) {
        let mut arena = Self { bytes: vec![0; 64 << 10], used: 0, written: Vec::new() };
        let (structures, constants, fields) = (&table.layout.structures, &table.layout.constants, &table.fields);
        let (code, op, call) = (&structures.zend_op_array, &structures.zend_op, &structures.zend_execute_data);
        let [executor, compiler, core, sapi, page] = [(); 5].map(|()| arena.allocate(2048));
        let (names, file) = (NAMES.map(|name| arena.string(table, name)), arena.string(table, "/app/a.php"));
        let mut caller = 0;
        for (depth, name) in names.into_iter().enumerate() {
            let ([function, oplines], frame) = ([(); 2].map(|()| arena.allocate(SLOT)), page + depth * SLOT);
            let is_last = depth + 1 == NAMES.len();
            let kind = if is_last { constants.ZEND_INTERNAL_FUNCTION } else { constants.ZEND_USER_FUNCTION };
            let words = [(code.last, 2), (code.function_name, name), (code.filename, file), (code.opcodes, oplines)];
            arena.set_words(function, &words);
            arena.set(function, &[kind as u8]);
            arena.set_words(oplines, &[(op.op2, 128), (128, names[(depth + 1) % NAMES.len()])]);
            arena.set(oplines + op.opcode, &[opcode::INIT_FCALL]);
            arena.set(oplines + op.op2_type, &[constants.IS_CONST as u8]);
            arena.set(oplines + op.size_of + op.opcode, &[opcode::DO_FCALL]);
            let flags =
                (call.This + structures.zval.u1, if depth == 0 { constants.ZEND_CALL_TOP as usize } else { 2 << 32 });
            let second_slot = call.size_of.next_multiple_of(16) + 16;
            let argument = [(second_slot, file), (second_slot + 8, constants.IS_STRING as usize)];
            arena.set_words(frame, &[(call.func, function), (call.opline, oplines + op.size_of), flags]);
            arena.set_words(frame, &[(call.prev_execute_data, caller), argument[0], argument[1]]);
            caller = frame;
        }
        arena.set_words(executor, &[(fields.constants, 1), (fields.active, 1), (fields.current_frame, caller)]);
        arena.set_words(
            executor,
            &[(fields.stack_page, page), (fields.stack_top, caller), (fields.stack_end, page + 2048)],
        );
        let (method, text) = (arena.string(table, "GET"), structures.zend_string.val);
        arena.set_words(
            sapi,
            &[(fields.method, method + text), (fields.uri, file + text), (fields.server_context, page)],
        );
        arena.set_words(compiler, &[(fields.classes, executor)]);

        let shared = RefCell::new(Shared::new(Vec::new()));
        let engine = Engine { innermost_at: executor + fields.current_frame, ..Engine::default() };
        let php = Interpreter {
            version: table.series.into(),
            sapi: "cgi-fcgi".into(),
            fields: fields.clone(),
            globals: Globals { executor, compiler, core, sapi },
            mark: 1,
            has_jit: false,
            mapped: Mapped { layout: &table.layout, engine, shared },
            symbols: new_symbols(),
            routes: RefCell::default(),
        };
        (arena, Worker::new(std::process::id() as i32, Rc::new(php)))
    }

    /// Makes a word null, small, huge, random, a pointer to elsewhere, or the same as another, which makes rings.
    fn damage(&mut self, random: &mut Rng) {
        let (base, pick) =
            (self.bytes.as_ptr() as usize, |random: &mut Rng| self.written[random.usize(..self.written.len())]);
        let other = pick(random);
        let word = match random.u8(..8) {
            0 => 0,
            1 => random.usize(..300),
            2 => usize::MAX >> random.u8(..40),
            3 => random.usize(..),
            4 | 5 => base + other / SLOT * SLOT,
            _ => super::remote::word_at(&self.bytes, other),
        };
        let at = if random.u8(..4) == 0 { random.usize(..self.used) & !7 } else { pick(random) };
        self.set_words(base, &[(at, word)]);
    }
}

/// The names in one sample's stack, innermost first.
fn sample(worker: &Worker) -> Option<Vec<Vec<u8>>> {
    let status = worker.status().ok()??;
    let mut recording = Recording::of(worker, &status)?;
    let node = recording.sample(worker, &status, &mut CpuMeter::of(&worker.process), 1000).node();
    let stacks = &recording.recorder.profile.stacks;
    let nodes = std::iter::successors(Some(node), |&node| stacks[node].parent);
    Some(nodes.map(|node| stacks[stacks[stacks[node].frame].function].name.clone()).collect())
}

#[test]
fn every_version_has_a_table_by_which_a_sound_stack_is_read() {
    assert_eq!(Vec::from_iter(TABLES.iter().map(|it| it.series)), ["7.4", "8.0", "8.1", "8.2", "8.3", "8.4", "8.5"]);
    for table in TABLES.iter() {
        let (_arena, worker) = Arena::with_request(table);
        let names = ["..."].into_iter().chain(NAMES.into_iter().rev());
        assert_eq!(sample(&worker).unwrap(), Vec::from_iter(names.map(str::as_bytes)), "{}", table.series);
    }
}

#[test]
fn garbage_gives_a_bounded_stack_in_bounded_time() {
    let mut changed = 0;
    for seed in 0..1500 {
        let (mut random, began) = (Rng::with_seed(seed), Instant::now());
        let (mut arena, worker) = Arena::with_request(&TABLES[seed as usize % TABLES.len()]);
        (0..1 << random.u8(..7)).for_each(|_| arena.damage(&mut random));
        let names = sample(&worker).unwrap_or_default();
        assert!(names.len() <= 1025 && names.iter().all(|name| name.len() <= 8200), "seed {seed}");
        assert!(began.elapsed() < Duration::from_secs(20), "seed {seed}");
        changed += usize::from(names.len() != NAMES.len() + 1);
    }
    assert!((300..1450).contains(&changed), "the damage changed {changed} stacks");
}

#[test]
fn a_damaged_program_has_no_symbols_or_wrong_ones() {
    let mut start = vec![0; 16 << 10];
    std::io::Read::read_exact(&mut std::fs::File::open("/proc/self/exe").unwrap(), &mut start).unwrap();
    for seed in 0..500 {
        let (mut random, mut bytes) = (Rng::with_seed(seed), start.clone());
        (0..8).for_each(|_| bytes[random.usize(16..1024)] = random.u8(..));
        let symbols = Symbols::at(Remote(std::process::id() as i32), bytes.as_ptr() as usize);
        assert_eq!(symbols.and_then(|symbols| symbols.find("executor_globals")), None, "seed {seed}");
    }
}
