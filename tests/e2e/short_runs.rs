//! Many runs that are not much longer than the period add up to the truth, whichever way they were started.

use prof_tests::*;

const PERIOD_MS: f64 = 2.0;
/// The lengths of a run, in periods.
const LENGTHS: [f64; 3] = [0.3, 1.5, 2.5];
/// Chance alone misplaces about 2% of 600 ticks, and a blind start 15% and more.
const LIMIT: f64 = 0.08;

/// `phases($ms)` runs a first phase, a wait and a last phase, and gives what each took.
const PHASES: &str = "
    function busy($ns) { for ($end = hrtime(true) + $ns; hrtime(true) < $end;) { for ($i = 0; $i < 1000; $i++) {} } }
    function first($ns) { busy($ns); } function middle($ns) { usleep((int) ($ns / 1000)); } function last($ns) { busy($ns); }
    function phases($ms) {
        $a = hrtime(true); first($ms * 3e5);
        $b = hrtime(true); middle($ms * 4e5);
        $c = hrtime(true); last($ms * 3e5);
        return ['first' => $b - $a, 'middle' => $c - $b, 'last' => hrtime(true) - $c];
    }";

/// How many runs of this length make a set with 1,000 ticks for each of `seconds`.
fn runs(seconds: f64, length: f64) -> usize {
    (seconds * 1000.0 / length) as usize
}

fn add_laps(sum: &mut serde_json::Value, laps: &serde_json::Value) {
    for (name, ns) in laps.as_object().unwrap() {
        sum[name] = json!(sum[name].as_u64().unwrap_or(0) + ns.as_u64().unwrap());
    }
}

/// The share of the phases' time on the wrong one, and how far their sum is off.
fn error(profiles: &Recorded, truth: &serde_json::Value) -> f64 {
    let phases = ["first", "middle", "last"];
    let (seen, real) =
        (phases.map(|it| profiles.total(Metric::Wall, it) as f64), phases.map(|it| truth[it].as_f64().unwrap()));
    let (seen_sum, real_sum) = (seen.iter().sum::<f64>(), real.iter().sum::<f64>());
    note!("seen {seen:?}, real {real:?}");
    let misplaced =
        seen.iter().zip(real).map(|(seen, real)| (seen / seen_sum - real / real_sum).abs()).sum::<f64>() / 2.0;
    misplaced.max((seen_sum / real_sum - 1.0).abs() / 2.0)
}

#[test]
fn through_the_api() {
    require!(Native);
    let code = format!(
        r"{PHASES}
        for ($sum = [], $i = 0; $i < $argv[3]; $i++) {{
            Prof\start(['mode' => $argv[1], 'period' => '{PERIOD_MS}ms']); $laps = phases($argv[2]); Prof\stop();
            foreach ($laps as $name => $ns) {{ $sum[$name] = ($sum[$name] ?? 0) + $ns; }}
        }}
        report($sum);"
    );
    let cases =
        LENGTHS.map(|length| (Mode::Sample, length)).into_iter().chain([(Mode::Alloc, 1.5), (Mode::Trace, 1.5)]);
    for (mode, length) in cases {
        note!("{mode:?} at {length} periods");
        assert_converges(LIMIT, |seconds| {
            let ran = Php::code(&code).ready_for(mode).arg(length * PERIOD_MS).arg(runs(seconds, length)).run().clean();
            let merged = ran.profiles().merged();
            let cpu_ns: u64 = merged.profile.runs.iter().map(|run| run.summary.cpu_ns).sum();
            let cpu_error =
                if mode == Mode::Trace { 0.0 } else { merged.sum(Metric::Cpu) as f64 / cpu_ns as f64 - 1.0 };
            error(&merged, &ran.json()).max(cpu_error.abs() / 2.0)
        });
    }
}

fn site() -> Site {
    let site = Site::default().opcache().ini("prof.period", format!("{PERIOD_MS}ms"));
    site.page("phases.php", &format!("{PHASES} report(phases($_GET['ms']));"))
}

fn error_of_requests(server: &Server, seconds: f64, length: f64) -> f64 {
    let (requests, mut truth) = (runs(seconds, length), json!({}));
    for _ in 0..requests {
        let page = server.get(&format!("/phases.php?ms={}", length * PERIOD_MS)).ok().body;
        add_laps(&mut truth, &serde_json::from_str(&page).unwrap());
    }
    wait_for("the profiles", || (server.profiles().paths().len() >= requests).then_some(()));
    server.assert_healthy();
    error(&server.profiles().merged(), &truth)
}

fn through_fpm(mode: Mode) {
    require!(Fpm, Native);
    for &length in if mode == Mode::Sample { &LENGTHS[..] } else { &LENGTHS[1..2] } {
        let server = || site().ini("prof.enable", 1).ini("prof.mode", mode.name()).fpm();
        note!("{length} periods");
        assert_converges(LIMIT, |seconds| error_of_requests(&server(), seconds, length));
    }
}

#[test]
fn through_attach() {
    require!(Fpm, Native);
    for mode in [Mode::Sample, Mode::Alloc] {
        note!("{mode:?}");
        assert_converges(LIMIT, |seconds| {
            let server = site().ini("prof.allow_attach", 1).fpm();
            crate::attach::attach(server.get("/pid.php").ok().body.parse().unwrap(), mode, 600_000);
            error_of_requests(&server, seconds, 1.5)
        });
    }
}

/// A keyed request has batches in its first milliseconds. They must not draw its tick to them.
#[test]
fn early_batches_bring_no_extra_ticks() {
    require!(Fpm, Native);
    const KEY: &str = "a-key-that-is-long-enough";
    let (server, requests) = (site().ini("prof.period", "100ms").ini("prof.key", KEY).fpm(), 300);
    (0..requests).for_each(|_| _ = server.send("GET", "/phases.php?ms=4", &[("x-prof-key", KEY)]).ok());
    wait_for("the profiles", || (server.profiles().paths().len() >= requests).then_some(()));
    let runs = server.profiles().merged().profile.runs;
    let ticks = runs.iter().map(|run| run.summary.ticks).sum::<u64>() as f64;
    let expected = runs.iter().map(|run| run.summary.duration_ns).sum::<u64>() as f64 / 1e8;
    assert!(ticks <= expected + 7.0 * expected.sqrt(), "{ticks} ticks, where chance gives {expected:.0}");
}

in_every_mode!(through_fpm);
