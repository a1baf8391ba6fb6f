//! Writes made-up traffic for the benchmarks: 100 requests a second on 200 endpoints and 16 workers, up to now.
//!
//! usage: traffic rollups|whole SECONDS SEED_DIR OUT_DIR
//!
//! The stacks and the waits are drawn from the real profiles in SEED_DIR. A request takes 100 ms on average and is sampled every
//! 10 ms. Endpoints are equally likely, which is the worst case for roll-ups. With `rollups`, requests of a second or
//! more are kept whole. To save time, only the first minutes are drawn, and later ones repeat them.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use fastrand::Rng;
use prof_profile::rollup::{Amount, Rollup};
use prof_profile::{Batch, Frame, Function, Metric, Node, NodeId, Profile, ProfileBuilder, Summary, Writer, dir, read};

const MS: u64 = 1_000_000;
const MINUTE: u64 = 60_000 * MS;
const PERIOD: u64 = 10 * MS;
const WORKERS: u64 = 16;
const REQUESTS_A_MINUTE: u64 = 100 * 60 / WORKERS;
const DRAWN_MINUTES: u64 = 2;

struct Seeds {
    profile: Profile,
    /// The running sum of the stacks' wall times.
    ends: Vec<u64>,
    /// The statements and other waits of each real request.
    waits: Vec<Vec<Amount>>,
    random: Rng,
}

impl Seeds {
    fn read(seed_dir: &Path) -> Result<Self> {
        let (mut profile, mut waits) = (Profile::default(), Vec::new());
        for path in dir::list(seed_dir, &[dir::EXTENSION])? {
            let amounts = profile.add_by_lot(read::open(&path)?).into_iter().flat_map(|lot| lot.amounts);
            waits.push(amounts.filter(|amount| [Metric::Waits, Metric::Waited].contains(&amount.metric)).collect());
        }
        let Some(times) = profile.values(Metric::Wall) else { bail!("the seeds have no samples") };
        let ends = Vec::from_iter(times.iter().scan(0, |sum, time| Some(*sum + time).inspect(|end| *sum = *end)));
        Ok(Self { profile, ends, waits, random: Rng::with_seed(1) })
    }

    fn request(&mut self, started_ns: u64) -> (Summary, Batch) {
        // About log-normal, with a median of 73 ms and one request in 2,000 over a second.
        let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
        let duration_ns = (73e6 * (0.8 * normal).exp()) as u64;
        let (mut recorder, ticks) = (ProfileBuilder::default(), (duration_ns + self.random.u64(..PERIOD)) / PERIOD);
        for _ in 0..ticks {
            let moment = self.random.u64(..self.ends[self.ends.len() - 1]);
            let node = self.copy(NodeId(self.ends.partition_point(|&end| end <= moment) as u32), &mut recorder);
            recorder.add(Metric::Wall, node, PERIOD);
            recorder.add(Metric::Cpu, node, self.random.u64(..PERIOD));
        }
        for &Amount { metric, node, value } in &self.waits[self.random.usize(..self.waits.len())] {
            let node = self.copy(node, &mut recorder);
            recorder.add(
                metric,
                node,
                if metric == Metric::Waited { self.random.u64(value / 2..=value * 2) } else { value },
            );
        }
        let endpoint = self.random.u32(..200);
        let summary = Summary {
            started_ns,
            duration_ns,
            cpu_ns: duration_ns / 2,
            ticks,
            period_ns: PERIOD,
            method: "GET".into(),
            url: format!("/shop/section{endpoint}/items/{}", self.random.u32(..100_000)).into(),
            endpoint: format!("GET /shop/section{endpoint}/items/{{item}}"),
            status: Some(if self.random.u32(..200) == 0 { 500 } else { 200 }),
            queries: Some(self.random.u64(10..60)),
            peak_memory: self.random.u64(4 << 20..40 << 20),
            ..self.profile.runs[0].summary.clone()
        };
        (summary, recorder.take_batch())
    }

    fn copy(&self, node: NodeId, recorder: &mut ProfileBuilder) -> NodeId {
        let from = &self.profile.stacks;
        let parent = from[node].parent.map(|parent| self.copy(parent, recorder));
        let (frame, stacks) = (from[from[node].frame], &mut recorder.stacks);
        let file = from[frame.function].file.map(|file| stacks.file(from[file].clone()));
        let function = stacks.function(Function { file, ..from[frame.function].clone() });
        let frame = stacks.frame(Frame { function, ..frame });
        stacks.node(Node { parent, frame })
    }

    /// The files of one worker in the first minute since 1970.
    fn minute(&mut self, rolls_up: bool) -> Vec<(Summary, Batch)> {
        let (mut files, mut rollup) = (Vec::new(), Rollup::default());
        for at in 0..REQUESTS_A_MINUTE {
            let (summary, batch) = self.request(at * MINUTE / REQUESTS_A_MINUTE);
            match rolls_up && summary.duration_ns < 1000 * MS {
                true => rollup.add(summary, batch).expect("a recorder's batch is valid"),
                false => files.push((summary, batch)),
            }
        }
        files.extend(rolls_up.then(|| rollup.finish(String::new(), MINUTE)));
        files
    }
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [form, seconds, seed_dir, out] = &arguments[..] else { bail!("see the usage at the top of traffic.rs") };
    let (span_ns, out) = (seconds.parse::<u64>()? * 1000 * MS, Path::new(out));
    let (mut seeds, minutes) = (Seeds::read(Path::new(seed_dir))?, span_ns.div_ceil(MINUTE));
    let drawn = Vec::from_iter((0..WORKERS * minutes.min(DRAWN_MINUTES)).map(|_| seeds.minute(form == "rollups")));
    let began_ns = (SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64 - span_ns) / MINUTE * MINUTE;
    dir::create(out)?;
    for (at, files) in (0..WORKERS * minutes).zip(drawn.iter().cycle()) {
        let minute_ns = at / WORKERS * MINUTE;
        for (summary, batch) in files.iter().filter(|(summary, _)| minute_ns + summary.started_ns < span_ns) {
            let (mut summary, shift_ns) = (summary.clone(), began_ns + minute_ns + at % WORKERS * MS);
            summary.started_ns += shift_ns;
            summary.groups.iter_mut().for_each(|group| group.started_ns += shift_ns);
            summary.id = dir::new_id(UNIX_EPOCH + Duration::from_nanos(summary.last_start_ns()), seeds.random.u32(..));
            summary.run.clone_from(&summary.id);
            Writer::create(out, &summary, batch)?;
        }
    }
    Ok(())
}
