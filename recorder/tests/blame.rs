//! Blaming a tick, on made-up memory: PHP is seen at one moment, moves on, and answers at another.

use std::sync::Arc;

use prof_profile::{Kind, NodeId, Summary};
use prof_recorder::{Clocks, CpuDebt, MarkerId, Recorder, SymbolTable, Ticks, Walk};
use prof_vm::fake::{Alive, FakeMemory};
use prof_vm::opcode::{DO_FCALL, RETURN};
use prof_vm::{Stack, StackCopy};

struct Php {
    memory: FakeMemory,
    /// The same addresses are used again and again, as on PHP's own stack.
    frames: Vec<usize>,
    top: usize,
    symbols: Arc<SymbolTable>,
    recorder: Recorder,
    ticks: Ticks,
}

impl Php {
    fn new() -> Self {
        let (memory, symbols) = (FakeMemory::default(), Arc::<SymbolTable>::default());
        let (frames, recorder) =
            ((0..40).map(|_| memory.new_frame()).collect(), Recorder::new(Summary::default(), symbols.clone()));
        Self {
            memory,
            frames,
            top: 0,
            symbols,
            recorder,
            ticks: Ticks::new(1000, CpuDebt::NONE, fastrand::Rng::with_seed(1)),
        }
    }

    /// A function whose three oplines are calls on the lines from `line` on.
    fn function(&self, name: &str, line: u32) -> usize {
        self.memory.function(name, &[(DO_FCALL, line, None), (DO_FCALL, line + 1, None), (RETURN, line + 2, None)])
    }

    /// Each level is a function and its opline, outermost first.
    fn run(&mut self, stack: &[(usize, usize)]) {
        self.top = stack.iter().zip(&self.frames).fold(0, |caller, (&(function, opline), &frame)| {
            self.memory.run(frame, caller, function, opline);
            frame
        });
    }

    fn tick(&mut self) {
        let copy = StackCopy::take(&self.memory, || self.top, |_| true);
        self.ticks.add(Clocks { wall_ns: self.ticks.due_ns(), cpu_ns: 0 }, copy, 0);
    }

    fn answer_with(&mut self, can_read_leftovers: bool) -> Vec<String> {
        let mut walk = Walk::whole(Stack::at(Alive(&self.memory), self.top), false);
        let leftovers = can_read_leftovers.then_some(&self.memory);
        let samples = self.ticks.attribute((0, true), || 0, |tick| self.recorder.blame(tick, &mut walk, leftovers));
        samples.iter().map(|sample| self.spell(sample.node())).collect()
    }

    fn answer(&mut self) -> Vec<String> {
        self.answer_with(true)
    }

    fn spell(&self, node: NodeId) -> String {
        let stacks = &self.recorder.profile.stacks;
        let level =
            |node| format!("{}:{}", stacks.function_of(node).name.escape_ascii(), stacks[stacks[node].frame].line);
        Vec::from_iter(Vec::from_iter(stacks.ancestry(node).map(level)).into_iter().rev()).join(" ")
    }
}

#[test]
fn a_function_that_has_returned_is_blamed_and_not_the_one_that_took_its_place() {
    let mut php = Php::new();
    let [main, slow, next] = [php.function("main", 10), php.function("slow", 20), php.function("next", 30)];
    let md5 = php.memory.builtin("md5");
    php.run(&[(main, 0), (slow, 1), (md5, 0)]);
    php.tick();
    php.run(&[(main, 1), (next, 0)]);
    assert_eq!(php.answer(), ["main:10 slow:21 md5:0"]);
}

#[test]
fn a_callee_that_began_after_the_tick_is_not_blamed() {
    let mut php = Php::new();
    let [main, callee] = [php.function("main", 10), php.function("callee", 20)];
    php.run(&[(main, 0)]);
    php.tick();
    php.run(&[(main, 1), (callee, 0)]);
    assert_eq!(php.answer(), ["main:10"]);
}

#[test]
fn a_second_call_of_the_same_function_at_the_same_address_is_another_call() {
    let mut php = Php::new();
    let [main, work, inner] = [php.function("main", 10), php.function("work", 20), php.function("inner", 30)];
    php.run(&[(main, 0), (work, 1), (inner, 0)]);
    php.tick();
    php.run(&[(main, 1), (work, 0)]);
    assert_eq!(php.answer(), ["main:10 work:21 inner:30"]);
}

#[test]
fn the_frames_beyond_the_copy_come_from_the_real_stack() {
    let mut php = Php::new();
    let [deep, leaf] = [php.function("deep", 10), php.function("leaf", 20)];
    let mut stack = vec![(deep, 0); 30];
    php.run(&[&stack[..], &[(leaf, 1)]].concat());
    php.tick();
    stack[29].1 = 1;
    php.run(&stack);
    assert_eq!(php.answer(), ["deep:10 ".repeat(30) + "leaf:21"]);
}

#[test]
fn several_ticks_keep_their_own_stacks_and_markers_stand_on_their_frames() {
    let mut php = Php::new();
    let [main, first, second] = [php.function("main", 10), php.function("first", 20), php.function("second", 30)];
    let span = php.recorder.marker(&[(Kind::Span, b"job")]);
    php.recorder.markers.open(MarkerId { anchor: php.frames[0], serial: 1 }, span);
    for (opline, callee) in [(0, first), (1, second)] {
        php.run(&[(main, opline), (callee, 0)]);
        php.tick();
    }
    php.run(&[(main, 2)]);
    assert_eq!(php.answer(), ["main:10 job:0 first:20", "main:11 job:0 second:30"]);
}

#[test]
fn a_frame_that_cannot_be_named_leaves_its_time_with_its_caller() {
    let mut php = Php::new();
    let [main, freed, seen] = [php.function("main", 10), php.function("freed", 20), php.function("seen", 30)];
    php.run(&[(main, 0), (freed, 0)]);
    php.tick();
    php.memory.write(freed, &[0xaa; 256]);
    php.run(&[(main, 1), (seen, 0)]);
    php.tick();
    assert_eq!(php.answer(), ["main:10", "main:11 seen:30"]);

    // With no way to read what has gone, a function that was seen running is still known by its address.
    php.run(&[(main, 0), (seen, 1)]);
    php.tick();
    php.run(&[(main, 1)]);
    assert_eq!(php.answer_with(false), ["main:10 seen:30"]);
}

#[test]
fn a_closure_that_has_been_overwritten_is_known_by_its_opline() {
    let mut php = Php::new();
    let [main, closure] = [php.function("main", 10), php.function("{closure}", 20)];
    for is_overwritten in [false, true] {
        php.run(&[(main, 0), (closure, 1)]);
        php.tick();
        is_overwritten.then(|| php.memory.write(closure, &[0xaa; 256]));
        php.run(&[(main, 1)]);
        assert_eq!(php.answer(), ["main:10 {closure:app.php:20}:21"]);
    }
}

#[test]
fn a_string_that_has_taken_the_place_of_a_name_is_never_stored() {
    for (name, strings, expected) in [
        ("{closure}", ["hunter2", "/app.php"], "main:10 {closure:app.php:20}:20"),
        ("{closure}", ["hunter2", "/lib/other.php"], "main:10 {closure:other.php:20}:20"),
        ("{closure}", ["{closure}", "/reset/hunter2"], "main:10"),
    ] {
        let mut php = Php::new();
        let [main, freed] = [php.function("main", 10), php.function(name, 20)];
        php.run(&[(main, 0), (freed, 0)]);
        php.tick();
        php.memory.reuse_strings(freed, strings);
        php.run(&[(main, 1)]);
        assert_eq!(php.answer(), [expected]);
    }
}

#[test]
fn a_name_lasts_beyond_its_profile_until_the_code_is_compiled_again() {
    let mut php = Php::new();
    let function = php.function("old", 10);
    let mut seen = Vec::new();
    // The second name stands for memory that is not read again, and the third for a new compilation.
    for (name, compiled_ns) in [("old", 1), ("unread", 1), ("new", 2)] {
        php.memory.recompile(function, name, &[(RETURN, 10, None)], compiled_ns);
        php.recorder = Recorder::new(Summary::default(), php.symbols.clone());
        php.run(&[(function, 0)]);
        php.tick();
        seen.extend(php.answer());
    }
    assert_eq!(seen, ["old:10", "old:10", "new:10"]);
}
