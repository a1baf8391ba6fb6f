//! Pyroscope's `POST /ingest`, with pacing and retries.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use backon::{BlockingRetryable, ExponentialBuilder};
use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::Destination;
use super::batches::WINDOW;
use super::parts::Body;
use crate::text;

/// The server's default is 4 MiB a second, counted before compression.
const BYTES_PER_SECOND: f64 = 3e6;
/// Keeps a burst of small requests from overflowing the server's queue of connections.
const LEAST_GAP: Duration = Duration::from_millis(2);
pub const MAX_CONNECTIONS: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    agent: ureq::Agent,
    /// Holds no credentials.
    pub url: String,
    headers: HeaderMap,
    /// How long one request is tried; `None` for ever.
    patience: Option<Duration>,
    next_turn: Mutex<Instant>,
    /// Whether the last answer was a reason to try again.
    is_in_trouble: AtomicBool,
    /// Many requests fail together, and one warning stands for all of them.
    next_warning: Mutex<Instant>,
    has_given_up: AtomicBool,
}

pub enum Answer {
    Accepted,
    /// Its time is outside the span that the server takes. With the server's words.
    Untimely(String),
    /// The server finds it invalid, and says why.
    Refused(String),
}

enum Trouble {
    /// With what was said, and how long the server asks us to wait.
    Passing(String, Option<Duration>),
    Lasting(anyhow::Error),
}

impl Client {
    pub fn new(to: &Destination, patience: Option<Duration>) -> Result<Self> {
        let (url, login) = split_url(&to.to)?;
        let mut headers = HeaderMap::new();
        let tenant = HeaderName::from_static("x-scope-orgid");
        for (name, value) in [(header::AUTHORIZATION, authorization(login)?), (tenant, to.tenant.clone())] {
            if let Some(value) = value {
                let value =
                    HeaderValue::try_from(value).with_context(|| format!("the {name} header is not plain text"));
                headers.insert(name, value?);
            }
        }
        let mut tls = TlsConfig::builder();
        if let Some(file) = &to.ca_file {
            let pem = fs::read(file).with_context(|| format!("cannot read {}", text::path(file)))?;
            let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
            let roots: Vec<_> =
                parse_pem(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem)).filter_map(certificate).collect();
            if roots.is_empty() {
                bail!("{} holds no certificate in PEM form", text::path(file));
            }
            tls = tls.root_certs(RootCerts::new_with_certs(&roots));
        }
        // A redirect would turn the POST into a GET, whose success means nothing.
        let config = ureq::config::Config::builder().http_status_as_error(false).max_redirects(0);
        let config = config.timeout_global(Some(REQUEST_TIMEOUT)).tls_config(tls.build());
        let config = config.max_idle_connections(MAX_CONNECTIONS).max_idle_connections_per_host(MAX_CONNECTIONS);
        let agent = config.user_agent(concat!("prof/", env!("CARGO_PKG_VERSION"))).build().into();
        let [next_turn, next_warning] = [Instant::now(); 2].map(Mutex::new);
        let [is_in_trouble, has_given_up] = [false; 2].map(AtomicBool::new);
        Ok(Self { agent, url, headers, patience, next_turn, is_in_trouble, next_warning, has_given_up })
    }

    pub fn is_in_trouble(&self) -> bool {
        self.is_in_trouble.load(Relaxed)
    }

    /// No request is repeated from now on.
    pub fn give_up(&self) {
        self.has_given_up.store(true, Relaxed);
    }

    /// Fails if trying further requests is of no use.
    pub fn send(&self, name: &str, body: &Body) -> Result<Answer> {
        let began = Instant::now();
        let may_try_again = |trouble: &Trouble| {
            let Trouble::Passing(_, asked_for) = trouble else { return false };
            let is_patient = self.patience.is_none_or(|limit| began.elapsed() + asked_for.unwrap_or_default() < limit);
            is_patient && !self.has_given_up.load(Relaxed)
        };
        // With the jitter, machines that failed together do not come back together.
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).with_jitter();
        let attempts = (|| self.attempt(name, body)).retry(pauses.without_max_times().with_total_delay(self.patience));
        attempts.when(may_try_again).notify(|trouble, pause| self.before_pause(trouble, pause)).call().map_err(
            |trouble| match trouble {
                Trouble::Passing(said, _) => {
                    anyhow!("gave up on {}: {said}. Run this again to send the rest.", self.url)
                }
                Trouble::Lasting(error) => error,
            },
        )
    }

    /// Warns, and waits for what the server asks beyond `pause`.
    fn before_pause(&self, trouble: &Trouble, pause: Duration) {
        let Trouble::Passing(said, asked_for) = trouble else { return };
        let wait = pause.max(asked_for.unwrap_or_default());
        let mut next_warning = self.next_warning.lock().unwrap_or_else(PoisonError::into_inner);
        if *next_warning <= Instant::now() {
            *next_warning = Instant::now() + wait;
            warning!("{}: {said}; trying again in {:.1} s", self.url, wait.as_secs_f64());
        }
        drop(next_warning);
        thread::sleep(wait - pause);
    }

    fn attempt(&self, name: &str, body: &Body) -> Result<Answer, Trouble> {
        let mut next_turn = self.next_turn.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = Instant::now().max(*next_turn);
        *next_turn = turn + LEAST_GAP.max(Duration::from_secs_f64(body.plain_len as f64 / BYTES_PER_SECOND));
        drop(next_turn);
        thread::sleep(turn.saturating_duration_since(Instant::now()));
        let answer = self.understand(self.post(name, body));
        self.is_in_trouble.store(answer.is_err(), Relaxed);
        answer
    }

    fn understand(&self, reply: Result<Reply, ureq::Error>) -> Result<Answer, Trouble> {
        let lasting = |words: String| Err(Trouble::Lasting(anyhow!(words)));
        let Reply { status, said, retry_after } = match reply {
            Ok(reply) => reply,
            Err(cause) if cause.to_string().contains("invalid peer certificate") => {
                return lasting(format!(
                    "cannot trust {}: {cause}. For a private authority, pass --ca-file.",
                    self.url
                ));
            }
            Err(cause) => return Err(Trouble::Passing(brief(&cause.to_string()), None)),
        };
        match status {
            200..=299 => Ok(Answer::Accepted),
            _ if said.contains("outside of ingestion window") => Ok(Answer::Untimely(said)),
            400 | 413 => Ok(Answer::Refused(said)),
            422 | 429 if said.contains("invalid_argument") || is_about_this_series(&said) => Ok(Answer::Refused(said)),
            // The server answers 422 to its own outages too and, in older versions, to its rate limit.
            408 | 422 | 429 | 500..=599 => {
                Err(Trouble::Passing(brief(&said), retry_after.map(|it| it.min(LONGEST_PAUSE))))
            }
            401 | 403 => lasting(format!(
                "{} answers {}. Check PROF_PUSH_USER and PROF_PUSH_PASSWORD, or PROF_PUSH_TOKEN, and --tenant.",
                self.url,
                brief(&said)
            )),
            _ => lasting(format!("{} answers {}. Pass --to with Pyroscope's own URL.", self.url, brief(&said))),
        }
    }

    fn post(&self, name: &str, body: &Body) -> Result<Reply, ureq::Error> {
        let from = body.stamp_ms / 1000;
        let mut request = (self.agent.post(&self.url).content_type("application/octet-stream"))
            .query_pairs([("name", name), ("format", "pprof"), ("spyName", "prof")])
            .query_pairs([("from", from.to_string()), ("until", (from + WINDOW.as_secs()).to_string())]);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let mut response = request.send(&body.zipped[..])?;
        let seconds = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let words =
            response.body_mut().with_config().limit(1 << 16).lossy_utf8(true).read_to_string().unwrap_or_default();
        let said = format!("{} {}", response.status(), text::safe(words.trim()));
        let (said, retry_after) = (said.trim_end().to_owned(), seconds.map(Duration::from_secs));
        Ok(Reply { status: response.status().as_u16(), said, retry_after })
    }
}

/// Whether a limit keeps this series out while others get in, as that on the number of series does. The rate limit and
/// a tenant's quota have the same code, but hold for all and pass with time.
fn is_about_this_series(said: &str) -> bool {
    let holds_for_all = said.contains("rate limit") || said.contains("next reset") && !said.contains("usage group");
    said.contains("series limit") || said.contains("resource_exhausted") && !holds_for_all
}

/// A proxy may answer with a whole page.
pub fn brief(said: &str) -> String {
    text::shorten(said, 400)
}

struct Reply {
    status: u16,
    said: String,
    retry_after: Option<Duration>,
}

/// The endpoint, and the `user:password` that stood in the URL. No error repeats the URL, for that reason.
fn split_url(typed: &str) -> Result<(String, Option<Vec<u8>>)> {
    const FORM: &str = "--to needs a URL such as http://localhost:4040, without a query";
    let uri: Uri = typed.trim().parse().ok().context(FORM)?;
    let (Some(scheme @ ("http" | "https")), Some(authority), None) = (uri.scheme_str(), uri.authority(), uri.query())
    else {
        bail!(FORM);
    };
    let (login, host) = authority.as_str().rsplit_once('@').unzip();
    let path = uri.path().trim_end_matches('/').trim_end_matches("/ingest");
    let login = login.map(|login| percent_encoding::percent_decode_str(login).collect());
    Ok((format!("{scheme}://{}{path}/ingest", host.unwrap_or(authority.as_str())), login))
}

/// Secrets come from the environment, since anyone can read a command line.
fn authorization(in_url: Option<Vec<u8>>) -> Result<Option<String>> {
    let variable = |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    let login = match (variable("PROF_PUSH_USER"), variable("PROF_PUSH_PASSWORD")) {
        (Some(user), Some(password)) => Some(format!("{user}:{password}").into_bytes()),
        (None, None) => in_url,
        _ => bail!("set both PROF_PUSH_USER and PROF_PUSH_PASSWORD, or neither"),
    };
    match (login, variable("PROF_PUSH_TOKEN")) {
        (Some(_), Some(_)) => bail!("give either PROF_PUSH_TOKEN, or a user and a password, but not both"),
        (Some(login), None) => Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(login)))),
        (None, token) => Ok(token.map(|token| format!("Bearer {token}"))),
    }
}
