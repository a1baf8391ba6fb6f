//! Runs the tests. A test can be skipped once it has begun, and can have the machine to itself for a while.

use std::cell::RefCell;
use std::fmt::Write;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

/// What `#[test]` submits.
pub struct Test {
    /// With the crate's name.
    pub path: &'static str,
    pub run: fn(),
}
inventory::collect!(Test);

/// What a test has noted. It is shown if the test fails.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<String>>);

/// Each running test has a share of this.
static MACHINE: RwLock<()> = RwLock::new(());

thread_local! {
    static NOTES: RefCell<Option<Notes>> = const { RefCell::new(None) };
    static SHARE: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
}

impl Notes {
    /// Those of the test that this thread works for. With `--nocapture` there are none.
    pub fn current() -> Option<Self> {
        NOTES.with_borrow(Clone::clone)
    }

    pub fn use_in_this_thread(notes: Option<Self>) {
        NOTES.set(notes);
    }

    pub fn add(text: std::fmt::Arguments) {
        match Self::current() {
            Some(notes) => writeln!(notes.0.lock().unwrap_or_else(PoisonError::into_inner), "{text}").unwrap(),
            None => eprintln!("{text}"),
        }
    }
}

/// Like `println!`, but shown only if the test fails.
#[macro_export]
macro_rules! note {
    ($($format:tt)+) => { $crate::Notes::add(format_args!($($format)+)) };
}

struct Skipped(String);

/// Ends the test, which then counts as skipped for want of something.
pub fn skip(need: &str) -> ! {
    std::panic::resume_unwind(Box::new(Skipped(format!("it needs {need}"))))
}

fn take_share() {
    SHARE.set(Some(MACHINE.read().unwrap_or_else(PoisonError::into_inner)));
}

/// Waits until no other test is running, and lets none start until `job` is done.
pub fn alone<T>(job: impl FnOnce() -> T) -> T {
    assert!(SHARE.take().is_some(), "only the test's own thread can ask to be alone");
    let whole = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
    let result = job();
    drop(whole);
    take_share();
    result
}

fn run_one(name: &str, test: fn(), notes: Option<Notes>) -> Result<Completion, Failed> {
    let of_thread = notes.clone();
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        Notes::use_in_this_thread(of_thread);
        take_share();
        test();
    });
    match thread?.join().map_err(|panic| panic.downcast::<Skipped>()) {
        Ok(()) => Ok(Completion::Completed),
        Err(Ok(skipped)) => Ok(Completion::ignored_with(skipped.0)),
        Err(Err(_)) => Err(notes.unwrap_or_default().0.lock().unwrap_or_else(PoisonError::into_inner).as_str().into()),
    }
}

/// Takes the arguments of Rust's own runner.
pub fn run_all() -> ExitCode {
    let arguments = Arguments::from_args();
    std::panic::set_hook(Box::new(|panic| note!("{panic}")));
    let is_captured = !arguments.nocapture;
    let mut trials = Vec::from_iter(inventory::iter::<Test>().map(|test| {
        let (_, name) = test.path.split_once("::").unwrap();
        Trial::ignorable_test(name, move || run_one(name, test.run, is_captured.then(Notes::default)))
    }));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&arguments, trials).exit_code()
}
