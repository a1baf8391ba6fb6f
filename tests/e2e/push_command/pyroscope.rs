//! A strict stand-in for Pyroscope's `POST /ingest`, with the server's default limits and its ways of refusing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use prost::Message;
use tiny_http::{Method, Request, Response, Server};

use super::pprof::Pprof;

const MIB: f64 = (1 << 20) as f64;
const MINUTE_MS: i64 = 60_000;

pub type Labels = BTreeMap<String, String>;
type Refusal = (u16, String);

/// What happens to one request.
pub enum Turn {
    Normal,
    Answer(u16, &'static str),
    /// It is neither stored nor answered.
    Hang,
}

pub struct Stored {
    pub labels: Labels,
    /// Such as `process_cpu:cpu:nanoseconds:cpu:nanoseconds`.
    pub kind: String,
    pub stamp_ms: i64,
    /// Function names from the root down, joined by `;`.
    pub stacks: Vec<(String, i64)>,
}

#[derive(Default)]
pub struct State {
    /// For the next requests. The others are normal.
    pub turns: VecDeque<Turn>,
    /// Headers without which the answer is 401.
    pub required: Vec<(&'static str, &'static str)>,
    /// From version 2.0, the server answers what it has taken only when it next writes a segment. These wait for that.
    pub unflushed: Option<Vec<Request>>,
    /// The most that were answered by one such write.
    pub largest_flush: usize,
    /// How many sets of labels it takes, where a limit is set, as in version 1.
    pub max_series: Option<usize>,
    pub stored: Vec<Stored>,
    pub arrivals: Vec<Instant>,
    /// The reasons of the refusals that no [`Turn`] asked for.
    pub refusals: Vec<String>,
    pub hanging: Vec<Request>,
    /// The bytes in the rate limiter's bucket, and when they were counted.
    bucket: Option<(f64, Instant)>,
}

pub struct Pyroscope {
    pub url: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Pyroscope {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let (requests, shared) = (server.clone(), state.clone());
        thread::spawn(move || requests.incoming_requests().for_each(|request| shared.lock().unwrap().serve(request)));
        Self { url: format!("http://{}", server.server_addr()), server, state }
    }

    /// One that holds each request until its next flush, 500 ms apart.
    pub fn version_2() -> Self {
        let server = Self::start();
        server.state().unflushed = Some(Vec::new());
        let state = Arc::downgrade(&server.state);
        thread::spawn(move || {
            while let Some(state) = state.upgrade() {
                thread::sleep(Duration::from_millis(500));
                let mut state = state.lock().unwrap();
                let held = state.unflushed.replace(Vec::new()).unwrap_or_default();
                state.largest_flush = state.largest_flush.max(held.len());
                held.into_iter().for_each(|request| _ = request.respond(Response::empty(200)));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// What a query for this profile type would show on the stacks that end thus.
    pub fn total(&self, kind: &str, leaf: &str) -> i64 {
        let state = self.state();
        let stacks = state.stored.iter().filter(|stored| stored.kind == kind).flat_map(|stored| &stored.stacks);
        stacks.filter(|(stack, _)| stack.ends_with(leaf)).map(|(_, value)| value).sum()
    }
}

impl Drop for Pyroscope {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// The server answers 429 to a limit, and 422 to all else that its distributor says, which only the message tells.
fn unprocessable(code: &str, why: impl std::fmt::Display) -> Refusal {
    (
        if code == "resource_exhausted" { 429 } else { 422 },
        format!(r#"{{"code":"unknown","message":"pushing IngestInput-pprof failed {code}: {why}"}}"#),
    )
}

fn valid(holds: bool, why: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(unprocessable("invalid_argument", why)) }
}

impl State {
    fn serve(&mut self, mut request: Request) {
        self.arrivals.push(Instant::now());
        let mut body = Vec::new();
        if request.as_reader().read_to_end(&mut body).is_err() {
            return;
        }
        let (status, words) = match self.turns.pop_front().unwrap_or(Turn::Normal) {
            Turn::Hang => return self.hanging.push(request),
            Turn::Answer(status, words) => (status, words.to_owned()),
            Turn::Normal => match self.ingest(&request, &body) {
                Ok(()) => match &mut self.unflushed {
                    Some(held) => return held.push(request),
                    None => (200, String::new()),
                },
                Err(refusal) => {
                    self.refusals.push(refusal.1.clone());
                    refusal
                }
            },
        };
        let _ = request.respond(Response::from_string(words).with_status_code(status));
    }

    fn ingest(&mut self, request: &Request, body: &[u8]) -> Result<(), Refusal> {
        let has = |(name, value): &(&'static str, &str)| {
            request.headers().iter().any(|header| header.field.equiv(name) && header.value == *value)
        };
        if !self.required.iter().all(has) {
            return Err((401, "invalid credentials".into()));
        }
        let (Method::Post, Some(("/ingest", query))) = (request.method(), request.url().split_once('?')) else {
            return Err((404, "page not found".into()));
        };
        let query: Labels = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let has_time = |name| query.get(name).is_some_and(|time| time.len() == 10 && time.parse::<u64>().is_ok());
        valid(has_time("from") && has_time("until"), "from and until are required, in seconds")?;
        valid(query.get("format").is_some_and(|format| format == "pprof"), "the format is not pprof")?;
        let labels = query.get("name").and_then(|name| labels_of(name)).ok_or((400, "name: invalid".to_owned()))?;
        // The server adds __name__, __delta__ and pyroscope_spy.
        valid(labels.len() + 3 <= 30, "too many label names")?;
        valid(labels.iter().all(|(name, value)| name.len() <= 1024 && value.len() <= 2048), "a label is too long")?;

        let series = BTreeSet::from_iter(self.stored.iter().map(|stored| &stored.labels));
        if let Some(max) = self.max_series.filter(|&max| series.len() >= max && !series.contains(&labels)) {
            return Err(unprocessable(
                "resource_exhausted",
                format!("Maximum active series limit exceeded ({max}/{max})"),
            ));
        }

        let mut plain = Vec::new();
        valid(flate2::read::GzDecoder::new(body).read_to_end(&mut plain).is_ok(), "not gzip")?;
        self.draw(plain.len() as f64)?;
        let profile = Pprof::decode(&*plain).map_err(|cause| unprocessable("invalid_argument", cause))?;
        valid(profile.samples.len() <= 16_000, "the profile exceeds the samples count limit")?;
        let stamp_ms = profile.time_nanos / 1_000_000;
        let window = now_ms() - 60 * MINUTE_MS..now_ms() + 10 * MINUTE_MS;
        valid(window.contains(&stamp_ms), "the profile is outside of ingestion window")?;
        let columns = profile.columns().ok_or(unprocessable("invalid_argument", "the profile is malformed"))?;
        for (kind, stacks) in columns {
            // The real one keeps one of the two, and says nothing.
            let is_twin = |old: &Stored| (&old.labels, &old.kind, old.stamp_ms) == (&labels, &kind, stamp_ms);
            valid(!self.stored.iter().any(is_twin), "this series has a profile at that time")?;
            self.stored.push(Stored { labels: labels.clone(), kind, stamp_ms, stacks });
        }
        Ok(())
    }

    /// 4 MiB a second, in bursts of at most 2 MiB.
    fn draw(&mut self, bytes: f64) -> Result<(), Refusal> {
        let refilled = self.bucket.map_or(f64::MAX, |(left, then)| left + then.elapsed().as_secs_f64() * 4.0 * MIB);
        let left = refilled.min(2.0 * MIB) - bytes;
        if left < 0.0 {
            return Err(unprocessable("resource_exhausted", "push rate limit (4.0 MiB) exceeded"));
        }
        self.bucket = Some((left, Instant::now()));
        Ok(())
    }
}

/// Reads `service{key=value,key=value}`.
fn labels_of(name: &str) -> Option<Labels> {
    let is_word = |word: &str, also: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c));
    let (service, pairs) = name.strip_suffix('}')?.split_once('{')?;
    (!service.is_empty() && is_word(service, "_.-")).then_some(())?;
    let mut labels = Labels::from([("service_name".to_owned(), service.to_owned())]);
    for pair in pairs.split_terminator(',') {
        let (key, value) = pair.split_once('=')?;
        let is_name = is_word(key, "_") && key.starts_with(|first: char| first.is_ascii_alphabetic());
        (is_name && !value.contains('}') && labels.insert(key.into(), value.into()).is_none()).then_some(())?;
    }
    Some(labels)
}
