//! Writes profiles from a short notation, and runs commands beside them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prof_profile::*;
use serde_json::Value;

pub const MS: u64 = 1_000_000;

pub struct Sketch {
    pub summary: Summary,
    pub recorder: ProfileBuilder,
}

impl Sketch {
    pub fn new(mode: Mode) -> Self {
        let summary = Summary {
            mode: mode as i32,
            finished: true,
            started_ns: SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64,
            script: b"/app/index.php".into(),
            period_ns: MS,
            peak_memory: 2 << 20,
            ..Summary::default()
        };
        Self { summary, recorder: ProfileBuilder::new(&[Metric::Wall]) }
    }

    /// Frames are joined by ` > `, and each is `name`, `name @file:declaration` or `/script`, then perhaps ` #line`.
    pub fn node(&mut self, stack: &str) -> NodeId {
        let stacks = &mut self.recorder.stacks;
        let call = |parent, frame: &str| {
            let (frame, line) = frame.rsplit_once(" #").map_or((frame, 0), |(rest, n)| (rest, n.parse().unwrap()));
            let mut file = |path: &str| {
                let stamp = fs::metadata(path).ok().and_then(|metadata| Stamp::of(&metadata));
                Some(stacks.file(SourceFile { path: path.into(), stamp }))
            };
            let function = match frame.rsplit_once(" @") {
                Some((name, place)) => {
                    let (path, line) = place.rsplit_once(':').unwrap();
                    Function { file: file(path), line: line.parse().unwrap(), ..Function::named(Kind::User, name) }
                }
                None if frame.starts_with('/') => {
                    Function { file: file(frame), ..Function::named(Kind::Script, frame) }
                }
                None if frame.starts_with('[') && frame.contains("] ") && !frame.starts_with("[view]") => {
                    Function::named(Kind::Context, frame)
                }
                None if frame.starts_with('[') => Function::named(Kind::Engine, frame),
                None if frame.starts_with("SELECT") => Function::named(Kind::Query, frame),
                None if frame.starts_with("https:") => Function::named(Kind::Http, frame),
                None => Function::named(Kind::Builtin, frame),
            };
            let function = stacks.function(function);
            Some(stacks.call(parent, function, line))
        };
        stack.split(" > ").fold(None, call).unwrap()
    }

    pub fn with(mut self, metric: Metric, stacks: &[(&str, u64)]) -> Self {
        for &(stack, amount) in stacks {
            let node = self.node(stack);
            self.recorder.add(metric, node, amount);
        }
        self
    }

    /// Stacks that run one after the other, each for so many milliseconds, half of them on the processor.
    pub fn timed(self, stacks: &[(&str, u64)]) -> Self {
        self.on_processor(50, stacks)
    }

    pub fn computing(self, stacks: &[(&str, u64)]) -> Self {
        self.on_processor(100, stacks)
    }

    pub fn waiting(self, stacks: &[(&str, u64)]) -> Self {
        self.on_processor(0, stacks)
    }

    fn on_processor(mut self, percent: u64, stacks: &[(&str, u64)]) -> Self {
        for &(stack, ms) in stacks {
            let (node, wall_ns, cpu_ns) = (self.node(stack), ms * MS, ms * MS * percent / 100);
            self.recorder.add(Metric::Wall, node, wall_ns);
            self.recorder.add(Metric::Cpu, node, cpu_ns);
            let summary = &mut self.summary;
            (summary.duration_ns, summary.cpu_ns) = (summary.duration_ns + wall_ns, summary.cpu_ns + cpu_ns);
            summary.ticks += ms;
            self.recorder.timeline.samples.push(Sample { time_ns: summary.duration_ns, node: node.0, wall_ns, cpu_ns });
        }
        self
    }

    pub fn and(mut self, change: impl FnOnce(&mut Summary)) -> Self {
        change(&mut self.summary);
        self
    }

    pub fn url(self, url: &str) -> Self {
        self.and(|summary| (summary.method, summary.url) = ("GET".into(), url.into()))
    }

    /// The file counts as running while the writer lives.
    pub fn start(mut self, dir: impl AsRef<Path>) -> Writer {
        fs::create_dir_all(&dir).unwrap();
        self.summary.id = dir::new_id(UNIX_EPOCH + Duration::from_nanos(self.summary.started_ns), fastrand::u32(..));
        Writer::create(dir.as_ref(), &self.summary, &self.recorder.take_batch()).unwrap()
    }

    pub fn save(self, dir: impl AsRef<Path>) -> PathBuf {
        self.start(dir).path().to_owned()
    }
}

/// Saves these requests as one roll-up of a minute.
pub fn roll_up(requests: impl IntoIterator<Item = Sketch>, dir: impl AsRef<Path>) -> PathBuf {
    let (mut rollup, mut last_ns) = (rollup::Rollup::default(), 0);
    for Sketch { summary, mut recorder } in requests {
        last_ns = summary.started_ns.max(last_ns);
        rollup.add(summary, recorder.take_batch()).unwrap();
    }
    let id = dir::new_id(UNIX_EPOCH + Duration::from_nanos(last_ns + 1000), fastrand::u32(..));
    let (summary, batch) = rollup.finish(id, 60_000 * MS);
    fs::create_dir_all(&dir).unwrap();
    Writer::create(dir.as_ref(), &summary, &batch).unwrap().path().to_owned()
}

/// A request of one second, with recursion, vendor code, built-in functions and a statement.
pub fn shop() -> Sketch {
    const CART: &str = "/app/index.php #3 > App\\Cart::total @/app/Cart.php:10";
    const RENDER: &str = "Twig\\render @/app/vendor/twig/twig/Render.php:5 #6";
    Sketch::new(Mode::Sample).timed(&[
        (&format!("{CART} #11"), 100),
        (&format!("{CART} #12 > PDO::query > SELECT * FROM items WHERE id = ?"), 400),
        (&format!("{CART} #13 > md5"), 50),
        (&format!("/app/index.php #4 > {RENDER}"), 150),
        (&format!("/app/index.php #4 > {RENDER} > {RENDER}"), 200),
        (&format!("/app/index.php #4 > {RENDER} > {RENDER} > md5"), 70),
        ("/app/index.php #4 > [gc]", 30),
    ])
}

/// A directory that is both the current one and `PROF_DIR`.
pub struct Place(tempfile::TempDir);

impl AsRef<Path> for Place {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn of(sketch: Sketch) -> Self {
        let place = Self::new();
        sketch.save(&place);
        place
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `line` is split as a shell would.
    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(line).unwrap()).current_dir(self).env("PROF_DIR", self.0.path());
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn prof_command(&self, line: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_prof"), line)
    }

    /// The exit code, and stdout followed by stderr.
    pub fn attempt(&self, line: &str) -> (i32, String) {
        let Output { status, stdout, stderr } = self.prof_command(line).output().unwrap();
        (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }

    pub fn prof(&self, line: &str) -> String {
        self.tool(env!("CARGO_BIN_EXE_prof"), line)
    }

    /// The stdout of a program that must succeed.
    pub fn tool(&self, program: &str, line: &str) -> String {
        let output = self.command(program, line).output();
        let output = output.unwrap_or_else(|cause| panic!("{program}: {cause}; scripts/setup installs it"));
        assert!(output.status.success(), "{program} {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, reason: &str) {
        let (code, said) = self.attempt(line);
        assert_eq!(code, 2, "{line}: {said}");
        assert_has(&said, reason);
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.prof(&format!("{line} --json"))).unwrap()
    }

    /// Self and total by name, as `prof top` has them.
    pub fn costs(&self, options: &str) -> Costs {
        let number = |value: &Value| value.as_u64().unwrap();
        let cost = |row: &Value| (row["name"].as_str().unwrap().into(), [number(&row["self"]), number(&row["total"])]);
        self.json(&format!("top {options}"))["rows"].as_array().unwrap().iter().map(cost).collect()
    }
}

pub type Costs = BTreeMap<String, [u64; 2]>;

/// Runs of spaces count as one.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    let squeezed = |text: &str| text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    assert!(squeezed(text).contains(&squeezed(part)), "expected {part:?} in:\n{text}");
}

/// A seeded tree with much recursion.
pub fn tangle(seed: u64) -> Sketch {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..150).fold(Sketch::new(Mode::Sample), |sketch, _| {
        let mut stack = "/app/index.php #1".to_owned();
        for _ in 0..random.usize(1..9) {
            let (id, line) = (random.u32(0..7), random.u32(1..4));
            stack += &format!(" > App\\C{id}::run @/app/C{id}.php:10 #1{line}");
        }
        stack += ["", " > strlen", " > [gc]"][random.usize(0..3)];
        sketch.timed(&[(&stack, random.u64(1..20))])
    })
}
